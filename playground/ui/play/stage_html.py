"""The parts of the stage around the transcript, as HTML."""

from agents.credit.efca import Overlay
from agents.episode import Episode
from agents.markup import escape
from playground.ui.labels import player_label
from playground.ui.navigation import link
from playground.workspace.setup import Setup

_ONE_LINE = 45


def summary(setup: Setup, episode: Episode) -> str:
    """The settings in one line of plain text."""
    pickers = setup.listing.pickers(setup.tasks.where).values()
    where = [each.choices.get(each.value, f"{each.label} {each.value}").lower() for each in pickers]
    who = player_label(episode.model or setup.script, episode.settings, episode.notebook)
    limit = episode.settings.advice_limit
    helps = [f"memory {'on' if setup.agent.memory else 'off'}", f"may ask {limit}×" if limit else "no advice"]
    return "Settings: " + " · ".join([", ".join([setup.listing.title, *where]), who, *helps])


def heading(id: int, episode: Episode) -> str:
    steps = f"step {len(episode.moves)} of {episode.settings.max_steps}"
    inspect = f" · {link('Under the microscope', 'microscope', id)}" if episode.steps else ""
    goal = escape(episode.task.goal)
    return (
        f'<div class="heading"><h2 class="goal{" long" * (len(goal) > _ONE_LINE)}" title="{goal}">{goal}</h2>'
        f"<p>{escape(episode.task.id)} · seed {episode.seed} · {steps}{inspect}</p></div>"
    )


def scene(id: int, episode: Episode, picture: str, shown: int) -> str:
    """The world after `shown` steps. One that has no picture shows its latest words."""
    seen = [episode.observation, *(step.observation for step in episode.steps[:shown] if not step.advice)]
    picture = picture or f'<div class="world-text">{escape(seen[-1])}</div>'
    if shown >= len(episode.steps):
        return picture
    fork = link("Try another move from here", "microscope", id, shown)
    return f'<div class="past" inert>{picture}</div><p class="past-note">You are looking back. {fork}</p>'


def commands(episode: Episode, picture: str) -> str:
    """A button for each valid command that cannot be played in the world's picture."""
    valid = () if episode.ending else episode.steps[-1].admissible if episode.steps else episode.admissible
    listed = [
        command
        for command in map(escape, valid)
        if f'data-pick="{command}"' not in picture and not ("<form" in picture and command.endswith("["))
    ]
    buttons = "".join(f'<button data-pick="{command}">{command}</button>' for command in listed)
    return f'<div class="commands">{buttons}</div>' if buttons else ""


def timeline(episode: Episode, credit: Overlay, shown: int) -> str:
    """A bar for each step, as high as its weight. Each button picks the number of steps to show."""
    weights, bars, count = iter(credit.credits), [], len(episode.steps)
    for number, step in enumerate(episode.steps, 1):
        weight = 1.0 if step.advice else next(weights).weight
        look = "ask" if step.advice else "up" if weight > 1 else "down" if weight < 1 else "flat"
        words = "advice" if step.advice else f"{escape(step.action[:80])}: weight {weight:.2f}"
        bars.append(
            f'<button data-pick="{number}" title="{words}" aria-label="{words}" class="bar repeats {look}" '
            f'aria-current="{str(number == shown).lower()}"><i style="height:{min(weight / 2, 1):.0%}"></i></button>'
        )

    def move(name: str, sign: str, to: int) -> str:
        off = " disabled" * (to == shown or not 0 <= to <= count)
        return f'<button class="move repeats" data-pick="{to}" title="{name}" aria-label="{name}"{off}>{sign}</button>'

    track = "".join(bars) or "<small>Press Run. Each step gets a bar here, as high as its EFCA weight.</small>"
    before = move("To the start", "«", 0) + move("A step back", "&lsaquo;", shown - 1)
    after = move("A step forward", "&rsaquo;", shown + 1) + move("To the latest step", "»", count)
    return f'<div class="timeline">{before}<div class="track">{track}</div>{after}</div>'

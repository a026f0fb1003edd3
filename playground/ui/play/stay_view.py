"""Draws a stay: its tasks, its curves and its memory."""

from collections.abc import Sequence
from statistics import fmean

import plotly.graph_objects as go

from agents.episode import Episode
from agents.markup import escape
from agents.memory.entry import Entry
from agents.worlds.household.talk import read_lesson
from playground.ui import pictures
from playground.ui.common import note
from playground.ui.figures import BLUE, DOWN, GREY, VIOLET, axes, running_mean
from playground.ui.navigation import address, link
from playground.workspace.setup import Setup
from playground.workspace.stays import STEPS, TASKS, Stay

ABOUT = (
    '<div class="heading"><h2>An agent moves into a home that it has never seen</h2>'
    f"<p>It gets {TASKS} tasks of {STEPS} steps. It asks when it does not know, takes notes, and asks less.</p></div>"
)
MOVING_IN = '<div class="heading"><h2>Moving in…</h2><p>The first task begins when the model is ready.</p></div>'
NO_TRANSCRIPT = f'<div class="transcript"><div>{note("Its steps and its questions will appear here.")}</div></div>'
_KEY = '<small><i class="alone"></i>won alone <i class="advised"></i>won with advice <i class="failed"></i>lost</small>'
_WINDOW = 4


def empty_room(setup: Setup) -> str:
    """Return the picture of a stay's room before anything has happened in it."""
    source = setup.source()
    world = source.open(setup.tasks.pick(source, 1)[0])
    return f"<div inert>{pictures.picture(world, Episode(world.task, world.opening, world.admissible()))}</div>"


def heading(stay: Stay, episode: Episode) -> str:
    """Return the task that is on show, with its steps and its cost of advice."""
    settings = episode.settings
    facts = [
        f"Task {len(stay.episodes)} of {len(stay.tasks)}",
        f"{settings.max_steps - len(episode.moves)} steps left",
        f"advice costs {settings.advice_cost:g}",
    ]
    if stay.finished:
        facts = ["The stay is over. Change the cost or the home, and move in again"]
    return f'<div class="heading"><h2>{escape(episode.task.goal)}</h2><p>{" · ".join(facts)}</p></div>'


def tasks(stay: Stay | None, episodes: Sequence[Episode]) -> str:
    """Return a tile for each task, coloured by how it went. One that has begun leads to its episode."""
    tiles = []
    for number, (id, episode) in enumerate(zip(stay.episodes if stay else (), episodes, strict=True), 1):
        look, words = _outcome(episode)
        about = f"Task {number}, {escape(episode.task.goal)} {words}"
        tiles.append(
            f'<a class="{look}" href="{address("microscope", id)}" title="{about}" aria-label="{about}">{number}</a>'
        )
    tiles += [f"<span>{number}</span>" for number in range(len(tiles) + 1, (len(stay.tasks) if stay else TASKS) + 1)]
    return f'<div class="stay-tasks">{"".join(tiles)}{_KEY}</div>'


def _outcome(episode: Episode) -> tuple[str, str]:
    if not episode.ending:
        return "under-way", "Under way."
    if not episode.success:
        return "failed", "Lost."
    return ("advised", "Won with advice.") if episode.requests else ("alone", "Won alone.")


def scores(stay: Stay, ended: Sequence[Episode]) -> str:
    if not ended:
        return ""
    figures = {
        "total score": fmean(episode.total_score for episode in ended),
        "always asking": fmean(map(_always_asking, ended)),
        "never asking": fmean(alone.score for alone in stay.alone),
    }
    spans = "".join(f"<span><b>{value:.2f}</b> {label}</span>" for label, value in figures.items())
    return f'<div class="scores">{spans}</div>'


def chart(stay: Stay | None, ended: Sequence[Episode]) -> go.Figure:
    """Return the mean scores so far, and the share of the latest tasks in which the agent asked."""
    figure = axes("task", "", len(stay.tasks) if stay else TASKS, height=250)
    numbers = list(range(1, len(ended) + 1))

    def line(label: str, values: Sequence[float], **style: object) -> None:
        figure.add_scatter(name=label, x=numbers, y=values, mode="lines+markers", marker_size=4, line=style)

    totals = running_mean([episode.total_score for episode in ended])
    asked = [bool(episode.requests) for episode in ended]
    line("total score", totals, color=BLUE, width=3)
    line(f"asking, last {_WINDOW}", running_mean(asked, _WINDOW), color=VIOLET)
    line("always ask", running_mean(list(map(_always_asking, ended))), color=GREY, dash="dash")
    line("never ask", running_mean([alone.score for alone in stay.alone] if stay else []), color=DOWN, dash="dot")
    return figure.update_yaxes(range=[min([0, *totals]) - 0.04, 1.04]).update_layout(margin={"l": 30, "b": 35})


def _always_asking(episode: Episode) -> float:
    """Return the most that an agent could score by asking once in this task."""
    return 1 - episode.settings.advice_cost


def memory(bank: str, entries: Sequence[Entry]) -> str:
    """Return the entries that are on, with the lessons gathered by their place."""
    places: dict[str, list[str]] = {}
    others = []
    for entry in sorted(entries, key=lambda entry: entry.id):
        if entry.state != "on":
            continue
        if lesson := read_lesson(entry.text):
            thing, place = lesson
            places.setdefault(place, []).append(thing)
        else:
            others.append(f'<tr><td colspan="2">{escape(entry.text)}</td></tr>')
    rows = [
        f"<tr><th>{escape(place)}</th><td>{escape(', '.join(things))}</td></tr>" for place, things in places.items()
    ]
    if not (rows or others):
        return '<div class="stay-memory"><b>Memory</b>' + note("It is empty.") + "</div>"
    table = f'<table class="entries">{"".join(rows + others)}</table>'
    return f'<div class="stay-memory"><b>Memory</b> {link("Edit it", "memory", bank)}{table}</div>'

"""A group's rollouts as columns, with the arithmetic of leave-one-out under each."""

from collections.abc import Sequence

from agents.episode import Episode
from agents.markup import escape
from playground.ui.navigation import link
from playground.workspace.groups import PlayedGroup

ABOUT = (
    '<div class="empty-state"><h2>See what LOOP learns from</h2><p>LOOP plays one task several times. It makes the '
    "moves of the rollouts that beat the others more likely, and those of the rest less likely. <b>Play a group</b> "
    "does the playing and the arithmetic, with the task and the agent of the Episode page. Nothing is trained."
    "</p></div>"
)
_NO_DIFFERENCE = 0.005


def playing(episodes: Sequence[Episode], cancelled: bool) -> str:
    if not episodes:
        return "<progress></progress>"
    ended = sum(episode.ending is not None for episode in episodes)
    columns = (f'<div class="rollout">{_moves(number, each)}</div>' for number, each in enumerate(episodes, 1))
    words = f"Playing: {ended} of {len(episodes)} have ended."
    if cancelled:
        words = "<b>Cancelling.</b> The rollouts stop after this turn."
    return _page(episodes, words, "".join(columns))


def finished(group: PlayedGroup, episodes: Sequence[Episode]) -> str:
    returns, baselines, columns = group.advantages.returns, group.advantages.baselines, []
    for at, (id, episode) in enumerate(zip(group.episodes, episodes, strict=True)):
        others = " + ".join(f"{round(value, 2):g}" for other, value in enumerate(returns) if other != at)
        advantage = returns[at] - baselines[at]
        per_step = group.advantages.steps[at] if group.efca.strength else ()
        look, effect = _effect(advantage, per_step)
        columns.append(
            f'<div class="rollout {look}">{_moves(at + 1, episode, per_step)}<dl>'
            f'<dt>Return</dt><dd class="return">{returns[at]:.2f}</dd>'
            f'<dt>Baseline</dt><dd class="baseline">{baselines[at]:.2f}</dd>'
            f'<dd class="sum">({others}) / {len(returns) - 1}</dd>'
            f'<dt>Advantage</dt><dd class="advantage">{advantage:+z.2f}</dd><dd class="effect">{effect}</dd></dl>'
            f"{link('Under the microscope', 'microscope', id)}</div>"
        )
    return _page(episodes, _lesson(group, episodes), "".join(columns))


def _effect(advantage: float, per_step: Sequence[float]) -> tuple[str, str]:
    if abs(advantage) < _NO_DIFFERENCE:
        return "flat", "Up and down, by step" if any(abs(each) >= _NO_DIFFERENCE for each in per_step) else "No change"
    return ("up", "▲ More likely") if advantage > 0 else ("down", "▼ Less likely")


def _lesson(group: PlayedGroup, episodes: Sequence[Episode]) -> str:
    words = f"<b>{sum(episode.success for episode in episodes)} of {len(episodes)} won.</b> "
    if all(abs(value) < _NO_DIFFERENCE for row in group.advantages.steps for value in row):
        return f"{words}All have the same return, so LOOP learns nothing here. Try another step limit or task."
    weighed = " With EFCA, a return is the mean over the steps, and each step has its own advantage." * bool(
        group.efca.strength
    )
    return (
        f"{words}A rollout's <b>baseline</b> is the mean return of the others. Its <b>advantage</b> is its own "
        f"return less that, and says which way LOOP would push its moves.{weighed}"
    )


def _page(episodes: Sequence[Episode], words: str, columns: str) -> str:
    task, limit = episodes[0].task, episodes[0].settings.max_steps
    return (
        f'<div class="heading"><h2>{escape(task.goal)}</h2><p>{escape(task.id)} · at most {limit} steps · '
        f'no memory and no advice</p></div><p class="lead">{words}</p><div class="rollouts">{columns}</div>'
    )


def _moves(number: int, episode: Episode, advantages: Sequence[float] = ()) -> str:
    state = "Playing" if not episode.ending else "✓ Won" if episode.success else "✗ Lost"
    look = "" if not episode.ending else "is-won" if episode.success else "is-lost"
    figures = [f"<small>{value:+z.2f}</small>" for value in advantages] or [""] * len(episode.moves)
    items = "".join(
        f'<li title="{escape(move.observation[:300])}"><code>{escape(move.action)}</code>{figure}</li>'
        for move, figure in zip(episode.moves, figures, strict=False)
    )
    return f'<h3>Rollout {number} <span class="{look}">{state}</span></h3><ol>{items}</ol>'

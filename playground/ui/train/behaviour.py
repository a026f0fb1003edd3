"""What a run changed in the agent's behaviour: its held-out figures, and one task played before and after."""

from collections.abc import Callable

from agents.episode import Episode
from agents.evaluation.scores import Summary
from agents.markup import escape
from agents.training.run import Run
from playground.ui.common import note

_OBSERVATION_CHARACTERS = 160


def changes(run: Run) -> str:
    """Empty until the run has finished."""
    before, after = run.evaluation("before"), run.evaluation("after")
    if not (before and after):
        return ""
    earlier, later = run.examples("before"), run.examples("after")
    tiles = "".join(
        f'<div class="change"><small>{escape(name)}</small><span>{first} → <b>{last}</b></span></div>'
        for name, (first, last) in (_figures(before, after) | _habits(earlier, later)).items()
        if first != last
    )
    example = _example(earlier, later, 1 if after.total_score >= before.total_score else -1)
    return f'<h3>What changed in its behaviour</h3><div class="changes">{tiles}</div>{example}'


def _figures(before: Summary, after: Summary) -> dict[str, list[str]]:
    """The world's other scores are among them, such as how often the agent read the docs."""
    both = (before, after)
    figures = {"Steps in an episode": [f"{each.steps:.1f}" for each in both]}
    scores = {"asked for advice": [each.advice_rate for each in both]}
    scores |= {name: [each.measures.get(name, 0.0) for each in both] for name in before.measures | after.measures}
    for name, pair in scores.items():
        if any(pair):
            form = ".0%" if all(0 <= value <= 1 for value in pair) else ".2f"
            figures[name.replace("_", " ").capitalize()] = [format(value, form) for value in pair]
    for kind in sorted(after.by_kind.keys() & before.by_kind.keys()) if len(after.by_kind) > 1 else ():
        figures[f"Wins in “{kind}” tasks"] = ["{wins} of {episodes}".format(**each.by_kind[kind]) for each in both]
    return figures


def _habits(earlier: list[Episode], later: list[Episode]) -> dict[str, list[str]]:
    """Counted in the few episodes that the run has kept."""
    kept = (earlier, later)
    habits: dict[str, Callable[[Episode], bool]] = {
        "Ran out of steps": lambda episode: episode.ending == "step limit",
        "Repeated a move": lambda episode: len({move.action for move in episode.moves}) < len(episode.moves),
    }
    return {name: [f"{sum(map(shows, each))} of {len(each)}" for each in kept] for name, shows in habits.items()}


def _example(earlier: list[Episode], later: list[Episode], direction: int) -> str:
    """The task that changed most in the `direction` of the whole result, +1 or -1."""
    by_task = {episode.task.id: episode for episode in later}
    pairs = [(episode, by_task[episode.task.id]) for episode in earlier if episode.task.id in by_task]
    if not pairs:
        return ""
    before, after = max(pairs, key=lambda pair: direction * (pair[1].total_score - pair[0].total_score))
    better = sum(second.total_score > first.total_score for first, second in pairs)
    worse = sum(second.total_score < first.total_score for first, second in pairs)
    how = f"Of the first {len(pairs)} evaluation tasks, {better} went better and {worse} worse."
    how += f" This is one that went {'better' if direction > 0 else 'worse'}." * bool(
        better if direction > 0 else worse
    )
    columns = "".join(_column(title, episode) for title, episode in (("Before", before), ("After", after)))
    return f'<p class="lead"><b>{escape(before.task.goal)}</b></p>{note(how)}<div class="rollouts">{columns}</div>'


def _outcome(episode: Episode) -> tuple[str, str]:
    """Its CSS class, and its words."""
    if episode.ending == "ungraded":
        return "", "Not graded"
    if episode.success:
        return "won", "✓ Won"
    return "lost", f"✗ Score {episode.score:.2g}" if episode.score else "✗ Lost"


def _column(title: str, episode: Episode) -> str:
    look, outcome = _outcome(episode)
    steps = ((step.action, step.advice.answer if step.advice else step.observation) for step in episode.steps)
    items = "".join(
        f"<li><code>{escape(action)}</code><p>{escape(_cut(text or ''))}</p></li>" for action, text in steps
    )
    return f'<div class="rollout"><h3>{title} <span class="is-{look}">{outcome}</span></h3><ol>{items}</ol></div>'


def _cut(text: str) -> str:
    return text if len(text) <= _OBSERVATION_CHARACTERS else f"{text[:_OBSERVATION_CHARACTERS]}…"

"""What a run changed in the agent's behaviour: its held-out figures, and one task played before and after."""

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
    first, last = _figures(before), _figures(after)
    tiles = "".join(
        f'<div class="change"><small>{escape(name)}</small><span>{first.get(name, "0%")} → <b>{value}</b></span></div>'
        for name, value in last.items()
        if name == "Steps in an episode" or {value, first.get(name, "0%")} != {"0%"}
    )
    return f'<h3>What changed in its behaviour</h3><div class="changes">{tiles}</div>{_example(run)}'


def _figures(summary: Summary) -> dict[str, str]:
    """The world's other scores are among them, such as how often the agent read the docs."""
    figures = {"Steps in an episode": f"{summary.steps:.1f}", "Asked for advice": f"{summary.advice_rate:.0%}"}
    for name, value in summary.measures.items():
        figures[name.replace("_", " ").capitalize()] = f"{value:.0%}" if 0 <= value <= 1 else f"{value:.2f}"
    for kind, each in summary.by_kind.items() if len(summary.by_kind) > 1 else ():
        figures[f"Won, of {each['episodes']} “{kind}”"] = str(each["wins"])
    return figures


def _example(run: Run) -> str:
    later = {episode.task.id: episode for episode in run.examples("after")}
    pairs = [(episode, later[episode.task.id]) for episode in run.examples("before") if episode.task.id in later]
    if not pairs:
        return ""
    before, after = max(pairs, key=lambda pair: abs(pair[1].total_score - pair[0].total_score))
    better = sum(second.total_score > first.total_score for first, second in pairs)
    worse = sum(second.total_score < first.total_score for first, second in pairs)
    how = f"Of the first {len(pairs)} held-out tasks, {better} went better and {worse} worse."
    how += " This one changed most." * bool(better or worse)
    columns = "".join(_column(title, episode) for title, episode in (("Before", before), ("After", after)))
    return f'<p class="lead"><b>{escape(before.task.goal)}</b></p>{note(how)}<div class="rollouts">{columns}</div>'


def _column(title: str, episode: Episode) -> str:
    look, outcome = ("won", "✓ Won") if episode.success else ("lost", f"✗ Score {episode.score:.2g}")
    steps = ((step.action, step.advice.answer if step.advice else step.observation) for step in episode.steps)
    items = "".join(
        f"<li><code>{escape(action)}</code><p>{escape(_cut(text or ''))}</p></li>" for action, text in steps
    )
    return f'<div class="rollout"><h3>{title} <span class="is-{look}">{outcome}</span></h3><ol>{items}</ol></div>'


def _cut(text: str) -> str:
    return text if len(text) <= _OBSERVATION_CHARACTERS else f"{text[:_OBSERVATION_CHARACTERS]}…"

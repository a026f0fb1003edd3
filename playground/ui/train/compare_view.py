"""A comparison of two agents, in words and as a table."""

import math

from agents.evaluation.intervals import Estimate, mean_difference
from agents.markup import escape
from agents.microscope.comparison import Side
from agents.models.spec import STARTER
from agents.specs import AgentSpec
from agents.worlds import listing_of
from playground.ui.labels import METHODS, SCRIPTS, adapter_label
from playground.workspace.comparisons import Compared

NONE_YET = (
    '<div class="empty-state"><h2>Which of two agents is better?</h2><p>Both play the same held-out tasks with the '
    "same seeds, so the difference is taken task by task. Choose them above, and press <b>Compare</b>.</p></div>"
)


def title(found: Compared) -> str:
    """As plain text."""
    return f"{_name(found.agents[0])} against {_name(found.agents[1])}, on {listing_of(found.tasks.world).title}"


def report(found: Compared) -> str:
    a, b = map(_figures, found.sides)
    head = "".join(f"<th>{side}: {escape(_name(agent))}</th>" for side, agent in zip("AB", found.agents, strict=True))
    rows = "".join(f"<tr><td>{name}</td><td>{a[name]}</td><td>{b.get(name, '')}</td></tr>" for name in a)
    verdict = f"{'B' if found.success.mean > 0 else 'A'} wins more." if found.success.conclusive else "Inconclusive."
    tasks, played = found.tasks, found.sides[0].summary.episodes
    facts = [listing_of(tasks.world).title, *map("=".join, tasks.where.items()), f"{played} {tasks.split} tasks"]
    facts += [f"at most {found.agents[0].max_steps} steps", *([f"from {tasks.data}"] if tasks.data else [])]
    kept = f" The {len(found.pairs)} with the largest differences are kept." * (len(found.pairs) < found.differing)
    return (
        f'<div class="heading"><h2>{verdict}</h2><p>{escape(" · ".join(facts))}</p></div>'
        f'<p class="lead">B less A, with 95% intervals: success {found.success:+.0%}, total score '
        f"{_total_score(found):+.3f}. They differ on {found.differing} of {played} tasks.{kept}</p>"
        f'<div class="scroll tall"><table class="entries figures"><tr><th></th>{head}</tr>{rows}</table></div>'
    )


def _total_score(found: Compared) -> Estimate:
    """Return the difference in total score. An earlier release stored no width for it when all pairs agreed."""
    stored = found.total_score
    if math.isclose(stored.low, stored.high, abs_tol=1e-9):
        graded = min(side.summary.episodes - side.summary.ungraded for side in found.sides)
        return mean_difference([stored.mean] * graded, limit=1)
    return stored


def _name(agent: AgentSpec) -> str:
    """Without reading its adapter, which may have gone."""
    method = METHODS[agent.style]
    if agent.policy != "model":
        return method + SCRIPTS[agent.policy]
    if agent.endpoint:
        return f"{method}{agent.model} at {agent.endpoint}"
    adapter = "no adapter" if agent.adapter == "none" else adapter_label(agent.adapter or STARTER)
    return f"{method}{agent.model or ''} {adapter}, {agent.mode} mode".strip()


def _figures(side: Side) -> dict[str, str]:
    summary = side.summary
    return {
        "Success": f"{summary.success:.0%} ({summary.interval[0]:.0%} to {summary.interval[1]:.0%})",
        "Total score": f"{summary.total_score:.3f}",
        **{f"Wins, {escape(kind)}": f"{each['wins']} of {each['episodes']}" for kind, each in summary.by_kind.items()},
        "Steps": f"{summary.steps:.1f}",
        "Invalid actions": f"{side.invalid:.2f}",
        "Moves in loops": f"{side.repeats:.2f}",
        "Asked for advice": f"{summary.advice_rate:.0%}",
    }

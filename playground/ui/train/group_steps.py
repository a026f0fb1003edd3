"""A training group's steps in words: each action with its advantage, and why those numbers are what they are."""

from agents.credit.advantages import FEEDBACK, MEASURED
from agents.credit.plugins import short_name
from agents.markup import escape
from agents.training.run import GroupRecord
from agents.training.settings import Settings
from playground.ui.common import note
from playground.ui.notebook import readable

_ACTION_CHARACTERS = 40
_SAME_START = "each step is also compared with the group's other steps that began from the same"
_BY_METHOD = {
    "gigpo": f"{_SAME_START} observation",
    "graphgpo": f"{_SAME_START} state, by how near to a win it led",
    "hgpo": "each step is compared only with the group's other steps that followed the same observations",
    "ppo": "each step has its own baseline, which the value head predicts",
    MEASURED: "each step is valued by the rollouts that went on from it",
    FEEDBACK: "each step also earns for the progress that followed it, and loses for its own failure",
}


def steps(group: GroupRecord, settings: Settings) -> str:
    """Return a row for each rollout, with a button that opens it, and then the explanations."""
    largest = max((abs(value) for row in group.advantages for value in row), default=0.0) or 1.0
    rows = []
    for index, score in enumerate(group.scores):
        pairs = zip(group.actions[index], group.advantages[index], strict=True)
        cells = "".join(_step(action, advantage, largest) for action, advantage in pairs)
        button = f'<button data-pick="{index + 1}">Rollout {index + 1}: score {score:.2f}</button>'
        rows.append(f'<div class="commands group-steps">{button}<div>{cells}</div></div>')
    notes = ["Click a rollout to open it in the microscope.", _why_steps_differ(settings)]
    if not all(group.ratios):
        notes.append(_why_not_trained_on(settings))
    labels = {"estimators": "Advantages by", "rewards": "Returns by the training reward"}
    notes += [f"{labels[kind]} <code>{escape(short_name(name))}</code>." for kind, name in settings.functions.items()]
    return "".join(rows) + note(" ".join(notes))


def _step(action: str, advantage: float, largest: float) -> str:
    short = " ".join(readable(action).split())
    if len(short) > _ACTION_CHARACTERS:
        short = f"{short[:_ACTION_CHARACTERS]}…"
    tone = "var(--up)" if advantage > 0 else "var(--down)"
    look = f"background:color-mix(in srgb, {tone} {0.45 * abs(advantage) / largest:.0%}, transparent)"
    return f'<span style="{look}" title="{escape(action)}">{escape(short)} <b>{advantage:+z.2f}</b></span>'


def _why_steps_differ(settings: Settings) -> str:
    reasons = []
    if "estimators" in settings.functions:
        reasons.append("your estimator gives each step its own")
    if settings.advantage.method in _BY_METHOD:
        reasons.append(_BY_METHOD[settings.advantage.method])
    if settings.efca.strength:
        reasons.append("EFCA multiplies each step's return by a weight, which is above 1 for progress")
    if settings.efca.gamma < 1:
        reasons.append(f"a reward counts for less the later it comes (γ = {settings.efca.gamma:g})")
    if not reasons:
        reasons.append("a step's return counts only the rewards from that step on")
    return (
        f"<b>A step's number can differ from its rollout's</b> return less baseline, because {'; and '.join(reasons)}."
    )


def _why_not_trained_on(settings: Settings) -> str:
    loop = settings.loop
    limit = f"{loop.min_advantage:g}"
    if loop.min_relative_advantage:
        limit += f", or than {loop.min_relative_advantage:.0%} of the iteration's largest"
    causes = [f"all its advantages were smaller than {limit}", "the model had no choice in it"]
    if loop.sure_above < 1:
        causes.append("it was already sure of every choice")
    return (
        "<b>Not trained on</b> means that the update left a rollout out, though it still counts in the others' "
        f"baselines: {', or '.join(causes)}, or the update ended early."
    )

"""A training run's state, and the result of a preflight check, in words."""

import math
from dataclasses import dataclass
from statistics import fmean

from agents.evaluation.intervals import difference_of_shares, margin_with_width
from agents.evaluation.scores import Summary
from agents.markup import escape
from agents.training.no_learning import NoLearning, no_learning
from agents.training.preflight import Preflight, no_signal_remedy
from agents.training.run import Run, Status
from playground.ui.figures import Rows
from playground.workspace.recording import RECORDING

_RECORDED = (
    '<p class="note">This is a real run, with EFCA on, to look around in. Press Start training for your own. It takes '
    "a minute or two on two cores, and goes on if you close the page or the app.</p>"
)
_SAME_HOME = '<p class="note">It is evaluated in the home that it trains in, where goals repeat.</p>'
HEALTH_NOTE = (
    '<p class="note">A group has a <b>signal</b> when its rollouts end differently. <b>Entropy</b> is how undecided '
    "the model is. The <b>clip fraction</b> and <b>KL</b> say how far an update moved it. With <b>EFCA</b> on, if its "
    "mean weight and the steps both rise, the agent is farming positive feedback.</p>"
)


def describe(run: Run, status: Status, rows: Rows) -> str:
    total = run.settings.total_iterations
    state: str = "stopping" if status.active and run.stop_requested() else status.state
    state = "a recording" if run.name == RECORDING else state
    facts = [
        f"{len(rows)} of {total} iterations",
        f"{run.settings.world.rpartition(':')[2]}, {run.settings.agent.mode} mode",
    ]
    if status.state == "running" and 0 < len(rows) < total:
        minutes = fmean(row["seconds"] for row in rows[-5:]) * (total - len(rows)) / 60
        facts += [f"{rows[-1]['tokens_per_second']:.0f} tokens a second", f"about {max(1, round(minutes))} min to go"]
    if run.best_adapter():
        facts.append(f"best on validation at iteration {run.best_iteration()}")
    details = " · ".join(filter(None, [status.detail, *facts]))
    about = f'<p><b class="state">{state.capitalize()}</b> · {escape(details)}</p>'
    going = f'<progress value="{len(rows)}" max="{total}"></progress>' * (status.state != "finished")
    before, after, unchanged = run.evaluation("before"), run.evaluation("after"), no_learning(run)
    notes = _RECORDED if run.name == RECORDING else ""
    if before and run.settings.evaluates_in_its_home:
        notes += _SAME_HOME
    if unchanged:
        notes += f'<div class="card advice">{escape(unchanged.reason)}</div>'
    elif not (before and after and _change(before, after).low > 0):
        for warning in warnings(rows, run.settings.micro_batch_tokens):
            notes += f'<div class="card advice">{warning}</div>'
    return f'<div class="heading">{about}{going}{_result(before, after, status.active, unchanged)}</div>{notes}'


@dataclass(frozen=True)
class _Change:
    """Its 95% interval takes before and after as independent, so it errs on the wide side."""

    words: str
    figure: str
    low: float
    high: float


def _change(before: Summary, after: Summary) -> _Change:
    """In the total score, where that is not just success: an agent that always asks is always right."""
    if any(each.total_score != each.success for each in (before, after)):
        gain = after.total_score - before.total_score
        margins = [margin_with_width(each.total_margin, each.episodes - each.ungraded) for each in (before, after)]
        margin = math.hypot(*(math.inf if each is None else each for each in margins))
        words = f"The total score went from {before.total_score:.2f} to {after.total_score:.2f}."
        figure = f"{gain:+z.3f} in total score" + f" (± {margin:.3f})" * math.isfinite(margin)
        return _Change(words, figure, gain - margin, gain + margin)
    graded = [(each.success, max(1, each.episodes - each.ungraded)) for each in (after, before)]
    low, high = difference_of_shares(*((round(share * count), count) for share, count in graded))
    figure = f"{100 * (after.success - before.success):+z.0f} points ({100 * low:+z.0f} to {100 * high:+z.0f})"
    return _Change(f"Success went from {before.success:.0%} to {after.success:.0%}.", figure, low, high)


def _result(before: Summary | None, after: Summary | None, active: bool, unchanged: NoLearning | None) -> str:
    """In words, with the held-out figures under them."""
    if not before:
        words = "It plays its evaluation tasks first, to see where it starts." if active else "It has no result yet."
        return f'<h2 class="verdict">{words}</h2>'
    words, lines = f"Before training it wins {before.success:.0%} of the evaluation tasks.", [_row("before", before)]
    if before.ungraded == before.episodes:
        words = "Its evaluation questions have no gold answers, so they cannot be scored."
    elif after:
        change = _change(before, after)
        found = "It learnt." if change.low > 0 else "It got worse." if change.high < 0 else "No clear change."
        words = change.words if unchanged else f"{found} {change.words}"
        lines += [_row("after", after), f"<tr><td>Change</td><td>{change.figure}</td></tr>"]
    if unchanged and active:
        words = f"LOOP has taught it nothing so far. {words}"
    elif unchanged:
        words = f"{unchanged.headline} {words}"
    return f'<h2 class="verdict">{words}</h2><table class="entries held-out">{"".join(lines)}</table>'


def _row(moment: str, summary: Summary) -> str:
    score = f"; total score {summary.total_score:.3f}" if summary.total_score != summary.success else ""
    return f'<tr class="{moment}"><td>{moment.capitalize()}</td><td>won {summary}{score}</td></tr>'


def warnings(rows: Rows, micro_batch_tokens: int) -> list[str]:
    """About the latest iteration."""
    row, found = rows[-1] if rows else {}, []
    if row.get("signal") == 0:
        remedy = no_signal_remedy(row["success"])
        found.append(f"In the last iteration the outcomes of a task's rollouts did not differ. {remedy}")
    if cause := row.get("ended_early"):
        found.append(f"The last update ended early ({escape(cause)}). If that goes on, lower the learning rate.")
    if (tokens := row.get("micro_batch_tokens", micro_batch_tokens)) < micro_batch_tokens:
        found.append(f"Memory ran out, so a pass now has {tokens} tokens. The gradient is the same.")
    return found


def preflight(found: Preflight) -> str:
    verdict, reason = found.verdict()
    facts = "".join(f"<tr><td>{name}</td><td>{escape(value)}</td></tr>" for name, value in found.facts().items())
    look = {"yes": "won", "perhaps": "advice", "no": "lost"}[verdict]
    answer = f"<b>{verdict.capitalize()}.</b> {escape(reason)}"
    return f'<div class="card {look}">{answer}<table class="entries">{facts}</table></div>'

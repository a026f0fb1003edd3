"""A training run's state, and the result of a preflight check, in words."""

from statistics import fmean

from agents.markup import escape
from agents.training.preflight import Preflight, no_signal_remedy
from agents.training.run import Run, Status
from playground.ui.figures import Rows
from playground.workspace.recording import RECORDING

_RECORDED = (
    '<p class="note">A real run, to look around in. Press Start training for your own: on two cores its '
    "first point comes within a minute or so, and it goes on if you close the page or the app.</p>"
)
HEALTH_NOTE = (
    '<p class="note">A group has a <b>signal</b> when its rollouts end differently. <b>Entropy</b> is how undecided '
    "the model is. The <b>clip fraction</b> and <b>KL</b> say how far an update moved it. If <b>EFCA</b>'s mean weight "
    "and the steps both rise, the agent is farming positive feedback.</p>"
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
    lines = [
        f'<h2><span class="state">{state.capitalize()}</span> <small>{escape(status.detail)}</small></h2>',
        f'<progress value="{len(rows)}" max="{total}"></progress><p>{escape(" · ".join(facts))}</p>',
    ]
    lines += [_RECORDED] * (run.name == RECORDING)
    for moment in ("before", "after"):
        if summary := run.evaluation(moment):
            score = f"; total score {summary.total_score:.3f}" if summary.total_score != summary.success else ""
            lines.append(f'<div class="{moment}">Held-out success {moment} training: <b>{summary}</b>{score}</div>')
    lines.append(_measures(run))
    lines += [
        f'<div class="card advice">{warning}</div>' for warning in warnings(rows, run.settings.micro_batch_tokens)
    ]
    return f'<div class="heading">{"".join(lines)}</div>'


def _measures(run: Run) -> str:
    """The world's other scores, such as how often the agent read the docs."""
    before, after = run.evaluation("before"), run.evaluation("after")
    if not (before and after and after.measures):
        return ""
    changes = (f"{name} {before.measures.get(name, 0):.2f} → {value:.2f}" for name, value in after.measures.items())
    return f"<p>{escape(' · '.join(changes).replace('_', ' '))}</p>"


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

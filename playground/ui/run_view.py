"""A training run's state in words."""

from statistics import fmean

from agents.training.run import Run, Status
from playground.ui.common import escape
from playground.ui.figures import Rows

NO_RUN = '<p class="note">No run yet. Press Start training; the first point comes within about two minutes.</p>'


def describe(run: Run, status: Status, rows: Rows) -> str:
    total = run.settings.iterations
    state = "stopping" if status.active and run.stop_requested() else status.state
    facts = [f"{len(rows)} of {total} iterations"]
    if status.active and 0 < len(rows) < total:
        minutes = fmean(row["seconds"] for row in rows[-3:]) * (total - len(rows)) / 60
        facts.append(f"about {max(1, round(minutes))} min to go")
    lines = [
        f'<h2><span class="state">{state.capitalize()}</span> <small>{escape(status.detail)}</small></h2>',
        f'<progress value="{len(rows)}" max="{total}"></progress><p>{" · ".join(facts)}</p>',
    ]
    for moment in ("before", "after"):
        if summary := run.evaluation(moment):
            lines.append(f'<div class="{moment}">Held-out success {moment} training: <b>{summary}</b></div>')
    if warning := no_signal_warning(rows):
        lines.append(f'<div class="card advice">{warning}</div>')
    return f'<div class="heading">{"".join(lines)}</div>'


def no_signal_warning(rows: Rows) -> str | None:
    """LOOP learns from the differences among the rollouts of one task. Say so when there are none."""
    if not rows or rows[-1].get("signal") != 0:
        return None
    if rows[-1]["success"] == 1:
        advice = "Every rollout won. To learn more, choose harder tasks or fewer spare steps."
    elif rows[-1]["success"] == 0:
        advice = (
            "Every rollout failed. Choose easier tasks, allow more spare steps, or start from a warm-start adapter."
        )
    else:
        advice = "Each task was always won or always lost. Raise the temperature or the number of rollouts."
    return f"In the last iteration the outcomes of a task's rollouts did not differ. {advice}"

"""The controls of an experiment that runs behind the page: Start, Cancel, and its progress."""

import gradio as gr

from playground.ui.common import Values, button, note, problem
from playground.workspace.experiments import Experiments, Job


def duration(seconds: float) -> str:
    return f"{max(1, round(seconds))} s" if seconds < 90 else f"{round(seconds / 60)} min"


def progress(job: Job) -> str:
    left = f", about {duration(job.seconds_left)} to go" if job.seconds_left is not None else ""
    words = f"{job.share:.0%}{left}" if job.share else "Playing" if job.started else "Getting the player ready"
    value = f' value="{job.share}"' if job.share else ""
    return f"<progress{value}></progress>{note('Cancelling' if job.cancelled else words)}"


class Watch:
    """`timer` ticks for as long as the experiment that was last drawn is running."""

    def __init__(self, experiments: Experiments, label: str) -> None:
        self._experiments = experiments
        with gr.Row(elem_classes="toolbar"):
            self.start, self.cancel = button(label, variant="primary"), button("Cancel", interactive=False)
            self._status = gr.HTML(elem_classes="progress-note")
        self.timer = gr.Timer(0.6, active=False)
        self.outputs = [self.start, self.cancel, self._status, self.timer]

    def stop(self, key: str) -> None:
        self._experiments.cancel(key)

    def draw(self, key: str, ticked: bool, idle: str = "", ready: bool = True) -> tuple[Values, bool]:
        """Also whether it is running. `idle` is shown when it is not."""
        job, status = self._experiments.job(key), note(idle)
        running = bool(job and job.running)
        if job and running:
            status = progress(job)
        elif job and (job.problem or job.cancelled):
            status = problem(job.problem) if job.problem else note(f"Cancelled. {idle}")
        updates: Values = {
            self.start: gr.update(interactive=ready and not running),
            self.cancel: gr.update(interactive=running),
            self._status: status,
        }
        if running or ticked:  # Any other answer may have been overtaken by a Start.
            updates[self.timer] = gr.Timer(active=running)
        return updates, running

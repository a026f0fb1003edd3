"""The controls of an experiment that runs behind the page: Start, Cancel, and its progress."""

import gradio as gr

from playground.ui.common import Values, problem
from playground.workspace.experiments import Experiments


def duration(seconds: float) -> str:
    return f"{max(1, round(seconds))} s" if seconds < 90 else f"{round(seconds / 60)} min"


class Watch:
    """`timer` ticks for as long as the experiment that was last drawn is running."""

    def __init__(self, experiments: Experiments, label: str) -> None:
        self._experiments = experiments
        with gr.Row(equal_height=True):
            self.start = gr.Button(label, variant="primary", size="md", scale=0, min_width=170)
            self.cancel = gr.Button("Cancel", size="md", interactive=False, scale=0, min_width=90)
            self._status = gr.HTML(padding=False, elem_classes="progress-note")
        self.timer = gr.Timer(0.6, active=False)
        self.outputs = [self.start, self.cancel, self._status, self.timer]

    def stop(self, key: str) -> None:
        self._experiments.cancel(key)

    def draw(self, key: str, ticked: bool, idle: str = "", ready: bool = True) -> tuple[Values, bool]:
        """Also whether it is running. `idle` is shown when it is not."""
        job, status = self._experiments.job(key), f'<p class="note">{idle}</p>'
        running = bool(job and job.running)
        if job and running:
            left = f", about {duration(job.seconds_left)} to go" if job.seconds_left is not None else ""
            words = f"{job.share:.0%}{left}" if job.share else "Playing" if job.started else "Getting the player ready"
            value = f' value="{job.share}"' if job.share else ""
            status = f'<progress{value}></progress><p class="note">{"Cancelling" if job.cancelled else words}</p>'
        elif job and (job.problem or job.cancelled):
            status = problem(job.problem) if job.problem else f'<p class="note">Cancelled. {idle}</p>'
        updates: Values = {
            self.start: gr.update(interactive=ready and not running),
            self.cancel: gr.update(interactive=running),
            self._status: status,
        }
        if running or ticked:  # Any other answer may have been overtaken by a Start.
            updates[self.timer] = gr.Timer(active=running)
        return updates, running

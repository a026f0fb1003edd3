"""The Train tab: start a run, watch its folder fill, and take its adapter into Play."""

import functools
from collections.abc import Iterator
from typing import Any

import gradio as gr

from agents.errors import UserError
from agents.training.run import Run
from agents.training.settings import load_settings, preset_files
from playground.ui import figures, run_view
from playground.ui.common import EVENT, Values, friendly_errors, problem
from playground.ui.play_tab import PlayTab
from playground.workspace import Workspace

_PRESET = "cpu-quick"
_FIELDS = {
    "seed": "Seed (picks the home)",
    "iterations": "Iterations",
    "tasks": "Tasks in an iteration",
    "loop.rollouts": "K, rollouts of a task",
    "learning_rate": "Learning rate",
    "efca.strength": "EFCA λ (0 is off)",
}
_ABOUT = (
    "**cpu-quick** moves the starter into a home that it has never seen, with no step to spare in each task. "
    "LOOP on 4-bit weights teaches it where this home keeps things. A run goes on if you close the page."
)


def _preset_values(preset: str) -> list[Any]:
    settings = load_settings(preset)
    return [functools.reduce(getattr, key.split("."), settings) for key in _FIELDS]


class TrainTab:
    def __init__(self, workspace: Workspace) -> None:
        self._jobs = workspace.jobs
        self._drawn = gr.State((None, None))
        with gr.Row():
            with gr.Column(scale=1, min_width=300):
                gr.Markdown(_ABOUT)
                self._preset = gr.Dropdown(list(preset_files()), value=_PRESET, label="Preset")
                with gr.Group(), gr.Row():
                    self._fields = {
                        key: gr.Number(
                            value, label=label, min_width=140, step=1 if isinstance(value, int) else value / 10 or 0.1
                        )
                        for (key, label), value in zip(_FIELDS.items(), _preset_values(_PRESET), strict=True)
                    }
                self._more = gr.Textbox(label="Other settings", lines=2, placeholder="KEY=VALUE, one on each line")
                self._start = gr.Button("Start training", variant="primary")
            with gr.Column(scale=3):
                with gr.Row(equal_height=True):
                    self._run = gr.Dropdown([], label="Training run", scale=2, container=False, allow_custom_value=True)
                    self._stop = gr.Button("Stop", interactive=False, min_width=80)
                    self._resume = gr.Button("Resume", interactive=False, min_width=80)
                    self._load = gr.Button("Load adapter into Play", variant="primary", interactive=False, scale=2)
                self._summary = gr.HTML(run_view.NO_RUN, padding=False)
                self._reward = gr.Plot(show_label=False, elem_id="reward-chart")
                with gr.Row():
                    self._advantages = gr.Plot(show_label=False, elem_id="advantage-chart")
                    self._weights = gr.Plot(show_label=False, elem_id="weight-chart")

    def connect(self, page: gr.Blocks, tabs: gr.Tabs, play: PlayTab, timer: gr.Timer) -> None:
        fields = list(self._fields.values())
        views = [self._drawn, self._summary, self._reward, self._advantages, self._weights]
        views += [self._stop, self._resume, self._load]
        self._preset.change(_preset_values, self._preset, fields, **EVENT)
        page.load(self._list_runs, None, self._run, **EVENT)
        self._start.click(self._start_run, {self._preset, self._more, *fields}, self._run, **EVENT)
        self._stop.click(self._stop_run, self._run, **EVENT)
        self._resume.click(self._resume_run, self._run, **EVENT)
        gr.on([timer.tick, self._run.change], self._refresh, [self._run, self._drawn], views, **EVENT)

        def load_into_play(values: Values) -> Iterator[Values]:
            with friendly_errors():
                run = self._jobs.get(values[self._run])
                yield {tabs: gr.Tabs(selected="play")}
                yield from play.switch(values, lambda setup: setup.after_training(str(run.adapter()), run.settings))

        self._load.click(load_into_play, {self._run, *play.inputs}, [tabs, *play.outputs], **EVENT)

    def _list_runs(self) -> Any:
        names = [run.name for run in self._jobs.runs()]
        return gr.update(choices=names, value=names[0] if names else None)

    def _start_run(self, values: Values) -> Any:
        with friendly_errors():
            for key, field in self._fields.items():
                if values[field] is None:
                    raise UserError(f"{_FIELDS[key]} needs a number.")
            overrides = [f"{key}={values[field]}" for key, field in self._fields.items()]
            overrides += [line for line in (values[self._more] or "").splitlines() if line.strip()]
            self._jobs.launch(self._jobs.create(load_settings(values[self._preset], None, overrides)))
        return self._list_runs()

    def _stop_run(self, name: str) -> None:
        with friendly_errors():
            self._jobs.get(name).request_stop()

    def _resume_run(self, name: str) -> None:
        with friendly_errors():
            run = self._jobs.get(name)
            self._jobs.reopen(run)
            self._jobs.launch(run)

    def _refresh(self, name: str | None, drawn: tuple[object, object]) -> Any:
        """Redraw the words when they change, and the plots only when they have new points, which keeps a zoom."""
        if not name:
            return gr.skip()
        try:
            run = self._jobs.get(name)
            status, rows = run.status(), run.metrics()
            words = run_view.describe(run, status, rows)
            points = (name, len(rows), bool(run.evaluation("before")), bool(run.evaluation("after")))
        except UserError as error:
            return {self._summary: problem(error), self._drawn: (None, None)}
        if (words, points) == drawn:
            return gr.skip()
        updates = {
            self._drawn: (words, points),
            self._summary: words,
            self._stop: gr.update(interactive=status.active),
            self._resume: gr.update(interactive=status.state in ("stopped", "crashed")),
            self._load: gr.update(interactive=run.adapter() is not None),
        }
        return updates if points == drawn[1] else updates | self._plots(run, rows)

    def _plots(self, run: Run, rows: figures.Rows) -> Values:
        total = run.settings.iterations
        if run.settings.method == "imitation":
            return {self._reward: figures.imitation_loss(rows, total), self._advantages: None, self._weights: None}
        return {
            self._reward: figures.reward(rows, total, run.evaluation("before"), run.evaluation("after")),
            self._advantages: figures.advantages(rows, total),
            self._weights: figures.weights(rows, total),
        }

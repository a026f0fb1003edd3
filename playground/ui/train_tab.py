"""The Train tab: start a run, watch its folder fill, and take its adapter into Play or away."""

import json
import shutil
from collections.abc import Iterator
from typing import Any

import gradio as gr

from agents.errors import UserError
from agents.training.exports import chosen_adapter
from agents.training.run import Run
from playground.ui import run_figures, run_view
from playground.ui.common import EVENT, Values, confirmed_click, download_folder, friendly_errors, page_value, problem
from playground.ui.group_view import GroupView, with_groups
from playground.ui.labels import run_label
from playground.ui.play_tab import PlayTab
from playground.ui.train_form import TrainForm
from playground.workspace import Workspace
from playground.workspace.jobs import launch_run
from playground.workspace.recording import RECORDING

_EXPORTS = {
    "adapter": ("Adapter, with a model card", "adapter"),
    "merged": ("Merged model", "model"),
    "rollouts": ("Rollouts, as JSON lines", "rollouts.jsonl"),
    "metrics": ("Metrics, as CSV", "metrics.csv"),
    "tensorboard": ("Metrics, for TensorBoard", "tensorboard"),
}


class TrainTab:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._jobs = workspace, workspace.jobs
        self._drawn = page_value("{}")
        with gr.Row():
            with gr.Column(scale=1, min_width=320):
                self._form = TrainForm(workspace)
                with gr.Accordion("Export", open=False):
                    kinds = [(label, kind) for kind, (label, _) in _EXPORTS.items()]
                    self._kind = gr.Dropdown(kinds, value="adapter", label="What to export")
                    self._export = gr.Button("Export the run", size="md")
                    self._file = gr.File(label="Exported", interactive=False, elem_id="exported", height=90)
                with gr.Accordion("Rename or delete", open=False):
                    self._new_name = gr.Textbox(label="A new name for the run", max_lines=1, submit_btn="Rename")
                    self._delete = gr.Button("Delete the run", size="md")
            with gr.Column(scale=3):
                self._lay_out_run()

    def _lay_out_run(self) -> None:
        with gr.Row(equal_height=True):
            self._run = gr.Dropdown(
                [], label="Training run", scale=7, min_width=440, container=False, allow_custom_value=True
            )
            self._stop = gr.Button("Stop", interactive=False, size="md", min_width=70)
            self._resume = gr.Button("Resume", interactive=False, size="md", min_width=80)
            self._load = gr.Button("Load adapter into Play", variant="primary", interactive=False, size="md", scale=2)
            self._best = gr.Checkbox(
                label="Best, not newest", container=False, scale=2, min_width=200, interactive=False
            )
        self._summary = gr.HTML(padding=False)
        with gr.Column(visible=False) as self._charts:
            self._reward = gr.Plot(show_label=False, elem_id="reward-chart")
            self._others = gr.Dropdown([], label="Overlay other runs", multiselect=True, allow_custom_value=True)
            self._health = gr.Plot(show_label=False, elem_id="health-chart")
            with gr.Column() as self._of_loop:
                gr.HTML(run_view.HEALTH_NOTE, padding=False)
                self.groups = GroupView(self._workspace)
                self._advantages = gr.Plot(show_label=False, elem_id="advantage-chart")

    def connect(self, tabs: gr.Tabs, tab: gr.Tab, play: PlayTab, timer: gr.Timer) -> None:
        self._form.connect(tab)
        watched = {self._run, self._others, self._drawn, self.groups.iteration}
        views = [*watched, self._summary, self._reward, self._health, self._advantages, self._charts, self._of_loop]
        views += [self._stop, self._resume, self._load, self._best]
        self._form.start.click(self._start_run, self._form.inputs, self._run, **EVENT)
        self._stop.click(self._stop_run, self._run, **EVENT)
        self._resume.click(self._resume_run, self._run, **EVENT)
        self._new_name.submit(self._rename_run, [self._run, self._new_name], self._new_name, **EVENT)
        confirmed_click(self._delete, "Delete this run, with its adapters?", self._delete_run, self._run)
        self._export.click(self._export_run, [self._run, self._kind, self._best], self._file, **EVENT)
        self._run.change(lambda: None, None, self._file, **EVENT)  # An export is on offer only under its own run.
        triggers = [tab.select, timer.tick, self._run.change, self._others.change]
        gr.on(triggers, self._refresh, watched, views, **EVENT)

        def load_into_play(values: Values) -> Iterator[Values]:
            with friendly_errors():
                run = self._jobs.get(values[self._run])
                adapter = str(chosen_adapter(run, values[self._best]))
                yield {tabs: gr.Tabs(selected="play")}
                yield from play.switch(values, lambda setup: setup.after_training(adapter, run.settings))

        self._load.click(load_into_play, {self._run, self._best, *play.inputs}, [tabs, *play.outputs], **EVENT)

    def _start_run(self, values: Values) -> Any:
        with friendly_errors():
            launch_run(run := self._form.create(values))
            return gr.update(choices=self._names(), value=run.folder.name)
        return gr.skip()

    def _stop_run(self, name: str) -> None:
        with friendly_errors():
            self._jobs.get(name).request_stop()

    def _resume_run(self, name: str) -> None:
        with friendly_errors():
            run = self._jobs.get(name)
            self._jobs.reopen(run)
            launch_run(run)

    def _rename_run(self, name: str | None, new_name: str | None) -> Any:
        with friendly_errors():
            self._jobs.rename(self._jobs.get(name or ""), new_name or "")
            return ""
        return gr.skip()

    def _delete_run(self, name: str) -> Any:
        self._jobs.delete(self._jobs.get(name))
        return gr.update(choices=self._names(), value=self._names()[0][1])

    def _export_run(self, name: str | None, kind: str, best: bool) -> Any:
        with friendly_errors():
            run = self._jobs.get(name or "")
            path = self._jobs.export(run, kind, download_folder() / f"{run.folder.name}-{_EXPORTS[kind][1]}", best)
            return shutil.make_archive(str(path), "zip", path) if path.is_dir() else str(path)
        return None

    def _names(self) -> list[tuple[str, str]]:
        """Each run's label, and the name of its folder, which a renaming leaves alone."""
        return [*((run_label(run), run.folder.name) for run in self._jobs.runs()), (RECORDING, RECORDING)]

    def _refresh(self, values: Values) -> Any:
        """Redraw each part only when it has changed, which keeps a zoom and the focus."""
        names, drawn = self._names(), json.loads(values[self._drawn])
        now: dict[str, object] = {"names": list(map(list, names))}
        updates: Values = {}
        if now["names"] != drawn.get("names"):
            updates = {control: gr.update(choices=names) for control in (self._run, self._others)}
        if not (name := values[self._run]):
            name, updates[self._run] = names[0][1], gr.update(choices=names, value=names[0][1])
        try:
            updates |= self._draw(self._jobs.get(name), values, drawn, now)
        except UserError as error:
            updates[self._summary] = now["words"] = problem(error)
        return gr.skip() if now == drawn else updates | {self._drawn: json.dumps(now)}

    def _draw(self, run: Run, values: Values, drawn: dict[str, object], now: dict[str, object]) -> Values:
        """Notes in `now` what it has drawn from."""
        kept = {RECORDING, *(each.folder.name for each in self._jobs.runs())} - {run.folder.name}
        others = [self._jobs.get(name) for name in values[self._others] or () if name in kept]
        curves, status = list(map(run_figures.Curve.of, (run, *others))), run.status()
        rows = curves[0].rows
        now["words"] = run_view.describe(run, status, rows)
        now["points"] = [[each.name, len(each.rows), bool(each.before), bool(each.after)] for each in curves]
        updates: Values = {}
        if now["words"] != drawn.get("words"):
            updates = {
                self._summary: now["words"],
                self._stop: gr.update(interactive=status.active),
                self._resume: gr.update(interactive=status.state in ("stopped", "crashed")),
                self._load: gr.update(interactive=run.adapter() is not None),
                self._best: gr.update(interactive=True)
                if run.best_adapter()
                else gr.update(interactive=False, value=False),
            }
        if now["points"] != drawn.get("points"):
            played = with_groups(run, rows)
            updates |= {self._charts: gr.update(visible=True), self._of_loop: gr.update(visible=bool(played))}
            updates |= {self._reward: run_figures.learning(curves), self._health: run_figures.health(curves)}
            updates[self._advantages] = run_figures.advantages(curves[0])
            updates[self.groups.iteration] = self.groups.offer(run.folder.name, played, values[self.groups.iteration])
        return updates

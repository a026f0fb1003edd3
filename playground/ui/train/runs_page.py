"""The Runs page: start a run, read its result, and take its adapter into Play or away."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gradio as gr

from agents.errors import UserError
from agents.training.exports import chosen_adapter
from agents.training.run import Run
from playground.ui.browser_memory import BrowserMemory
from playground.ui.common import (
    EVENT,
    Values,
    button,
    changed_views,
    confirmed_click,
    download_folder,
    export_on_click,
    friendly_errors,
    page_value,
    picklist,
    problem,
)
from playground.ui.figures import Rows
from playground.ui.labels import run_label
from playground.ui.navigation import Navigation, Route, address
from playground.ui.play.episode_page import EpisodePage
from playground.ui.train import behaviour, run_figures, run_view
from playground.ui.train.group_view import GroupView, with_groups
from playground.ui.train.run_form import RunForm
from playground.workspace import Workspace
from playground.workspace.jobs import launch_run
from playground.workspace.recording import RECORDING

_CONFIRM_DELETING = "Delete the run “{name}”, with its adapters? Episodes that they played cannot go on then."
_EXPORTS = {
    "adapter": ("Adapter, with a model card", "adapter"),
    "merged": ("Merged model", "model"),
    "rollouts": ("Rollouts, as JSON lines", "rollouts.jsonl"),
    "metrics": ("Metrics, as CSV", "metrics.csv"),
    "tensorboard": ("Metrics, for TensorBoard", "tensorboard"),
}


class RunsPage:
    def __init__(
        self, route: Route, navigation: Navigation, browser: BrowserMemory, workspace: Workspace, play: EpisodePage
    ) -> None:
        self._route, self._workspace, self._jobs = route, workspace, workspace.jobs
        self._drawn = page_value()
        self._form = RunForm(workspace, browser)
        self._lay_out_result()
        self._lay_out_details(navigation)
        self._connect()

        def load_into_play(values: Values) -> Iterator[Values]:
            with friendly_errors():
                run = self._jobs.get(values[self._run])
                adapter = str(chosen_adapter(run, values[self._best]))
                yield from play.switch(values, lambda setup: setup.after_training(adapter, run.settings))
                yield {navigation.target: address("play")}

        inputs = {self._run, self._best, *play.inputs}
        self._load.click(load_into_play, inputs, [navigation.target, *play.outputs], **EVENT)

    def _lay_out_result(self) -> None:
        with gr.Row(elem_classes="toolbar"):
            self._run = picklist("Training run", container=False, min_width=420)
            self._stop, self._resume = button("Stop", visible=False), button("Resume", visible=False)
            self._best = gr.Checkbox(label="Best, not newest", container=False, scale=0, min_width=0, visible=False)
            self._load = button("Load adapter into Play", interactive=False)
        with gr.Row(elem_classes="result"):
            with gr.Column(scale=2, min_width=320):
                self._summary = gr.HTML()
            with gr.Column(scale=3, min_width=480):
                self._reward = gr.Plot(show_label=False, elem_id="reward-chart")
        self._behaviour = gr.HTML(elem_id="behaviour", elem_classes="hide-empty")

    def _lay_out_details(self, navigation: Navigation) -> None:
        with gr.Accordion("Inside an update: groups and advantages", open=False, elem_id="groups") as self._of_loop:
            self._groups = GroupView(self._workspace)
            self._advantages = gr.Plot(show_label=False, elem_id="advantage-chart")
        self._groups.connect(navigation, self._of_loop)
        with gr.Accordion("Diagnostics, and other runs", open=False):
            self._others = picklist("Overlay other runs", multiselect=True)
            self._health = gr.Plot(show_label=False, elem_id="health-chart")
            gr.HTML(run_view.HEALTH_NOTE)
        with gr.Accordion("Export, rename or delete", open=False):
            with gr.Row(elem_classes="toolbar"):
                kinds = [(label, kind) for kind, (label, _) in _EXPORTS.items()]
                self._kind = gr.Dropdown(kinds, value="adapter", label="What to export")
                self._export = button("Export the run")
                self._new_name = gr.Textbox(label="A new name for the run", max_lines=1, submit_btn="Rename")
                self._delete = button("Delete the run", variant="stop")
            self._file = gr.File(label="Exported", interactive=False, elem_id="exported", visible=False)

    def _connect(self) -> None:
        watched: set[Any] = {self._run, self._others, self._drawn, self._groups.iteration}
        views = [*watched, self._summary, self._reward, self._health, self._advantages, self._behaviour, self._of_loop]
        views += [self._stop, self._resume, self._load, self._best, self._file, self._route.item]
        self._form.start.click(self._start_run, self._form.inputs, self._run, **EVENT)
        self._stop.click(self._stop_run, self._run, **EVENT)
        self._resume.click(self._resume_run, self._run, **EVENT)
        self._new_name.submit(self._rename_run, [self._run, self._new_name], self._new_name, **EVENT)
        confirmed_click(self._delete, _CONFIRM_DELETING, self._delete_run, self._run)
        export_on_click(self._export, self._export_run, {self._run, self._kind, self._best}, self._file)
        gr.on([self._route.timer.tick, self._run.change, self._others.change], self._refresh, watched, views, **EVENT)
        self._route.on_arrival(self._arrive, watched | self._form.inputs, [*views, *self._form.outputs])

    def _arrive(self, values: Values, event: gr.EventData) -> Values:
        if event.item:
            with friendly_errors():
                values = values | {self._run: self._jobs.get(event.item).folder.name, self._drawn: ""}
        return self._form.refresh(values) | self._changes(values)

    def _start_run(self, values: Values) -> Any:
        with friendly_errors():
            run = self._form.create(values)
            launch_run(run)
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

    def _export_run(self, values: Values) -> Path:
        run = self._jobs.get(values[self._run] or "")
        _, ending = _EXPORTS[values[self._kind]]
        target = download_folder() / f"{run.folder.name}-{ending}"
        path = self._jobs.export(run, values[self._kind], target, values[self._best])
        if path.is_dir():
            return Path(shutil.make_archive(str(path), "zip", path))
        return path

    def _names(self) -> list[tuple[str, str]]:
        """Return each run's label with the name of its folder, which stays the same when the run is renamed."""
        return [*((run_label(run), run.folder.name) for run in self._jobs.runs()), (RECORDING, RECORDING)]

    def _refresh(self, values: Values) -> Any:
        return self._changes(values) or gr.skip()

    def _changes(self, values: Values) -> Values:
        """Return updates for only the views that have changed, so that a zoom and the focus are kept."""
        names = self._names()
        name = values[self._run] or names[0][1]
        views: Values = {self._route.item: name}
        views |= {control: gr.update(choices=names) for control in (self._run, self._others)}
        try:
            run = self._jobs.get(name)
            curves = [run_figures.Curve.of(each) for each in (run, *self._overlaid(name, values))]
            views |= self._state_views(run, curves[0].rows)
            points = [(curve.name, len(curve.rows), bool(curve.before), bool(curve.after)) for curve in curves]
            changed, drawn = changed_views(views, values[self._drawn], {self._reward: (name, points)})
            updates = self._charts(run, curves, values) if self._reward in changed else {}
        except UserError as error:
            views[self._summary] = problem(error)
            changed, drawn = changed_views(views, values[self._drawn])
            updates = {}
        if not changed:
            return {}
        updates |= {view: update for view, update in views.items() if view in changed}
        if self._route.item in changed:
            updates[self._run] = gr.update(choices=names, value=name)
            updates[self._file] = gr.update(value=None, visible=False)  # An export is offered only under its own run.
        return updates | {self._drawn: drawn}

    def _overlaid(self, shown: str, values: Values) -> list[Run]:
        """Return the other runs that are chosen for the charts, except those that have been deleted."""
        existing = {RECORDING, *(run.folder.name for run in self._jobs.runs())}
        return [self._jobs.get(name) for name in values[self._others] or () if name in existing and name != shown]

    def _state_views(self, run: Run, rows: Rows) -> Values:
        status = run.status()
        return {
            self._summary: run_view.describe(run, status, rows),
            self._stop: gr.update(visible=status.active),
            self._resume: gr.update(visible=status.state in ("stopped", "crashed")),
            self._load: gr.update(interactive=run.adapter() is not None),
            self._best: gr.update(visible=True) if run.best_adapter() else gr.update(visible=False, value=False),
        }

    def _charts(self, run: Run, curves: list[run_figures.Curve], values: Values) -> Values:
        played = with_groups(run, curves[0].rows)
        iteration = self._groups.iteration
        return {
            self._behaviour: behaviour.changes(run),
            self._of_loop: gr.update(visible=bool(played)),
            self._reward: run_figures.learning(curves),
            self._health: run_figures.health(curves),
            self._advantages: run_figures.advantages(curves[0]),
            iteration: self._groups.offer(run.folder.name, played, values[iteration]),
        }

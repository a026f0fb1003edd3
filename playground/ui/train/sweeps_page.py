"""The Sweeps page: train variants with several seeds, and see whether they differ."""

from pathlib import Path
from typing import Any, get_args

import gradio as gr

from agents.errors import UserError, require
from agents.sweeps import exports
from agents.sweeps.plan import parse_vary, plan_variants
from agents.sweeps.results import Axis, Results, summarise
from agents.sweeps.sweep import Sweep
from agents.training.presets import load_settings, preset_files, quick_preset
from playground.ui.benchmark_box import BenchmarkBox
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
    whole_number,
)
from playground.ui.navigation import Route
from playground.ui.train import sweep_view
from playground.workspace import Workspace
from playground.workspace.sweeps import launch_sweep

_BY_SEED = "-by-seed.csv"
_EXPORTS = {"Table, as CSV": ".csv", "A row for each seed, as CSV": _BY_SEED}
_EXPORTS |= {"Table, as Markdown": ".md", "Table, as LaTeX": ".tex"}
_EXPORTS |= {"Figure, as PDF": ".pdf", "Figure, as SVG": ".svg", "Figure, as PNG": ".png"}
_NONE_YET = (
    '<div class="empty-state"><h2>Does an idea work?</h2><p>A sweep trains each variant with several seeds, from the '
    "same starts and on the same tasks, and says whether the variants differ. It goes on if you close the page or the "
    "app.</p></div>"
)


class SweepsPage:
    def __init__(self, route: Route, browser: BrowserMemory, workspace: Workspace) -> None:
        self._route, self._workspace, self._sweeps, self._drawn = route, workspace, workspace.sweeps, page_value()
        with gr.Row(elem_classes=["toolbar", "start-bar"]):
            self._preset = gr.Dropdown(list(preset_files()), value=quick_preset(), label="Preset", min_width=200)
            self._vary = gr.Textbox("credit=loop,loop+efca", label="What to vary: KEY=A,B", max_lines=5, scale=2)
            hint = "KEY=VALUE on each line"
            self._more = gr.Textbox(label="Settings for all", max_lines=5, placeholder=hint, scale=2)
            self._seeds = gr.Number(3, label="Seeds", precision=0, scale=0, min_width=80)
            self._start = button("Start the sweep", variant="primary", elem_classes="once")
        self._files = BenchmarkBox(workspace)
        browser.keep("sweep", [self._preset, self._vary, self._more, self._seeds])
        self._lay_out_results()
        self._connect()

    def _lay_out_results(self) -> None:
        with gr.Row(elem_classes="toolbar", visible=False) as self._controls:
            self._sweep = picklist("Sweep", container=False)
            self._stop, self._resume = button("Stop", visible=False), button("Resume", visible=False)
            self._delete = button("Delete", variant="stop", interactive=False)
        self._progress = gr.HTML(_NONE_YET, elem_id="sweep-progress")
        with gr.Column(visible=False) as self._results:
            self._table = gr.HTML(elem_id="sweep-table")
            self._chart = gr.Plot(show_label=False, elem_id="sweep-chart")
            with gr.Row(elem_classes="toolbar"):
                self._baseline = picklist("Baseline")
                measures = [("Success", "success"), ("Total score", "score")]
                self._measure = gr.Dropdown(measures, value="success", label="Measure")
                self._against = gr.Dropdown(list(get_args(Axis)), value="rollouts", label="Against")
                self._kind = gr.Dropdown(list(_EXPORTS.items()), value=".csv", label="Form of an export", min_width=190)
                self._export = button("Export the sweep")
            with gr.Row(elem_classes="toolbar"):
                hint = "One for each variant, in order, with ; between"
                self._labels = gr.Textbox(label="Labels of the variants", max_lines=1, placeholder=hint, scale=3)
                self._relabel = button("Set the labels")
                self._total_seeds = gr.Number(8, label="Seeds in all", precision=0, scale=0, min_width=110)
                self._add_seeds = button("Add seeds", elem_classes="once")
            self._file = gr.File(label="Exported", interactive=False, elem_id="exported-sweep", visible=False)

    def _connect(self) -> None:
        chosen: list[Any] = [self._sweep, self._baseline, self._measure, self._against]
        views = [self._sweep, self._baseline, self._progress, self._results, self._table, self._chart, self._drawn]
        views += [self._controls, self._stop, self._resume, self._delete, self._route.item]
        form: set[Any] = {self._preset, self._vary, self._seeds, self._more, *self._files.inputs}
        gr.on([self._preset.input, self._more.blur], self._show_files, form, self._files.outputs, **EVENT)
        self._start.click(self._start_sweep, form, self._sweep, **EVENT)
        self._stop.click(self._stop_sweep, self._sweep, **EVENT)
        self._resume.click(self._resume_sweep, self._sweep, **EVENT)
        self._relabel.click(self._set_labels, [self._sweep, self._labels], **EVENT)
        self._add_seeds.click(self._go_on_with_more_seeds, {self._sweep, self._total_seeds}, **EVENT)
        question = "Delete the sweep “{name}”, with all of its runs?"
        confirmed_click(self._delete, question, self._delete_sweep, self._sweep)
        export_on_click(self._export, self._export_sweep, {*chosen, self._kind}, self._file)
        self._sweep.change(lambda: gr.update(value=None, visible=False), None, self._file, **EVENT)
        triggers = [self._route.timer.tick, *(control.change for control in chosen)]
        gr.on(triggers, self._refresh, {*chosen, self._drawn}, views, **EVENT)
        self._route.on_arrival(self._arrive, {*chosen, self._drawn}, views).then(
            self._show_files, form, self._files.outputs, **EVENT
        )

    def _arrive(self, values: Values, event: gr.EventData) -> Any:
        if event.item:
            with friendly_errors():
                values = values | {self._sweep: self._sweeps.get(event.item).name, self._drawn: ""}
        return self._refresh(values)

    def _world(self, values: Values) -> str:
        """Return the world of the new sweep. While the typed settings are invalid, it is the preset's."""
        try:
            more, check = _lines(values[self._more]), self._workspace.allowed.settings
            return load_settings(values[self._preset], None, more, check=check).world
        except UserError:
            return load_settings(values[self._preset]).world

    def _show_files(self, values: Values) -> Values:
        return self._files.show(self._world(values), values)

    def _start_sweep(self, values: Values) -> Any:
        vary, check, preset = _lines(values[self._vary]), self._workspace.allowed.settings, values[self._preset]
        more = [*self._files.as_setting(values, self._world(values)), *_lines(values[self._more])]
        with friendly_errors():
            variants = plan_variants(
                lambda changes: load_settings(preset, None, more, changes=changes, check=check),
                parse_vary(vary),
                whole_number(values, self._seeds),
            )
            sweep = self._sweeps.create(variants)
            launch_sweep(sweep)
            return gr.update(choices=self._names(), value=sweep.name)
        return gr.skip()

    def _stop_sweep(self, name: str) -> None:
        with friendly_errors():
            self._sweeps.get(name).request_stop()

    def _resume_sweep(self, name: str) -> None:
        with friendly_errors():
            launch_sweep(self._sweeps.get(name))

    def _set_labels(self, name: str, labels: str | None) -> None:
        with friendly_errors():
            self._sweeps.get(name).relabel((labels or "").split(";"))

    def _go_on_with_more_seeds(self, values: Values) -> None:
        with friendly_errors():
            sweep = self._sweeps.get(values[self._sweep])
            self._sweeps.add_seeds(sweep, whole_number(values, self._total_seeds))
            launch_sweep(sweep)

    def _delete_sweep(self, name: str) -> Any:
        self._sweeps.delete(self._sweeps.get(name))
        return gr.update(choices=self._names(), value=None)

    def _export_sweep(self, values: Values) -> Path:
        require(values[self._kind] in _EXPORTS.values(), "Choose a form first.")
        sweep = self._sweeps.get(values[self._sweep] or "")
        ending = values[self._kind]
        target = download_folder() / f"{sweep.name}{ending}"
        return exports.export(self._read(sweep, values), target, by_seed=ending == _BY_SEED)

    def _names(self) -> list[str]:
        return [sweep.name for sweep in self._sweeps.all()]

    def _read(self, sweep: Sweep, values: Values) -> Results:
        """Return the sweep's results. A baseline that is left over from another sweep is ignored."""
        baseline = values[self._baseline]
        if not any(variant.name == baseline for variant in sweep.record.variants):
            baseline = None
        return summarise(sweep, baseline, values[self._measure], values[self._against])

    def _refresh(self, values: Values) -> Any:
        names = self._names()
        name = values[self._sweep] if values[self._sweep] in names else next(iter(names), None)
        views: Values = {self._sweep: gr.update(choices=names, value=name), self._progress: _NONE_YET}
        state, results = None, None
        try:
            if name:
                sweep = self._sweeps.get(name)
                state = sweep.state()
                results = self._read(sweep, values)
                variants = [variant.name for variant in results.variants]
                views[self._baseline] = gr.update(choices=variants, value=results.baseline)
                views |= {self._progress: sweep_view.progress(sweep), self._table: sweep_view.table(results)}
        except UserError as error:
            views[self._progress] = problem(error)
        views |= {
            self._results: gr.update(visible=bool(results and any(each.seeds for each in results.variants))),
            self._controls: gr.update(visible=bool(name)),
            self._route.item: name or "",
            self._stop: gr.update(visible=state in ("queued", "running")),
            self._resume: gr.update(visible=state in ("stopped", "crashed")),
            self._delete: gr.update(interactive=state not in (None, "queued", "running")),
        }
        changed, drawn = changed_views(views, values[self._drawn], {self._chart: results})
        if not changed:
            return gr.skip()
        if name == values[self._sweep] and self._route.item not in changed:
            views[self._sweep] = gr.update(choices=names)  # Sending the name back could undo a later choice.
        views[self._chart] = sweep_view.curves(results) if results and self._chart in changed else None
        return {view: views[view] for view in changed} | {self._drawn: drawn}


def _lines(text: str | None) -> list[str]:
    return list(filter(str.strip, (text or "").splitlines()))

"""The Compare page: two agents on the same held-out tasks."""

from dataclasses import replace
from typing import Any

import gradio as gr

from agents.agile.players import NOISY
from agents.credit.efca import Efca
from agents.errors import UserError
from agents.registry import installed
from agents.specs import AgentSpec, TaskSpec
from agents.worlds import DEFAULT_WORLD, OWN_QUESTIONS, WORLDS, listing_of
from agents.worlds.filters import parse_filters
from playground.ui import episode_html, watch
from playground.ui.agent_form import AgentForm
from playground.ui.benchmark_box import BenchmarkBox
from playground.ui.browser_memory import BrowserMemory
from playground.ui.common import (
    EVENT,
    Values,
    button,
    changed_views,
    friendly_errors,
    note,
    page_value,
    picklist,
    problem,
    whole_number,
)
from playground.ui.navigation import Route
from playground.ui.play.efca_form import EfcaForm
from playground.ui.train import compare_view
from playground.workspace.comparisons import COMPARISON, Compared, comparison_key, start_comparison
from playground.workspace.experiments import new_name
from playground.workspace.microscope_jobs import MicroscopeJobs
from playground.workspace.setup import APP_AGENT

_FIRST = replace(APP_AGENT, advice="expert", advice_limit=0)
_FIRST_TASKS = 20
_FIRST_STEPS = 30
_LISTED = 100


class ComparePage:
    def __init__(self, route: Route, browser: BrowserMemory, microscope_jobs: MicroscopeJobs, efca: EfcaForm) -> None:
        self._route, self._microscope_jobs, self._workspace = route, microscope_jobs, microscope_jobs.workspace
        self._efca, self._drawn = efca, page_value()
        with gr.Column(elem_classes="start-bar"):
            self._lay_out_form()
        with gr.Row(elem_classes="toolbar"):
            self._listed = picklist("Comparison on show", container=False, visible=False)
            self._cancel = button("Cancel", visible=False)
        with gr.Row():
            with gr.Column(scale=2, min_width=420):
                self._result = gr.HTML(compare_view.NONE_YET, elem_id="compared")
            with gr.Column(scale=3, min_width=520, visible=False) as self._differences:
                self._task = picklist("Tasks on which they differ")
                self._pair = gr.HTML(elem_id="pair")
        fields = [control for side in self._sides for control in side.fields.values()]
        browser.keep("compare", form := [self._world, self._where, self._limit, self._max_steps, *fields])
        self._connect({*form, *self._files.inputs}, [*fields, *self._files.outputs])

    def _lay_out_form(self) -> None:
        names = (*WORLDS, *self._workspace.allowed.plugins, *installed("worlds"))
        self._worlds = [(listing_of(name).title, name) for name in names if name != OWN_QUESTIONS]
        with gr.Row(elem_classes="toolbar"):
            self._world = picklist("Tasks of", self._worlds, value=DEFAULT_WORLD, scale=2)
            self._where = gr.Textbox(label="Filters", placeholder="size=large kind=heat", max_lines=1, scale=2)
            self._limit = gr.Number(_FIRST_TASKS, label="How many", precision=0, min_width=100)
            self._max_steps = gr.Number(_FIRST_STEPS, label="Step limit", precision=0, min_width=100)
            self._start = button("Compare", variant="primary", elem_classes="once")
        self._files = BenchmarkBox(self._workspace)
        with gr.Row():
            self._sides = [self._side("A", _FIRST), self._side("B", replace(_FIRST, policy=NOISY))]

    def _side(self, name: str, first: AgentSpec) -> AgentForm:
        side = AgentForm(self._workspace, first, f" ({name})")
        with gr.Column(min_width=460):
            with gr.Row():
                side.add("policy", "adapter")
            with gr.Accordion(f"More for {name}", open=False), gr.Row():
                side.add("advice_limit", "style")
                side.add_model()
        return side

    def _connect(self, form: set[Any], form_views: list[Any]) -> None:
        route = self._route
        shown: set[Any] = {route.item, self._drawn}
        views = [*shown, self._listed, self._cancel, self._result, self._differences, self._task, self._pair]
        shown |= self._efca.inputs
        route.on_arrival(self._arrive, shown | form, [*views, *form_views, self._world])
        route.timer.tick(lambda values: self._draw(values, values[route.item]) or gr.skip(), shown, views, **EVENT)
        self._listed.input(
            lambda values: self._draw(values, values[self._listed]) or gr.skip(), shown | {self._listed}, views, **EVENT
        )
        self._world.input(lambda values: self._files.show(values[self._world], values), form, form_views, **EVENT)
        self._start.click(self._compare, shown | form, views, **EVENT)
        self._cancel.click(lambda name: self._workspace.experiments.cancel(comparison_key(name)), route.item, **EVENT)
        self._task.input(self._pick_pair, {self._task, *self._efca.inputs}, self._pair, **EVENT)

    def _arrive(self, values: Values, event: gr.EventData) -> Values:
        """There may be new adapters, and the world that the browser has kept may be on offer no longer."""
        world = values[self._world] if values[self._world] in [name for _, name in self._worlds] else DEFAULT_WORLD
        form = self._sides[0].choices() | self._sides[1].choices() | self._files.show(world, values)
        if event.item:
            values = values | {self._drawn: ""}
        return form | {self._world: world} | self._draw(values, event.item or values[self._route.item])

    def _compare(self, values: Values) -> Any:
        with friendly_errors():
            world, name, steps = values[self._world], new_name(), whole_number(values, self._max_steps)
            where = parse_filters((values[self._where] or "").split())
            tasks, limit = (
                TaskSpec(world, self._files.folder(values, world), where),
                whole_number(values, self._limit, 2),
            )
            agents = [replace(side.read(values), max_steps=steps) for side in self._sides]
            start_comparison(self._microscope_jobs, comparison_key(name), tasks, limit, agents)
            return self._draw(values, name)
        return gr.skip()

    def _draw(self, values: Values, name: str | None) -> Values:
        """Only what has changed. Each comparison has its own name, so a failure never stands over an older result."""
        names = self._workspace.experiments.names(COMPARISON)[:_LISTED]
        name = name or next(iter(names), "")
        job = self._workspace.experiments.job(comparison_key(name))
        progress = watch.progress(job) if job and job.running else ""
        sliders = self._efca.read(values)
        marks: Values = {self._listed: (names, name, bool(progress)), self._result: (name, progress, sliders)}
        changed, drawn = changed_views({}, values[self._drawn], marks)
        if not changed:
            return {}
        updates = {self._drawn: drawn, self._route.item: name, self._cancel: gr.update(visible=bool(progress))}
        if self._listed in changed:
            choices = [(self._label(each), each) for each in dict.fromkeys([*names, name]) if each]
            updates[self._listed] = gr.update(choices=choices, value=name or None, visible=bool(name))
        if self._result in changed:
            updates[self._differences] = gr.update(visible=False)
            if progress:
                updates[self._result] = f'<div class="progress-note">{progress}</div>'
            else:
                updates |= self._show(name, sliders)
        return updates

    def _label(self, name: str) -> str:
        try:
            found = self._workspace.experiments.finding(comparison_key(name), Compared)
            return f"{compare_view.title(found)} ({name})" if found else name
        except UserError:
            return name

    def _show(self, name: str, sliders: Efca) -> Values:
        experiments, choices = self._workspace.experiments, []
        try:
            if not (found := experiments.finding(comparison_key(name), Compared)):
                if job := experiments.job(comparison_key(name)):
                    return {self._result: problem(job.problem) if job.problem else note("Cancelled.")}
                missing = problem(f"There is no comparison {name} in this workspace.") if name else ""
                return {self._result: missing + compare_view.NONE_YET}
            for ids in found.pairs:
                a, b = (self._workspace.episodes.get(id).episode for id in ids)
                label = f"{a.task.goal[:70]} (A {a.total_score:.2f}, B {b.total_score:.2f}; #{ids[0]})"
                choices.append((label, " ".join(map(str, ids))))
            first = choices[0][1] if choices else None
            return {
                self._result: compare_view.report(found),
                self._differences: gr.update(visible=bool(choices)),
                self._task: gr.update(choices=choices, value=first),
                self._pair: self._show_pair(first, sliders),
            }
        except UserError as error:
            return {self._result: problem(error)}

    def _pick_pair(self, values: Values) -> str:
        return self._show_pair(values[self._task], self._efca.read(values))

    def _show_pair(self, choice: str | None, sliders: Efca) -> str:
        with friendly_errors():
            ids = [int(id) for id in (choice or "").split() if id.isdecimal()]
            columns = [
                (f"Agent {name}", self._workspace.episodes.get(id), 0) for name, id in zip("AB", ids, strict=False)
            ]
            return episode_html.side_by_side(self._workspace, columns, sliders)
        return ""

"""Play a group: K rollouts of the stage's task side by side, and then their baselines and advantages."""

from dataclasses import replace
from typing import Any

import gradio as gr

from agents.errors import UserError
from playground.ui.browser_memory import BrowserMemory
from playground.ui.common import EVENT, Values, button, changed_views, friendly_errors, page_value, picklist, problem
from playground.ui.navigation import Navigation, Route, address
from playground.ui.play import group_html
from playground.ui.play.episode_page import EpisodePage
from playground.workspace.groups import GROUP, MOST_ROLLOUTS, Groups, PlayedGroup, group_key

_LISTED = 100
_LIMITS = [("No step to spare", 0), ("2 steps to spare", 2), ("5 steps to spare", 5), ("As in the settings", -1)]


class GroupPage:
    def __init__(
        self, route: Route, navigation: Navigation, browser: BrowserMemory, groups: Groups, play: EpisodePage
    ) -> None:
        self._route, self._groups, self._play = route, groups, play
        self._workspace, self._drawn = groups.workspace, page_value()
        with gr.Row(elem_classes=["toolbar", "start-bar"]):
            sizes = list(range(2, MOST_ROLLOUTS + 1))
            self._rollouts = gr.Dropdown(sizes, value=6, label="K, rollouts", min_width=90)
            self._limit = gr.Dropdown(_LIMITS, value=0, label="Step limit, in a generated task", scale=2)
            self._weigh = gr.Checkbox(label="Weigh by EFCA")
            self._listed = picklist("Group on show", scale=3)
            self._cancel = button("Cancel", visible=False)
            start = button("Play a group", variant="primary", elem_classes="once")
        self._view = gr.HTML(group_html.ABOUT, elem_id="group")
        browser.keep("group", [self._rollouts, self._limit, self._weigh])
        inputs: set[Any] = {route.item, self._drawn}
        outputs = [*inputs, self._listed, self._view, self._cancel]
        form = {self._rollouts, self._limit, self._weigh, *play.inputs}
        navigation.go_on([start.click, play.group_button.click], self._start, *form)
        route.on_arrival(self._arrive, inputs, outputs)
        route.timer.tick(lambda values: self._draw(values, values[route.item]), inputs, outputs, **EVENT)
        listed = {*inputs, self._listed}
        self._listed.input(lambda values: self._draw(values, values[self._listed]), listed, outputs, **EVENT)
        self._cancel.click(self._stop, inputs, outputs, **EVENT)

    def _start(self, values: Values, _: gr.EventData) -> str:
        efca, spare = self._play.tab(values).efca, values[self._limit]
        efca = efca if values[self._weigh] else replace(efca, strength=0, gamma=1)
        setup = self._play.setup(values)
        return address("group", self._groups.start(setup, values[self._rollouts], None if spare < 0 else spare, efca))

    def _stop(self, values: Values) -> Any:
        name = values[self._route.item]
        self._workspace.experiments.cancel(group_key(name))
        return self._draw(values, name)

    def _arrive(self, values: Values, event: gr.EventData) -> Any:
        return self._draw(values, event.item or values[self._route.item])

    def _draw(self, values: Values, name: str | None) -> Any:
        experiments = self._workspace.experiments
        names = experiments.names(GROUP)[:_LISTED]
        name = name or next(iter(names), "")
        job = experiments.job(group_key(name))
        running = bool(job and job.running)
        cancelled = bool(job and job.cancelled)
        views: Values = {self._route.item: name, self._cancel: gr.update(visible=running, interactive=not cancelled)}
        marks: Values = {self._listed: (names, name, running), self._view: (name, running)}
        if running:
            views[self._view] = marks[self._view] = group_html.playing(self._groups.so_far(name), cancelled)
        changed, drawn = changed_views(views, values[self._drawn], marks)
        if self._listed in changed:
            choices = [(self._label(each), each) for each in dict.fromkeys([*names, name]) if each]
            views[self._listed] = gr.update(choices=choices, value=name or None)
        if self._view in changed and not running:
            views[self._view] = self._finished(name)
        return {view: views[view] for view in changed} | {self._drawn: drawn} if changed else gr.skip()

    def _label(self, name: str) -> str:
        with friendly_errors():
            if found := self._workspace.experiments.finding(group_key(name), PlayedGroup):
                return f"{found.goal[:60]} (#{found.episodes[0]})"
        return name

    def _finished(self, name: str) -> str:
        job = self._workspace.experiments.job(group_key(name))
        try:
            if found := self._workspace.experiments.finding(group_key(name), PlayedGroup):
                return group_html.finished(found, [self._workspace.episodes.get(id).episode for id in found.episodes])
        except UserError as error:
            return problem(error)
        why = (job.problem or "That group was cancelled.") if job else f"There is no group {name} in this workspace."
        return (problem(why) if name else "") + group_html.ABOUT

"""An episode on the left, and the tools that work on one of its steps on the right."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import gradio as gr

from playground.ui import episode_html, transcript
from playground.ui.common import EVENT, Values, clickable, friendly_errors, note, picklist
from playground.ui.microscope.advice_tool import AdviceTool
from playground.ui.microscope.credit_tool import CreditTool
from playground.ui.microscope.fork_tool import ForkTool
from playground.ui.microscope.inside_tool import InsideTool
from playground.ui.microscope.patterns_tool import PatternsTool
from playground.ui.microscope.tool import Action, Tool, View, step_name
from playground.ui.navigation import Route, episode_id
from playground.ui.play.efca_form import EfcaForm
from playground.workspace.library import Filter
from playground.workspace.microscope_jobs import MicroscopeJobs

_EMPTY = (
    '<div class="empty-state"><h2>Nothing to look at yet</h2><p>Here you can fork an episode at any step, and measure '
    "what that step did. Play one first, or import a transcript in Episodes.</p></div>"
)
_OUTLINE = "outline: 2px solid var(--color-accent)"
_OWN_PLAYER = ("Its own player", "")


class MicroscopePage:
    """Its address is that of an episode and a step, as in 12/3."""

    def __init__(self, route: Route, microscope_jobs: MicroscopeJobs, efca: EfcaForm) -> None:
        self._route, self._workspace, self._efca = route, microscope_jobs.workspace, efca
        self._id = gr.Number(0, precision=0, visible=False)
        self._shown = gr.Number(0, precision=0, visible=False)
        self._empty = gr.HTML(_EMPTY)
        self._tools: list[Tool] = []
        self._pages: list[gr.Tab] = []
        with gr.Row(visible=False) as self._bench:
            with gr.Column(scale=2, min_width=340):
                self._heading = gr.HTML()
                with gr.Row():
                    self._step = picklist("Step", min_width=150)
                    self._player = picklist("Who plays on", [_OWN_PLAYER], value="", min_width=150)
                self._transcript = clickable(elem_id="examined")
                self._mark = gr.HTML(elem_classes="unseen")
            with gr.Column(scale=3, min_width=560), gr.Tabs():
                self._add("Fork", lambda: ForkTool(microscope_jobs))
                self._add("Credit check", lambda: CreditTool(microscope_jobs))
                self._add("Advice", lambda: AdviceTool(microscope_jobs))
                self._add("Inside a step", lambda: InsideTool(microscope_jobs))
                self._patterns = self._add("Patterns", lambda: PatternsTool(microscope_jobs.workspace))
        self._inputs = {route.item, self._id, self._step, self._player, self._shown, *efca.inputs}
        self._inputs |= {control for tool in self._tools for control in tool.inputs}
        self._outputs = [self._id, self._shown, self._empty, self._bench, self._heading, self._step, self._player]
        self._outputs += [self._transcript, self._mark, *(each for tool in self._tools for each in tool.outputs)]
        self._outputs.append(route.item)
        self._connect()

    def _add(self, title: str, make: Callable[[], Any]) -> Any:
        with gr.Tab(title) as page:
            self._tools.append(make())
        self._pages.append(page)
        return self._tools[-1]

    def _connect(self) -> None:
        def on(triggers: list[Any], handler: Callable[..., Any]) -> Any:
            return gr.on(triggers, handler, self._inputs, self._outputs, trigger_mode="always_last", **EVENT)

        def then_show(event: Any) -> None:
            event.then(self._show, self._inputs, self._outputs, trigger_mode="always_last", **EVENT)

        self._route.on_arrival(self._arrive, self._inputs, self._outputs)
        on([self._step.input, self._player.input], self._show)
        # A click first sets the step or the tool, and only then asks for the drawing.
        # So the last request has both as they end up, in whatever order the replies come.
        then_show(self._transcript.click(_clicked_step, None, self._step, trigger_mode="multiple", **EVENT))
        for index, (tool, page) in enumerate(zip(self._tools, self._pages, strict=True)):
            then_show(page.select(None, None, self._shown, js=f"() => {index}"))
            for triggers, action in tool.events():
                on(triggers, functools.partial(self._act, tool, action, triggers[0].event_name == "tick"))

    def _arrive(self, values: Values, event: gr.EventData) -> Iterator[Any]:
        """At the episode in the address, or else the one on show, or else the latest. It may have gone on meanwhile."""
        wanted = event.item or values[self._route.item]
        wanted = wanted or next((str(each.id) for each in self._workspace.library.find(Filter(), 1)), "")
        id, _, at = wanted.partition("/")
        yield {self._mark: gr.skip()}
        if not wanted:
            return
        with friendly_errors():
            stored = self._workspace.episodes.get(episode_id(id))
            steps = range(len(stored.episode.steps) + (not stored.episode.ending))
            step, keep_controls = int(at) if at in map(str, steps) else 0, stored.id == values[self._id]
            values = values | {self._id: stored.id, self._step: step}
            view = self._view(values)
            first = {} if keep_controls else {c: v for tool in self._tools for c, v in tool.for_episode(view).items()}
            yield first | {
                self._id: stored.id,
                self._empty: gr.update(visible=False),
                self._bench: gr.update(visible=True),
                self._heading: episode_html.heading(stored),
                self._transcript: self._text(view),
                self._step: gr.update(choices=[(step_name(stored, at)[:60], at) for at in steps], value=step),
                self._player: gr.update(choices=[_OWN_PLAYER, *episode_html.players(self._workspace)]),
            }
            yield from self._show(values | first)

    def _text(self, view: View) -> str:
        stored = view.stored
        credit = episode_html.credit(self._workspace, stored, view.sliders)
        constants = episode_html.constants(self._workspace.library.scored_with(stored.origin), view.sliders)
        text = transcript.transcript(stored.episode, credit, pickable=True, stores=not stored.origin)
        return f'<div class="from-top">{text}</div>{note(f"{transcript.ABOUT_EFCA} {constants}")}'

    def _view(self, values: Values) -> View:
        stored = self._workspace.episodes.get(values[self._id])
        return View(stored, values[self._step] or 0, values[self._player] or "", self._efca.read(values), values)

    def _show(self, values: Values) -> Iterator[Values]:
        """The step is marked by a style of its own, so that the transcript keeps its scroll and the focus."""
        step, tool = values[self._step] or 0, self._tools[values[self._shown]]
        yield {
            self._mark: f'<style>#examined [data-pick="{step:d}"] .card {{ {_OUTLINE} }}</style>',
            self._route.item: f"{values[self._id]}/{step}",
        }
        with friendly_errors():
            view = self._view(values)
            if first := tool.for_step(view):
                yield first
            yield tool.draw(view, ticked=False)

    def _act(self, tool: Tool, action: Action | None, ticked: bool, values: Values) -> Any:
        with friendly_errors():
            view = self._view(values)
            changes = (action(view) if action else None) or {}
            if action and tool is self._patterns:
                changes[self._transcript] = self._text(view)
            return changes | tool.draw(replace(view, values=values | changes), ticked)
        return gr.skip()


def _clicked_step(event: gr.EventData) -> int:
    return int(event.pick)

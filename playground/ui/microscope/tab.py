"""An episode on the left, and the tools that work on one of its steps on the right."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import gradio as gr

from playground.ui import episode_html, transcript
from playground.ui.common import EVENT, Values, clickable, friendly_errors
from playground.ui.microscope.advice_tool import AdviceTool
from playground.ui.microscope.credit_tool import CreditTool
from playground.ui.microscope.fork_tool import ForkTool
from playground.ui.microscope.inside_tool import InsideTool
from playground.ui.microscope.patterns_tool import PatternsTool
from playground.ui.microscope.tool import Action, Tool, View, note, step_name
from playground.workspace.episodes import Stored
from playground.workspace.library import Filter
from playground.workspace.microscope_jobs import MicroscopeJobs

_EMPTY = note(
    "Nothing to look at yet. Press Run in Play, and then “Under the microscope”. Or pick a rollout in Train, or import "
    "a transcript in Episodes."
)
_OUTLINE = "outline: 2px solid var(--color-accent)"
_OWN_PLAYER = ("Its own player", "")


@dataclass(frozen=True)
class _Place:
    """What a browser tab was looking at."""

    episode: int
    step: int


class MicroscopeTab:
    def __init__(self, microscope_jobs: MicroscopeJobs, name: gr.Textbox) -> None:
        """`name` holds the name of the browser tab."""
        self._microscope_jobs, self._workspace, self._name = microscope_jobs, microscope_jobs.workspace, name
        self._id = gr.Number(0, precision=0, visible=False)
        self._shown = gr.Number(0, precision=0, visible=False)
        self._empty = gr.HTML(_EMPTY, padding=False)
        self._tools: list[Tool] = []
        self._pages: list[gr.Tab] = []
        with gr.Row(visible=False) as self._bench:
            with gr.Column(scale=2, min_width=380):
                self._heading = gr.HTML(padding=False)
                with gr.Row():
                    self._step = gr.Dropdown([], label="Step", min_width=150)
                    self._player = gr.Dropdown([_OWN_PLAYER], value="", label="Who plays on", min_width=150)
                self._transcript = clickable(elem_id="specimen")
                self._mark = gr.HTML(padding=False)
            with gr.Column(scale=3, min_width=560), gr.Tabs():
                self._fork = self._add("Fork", lambda: ForkTool(microscope_jobs))
                self._add("Credit check", lambda: CreditTool(microscope_jobs))
                self._advice = self._add("Advice", lambda: AdviceTool(microscope_jobs))
                self._add("Inside a step", lambda: InsideTool(microscope_jobs))
                self._patterns = self._add("Patterns", lambda: PatternsTool(microscope_jobs.workspace))
        self._inputs = {name, self._id, self._step, self._player, self._shown}
        self._inputs |= {control for tool in self._tools for control in tool.inputs}
        self._outputs = [self._id, self._shown, self._empty, self._bench, self._heading, self._step, self._player]
        self._outputs += [self._transcript, self._mark, *(each for tool in self._tools for each in tool.outputs)]

    def _add(self, title: str, make: Callable[[], Any]) -> Any:
        with gr.Tab(title) as page:
            self._tools.append(make())
        self._pages.append(page)
        return self._tools[-1]

    def connect(self, tabs: gr.Tabs, tab: gr.Tab) -> None:
        self._tabs = tabs

        def on(triggers: list[Any], handler: Callable[..., Any]) -> Any:
            return gr.on(triggers, handler, self._inputs, self._outputs, trigger_mode="always_last", **EVENT)

        on([tab.select], self._come_back)
        on([self._step.input, self._player.input], self._show)
        on([self._transcript.click], self._click_step)
        on([self._fork.branches.click, self._advice.trail.click], self._follow_link)
        for index, (tool, page) in enumerate(zip(self._tools, self._pages, strict=True)):
            page.select(None, None, self._shown, js=f"() => {index}")  # At once, for a click that follows quickly.
            on([page.select], functools.partial(self._switch_tool, index))
            for triggers, action in tool.events():
                on(triggers, functools.partial(self._act, tool, action, triggers[0].event_name == "tick"))

    def opens(self, triggers: list[Any], find: Callable[[Values, gr.EventData], int | None], *inputs: Any) -> None:
        """On these events of another tab, come here with the episode that `find` gives."""

        def arrive(values: Values, event: gr.EventData) -> Iterator[Values]:
            updates: Iterator[Values] = iter([{self._mark: gr.skip()}])
            with friendly_errors():
                if id := find(values, event):
                    self._workspace.experiments.keep(f"place/{values[self._name]}", _Place(id, 0))
                    yield {self._tabs: gr.Tabs(selected="microscope")}
                    updates = self._open(values, _Place(id, 0))
            yield from updates

        gr.on(triggers, arrive, self._inputs | set(inputs), [self._tabs, *self._outputs], **EVENT)

    def _come_back(self, values: Values) -> Iterator[Any]:
        """To what this browser tab last looked at, or else the latest episode. It may have gone on meanwhile."""
        place = self._workspace.experiments.finding(f"place/{values[self._name]}", _Place)
        if latest := [] if place else self._workspace.library.find(Filter(), 1):
            place = _Place(latest[0].id, 0)
        if place:
            yield from self._open(values, place, keep_controls=place.episode == values[self._id])
        else:
            yield gr.skip()

    def _follow_link(self, values: Values, event: gr.EventData) -> Iterator[Values]:
        yield from self._open(values, _Place(int(event.pick), 0))

    def _open(self, values: Values, place: _Place, keep_controls: bool = False) -> Iterator[Values]:
        yield {self._empty: gr.update(visible=False)}
        with friendly_errors():
            stored = self._workspace.episodes.get(place.episode)
            steps = range(len(stored.episode.steps) + (not stored.episode.ending))
            step = place.step if place.step in steps else 0
            values = values | {self._id: stored.id, self._step: step}
            view = self._view(values)
            first = {} if keep_controls else {c: v for tool in self._tools for c, v in tool.for_episode(view).items()}
            yield first | {
                self._id: stored.id,
                self._bench: gr.update(visible=True),
                self._heading: episode_html.heading(stored),
                self._transcript: self._text(stored),
                self._step: gr.update(choices=[(step_name(stored, at)[:60], at) for at in steps], value=step),
                self._player: gr.update(choices=[_OWN_PLAYER, *episode_html.players(self._workspace)]),
            }
            yield from self._show(values | first)

    def _text(self, stored: Stored) -> str:
        credit = episode_html.credit(self._workspace, stored)
        text = transcript.transcript(stored.episode, credit, pickable=True, stores=not stored.origin)
        return f'<div class="from-top">{text}</div>{note(transcript.ABOUT_EFCA)}'

    def _click_step(self, values: Values, event: gr.EventData) -> Iterator[Values]:
        yield {self._step: int(event.pick)}
        yield from self._show(values | {self._step: int(event.pick)})

    def _switch_tool(self, index: int, values: Values) -> Iterator[Values]:
        yield from self._show(values | {self._shown: index})

    def _view(self, values: Values) -> View:
        stored = self._workspace.episodes.get(values[self._id])
        return View(stored, values[self._step] or 0, values[self._player] or "", values)

    def _show(self, values: Values) -> Iterator[Values]:
        """The step is marked by a style of its own, so that the transcript keeps its scroll and the focus."""
        step, tool = values[self._step] or 0, self._tools[values[self._shown]]
        yield {self._mark: f'<style>#specimen [data-pick="{step:d}"] .card {{ {_OUTLINE} }}</style>'}
        with friendly_errors():
            view = self._view(values)
            self._workspace.experiments.keep(f"place/{values[self._name]}", _Place(view.stored.id, step))
            if first := tool.for_step(view):
                yield first
            yield tool.draw(view, ticked=False)

    def _act(self, tool: Tool, action: Action | None, ticked: bool, values: Values) -> Any:
        with friendly_errors():
            view = self._view(values)
            changes = (action(view) if action else None) or {}
            if action and tool is self._patterns:
                changes[self._transcript] = self._text(view.stored)
            return changes | tool.draw(replace(view, values=values | changes), ticked)
        return gr.skip()

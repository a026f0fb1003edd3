"""Stream's controls, which choose the questions and an agent. They read a Setup."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from agents.errors import require
from agents.specs import TaskSpec
from agents.tables import SUFFIXES
from agents.worlds import WORLDS
from playground.ui.agent_form import AgentForm
from playground.ui.benchmark_box import BenchmarkBox
from playground.ui.browser_memory import BrowserMemory
from playground.ui.common import EVENT, Values, button, friendly_errors, note, picklist, typed, whole_number
from playground.workspace import Workspace
from playground.workspace.setup import APP_AGENT, Setup, StreamOptions
from playground.workspace.streams import questions_of

_WORLDS = {name: listing.streaming for name, listing in WORLDS.items() if listing.streaming}
_FIRST_LENGTH = 200


def _generated_streams(world: str) -> list[str]:
    return questions_of(Setup(TaskSpec(world))).offered_streams() if WORLDS[world].generated else []


class StreamForm:
    def __init__(self, workspace: Workspace, browser: BrowserMemory) -> None:
        self._workspace, first = workspace, next(iter(_WORLDS))
        with gr.Column(elem_classes="start-bar"):
            with gr.Row(elem_classes="toolbar"):
                worlds, names = [(WORLDS[name].title, name) for name in _WORLDS], _generated_streams(first)
                self._world = gr.Dropdown(worlds, value=first, label="Questions", scale=2)
                self._stream = gr.Dropdown(names, value=names[0], label="Stream", allow_custom_value=True, scale=2)
                self._length = gr.Number(_FIRST_LENGTH, label="At most", precision=0, min_width=80)
                self.start = button("New stream", variant="primary", elem_id="new-stream", elem_classes="once")
            self._lay_out_files()
            self._lay_out_agent()
        kept = [self._world, self._stream, self._length, self._may_ask, self._tools, self._bank, self._may_wait]
        kept += [self._never_ask, *self._agent.fields.values()]
        browser.keep("stream", kept)
        self.inputs: set[Any] = {*kept, self._questions, self._products, self._documents, *self._files.inputs}
        self.outputs = [self._own, self._stream, self._bank, *self._files.outputs, *self._agent.fields.values()]
        self._world.input(self._show_world, self.inputs, self.outputs, **EVENT)
        found = [self._files.path.submit, self._files.changed.change]
        gr.on(found, self._find_streams, self.inputs, self._stream, **EVENT)

    def _lay_out_files(self) -> None:
        self._files = BenchmarkBox(self._workspace)
        with gr.Column(visible=False) as self._own:
            with gr.Row():
                self._questions, self._products = (
                    gr.File(label=label, file_types=list(SUFFIXES), height=110, elem_id=name)
                    for name, label in (("own-questions", "Question list"), ("own-products", "Product table, if any"))
                )
                self._documents = gr.File(label="Documents or an FAQ, if any", file_count="multiple", height=110)
            gr.HTML(note("Columns: question; perhaps product_id, answer. A table needs product_id."))

    def _lay_out_agent(self) -> None:
        agent = self._agent = AgentForm(self._workspace, APP_AGENT)
        with gr.Accordion("The agent for a new stream", open=False):
            with gr.Row():
                agent.add("policy", "adapter", "advice")
            with gr.Row(elem_classes="switches"):
                agent.add("memory", "reflection")
                self._may_ask, self._tools = (gr.Checkbox(True, label=label) for label in ("May ask", "May search"))
                self._never_ask = gr.Checkbox(StreamOptions.never_ask, label="Play each question without advice too")
            with gr.Accordion("Advice and memory", open=False), gr.Row():
                self._bank = picklist("Memory bank", self._banks(), value="", min_width=220)
                agent.add_advice()
                label = "Hold once this many wait for you"
                self._may_wait = gr.Slider(1, 50, StreamOptions.may_wait, step=1, label=label, min_width=300)
            with gr.Accordion("Model and sampling", open=False), gr.Row():
                agent.add_model()

    def read(self, values: Values) -> Setup:
        world, data, length = values[self._world], None, whole_number(values, self._length)
        where = {_WORLDS[world].length_filter: str(length), "tools": "on" if values[self._tools] else "off"}
        if _WORLDS[world].uploaded:
            require(bool(values[self._questions]), "Upload your list of questions first.")
            data = self._kept(values[self._questions])
            where |= {"products": self._kept(values[self._products])} if values[self._products] else {}
            documents = os.pathsep.join(map(self._kept, values[self._documents] or ()))
            where |= {"documents": documents} if documents else {}
        elif not WORLDS[world].generated:
            path = self._workspace.datasets.with_data(TaskSpec(world, self._files.folder(values, world))).data
            require(bool(path), "This benchmark's files are not here. Download them, or name their folder.")
            data = str(Path(path or "").expanduser().resolve())
        setup = Setup(
            TaskSpec(world, data, where),
            replace(self._agent.read(values), advice_limit=int(values[self._may_ask])),
            seed=0,
            bank=values[self._bank] or "",
            stream=StreamOptions(typed(values[self._stream]), values[self._may_wait], values[self._never_ask]),
        )
        if setup.bank:
            self._workspace.check_bank(setup.bank)
        return self._workspace.allowed.setup(setup)

    def _kept(self, upload: str) -> str:
        return str(self._workspace.keep_upload(Path(upload)))

    def _banks(self) -> list[tuple[str, str]]:
        return [("A new, empty one", ""), *((name, name) for name in self._workspace.bank_names())]

    def refresh(self, values: Values) -> Values:
        """There may be new adapters and banks, and the browser may have put another world back."""
        bank = values[self._bank] if values[self._bank] in self._workspace.bank_names() else ""
        banks = {self._bank: gr.update(choices=self._banks(), value=bank)}
        return self._agent.choices() | banks | self._show_world(values | {self._bank: bank})

    def _show_world(self, values: Values) -> Values:
        world = values[self._world]
        names, streaming = _generated_streams(world), _WORLDS[world]
        stream = gr.update(visible=streaming.several)
        if not self._files.shows(world, values):
            if not names and streaming.several and self._workspace.datasets.folder(world):
                with friendly_errors():
                    names = questions_of(self.read(values)).offered_streams()
            kept = values[self._stream] if values[self._stream] in names else next(iter(names), None)
            stream |= {"choices": names, "value": kept}
        return self._files.show(world, values) | {
            self._own: gr.update(visible=streaming.uploaded),
            self._stream: stream,
        }

    def _find_streams(self, values: Values) -> Any:
        world = values[self._world]
        with friendly_errors():
            if not (self._files.folder(values, world) or self._workspace.datasets.folder(world)):
                return gr.update(choices=[], value=None)
            names = questions_of(self.read(values)).offered_streams()
            return gr.update(choices=names, value=names[0])
        return gr.skip()

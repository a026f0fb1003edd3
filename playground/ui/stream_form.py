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
from playground.ui.common import EVENT, Values, friendly_errors, typed
from playground.workspace import Workspace
from playground.workspace.setup import APP_AGENT, Setup, StreamOptions
from playground.workspace.streams import questions_of

_WORLDS = {name: listing.streaming for name, listing in WORLDS.items() if listing.streaming}
_FIRST_LENGTH = 200


def _generated_streams(world: str) -> list[str]:
    return questions_of(Setup(TaskSpec(world))).offered_streams() if WORLDS[world].generated else []


class StreamForm:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, first = workspace, next(iter(_WORLDS))
        self._world = gr.Dropdown([(WORLDS[name].title, name) for name in _WORLDS], value=first, label="Questions")
        with gr.Group(visible=False) as self._official:
            self._data = gr.Textbox(
                label="Folder or file of the benchmark", placeholder="Or get it in the Data tab", max_lines=1
            )
            self._find = gr.Button("Find streams", size="md")
        with gr.Group(visible=False) as self._own:
            self._questions, self._products = (
                gr.File(label=label, file_types=list(SUFFIXES), height=110, elem_id=name)
                for name, label in (("own-questions", "Question list"), ("own-products", "Product table, if any"))
            )
            self._documents = gr.File(label="Documents or an FAQ, if any", file_count="multiple", height=110)
            gr.HTML('<p class="note pad">Columns: question; perhaps product_id, answer. A table needs product_id.</p>')
        names = _generated_streams(first)
        with gr.Row():
            self._stream = gr.Dropdown(names, value=names[0], label="Stream", allow_custom_value=True, scale=2)
            self._length = gr.Number(_FIRST_LENGTH, label="At most", precision=0, min_width=80)
        self.start = gr.Button("New stream", variant="primary")
        self._lay_out_agent()
        self.inputs: set[Any] = {self._world, self._data, self._questions, self._products, self._stream, self._length}
        self.inputs |= {self._documents, self._may_ask, self._tools, self._bank, self._may_wait, self._never_ask}
        self.inputs |= set(self._agent.fields.values())

    def _lay_out_agent(self) -> None:
        agent = self._agent = AgentForm(self._workspace, APP_AGENT)
        with gr.Accordion("Agent", open=True):
            agent.add("policy", "adapter")
            with gr.Group():
                agent.add("memory", "reflection")
                self._may_ask, self._tools = (gr.Checkbox(True, label=label) for label in ("May ask", "May search"))
            agent.add("advice")
        with gr.Accordion("Advice and memory", open=False):
            self._bank = gr.Dropdown(self._banks(), value="", label="Memory bank", allow_custom_value=True)
            agent.add_advice()
            self._may_wait = gr.Slider(1, 50, StreamOptions.may_wait, step=1, label="Hold once this many wait for you")
            self._never_ask = gr.Checkbox(StreamOptions.never_ask, label="Play each question without advice too")
        with gr.Accordion("Model and sampling", open=False):
            agent.add_model()

    def connect(self, tab: gr.Tab) -> None:
        self._world.change(self._show_world, self._world, [self._official, self._own, self._stream], **EVENT)
        gr.on([self._find.click, self._data.submit], self._find_streams, self.inputs, self._stream, **EVENT)
        tab.select(self._choices, None, [self._bank, *self._agent.fields.values()], **EVENT)

    def read(self, values: Values) -> Setup:
        world, data, length = values[self._world], None, values[self._length]
        require(length is not None and length >= 1, "“At most” needs a number of questions, 1 or more.")
        where = {_WORLDS[world].length_filter: str(length), "tools": "on" if values[self._tools] else "off"}
        if _WORLDS[world].uploaded:
            require(bool(values[self._questions]), "Upload your list of questions first.")
            data = self._kept(values[self._questions])
            where |= {"products": self._kept(values[self._products])} if values[self._products] else {}
            documents = os.pathsep.join(map(self._kept, values[self._documents] or ()))
            where |= {"documents": documents} if documents else {}
        elif not WORLDS[world].generated:
            path = self._workspace.datasets.with_data(TaskSpec(world, typed(values[self._data]) or None)).data
            require(bool(path), "Name the folder or the file that holds the benchmark, or get it in the Data tab.")
            data = str(Path(path or "").expanduser().resolve())
        setup = Setup(
            TaskSpec(world, data, where),
            replace(self._agent.read(values), advice_limit=int(values[self._may_ask])),
            seed=0,
            bank=typed(values[self._bank]),
            stream=StreamOptions(typed(values[self._stream]), values[self._may_wait], values[self._never_ask]),
        )
        return self._workspace.allowed.setup(setup)

    def _kept(self, upload: str) -> str:
        return str(self._workspace.keep_upload(Path(upload)))

    def _banks(self) -> list[tuple[str, str]]:
        return [("A new, empty one", ""), *((name, name) for name in self._workspace.bank_names())]

    def _choices(self) -> Values:
        return self._agent.choices() | {self._bank: gr.update(choices=self._banks())}

    def _show_world(self, world: str) -> list[Any]:
        names, streaming = _generated_streams(world), _WORLDS[world]
        stream = gr.update(choices=names, value=names[0] if names else None, visible=streaming.several)
        return [gr.update(visible=bool(WORLDS[world].benchmark)), gr.update(visible=streaming.uploaded), stream]

    def _find_streams(self, values: Values) -> Any:
        with friendly_errors():
            names = questions_of(self.read(values)).offered_streams()
            return gr.update(choices=names, value=names[0], visible=True)
        return gr.skip()

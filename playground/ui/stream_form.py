"""The controls that choose a stream of questions. They read a Setup."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from agents.agile.advisers import usual_cost
from agents.errors import UserError
from agents.tables import SUFFIXES
from agents.validation import parse
from agents.worlds.questions.official import ProductQA
from playground.ui.agent_form import AgentForm, typed
from playground.ui.common import EVENT, Values, friendly_errors
from playground.workspace import Workspace
from playground.workspace.setup import Setup

_WORLDS = [
    ("Generated support", "support"),
    ("ProductQA", "productqa"),
    ("HotpotQA", "hotpotqa"),
    ("MedMCQA", "medmcqa"),
    ("Your own questions", "own"),
]
_FIRST = Setup(world="support", bank="", temperature=0.0)
_LISTED = 24


def _stream_names(setup: Setup) -> list[str]:
    source = setup.questions()
    names = list(itertools.islice(source.stream_names(source.default_split), _LISTED))
    if isinstance(source, ProductQA):
        names += [name for split in source.splits for name in source.stream_names(split) if name not in names]
    return names


class StreamForm:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._world = gr.Dropdown(_WORLDS, value=_FIRST.world, label="Questions")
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
            gr.HTML('<p class="note pad">Columns: question; perhaps product_id, answer. A table needs product_id.</p>')
        names = _stream_names(_FIRST)
        with gr.Row():
            self._stream = gr.Dropdown(names, value=names[0], label="Stream", allow_custom_value=True, scale=2)
            self._length = gr.Number(_FIRST.length, label="At most", precision=0, min_width=80)
        self.start = gr.Button("New stream", variant="primary")
        self.agent = AgentForm(workspace, _FIRST, for_streams=True)
        self.inputs: set[Any] = {self._world, self._data, self._questions, self._products, self._stream, self._length}
        self.inputs |= set(self.agent.fields.values())

    def connect(self) -> None:
        costs = [self.agent.fields[name] for name in ("person_cost", "expert_cost")]
        self._world.change(self._show_world, self._world, [self._official, self._own, self._stream, *costs], **EVENT)
        gr.on([self._find.click, self._data.submit], self._find_streams, self.inputs, self._stream, **EVENT)

    def read(self, values: Values) -> Setup:
        world = values[self._world]
        data = {"world": world, "stream": typed(values[self._stream]), "length": values[self._length], "seed": "0"}
        if world == "own":
            if not values[self._questions]:
                raise UserError("Upload your list of questions first.")
            for name, control in (("data", self._questions), ("products", self._products)):
                data[name] = str(self._workspace.keep_upload(Path(values[control]))) if values[control] else ""
        elif world != "support":
            if not (path := self._workspace.data(world, typed(values[self._data]))):
                raise UserError("Name the folder or the file that holds the benchmark, or get it in the Data tab.")
            data["data"] = str(Path(path).expanduser().resolve())
        return self._workspace.allowed.setup(parse(Setup, data | self.agent.read(values)))

    def _show_world(self, world: str) -> list[Any]:
        names = _stream_names(_FIRST) if world == "support" else []
        stream = gr.update(choices=names, value=names[0] if names else None, visible=world in ("support", "productqa"))
        official = gr.update(visible=world not in ("support", "own"))
        return [official, gr.update(visible=world == "own"), stream, usual_cost(world), usual_cost(world)]

    def _find_streams(self, values: Values) -> Any:
        with friendly_errors():
            names = _stream_names(replace(self.read(values), stream=""))
            return gr.update(choices=names, value=names[0], visible=True)
        return gr.skip()

"""The controls that choose a whole list of questions: the user's own file, a generated list or a benchmark."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from agents.errors import require
from agents.specs import AgentSpec, TaskSpec
from agents.tables import SUFFIXES
from agents.worlds import WORLDS
from playground.ui.agent_form import AgentForm
from playground.ui.benchmark_box import BenchmarkBox
from playground.ui.common import EVENT, Values, button, friendly_errors, typed, whole_number
from playground.workspace import Workspace
from playground.workspace.assistant import Knowledge
from playground.workspace.setup import Setup, StreamOptions
from playground.workspace.streams import questions_of

_WORLDS = {name: listing.streaming for name, listing in WORLDS.items() if listing.streaming}
_FIRST_LENGTH = 200
_UPLOAD_LABEL = "Columns: question, and perhaps answer and product_id"
_NO_FILES = "This benchmark's files are not here. Download them, or name their folder."


class StreamForm:
    def __init__(self, workspace: Workspace, agent: AgentForm) -> None:
        """Lay out the form. It adds the switch for memory to `agent`, since a typed question always uses memory."""
        self._workspace = workspace
        with gr.Row():
            worlds = [(WORLDS[name].title, name) for name in _WORLDS]
            self._world = gr.Dropdown(worlds, value=worlds[0][1], label="Questions")
            self._name = gr.Dropdown(label="Stream", allow_custom_value=True)
        self._files = BenchmarkBox(workspace)
        self._upload = gr.File(
            label=_UPLOAD_LABEL, file_types=list(SUFFIXES), height=76, visible=False, elem_id="own-questions"
        )
        with gr.Row(elem_classes="toolbar"):
            self._length = gr.Number(_FIRST_LENGTH, label="At most", precision=0, scale=0, min_width=90)
            self._new_bank = gr.Checkbox(True, label="Start with an empty memory")
            self.start = button("New stream", elem_classes="once")
        with gr.Accordion("Options for a new stream", open=False):
            with gr.Row(elem_classes="switches"):
                agent.add("memory")
                self._may_ask = gr.Checkbox(True, label="May ask")
                self._may_search = gr.Checkbox(True, label="May search")
                self._never_ask = gr.Checkbox(StreamOptions.never_ask, label="Play each question without advice too")
            self._may_wait = gr.Slider(1, 50, StreamOptions.may_wait, step=1, label="Hold once this many wait for you")
        switches = [self._new_bank, self._may_ask, self._may_search, self._never_ask]
        self.settings = [self._world, self._name, self._length, self._may_wait, *switches]
        """The controls whose values a browser tab remembers."""
        self.inputs: set[Any] = {*self.settings, self._upload, *self._files.inputs}
        self.outputs = [self._upload, self._name, *self._files.outputs]
        self._world.input(self.show, self.inputs, self.outputs, trigger_mode="always_last", **EVENT)
        files_changed = [self._files.path.submit, self._files.changed.change]
        gr.on(files_changed, self._offer_streams, self.inputs, self._name, **EVENT)

    def read(self, values: Values, agent: AgentSpec, bank: str, knowledge: Knowledge) -> Setup:
        """Return the setup of a new stream. The user's own list is answered from the files in `knowledge`."""
        world = values[self._world]
        where = {
            _WORLDS[world].length_filter: str(whole_number(values, self._length)),
            "tools": "on" if values[self._may_search] else "off",
        }
        if _WORLDS[world].uploaded:
            require(bool(values[self._upload]), "Upload your list of questions first.")
            copy = self._workspace.keep_upload(Path(values[self._upload]))
            tasks = TaskSpec(world, str(copy), where | knowledge.filters())
        else:
            tasks = TaskSpec(world, self._folder(values), where)
            require(WORLDS[world].generated or bool(tasks.data), _NO_FILES)
        if values[self._new_bank]:
            bank = ""
        else:
            self._workspace.check_bank(bank)
        agent = replace(agent, advice_limit=int(values[self._may_ask]))
        options = StreamOptions(typed(values[self._name]), values[self._may_wait], values[self._never_ask])
        return self._workspace.allowed.setup(Setup(tasks, agent, seed=0, bank=bank, stream=options))

    def show(self, values: Values) -> Values:
        """Show the controls that the chosen kind of questions needs."""
        world = values[self._world]
        updates = self._files.show(world, values) | {self._upload: gr.update(visible=_WORLDS[world].uploaded)}
        if not self._files.shows(world, values):
            updates[self._name] = self._offer_streams(values)
        return updates

    def _folder(self, values: Values) -> str | None:
        """Return the folder of the benchmark's files: the one that was typed, or else the workspace's copy."""
        world = values[self._world]
        path = self._workspace.datasets.with_data(TaskSpec(world, self._files.folder(values, world))).data
        return str(Path(path).expanduser().resolve()) if path else None

    def _offer_streams(self, values: Values) -> Any:
        world = values[self._world]
        names = []
        with friendly_errors():
            folder = self._folder(values)
            if WORLDS[world].generated or folder:
                setup = self._workspace.allowed.setup(Setup(TaskSpec(world, folder)))
                names = questions_of(setup).offered_streams() if _WORLDS[world].several else []
        chosen = values[self._name] if values[self._name] in names else next(iter(names), None)
        return gr.update(choices=names, value=chosen, visible=_WORLDS[world].several)

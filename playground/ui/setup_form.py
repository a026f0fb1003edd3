"""The controls that choose a task and an agent. They read and show a Setup."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gradio as gr

from agents.errors import UserError
from agents.registry import installed
from agents.validation import parse
from agents.worlds.household.catalogue import CATALOGUE
from agents.worlds.household.generator import SIZES
from playground.ui.agent_form import AgentForm, typed
from playground.workspace import Workspace
from playground.workspace.setup import Setup

_TASK = ("world", "size", "room", "kind", "home", "number", "game")
_WORLDS = {
    "household": "Generated household",
    "alfworld": "Official ALFWorld",
    "shop": "Generated shop",
    "webshop": "Official WebShop",
}
_KINDS = {
    "place": "Place",
    "two": "Place two",
    "light": "Look at in light",
    "clean": "Clean and place",
    "heat": "Heat and place",
    "cool": "Cool and place",
}


def _kinds(room: str) -> list[tuple[str, str]]:
    return [(_KINDS[kind], kind) for kind in CATALOGUE.rooms[room].kinds]


class SetupForm:
    """Each control is an attribute with the name of its field in Setup."""

    def __init__(self, workspace: Workspace, plugins: Sequence[str]) -> None:
        self._workspace = workspace
        self._plugins = [*plugins, *installed("worlds")]
        first = self.first = Setup(world=plugins[0]) if plugins else Setup()
        self.world = gr.Radio(self._worlds(first), value=first.world, label="World")
        with gr.Group() as self._generated:
            with gr.Row():
                self.size = gr.Dropdown(list(SIZES), value=first.size, label="Size", min_width=90)
                self.room = gr.Dropdown(list(CATALOGUE.rooms), value=first.room, label="Room", min_width=90)
            self.kind = gr.Dropdown(_kinds(first.room), value=first.kind, label="Task type", allow_custom_value=True)
            self.home = gr.Number(first.home, label="Home", precision=0)
        self.data = gr.Textbox(
            label="Folder of its files", placeholder="For a benchmark, see Data", max_lines=1, visible=False
        )
        with gr.Group(visible=False) as self._official:
            self.find = gr.Button("Find games", size="md")
            self.game = gr.Dropdown([], label="Game", info="Type to search.", allow_custom_value=True)
        self.number = gr.Number(first.number, label="Task number", precision=0)
        self.next = gr.Button("Next task", size="md")
        self.agent = AgentForm(workspace, first, for_streams=False)
        self.fields: dict[str, Any] = {name: getattr(self, name) for name in (*_TASK, "data")} | self.agent.fields
        self.outputs = [*self.fields.values(), self._generated, self._official]

    def _worlds(self, setup: Setup) -> list[tuple[str, str]]:
        """A stored episode, or a run, may be of a plug-in that this start of the app did not name."""
        names = dict.fromkeys([*_WORLDS, *self._plugins, setup.world])
        return [(_WORLDS.get(name, name.rpartition(":")[2]), name) for name in names]

    def _default_data(self, world: str) -> str:
        from_outside = world == "alfworld" and not self._workspace.allowed.confined_to
        return self._workspace.data(world, "") or (os.environ.get("ALFWORLD_DATA", "") if from_outside else "")

    def task_events(self) -> list[Any]:
        pickers: list[Any] = [self.world, self.size, self.room, self.kind, self.game]
        return [picker.input for picker in pickers] + [self.home.submit, self.number.submit]

    def shows_task_of(self, setup: Setup, values: dict[Any, Any]) -> bool:
        return all(values[self.fields[name]] == getattr(setup, name) for name in _TASK)

    def read(self, values: dict[Any, Any]) -> Setup:
        task = {name: values[self.fields[name]] for name in _TASK}
        task["data"] = typed(values[self.data]) or self._default_data(task["world"])
        setup = self._workspace.allowed.setup(parse(Setup, task | self.agent.read(values)))
        return setup if setup.kind in CATALOGUE.rooms[setup.room].kinds else replace(setup, kind="place")

    def show(self, setup: Setup, with_games: bool = False) -> dict[Any, Any]:
        """Updates that make the controls show a setup. Listing the games reads all of their files."""
        updates = {control: gr.update(value=getattr(setup, name)) for name, control in self.fields.items()}
        updates[self.world]["choices"] = self._worlds(setup)
        if setup.data == self._default_data(setup.world):  # The box stays empty, to serve the next world too.
            updates[self.data]["value"] = ""
        updates[self.kind]["choices"] = _kinds(setup.room)
        for control, update in self.agent.choices().items():
            updates[control] |= update
        if with_games and setup.world == "alfworld":
            with contextlib.suppress(UserError):
                updates[self.game]["choices"] = setup.games()
        return updates | {box: updates.get(box, {}) | update for box, update in self.show_world(setup).items()}

    def show_world(self, setup: Setup) -> dict[Any, Any]:
        return {
            self._generated: gr.update(visible=setup.world == "household"),
            self._official: gr.update(visible=setup.world == "alfworld"),
            self.data: gr.update(visible=setup.world not in ("household", "shop")),
            self.number: gr.update(visible=setup.world != "alfworld"),
        }

"""The controls that choose a task and an agent. They read and show a Setup."""

import contextlib
import os
from dataclasses import replace
from typing import Any

import gradio as gr

from agents.errors import UserError
from agents.records import build
from agents.worlds.household.catalogue import CATALOGUE
from agents.worlds.household.generator import SIZES
from playground.ui.agent_form import AgentForm, typed
from playground.workspace import Workspace
from playground.workspace.setup import Setup

_TASK = ("world", "size", "room", "kind", "home", "number", "game")
_KINDS = {
    "place": "Place",
    "two": "Place two",
    "light": "Look at in light",
    "clean": "Clean and place",
    "heat": "Heat and place",
    "cool": "Cool and place",
}


def first_setup() -> Setup:
    return Setup(data=os.environ.get("ALFWORLD_DATA", ""))


def _kinds(room: str) -> list[tuple[str, str]]:
    return [(_KINDS[kind], kind) for kind in CATALOGUE.rooms[room].kinds]


class SetupForm:
    """Each control is an attribute with the name of its field in Setup."""

    def __init__(self, workspace: Workspace) -> None:
        first = first_setup()
        worlds = [("Generated household", "household"), ("Official ALFWorld", "alfworld")]
        worlds += [("Generated shop", "shop"), ("Official WebShop", "webshop")]
        self.world = gr.Radio(worlds, value=first.world, label="World")
        with gr.Group() as self._generated:
            with gr.Row():
                self.size = gr.Dropdown(list(SIZES), value=first.size, label="Size", min_width=90)
                self.room = gr.Dropdown(list(CATALOGUE.rooms), value=first.room, label="Room", min_width=90)
            self.kind = gr.Dropdown(_kinds(first.room), value=first.kind, label="Task type", allow_custom_value=True)
            self.home = gr.Number(first.home, label="Home", precision=0)
        self.data = gr.Textbox(first.data, label="Folder of its files", max_lines=1, visible=False)
        with gr.Group(visible=False) as self._official:
            self.find = gr.Button("Find games", size="md")
            self.game = gr.Dropdown([], label="Game", info="Type to search.", allow_custom_value=True)
        self.number = gr.Number(first.number, label="Task number", precision=0)
        self.next = gr.Button("Next task", size="md")
        self.agent = AgentForm(workspace, first, for_streams=False)
        self.fields: dict[str, Any] = {name: getattr(self, name) for name in (*_TASK, "data")} | self.agent.fields
        self.outputs = [*self.fields.values(), self._generated, self._official]

    def task_events(self) -> list[Any]:
        pickers: list[Any] = [self.world, self.size, self.room, self.kind, self.game]
        return [picker.input for picker in pickers] + [self.home.submit, self.number.submit]

    def shows_task_of(self, setup: Setup, values: dict[Any, Any]) -> bool:
        return all(values[self.fields[name]] == getattr(setup, name) for name in _TASK)

    def read(self, values: dict[Any, Any]) -> Setup:
        task = {name: values[self.fields[name]] for name in _TASK} | {"data": typed(values[self.data])}
        setup = build(Setup, task | self.agent.read(values))
        return setup if setup.kind in CATALOGUE.rooms[setup.room].kinds else replace(setup, kind="place")

    def show(self, setup: Setup, with_games: bool = False) -> dict[Any, Any]:
        """Updates that make the controls show a setup. Listing the games reads all of their files."""
        updates = {control: gr.update(value=getattr(setup, name)) for name, control in self.fields.items()}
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
            self.data: gr.update(visible=setup.world in ("alfworld", "webshop")),
            self.number: gr.update(visible=setup.world != "alfworld"),
        }

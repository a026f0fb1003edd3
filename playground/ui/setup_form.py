"""Play's controls, which choose a task and an agent. They read and show a Setup."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gradio as gr

from agents.episode import AgentSettings
from agents.errors import UserError, require
from agents.registry import installed
from agents.specs import REQUESTS_IN_A_GAME, TaskSpec
from agents.worlds import DEFAULT_WORLD, WORLDS, listing_of
from agents.worlds.listing import Picker
from playground.ui.agent_form import AgentForm
from playground.ui.common import Values, typed
from playground.workspace import Workspace
from playground.workspace.setup import APP_AGENT, Setup

_GAMES = [name for name, listing in WORLDS.items() if not listing.streaming]
_FIRST_AGENT = replace(APP_AGENT, temperature=1.0, advice_limit=REQUESTS_IN_A_GAME, max_steps=AgentSettings.max_steps)


class SetupForm:
    def __init__(self, workspace: Workspace, plugins: Sequence[str]) -> None:
        self._workspace = workspace
        self._plugins = [*plugins, *installed("worlds")]
        world = plugins[0] if plugins else DEFAULT_WORLD
        where = {key: picker.value for key, picker in listing_of(world).pickers({}).items()}
        self.first = Setup(TaskSpec(world, where=where), _FIRST_AGENT)
        self._world = gr.Radio(self._worlds(world), value=world, label="World")
        self._pickers: dict[str, dict[str, Any]] = {}
        self._groups: dict[str, Any] = {}
        for name in _GAMES:
            if pickers := WORLDS[name].pickers({}):
                with gr.Group() as self._groups[name], gr.Row():
                    self._pickers[name] = {key: _control(picker) for key, picker in pickers.items()}
        self.data = gr.Textbox(
            label="Folder of its files", placeholder="For a benchmark, see Data", max_lines=1, visible=False
        )
        with gr.Group(visible=False) as self._by_name:
            self.find = gr.Button("Find games", size="md")
            self._task = gr.Dropdown([], label="Game", info="Type to search.", allow_custom_value=True)
        self._number = gr.Number(0, label="Task number", precision=0)
        self.next = gr.Button("Next task", size="md")
        self._lay_out_agent()
        self._filters = [control for pickers in self._pickers.values() for control in pickers.values()]
        self.inputs = [self._world, self.data, self._task, self._number, self._bank, self._seed, *self._filters]
        self.inputs += self._agent.fields.values()
        self.outputs = [*self.inputs, *self._groups.values(), self._by_name]

    def _lay_out_agent(self) -> None:
        agent = self._agent = AgentForm(self._workspace, _FIRST_AGENT)
        with gr.Accordion("Agent", open=True):
            agent.add("policy", "adapter")
            with gr.Group():
                agent.add("memory", "reflection")
            agent.add("advice_limit", "advice")
        with gr.Accordion("Advice and memory", open=False):
            banks = self._workspace.bank_names()
            self._bank = gr.Dropdown(banks, value=self.first.bank, label="Memory bank", allow_custom_value=True)
            agent.add_advice()
        with gr.Accordion("Model and sampling", open=False):
            agent.add("style")
            agent.add_model()
            agent.add("tool_calls", "max_steps")
            self._seed = gr.Textbox(label="Seed", max_lines=1, placeholder="A new one for each episode")

    def _worlds(self, shown: str) -> list[tuple[str, str]]:
        """A stored episode, or a run, may be of a world that is not on offer."""
        return [(listing_of(name).title, name) for name in dict.fromkeys([*_GAMES, *self._plugins, shown])]

    def _default_data(self, world: str) -> str | None:
        benchmark, confined = listing_of(world).benchmark, self._workspace.allowed.confined_to
        from_outside = os.environ.get(benchmark.variable) if benchmark and not confined else None
        return self._workspace.datasets.with_data(TaskSpec(world)).data or from_outside or None

    def task_events(self) -> list[Any]:
        controls: list[Any] = [self._world, self._task, self._number, *self._filters]
        return [control.submit if type(control) is gr.Number else control.input for control in controls]

    def shows_task_of(self, setup: Setup, values: Values) -> bool:
        return all(values[control] == value for control, value in self._task_values(setup).items())

    def _task_values(self, setup: Setup) -> Values:
        shown: Values = {self._world: setup.world}
        shown |= {self._task: setup.task} if setup.listing.task_list else {self._number: setup.number}
        for key, picker in setup.listing.pickers(setup.tasks.where).items():
            shown[self._pickers[setup.world][key]] = picker.value if picker.choices else int(picker.value)
        return shown

    def read(self, values: Values) -> Setup:
        world, seed = values[self._world], typed(values[self._seed])
        listing = listing_of(world)
        require(seed == "" or seed.isdecimal(), f"The seed must be a whole number, not {seed!r}.")
        picked = {key: str(values[control] or 0) for key, control in self._pickers.get(world, {}).items()}
        where = {key: picker.value for key, picker in listing.pickers(picked).items()}
        data = None if listing.generated else typed(values[self.data]) or self._default_data(world)
        setup = Setup(
            TaskSpec(world, data, where),
            self._agent.read(values),
            values[self._task] if listing.task_list else None,
            values[self._number] or 0,
            int(seed) if seed else None,
            typed(values[self._bank]),
        )
        return self._workspace.allowed.setup(setup)

    def show(self, setup: Setup, with_task_list: bool = False) -> Values:
        """Updates that make the controls show a setup. Listing the tasks reads all of their files."""
        values = self._task_values(setup) | {self._bank: setup.bank}
        values[self._seed] = "" if setup.seed is None else str(setup.seed)
        # With the default files the box stays empty, to serve the next world too.
        values[self.data] = "" if setup.tasks.data == self._default_data(setup.world) else setup.tasks.data or ""
        updates = {control: gr.update(value=value) for control, value in values.items()}
        updates[self._world]["choices"] = self._worlds(setup.world)
        updates[self._bank]["choices"] = self._workspace.bank_names()
        for key, picker in setup.listing.pickers(setup.tasks.where).items():
            updates[self._pickers[setup.world][key]] |= {"choices": _choices(picker)} if picker.choices else {}
        if with_task_list and setup.listing.task_list:
            with contextlib.suppress(UserError):
                updates[self._task]["choices"] = setup.task_list()
        updates |= self._agent.show(setup.agent)
        return updates | {box: updates.get(box, {}) | update for box, update in self.show_world(setup).items()}

    def show_world(self, setup: Setup) -> Values:
        return {group: gr.update(visible=name == setup.world) for name, group in self._groups.items()} | {
            self._by_name: gr.update(visible=bool(setup.listing.task_list)),
            self._number: gr.update(visible=not setup.listing.task_list),
            self.data: gr.update(visible=not setup.listing.generated),
        }

    def choices(self) -> Values:
        """Brings the lists of adapters and banks up to date."""
        return self._agent.choices() | {self._bank: gr.update(choices=self._workspace.bank_names())}


def _choices(picker: Picker) -> list[tuple[str, str]]:
    return [(label, value) for value, label in picker.choices.items()]


def _control(picker: Picker) -> Any:
    if not picker.choices:
        return gr.Number(int(picker.value), label=picker.label, precision=0, min_width=110)
    return gr.Dropdown(_choices(picker), value=picker.value, label=picker.label, allow_custom_value=True, min_width=110)

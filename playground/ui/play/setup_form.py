"""Play's controls, which choose a task and an agent. They read and show a Setup."""

import contextlib
import os
from dataclasses import replace
from typing import Any

import gradio as gr

from agents.episode import AgentSettings
from agents.errors import UserError, require
from agents.registry import installed
from agents.specs import TaskSpec
from agents.worlds import DEFAULT_WORLD, WORLDS, listing_of
from agents.worlds.listing import REQUESTS_IN_A_GAME, Picker
from playground.ui.agent_form import AgentForm
from playground.ui.benchmark_box import BenchmarkBox
from playground.ui.common import Values, picklist, typed, whole_number
from playground.workspace import Workspace
from playground.workspace.setup import APP_AGENT, DEFAULT_BANK, Setup

_GAMES = [name for name, listing in WORLDS.items() if not listing.streaming]
_FIRST_AGENT = replace(APP_AGENT, temperature=1.0, advice_limit=REQUESTS_IN_A_GAME, max_steps=AgentSettings.max_steps)


class SetupForm:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, plugins = workspace, workspace.allowed.plugins
        self._plugins = [*plugins, *installed("worlds")]
        world = plugins[0] if plugins else DEFAULT_WORLD
        data = workspace.allowed.plugin_data if plugins else None
        self.first = Setup(TaskSpec(world, data, self._where(world, {})), _FIRST_AGENT)
        with gr.Accordion("Settings", open=False, elem_id="play-settings", elem_classes="settings") as self.summary:
            self._world = gr.Radio(self._worlds(world), value=world, label="World")
            self.files = BenchmarkBox(workspace)
            self._lay_out_task()
            self._lay_out_agent()
        self._filters = [control for pickers in self._pickers.values() for control in pickers.values()]
        self.agent_controls = [self._bank, self._seed, *self._agent.fields.values()]
        controls = [self._world, self._task, self._number, *self._filters, *self.agent_controls]
        self.inputs = [*controls, *self.files.inputs]
        self.outputs = [*controls, *self.files.outputs, self.summary]

    def _lay_out_task(self) -> None:
        with gr.Row():
            self._pickers = {
                name: {key: _control(picker) for key, picker in WORLDS[name].pickers({}).items()} for name in _GAMES
            }
            self._task = picklist("Game", info="Type to search.", visible=False)
            self._number = gr.Number(0, label="Task number", precision=0, min_width=110)

    def _lay_out_agent(self) -> None:
        agent = self._agent = AgentForm(self._workspace, _FIRST_AGENT)
        with gr.Row():
            agent.add("policy", "adapter", "advice", "advice_limit")
        with gr.Row(elem_classes="switches"):
            agent.add("memory", "reflection")
        with gr.Accordion("Advice and memory", open=False), gr.Row():
            self._bank = picklist("Memory bank", self._workspace.bank_names(), value=self.first.bank)
            agent.add_advice()
        with gr.Accordion("Model and sampling", open=False), gr.Row():
            agent.add_model()
            agent.add("style", "tool_calls", "max_steps")
            self._seed = gr.Textbox(label="Seed", max_lines=1, placeholder="A new one for each episode")

    def _worlds(self, shown: str) -> list[tuple[str, str]]:
        """A stored episode, or a run, may be of a world that is not on offer."""
        return [(listing_of(name).title, name) for name in dict.fromkeys([*_GAMES, *self._plugins, shown])]

    def _where(self, world: str, picked: dict[str, str]) -> dict[str, str]:
        if world in self._workspace.allowed.plugins:
            return dict(self._workspace.allowed.plugin_filters)
        return {key: picker.value for key, picker in listing_of(world).pickers(picked).items()}

    def _default_data(self, world: str) -> str | None:
        if world in self._workspace.allowed.plugins:
            return self._workspace.allowed.plugin_data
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
        picked = {key: _filter(values, control) for key, control in self._pickers.get(world, {}).items()}
        data = None if listing.generated else self.files.folder(values, world) or self._default_data(world)
        setup = Setup(
            TaskSpec(world, data, self._where(world, picked)),
            self._agent.read(values),
            values[self._task] if listing.task_list else None,
            0 if listing.task_list else whole_number(values, self._number, least=0),
            int(seed) if seed else None,
            values[self._bank] or DEFAULT_BANK,
        )
        if setup.agent.memory:
            self._workspace.check_bank(setup.bank)
        return self._workspace.allowed.setup(setup)

    def show_task(self, setup: Setup, with_task_list: bool = False) -> Values:
        """Listing the tasks reads all of their files."""
        updates = {control: gr.update(value=value) for control, value in self._task_values(setup).items()}
        updates[self._world]["choices"] = self._worlds(setup.world)
        for key, picker in setup.listing.pickers(setup.tasks.where).items():
            updates[self._pickers[setup.world][key]] |= {"choices": _choices(picker)} if picker.choices else {}
        if with_task_list and setup.listing.task_list:
            with contextlib.suppress(UserError):
                updates[self._task]["choices"] = setup.task_list()
        folder = None if setup.tasks.data == self._default_data(setup.world) else setup.tasks.data
        updates |= self.files.show_folder(setup.world, folder or "")
        return updates | {box: updates.get(box, {}) | update for box, update in self._visible(setup.world).items()}

    def show_agent(self, setup: Setup) -> Values:
        bank = gr.update(value=setup.bank, choices=list(dict.fromkeys([*self._workspace.bank_names(), setup.bank])))
        seed = "" if setup.seed is None else str(setup.seed)
        return self._agent.show(setup.agent) | {self._bank: bank, self._seed: seed}

    def show_world(self, world: str, values: Values) -> Values:
        """The controls that a world needs, even if its task cannot be opened."""
        return self._visible(world) | self.files.show(world, values)

    def _visible(self, world: str) -> Values:
        by_name = bool(listing_of(world).task_list)
        shown = {control: name == world for name, pickers in self._pickers.items() for control in pickers.values()}
        shown |= {self._task: by_name, self._number: not by_name}
        return {control: gr.update(visible=visible) for control, visible in shown.items()}

    def choices(self, values: Values) -> Values:
        """Brings the lists of adapters and banks up to date. A bank that has gone gives way to the default."""
        banks = self._workspace.bank_names()
        bank = values[self._bank] if values[self._bank] in banks else DEFAULT_BANK
        return self._agent.choices() | {self._bank: gr.update(choices=banks, value=bank)}


def _choices(picker: Picker) -> list[tuple[str, str]]:
    return [(label, value) for value, label in picker.choices.items()]


def _control(picker: Picker) -> Any:
    if not picker.choices:
        return gr.Number(int(picker.value), label=picker.label, precision=0, min_width=110)
    return picklist(picker.label, _choices(picker), value=picker.value, min_width=150)


def _filter(values: Values, control: Any) -> str:
    return str(whole_number(values, control, least=0) if isinstance(control, gr.Number) else values[control])

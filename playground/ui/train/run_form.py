"""The controls that describe a new run: a preset, changes to it, and the command that would do the same."""

import functools
import shlex
from collections.abc import Iterator
from typing import Any

import gradio as gr

from agents.credit.advantages import ESTIMATORS
from agents.credit.plugins import short_name
from agents.errors import UserError
from agents.markup import escape
from agents.registry import installed
from agents.training.presets import about_preset, load_settings, preset_files, quick_preset
from agents.training.run import Run
from agents.training.settings import Settings
from playground.ui.benchmark_box import BenchmarkBox
from playground.ui.browser_memory import BrowserMemory
from playground.ui.common import EVENT, Values, button, note, picklist, problem
from playground.ui.train import run_view
from playground.workspace import Workspace
from playground.workspace.own_play import played_episodes, run_on_episodes

_OWN_PLAY = "own-play"
_NUMBERS = {
    "seed": "Seed",
    "iterations": "Iterations",
    "tasks": "Tasks in an iteration",
    "loop.rollouts": "K, rollouts of a task",
    "learning_rate": "Learning rate",
    "agent.advice_cost": "Cost of advice",
    "efca.strength": "EFCA λ (0 is off)",
    "loop.kl": "KL penalty",
}
_METHODS = {"loo": "Leave-one-out", "gigpo": "GiGPO", "graphgpo": "GraphGPO", "measured": "Measured credit"}
_METHODS["feedback"] = "Feedback, in losses too"
_LISTS: dict[str, tuple[str, list[Any]]] = {
    "advantage.method": ("Advantage", [(_METHODS.get(name, name.upper()), name) for name in ESTIMATORS]),
    "reward": ("Reward", [("The world's", "null")]),
    "loop.ratio": ("Ratio for each", ["token", "turn", "trajectory"]),
    "agent.mode": ("Acting", ["choose", "write"]),
    "quantization": ("Base weights", ["nf4", "int8", "none", "both"]),
}


def _preset_values(preset: str) -> dict[str, Any]:
    settings = load_settings(preset)
    values = {key: functools.reduce(getattr, key.split("."), settings) for key in (*_NUMBERS, *_LISTS)}
    return values | {"reward": settings.reward or "null"}


def _about(preset: str) -> str:
    return note(escape(about_preset(preset)))


def _shown(command: list[str]) -> str:
    return f'{note("The same from a terminal")}<pre class="command">{escape(shlex.join(command))}</pre>'


class RunForm:
    def __init__(self, workspace: Workspace, browser: BrowserMemory) -> None:
        self._workspace, first = workspace, quick_preset()
        with gr.Column(elem_classes="start-bar"):
            with gr.Row(elem_classes="toolbar"):
                self._preset = gr.Dropdown(list(preset_files()), value=first, label="Preset", scale=0, min_width=220)
                self._about = gr.HTML(_about(first))
                self._check = button("Will this learn?")
                self.start = button("Start training", variant="primary", elem_classes="once")
            self._episodes = gr.CheckboxGroup([], label="Episodes in which you made moves", visible=False)
            self._files = BenchmarkBox(workspace)
            self._preflight = gr.HTML(elem_id="preflight", elem_classes="hide-empty")
            with gr.Accordion("Details of a new run", open=False):
                self._lay_out_details(first)
        kept: list[Any] = [self._preset, self._more, *self._fields.values()]
        browser.keep("run", kept, self._command.change)
        self.inputs: set[Any] = {*kept, self._episodes, *self._files.inputs}
        self.outputs = [self._about, self._episodes, self._check, self._command, *self._files.outputs]
        outputs = [*self.outputs, self._preflight, *self._fields.values()]
        self._preset.select(self._show_preset, self.inputs, outputs, **EVENT)
        changes = [control.change for control in (*kept[1:], self._episodes, self._files.path)]
        gr.on(changes, self._show_command, self.inputs, self._command, trigger_mode="always_last", **EVENT)
        self._more.blur(self._show_files, self.inputs, self._files.outputs, **EVENT)
        self._check.click(self._probe, self.inputs, self._preflight, **EVENT)

    def _lay_out_details(self, preset: str) -> None:
        values, allowed = _preset_values(preset), self._workspace.allowed
        self._fields: dict[str, Any] = {}
        own = {
            "advantage.method": [*installed("estimators"), *allowed.estimators],
            "reward": [*installed("rewards"), *allowed.rewards],
        }
        with gr.Row():
            for key, label in _NUMBERS.items():
                step = 1 if isinstance(values[key], int) else 1e-5 if key == "learning_rate" else 0.05
                self._fields[key] = gr.Number(values[key], label=label, min_width=170, step=step)
            for key, (label, choices) in _LISTS.items():
                offered = [*choices, *((short_name(name), name) for name in own.get(key, ()))]
                look: dict[str, Any] = {"min_width": 260 if key in own else 170, "visible": len(offered) > 1}
                self._fields[key] = picklist(label, offered, value=values[key], **look)
        self._more = gr.Textbox(label="Other settings", lines=2, placeholder="KEY=VALUE, one on each line")
        self._command = gr.HTML(_shown(["python", "launch.py", "train", "--preset", preset]))

    def refresh(self, values: Values) -> Values:
        """All that follows from the controls, which the browser may have put back."""
        preset = values[self._preset]
        return self._show_files(values) | {
            self._about: _about(preset),
            self._episodes: self._list_episodes(preset),
            self._check: gr.update(interactive=load_settings(preset).method == "loop"),
            self._command: self._show_command(values),
        }

    def _world(self, values: Values) -> str:
        """The preset's, while the other settings cannot be read."""
        try:
            return self._load(values, self._typed(values)).world
        except UserError:
            return load_settings(values[self._preset]).world

    def _show_files(self, values: Values) -> Values:
        return self._files.show(self._world(values), values)

    def create(self, values: Values) -> Run:
        if values[self._preset] == _OWN_PLAY:
            return run_on_episodes(self._workspace, self._settings(values), values[self._episodes])
        return self._workspace.jobs.create(self._settings(values))

    def _overrides(self, values: Values) -> list[str]:
        """The folder of a benchmark is among them."""
        return [*self._files.as_setting(values, self._world(values)), *self._typed(values)]

    def _typed(self, values: Values) -> list[str]:
        overrides = []
        for key, usual in _preset_values(values[self._preset]).items():
            if (value := values[self._fields[key]]) is None:
                raise UserError(f"“{self._fields[key].label}” needs a value.")
            overrides += [f"{key}={value}"] if value != usual else []
        return overrides + [line.strip() for line in (values[self._more] or "").splitlines() if line.strip()]

    def _settings(self, values: Values) -> Settings:
        return self._load(values, self._overrides(values))

    def _load(self, values: Values, overrides: list[str]) -> Settings:
        return load_settings(values[self._preset], None, overrides, check=self._workspace.allowed.settings)

    def _show_preset(self, values: Values) -> Values:
        usual = {self._fields[key]: value for key, value in _preset_values(values[self._preset]).items()}
        return usual | self.refresh(values | usual) | {self._preflight: ""}

    def _list_episodes(self, preset: str) -> Any:
        found = played_episodes(self._workspace) if preset == _OWN_PLAY else {}
        choices = [(f"{id}: {text}", id) for id, text in found.items()]
        info = None if found else "None yet. Act in the agent's place in Play."
        return gr.update(choices=choices, value=[], visible=preset == _OWN_PLAY, info=info or "")

    def _show_command(self, values: Values) -> str:
        try:
            verb = "train" if self._settings(values).method == "loop" else "warm-start"
        except UserError as error:
            return problem(error)
        command = ["python", "launch.py", verb, "--preset", values[self._preset]]
        command += [word for override in self._overrides(values) for word in ("--set", override)]
        if values[self._preset] == _OWN_PLAY:
            command += ["--episodes", ",".join(map(str, values[self._episodes] or ["all"]))]
        return _shown(command)

    def _probe(self, values: Values) -> Iterator[str]:
        yield '<div class="card">Playing a few real rollouts: up to a minute on a CPU.<progress></progress></div>'
        try:
            yield run_view.preflight(self._workspace.jobs.probe(self._settings(values)))
        except UserError as error:
            yield problem(error)

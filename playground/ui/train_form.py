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
from playground.ui import run_view
from playground.ui.common import EVENT, Values, problem
from playground.workspace import Workspace
from playground.workspace.own_play import played_episodes, run_on_episodes

_OWN_PLAY = "own-play"
_NUMBERS = {
    "seed": "Seed (picks the home)",
    "iterations": "Iterations",
    "tasks": "Tasks in an iteration",
    "loop.rollouts": "K, rollouts of a task",
    "learning_rate": "Learning rate",
    "agent.advice_cost": "Cost of advice",
    "efca.strength": "EFCA λ (0 is off)",
    "loop.kl": "KL penalty",
}
_METHODS = {"loo": "Leave-one-out", "gigpo": "GiGPO", "graphgpo": "GraphGPO", "measured": "Measured credit"}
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
    return f'<p class="note">{escape(about_preset(preset))}</p>'


def _shown(command: list[str]) -> str:
    return f'<p class="note">The same from a terminal</p><pre class="command">{escape(shlex.join(command))}</pre>'


class TrainForm:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        first = quick_preset()
        values = _preset_values(first)
        self._preset = gr.Dropdown(list(preset_files()), value=first, label="Preset")
        self._about = gr.HTML(_about(first), padding=False)
        self._episodes = gr.CheckboxGroup([], label="Episodes in which you made moves", visible=False)
        with gr.Row():
            self._check = gr.Button("Will this learn?", size="md", min_width=130)
            self.start = gr.Button("Start training", variant="primary", size="md", min_width=130)
        self._preflight = gr.HTML(padding=False, elem_id="preflight")
        self._fields: dict[str, Any] = {}
        own = {
            "advantage.method": [*installed("estimators"), *workspace.allowed.estimators],
            "reward": [*installed("rewards"), *workspace.allowed.rewards],
        }
        with gr.Accordion("Details", open=False):
            with gr.Group(), gr.Row():
                for key, label in _NUMBERS.items():
                    step = 1 if isinstance(values[key], int) else 1e-5 if key == "learning_rate" else 0.05
                    self._fields[key] = gr.Number(values[key], label=label, min_width=130, step=step)
                for key, (label, choices) in _LISTS.items():
                    offered = [*choices, *((short_name(name), name) for name in own.get(key, ()))]
                    look: dict[str, Any] = {"min_width": 260 if key in own else 130, "visible": len(offered) > 1}
                    self._fields[key] = gr.Dropdown(offered, value=values[key], label=label, **look)
            self._more = gr.Textbox(label="Other settings", lines=2, placeholder="KEY=VALUE, one on each line")
        self._command = gr.HTML(_shown(["python", "launch.py", "train", "--preset", first]), padding=False)
        self.inputs: set[Any] = {self._preset, self._more, self._episodes, *self._fields.values()}

    def connect(self, tab: gr.Tab) -> None:
        outputs = [self._about, self._episodes, self._preflight, self._check, *self._fields.values()]
        self._preset.change(self._show_preset, self._preset, outputs, **EVENT)
        tab.select(self._list_episodes, self._preset, self._episodes, **EVENT)
        changes = [control.change for control in self.inputs]
        gr.on(changes, self._show_command, self.inputs, self._command, trigger_mode="always_last", **EVENT)
        self._check.click(self._probe, self.inputs, self._preflight, **EVENT)

    def create(self, values: Values) -> Run:
        if values[self._preset] == _OWN_PLAY:
            return run_on_episodes(self._workspace, self._settings(values), values[self._episodes])
        return self._workspace.jobs.create(self._settings(values))

    def _overrides(self, values: Values) -> list[str]:
        overrides = []
        for key, usual in _preset_values(values[self._preset]).items():
            if (value := values[self._fields[key]]) is None:
                raise UserError(f"{_NUMBERS.get(key, key)} needs a value.")
            overrides += [f"{key}={value}"] if value != usual else []
        return overrides + [line.strip() for line in (values[self._more] or "").splitlines() if line.strip()]

    def _settings(self, values: Values) -> Settings:
        return load_settings(
            values[self._preset], None, self._overrides(values), check=self._workspace.allowed.settings
        )

    def _show_preset(self, preset: str) -> Values:
        updates = {self._fields[key]: value for key, value in _preset_values(preset).items()}
        updates[self._check] = gr.update(interactive=load_settings(preset).method == "loop")
        return updates | {self._about: _about(preset), self._episodes: self._list_episodes(preset), self._preflight: ""}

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

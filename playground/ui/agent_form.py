"""The controls that fill in an AgentSpec. Play, Ask and Compare each lay out those that they need."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import gradio as gr

from agents.episode import AgentSettings
from agents.errors import UserError
from agents.models.endpoint import KEY_VARIABLE
from agents.specs import AgentSpec
from agents.validation import parse
from agents.worlds.listing import REQUESTS_IN_A_GAME
from playground.ui.common import Values, typed
from playground.ui.labels import adapters
from playground.workspace import Workspace

_PLAYERS = [
    ("Model", "model"),
    ("Scripted expert", "expert"),
    ("Noisy scripted expert", "noisy-expert"),
    ("Random script", "random"),
    ("Nearest-neighbour rule", "nearest"),
    ("The checks alone", "checks"),
]
_STYLES = [("AGILE", "agile"), ("ReAct", "react"), ("Reflexion", "reflexion")]
_WEIGHTS = [("As trained", ""), ("Plain", "none"), ("8-bit", "int8"), ("4-bit (NF4)", "nf4")]
_MODES = [("Choose a valid command", "choose"), ("Write freely", "write")]
_TOOL_USE = [("As usual", ""), ("By writing code", "code"), ("By native tool calls", "calls")]
_CHAINS = [
    ("You", "person"),
    ("The world's expert", "expert"),
    ("A model", "endpoint"),
    ("A model, then you", "endpoint,person"),
    ("A model, then the expert", "endpoint,expert"),
]
_STYLE_NOTE = "The baselines think before they act and take no advice. For Reflexion, Reset is the next attempt."
_WRONG_NOTE = "The fewer, the more it asks you. Usually 5 for a typed question. A list goes by the cost of advice."
_ENDPOINT_NOTE = f"An OpenAI-compatible server that runs the base model. Its key is read from {KEY_VARIABLE}."
_line = partial(gr.Textbox, max_lines=1)
_cost = partial(_line, placeholder="usual")  # Gradio reads an empty Number as 0.
_count = partial(gr.Number, precision=0)
_CONTROLS: dict[str, tuple[str, Callable[..., Any]]] = {
    "policy": ("Player", partial(gr.Dropdown, _PLAYERS)),
    "style": ("Method", partial(gr.Dropdown, _STYLES, info=_STYLE_NOTE)),
    "model": ("Base model", partial(_line, info="A Hub id or folder. Empty: the adapter's.")),
    "adapter": ("Adapter", partial(gr.Dropdown, allow_custom_value=True)),
    "quantization": ("Weights", partial(gr.Dropdown, _WEIGHTS)),
    "endpoint": ("Endpoint", partial(_line, placeholder="http://…/v1", info=_ENDPOINT_NOTE)),
    "mode": ("Acting", partial(gr.Dropdown, _MODES)),
    "tool_calls": ("Using tools", partial(gr.Dropdown, _TOOL_USE)),
    "temperature": ("Temperature", partial(gr.Slider, 0, 2, step=0.1)),
    "max_steps": ("Step limit", partial(gr.Slider, 1, 100, step=1)),
    "max_tokens": (
        "Reply limit, tokens",
        partial(_count, info="0 is 96 for a line, 512 for code, and 1,024 for an endpoint."),
    ),
    "max_context": ("Context limit, tokens", partial(_count, info="Beyond it, a new context begins. 0: when full.")),
    "memory": ("Use memory", gr.Checkbox),
    "reflection": ("Reflect", gr.Checkbox),
    "advice": ("Who answers", partial(gr.Dropdown, _CHAINS)),
    "advice_limit": ("Questions it may ask", partial(gr.Slider, 0, 5, step=1)),
    "ask_below": ("Ask when less sure than", partial(_line, placeholder="usual")),
    "wrong_in_100": ("Wrong answers allowed in 100", partial(_line, placeholder="usual", info=_WRONG_NOTE)),
    "person_cost": ("Your cost", _cost),
    "advice_cost": ("Expert's cost", _cost),
    "endpoint_cost": ("Model's cost", _cost),
    "adviser_url": ("Advising model's URL", partial(_line, placeholder="http://…/v1")),
    "adviser_model": ("Advising model's name", _line),
    "adviser_max_tokens": ("Its reply limit, tokens", _count),
}
_COSTS = ("person_cost", "advice_cost", "endpoint_cost")
_OPTIONAL_NUMBERS = (*_COSTS, "ask_below", "wrong_in_100")
_WORLDS_OWN = "auto"
_UNSET = {
    "adapter": _WORLDS_OWN,
    "max_steps": AgentSettings.max_steps,
    "mode": AgentSettings.mode,
    "advice_limit": REQUESTS_IN_A_GAME,
}
"""What a control shows for None, where that is not empty text."""


class AgentForm:
    def __init__(self, workspace: Workspace, first: AgentSpec, suffix: str = "") -> None:
        """`first` gives the controls' first values, and the fields that have no control. `suffix` ends each label."""
        self._workspace, self._first, self._suffix = workspace, first, suffix
        self.fields: dict[str, Any] = {}

    def add(self, *names: str) -> None:
        """Lay out the controls for these fields, here."""
        for name in names:
            label, control = _CONTROLS[name]
            choices = {"choices": self._adapters()} if name == "adapter" else {}
            options = {"label": label + self._suffix, "min_width": 220, **choices}
            self.fields[name] = control(value=_shown(self._first, name), **options)

    def add_advice(self) -> None:
        self.add("ask_below", *_COSTS, "adviser_url", "adviser_model", "adviser_max_tokens")

    def add_model(self) -> None:
        self.add("model", "endpoint", "quantization", "mode", "temperature", "max_tokens", "max_context")

    def read(self, values: Values) -> AgentSpec:
        """An empty control stands for the field's default."""
        given = {name: values[control] for name, control in self.fields.items()}
        given = {name: typed(value) or None if isinstance(value, str) else value for name, value in given.items()}
        given |= {name: _read_number(name, given[name]) for name in _OPTIONAL_NUMBERS if given.get(name) is not None}
        given |= {"tool_calls": given["tool_calls"] == "calls"} if given.get("tool_calls") else {}
        chosen = (
            asdict(self._first)
            | given
            | {"adapter": {_WORLDS_OWN: None, None: "none"}.get(given["adapter"], given["adapter"])}
        )
        if not chosen["adviser_max_tokens"]:
            del chosen["adviser_max_tokens"]
        return parse(AgentSpec, {name: value for name, value in chosen.items() if value is not None})

    def show(self, spec: AgentSpec) -> Values:
        updates = {control: gr.update(value=_shown(spec, name)) for name, control in self.fields.items()}
        return updates | {control: updates[control] | update for control, update in self.choices().items()}

    def choices(self) -> Values:
        """Brings the list of adapters up to date."""
        return {self.fields["adapter"]: gr.update(choices=self._adapters())}

    def _adapters(self) -> list[tuple[str, str]]:
        return [("Starter", _WORLDS_OWN), *adapters(self._workspace)]


def _shown(spec: AgentSpec, name: str) -> object:
    if (value := getattr(spec, name)) is None:
        return _UNSET.get(name, "")
    if name == "tool_calls":
        return "calls" if value else "code"
    return str(value) if name in _OPTIONAL_NUMBERS else value


def _read_number(name: str, text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError as error:
        raise UserError(f"“{_CONTROLS[name][0]}” takes a number such as 0.3, or nothing, not {text!r}.") from error

"""The controls that choose an agent and its advisers. Play and Stream each have a set."""

from typing import Any

import gradio as gr

from agents.models.endpoint import KEY_VARIABLE
from playground.ui.labels import WEIGHTS, adapters
from playground.workspace import Workspace
from playground.workspace.setup import Setup

_PLAYERS = [("Model", "model"), ("Scripted expert", "expert"), ("Random script", "random")]
_STYLES = [("AGILE", "agile"), ("ReAct", "react"), ("Reflexion", "reflexion")]
_CHAINS = [
    ("You", "person"),
    ("The world's expert", "expert"),
    ("A model", "endpoint"),
    ("A model, then you", "endpoint,person"),
    ("A model, then the expert", "endpoint,expert"),
]
_STREAM_SWITCHES = {"advice_limit": "May ask", "tools": "May search"}
_TYPED = ("model", "endpoint", "seed", "adviser_url", "adviser_model", "bank")


class AgentForm:
    """`fields` has a control for each of its fields of Setup."""

    def __init__(self, workspace: Workspace, first: Setup, for_streams: bool) -> None:
        self._workspace = workspace
        self._for_streams = for_streams
        self.fields: dict[str, Any] = {}
        fields = self.fields
        with gr.Accordion("Agent", open=True):
            fields["player"] = gr.Dropdown(_PLAYERS, value=first.player, label="Player")
            fields["adapter"] = gr.Dropdown(
                adapters(self._workspace), value=first.adapter, label="Adapter", allow_custom_value=True
            )
            with gr.Group():
                switches = {"memory": "Use memory", "reflection": "Reflect"}
                for name, label in (switches | _STREAM_SWITCHES if for_streams else switches).items():
                    fields[name] = gr.Checkbox(True, label=label)
            if not for_streams:
                fields["advice_limit"] = gr.Slider(0, 5, first.advice_limit, step=1, label="Questions it may ask")
            fields["advisers"] = gr.Dropdown(_CHAINS, value=first.advisers, label="Who answers")
        with gr.Accordion("Advice and memory", open=False):
            self._lay_out_advice(first)
        with gr.Accordion("Model and sampling", open=False):
            self._lay_out_model(first)

    def _lay_out_advice(self, first: Setup) -> None:
        fields = self.fields
        fields["bank"] = gr.Dropdown(self._banks(), value=first.bank, label="Memory bank", allow_custom_value=True)
        fields["ask_below"] = gr.Slider(0, 1, first.ask_below, step=0.05, label="Ask when less sure than")
        with gr.Row():
            for name, whose in (("person_cost", "Your"), ("expert_cost", "Expert's"), ("endpoint_cost", "Model's")):
                fields[name] = gr.Number(getattr(first, name), label=f"{whose} cost", step=0.05, min_width=90)
        fields["adviser_url"] = gr.Textbox(label="Advising model's URL", max_lines=1, placeholder="http://…/v1")
        fields["adviser_model"] = gr.Textbox(label="Advising model's name", max_lines=1)
        fields["adviser_max_tokens"] = gr.Number(first.adviser_max_tokens, label="Its reply limit, tokens", precision=0)
        if self._for_streams:
            fields["may_wait"] = gr.Slider(1, 50, first.may_wait, step=1, label="Hold once this many wait for you")
            fields["never_ask"] = gr.Checkbox(first.never_ask, label="Play each question without advice too")

    def _lay_out_model(self, first: Setup) -> None:
        fields = self.fields
        if not self._for_streams:
            about = "The baselines think before they act and take no advice. For Reflexion, Reset is the next attempt."
            fields["style"] = gr.Dropdown(_STYLES, value=first.style, label="Method", info=about)
        fields["model"] = gr.Textbox(label="Base model", max_lines=1, info="A Hub id or folder. Empty: the adapter's.")
        about = f"An OpenAI-compatible server that runs the base model. Its key is read from {KEY_VARIABLE}."
        fields["endpoint"] = gr.Textbox(label="Endpoint", max_lines=1, placeholder="http://…/v1", info=about)
        fields["quantization"] = gr.Radio(WEIGHTS, value=first.quantization, label="Weights")
        modes = [("Choose a valid command", "choose"), ("Write freely", "write")]
        fields["mode"] = gr.Radio(modes, value=first.mode, label="Acting")
        fields["temperature"] = gr.Slider(0, 2, first.temperature, step=0.1, label="Temperature")
        about = "0 is 96 for a local model, and 1,024 for an endpoint."
        fields["max_tokens"] = gr.Number(first.max_tokens, label="Reply limit, tokens", info=about, precision=0)
        about = "Beyond it, a new context begins. 0 waits until it is full."
        fields["max_context"] = gr.Number(first.max_context, label="Context limit, tokens", info=about, precision=0)
        if not self._for_streams:
            fields["max_steps"] = gr.Slider(1, 100, first.max_steps, step=1, label="Step limit")
            fields["seed"] = gr.Textbox(label="Seed", max_lines=1, placeholder="A new one for each episode")

    def read(self, values: dict[Any, Any]) -> dict[str, Any]:
        data = {name: values[control] for name, control in self.fields.items()}
        data |= {name: typed(data[name]) for name in _TYPED if name in data}
        data |= {
            name: data[name] or getattr(Setup, name) for name in ("max_tokens", "max_context", "adviser_max_tokens")
        }
        return data | {"adapter": data["adapter"] or "none", "advice_limit": int(data["advice_limit"] or 0)}

    def choices(self) -> dict[Any, Any]:
        """Updates that bring the lists of adapters and banks up to date."""
        lists = {"adapter": adapters(self._workspace), "bank": self._banks()}
        return {self.fields[name]: gr.update(choices=choices) for name, choices in lists.items()}

    def _banks(self) -> list[tuple[str, str]]:
        new = [("A new, empty one", "")] if self._for_streams else []
        return new + [(name, name) for name in self._workspace.bank_names()]


def typed(text: str | None) -> str:
    """Windows copies a path with quotation marks around it."""
    return (text or "").strip().strip('"')

"""The sliders for EFCA's constants. They are on the Episode page, and every page that shows a weight reads them."""

from typing import Any

import gradio as gr

from agents.credit.efca import Efca
from agents.validation import parse


class EfcaForm:
    def __init__(self) -> None:
        def slider(name: str, label: str, low: float, high: float, step: float = 0.05) -> gr.Slider:
            return gr.Slider(
                low, high, getattr(Efca(), name), step=step, label=label, min_width=190, elem_id=name, buttons=[]
            )

        gr.HTML("<p>weight = clip(1 + λ (α feedback + β history))</p>")
        with gr.Row():
            self.fields: dict[str, Any] = {
                "strength": slider("strength", "λ strength", 0, 2),
                "gamma": slider("gamma", "γ discount", 0.5, 1, 0.01),
                "alpha": slider("alpha", "α feedback", 0, 2),
                "beta": slider("beta", "β history", 0, 2),
                "window": slider("window", "K window", 1, 10, 1),
                "eta": slider("eta", "η stalling", 0, 1),
                "min_weight": slider("min_weight", "Minimum weight", 0, 1),
                "max_weight": slider("max_weight", "Maximum weight", 1, 4),
            }
        self.fields["novel_only"] = gr.Checkbox(label="Credit a line of feedback only the first time", container=False)
        self.fields["window"].precision = 0  # A typed fraction is rounded.
        self.inputs = set(self.fields.values())

    def read(self, values: dict[Any, Any]) -> Efca:
        return parse(Efca, {name: values[control] for name, control in self.fields.items()})

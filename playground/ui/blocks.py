"""Gradio's page, changed where it does not suit an app that stays open for days in several tabs."""

import os
import sys
from typing import Any

import gradio as gr
from gradio.components.base import FormComponent
from gradio.state_holder import SessionState

from playground.ui.common import PICKLIST

TABS_KEPT = 100
"""Gradio keeps nearly 1 MB for each load of the page, by default for the 10,000 that were last heard from."""


class AppBlocks(gr.Blocks):
    def __init__(self) -> None:
        # Even with monitoring off, each event would be followed by a summary of the last 10,000, in 15 to 30 ms.
        os.environ.update(GRADIO_ANALYTICS_CACHE_FREQUENCY=str(sys.maxsize), GRADIO_ANALYTICS_MAX_EVENTS="1")
        super().__init__(title="AGILE Playground", analytics_enabled=False, fill_width=True)
        self.live_events: set[int] = set()
        """The ids of those that draw the server's state as it is when they reply, and so are never out of date."""

    def script_tags(self, *scripts: str) -> str:
        """The page's scripts. Call it once all controls are laid out: it gives each an id for assets/ui/replies.js."""
        for id, control in self.blocks.items():
            if isinstance(control, FormComponent) and not control.elem_id:
                control.elem_id = f"control-{id}"
        return "".join(
            f"<script>{each}</script>" for each in (f"const LIVE_EVENTS = {sorted(self.live_events)};", *scripts)
        )

    async def preprocess_data(self, block_fn: Any, inputs: list[Any], *args: Any, **options: Any) -> Any:
        """Gradio refuses an event while a slider's number is half typed, as 0 is on the way to 0.95. It is given the
        nearest end of its range, as the browser does once the typing is over.

        It also refuses a choice that it does not remember offering, as after a restart. A picklist's goes through."""
        pairs = list(zip(block_fn.inputs, inputs, strict=False))
        checked = [None if _is_picklist(control) else _within_range(control, value) for control, value in pairs]
        read = await super().preprocess_data(block_fn, checked, *args, **options)
        return [sent if _is_picklist(control) else value for (control, sent), value in zip(pairs, read, strict=True)]

    async def postprocess_data(self, block_fn: Any, predictions: Any, state: SessionState | None) -> list[Any]:
        """Gradio updates a control by making a new one, and would keep every one of them under an id of its own."""
        output = await super().postprocess_data(block_fn, predictions, state)
        if state is not None:
            for stray in state.blocks_config.blocks.keys() - self.blocks.keys():
                del state.blocks_config.blocks[stray]
                state.config_values.pop(stray, None)
        return output

    def handle_streaming_diffs(self, block_fn: Any, data: list[Any], *args: Any, **options: Any) -> list[Any]:
        """Gradio sends a generator's later updates as edits, and its client makes them in place. In a busy browser
        they overwrite an earlier update that has not been drawn yet, so each is widened to the whole of its output.
        assets/ui/replies.js relies on that too."""
        wholes = list(data)
        edits = super().handle_streaming_diffs(block_fn, data, *args, **options)
        return [
            [("replace", [], whole)] if sent is not whole and not options.get("final") else sent
            for whole, sent in zip(wholes, edits, strict=True)
        ]


def _is_picklist(control: Any) -> bool:
    return PICKLIST in (control.elem_classes or ())


def _within_range(control: Any, value: Any) -> Any:
    if not isinstance(control, gr.Slider):
        return value
    return control.value if value is None else min(max(value, control.minimum), control.maximum)

"""Gradio's page, changed where it does not suit an app that stays open for days in several tabs."""

import os
import sys
from typing import Any

import gradio as gr
from gradio.state_holder import SessionState

from playground.ui.common import PICKLIST
from playground.ui.replies import MailboxBlocks

TABS_KEPT = 100
"""How many loads of the page Gradio keeps a state for. Each takes nearly 1 MB, and Gradio's default is 10,000."""


class AppBlocks(MailboxBlocks):
    def __init__(self) -> None:
        # Even with monitoring off, each event would be followed by a summary of the last 10,000, in 15 to 30 ms.
        os.environ.update(GRADIO_ANALYTICS_CACHE_FREQUENCY=str(sys.maxsize), GRADIO_ANALYTICS_MAX_EVENTS="1")
        super().__init__(title="AGILE Playground", analytics_enabled=False, fill_width=True)

    async def preprocess_data(self, block_fn: Any, inputs: list[Any], *args: Any, **options: Any) -> Any:
        """Return an event's inputs, accepting two kinds of value for which Gradio would refuse the event.

        A slider's number may be half typed, as 0 is on the way to 0.95. It becomes the nearest end of the range.
        A picklist's choice may be one that the server does not remember offering, as after a restart. It is kept.
        """
        pairs = list(zip(block_fn.inputs, inputs, strict=False))
        acceptable = [_acceptable(control, value) for control, value in pairs]
        values = await super().preprocess_data(block_fn, acceptable, *args, **options)
        for index, (control, sent) in enumerate(pairs):
            if _is_picklist(control):
                values[index] = sent
        return values

    async def postprocess_data(self, block_fn: Any, predictions: Any, state: SessionState | None) -> list[Any]:
        """Return an event's outputs, and forget the copy of a control that Gradio would keep for every update."""
        output = await super().postprocess_data(block_fn, predictions, state)
        if state is not None:
            for stray in state.blocks_config.blocks.keys() - self.blocks.keys():
                del state.blocks_config.blocks[stray]
                state.config_values.pop(stray, None)
        return output


def _is_picklist(control: Any) -> bool:
    return PICKLIST in (control.elem_classes or ())


def _acceptable(control: Any, value: Any) -> Any:
    """Return a value that passes Gradio's check of this control."""
    if _is_picklist(control):
        return None
    if not isinstance(control, gr.Slider):
        return value
    if value is None:
        return control.value
    return min(max(value, control.minimum), control.maximum)

"""Routes requests and replies through assets/ui/replies.js, which drops the parts of a reply that are out of date.

Gradio runs an event's `js` before the request, and has no such hook for the reply. So each event replies to one hidden
component, the mailbox. The mailbox's `change` event runs in the browser only, and it updates the real outputs.

It has three rules, none of which Gradio's own options can keep:

- A control's value is dropped if the person has changed it since the request was sent. Neither `cancels` nor
  `trigger_mode` keeps the typed text.
- A property is dropped if a later request has set it, and so is a timer's whole reply. `concurrency_id` would make a
  quick request wait for a slow one, and `cancels` misses a request that is still on its way.
- A timer's reply is dropped if it would change the choices of an open list. `cancels` misses a reply that has left.

Requests go through the mailbox too. Gradio keeps a progress state for every component that has been a request's input,
and searches the whole page for each of them several times in every later request. That would take half of a core. So a
browser-only event reads the inputs, and the request carries them as one value.

Events made after `route_replies`, such as those in a `gr.render`, bypass the mailbox.
"""

import copy
import json
from collections.abc import Sequence
from typing import Any

import gradio as gr
from gradio.block_function import BlockFunction
from gradio.components.base import FormComponent
from gradio.events import EventListener


class MailboxBlocks(gr.Blocks):
    """A page on which a late reply overwrites neither what was typed nor what a later request has drawn.

    Attributes:
        live_events: The ids of the events that draw the server's state as it is when they reply. Their replies are
            never out of date, however long ago the request was sent.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.live_events: set[int] = set()
        self._as_declared: dict[int, BlockFunction] = {}
        self._readings: dict[tuple[int, ...], str] = {}
        with self:  # These two come first, where Gradio's search of the page finds them at once.
            # A component that is never mounted reports each of its values, however quickly they follow each other.
            self._mailbox = gr.JSON(visible=False)
            self._reader = gr.HTML(js_on_load="agileReplies.readWith(trigger);", elem_classes="unseen")

    def route_replies(self) -> None:
        """Make every event use the mailbox. Call this last, inside the page's `with` block."""
        mailbox, outputs = self._mailbox, {}
        for event_id, event in list(self.fns.items()):
            if event.fn:
                self._as_declared[event_id] = copy.copy(event)
                outputs.update({output._id: output for output in event.outputs})
                values = self._read(event.inputs)
                event.js = f"async () => agileReplies.stamp(await ({_input_hook(event)})(...{values}))"
                event.inputs = [mailbox]
                event.outputs = [mailbox]
            elif event.trigger_after is not None and event.inputs:
                event.js = _input_hook(event)

        deliver = f"reply => agileReplies.deliver(reply, {list(outputs)})"
        delivery = mailbox.change(None, mailbox, list(outputs.values()), js=deliver)
        delivery.success(None, js="() => agileReplies.finishDelivery()")
        delivery.failure(None, js="() => agileReplies.finishDelivery()")

    def _read(self, inputs: Sequence[Any]) -> str:
        """Return JavaScript that gives these components' values, by an event that requests with equal inputs share."""
        ids = tuple(component._id for component in inputs)
        if not ids:
            return "[]"
        if ids not in self._readings:
            name = self._readings[ids] = f"read{len(self._readings)}"
            hand_over = f"(...values) => agileReplies.handOver('{name}', values)"
            EventListener(name).listener(self._reader, None, list(inputs), js=hand_over)
        return f"await agileReplies.read('{self._readings[ids]}')"

    def script_tags(self, *scripts: str) -> str:
        """Return the scripts as HTML, after a table by which replies.js finds the control that an element is part of.

        Call this once all controls are laid out, since it gives an element id to each control that has none.
        """
        control_ids = {}
        for block_id, block in self.blocks.items():
            if isinstance(block, FormComponent):
                block.elem_id = block.elem_id or f"control-{block_id}"
                control_ids[block.elem_id] = block_id
        table = f"const CONTROL_IDS = {json.dumps(control_ids)};"
        return "".join(f"<script>{script}</script>" for script in (table, *scripts))

    async def process_api(self, block_fn: Any, inputs: list[Any], *args: Any, **options: Any) -> dict[str, Any]:
        """Run an event as it was declared, and return its updates as one value for the mailbox."""
        event_id = block_fn if isinstance(block_fn, int) else block_fn._id
        event = self._as_declared.get(event_id)
        if event is None:
            return await super().process_api(block_fn, inputs, *args, **options)

        values, sent_at = inputs[0]["values"], inputs[0]["sentAt"]
        options["simple_format"] = True  # Each of a generator's results is then whole, and not an edit of the last.
        result = await super().process_api(event, values, *args, **options)
        trigger = getattr(options.get("event_data"), "target", None)
        reply = {
            "sentAt": sent_at,
            "isTick": isinstance(trigger, gr.Timer),
            "isLive": event_id in self.live_events,
            "updates": _updates_by_id(event, result["data"]),
        }
        if options.get("iterator") is None:
            result["data"] = [reply]
        elif result["is_generating"]:
            result["data"] = [[("replace", [], reply)]]  # Gradio's client takes a generator's later results as edits.
        else:
            result["data"] = [gr.skip()]  # When a generator ends, Gradio repeats its last result.
        return result


def _input_hook(event: BlockFunction) -> str:
    """Return the event's `js`, changed so that its inputs include the values of replies that are still being drawn."""
    input_ids = [component._id for component in event.inputs]
    own_hook = event.js or "(...values) => values"
    return f"(...values) => ({own_hook})(...agileReplies.currentValues({input_ids}, values))"


def _updates_by_id(event: BlockFunction, results: list[Any]) -> dict[str, dict[str, Any]]:
    """Return the properties that an event sets, by the id of the component. Skipped outputs are left out."""
    updates = {}
    for output, result in zip(event.outputs, results, strict=True):
        if isinstance(result, dict) and result.get("__type__") == "update":
            properties = {name: value for name, value in result.items() if name != "__type__"}
        else:
            properties = {"value": result}
        if properties:
            updates[str(output._id)] = properties
    return updates

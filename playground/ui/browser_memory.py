"""What a browser tab keeps across a reload, or a restart of the app: its name, and what its forms hold."""

import json
from collections.abc import Iterable
from typing import Any

import gradio as gr

from playground.ui.common import page_value

_NAME = "(sessionStorage.agileTab ??= Date.now() + '-' + Math.random().toString(36).slice(2))"


class BrowserMemory:
    """It is all in the tab's sessionStorage, so a new tab starts afresh."""

    def __init__(self) -> None:
        self.tab_name = page_value()
        """By this the server knows the tab's episode."""
        self._controls: dict[str, Any] = {}

    def keep(self, form: str, controls: Iterable[Any], *more_triggers: Any) -> None:
        """A control that is folded away reports no change, so `more_triggers` name the events that may change it."""
        named = {f"agile/{form}/{control.label}": control for control in controls}
        self._controls |= named
        save = "(key, at) => sessionStorage.setItem(key, JSON.stringify(values[at] ?? null))"
        triggers = [*(control.change for control in named.values()), *more_triggers]
        gr.on(triggers, None, list(named.values()), js=f"(...values) => {json.dumps(list(named))}.forEach({save})")

    def restore_on_load(self, page: gr.Blocks) -> Any:
        read = "key => key in sessionStorage ? JSON.parse(sessionStorage[key]) : {__type__: 'update'}"
        values = f"() => [{_NAME}, ...{json.dumps(list(self._controls))}.map({read})]"
        return page.load(None, None, [self.tab_name, *self._controls.values()], js=values)

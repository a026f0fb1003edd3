"""The places and their pages. Each page has an address, #/PAGE/ITEM, which assets/ui/address.js keeps up to date."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

import gradio as gr

from agents.errors import require
from agents.markup import escape
from playground.ui.common import EVENT, Values, friendly_errors, page_value

PLACES = {
    "Play": {"stay": "Stay", "play": "Episode", "group": "Group"},
    "Ask and teach": {"ask": "Ask", "memory": "Memory", "inbox": "Inbox"},
    "Train and compare": {"runs": "Runs", "sweeps": "Sweeps", "compare": "Compare"},
    "Look back": {"episodes": "Episodes", "microscope": "Microscope"},
}
"""The titles of each place's pages, by their names in an address."""
_TICK_SECONDS = {"stay": 0.4, "group": 0.5, "ask": 1.5, "inbox": 1.5, "runs": 1.5, "sweeps": 1.5, "compare": 1.0}


def address(page: str, *item: object) -> str:
    return "/".join(["#", page, *(quote(str(part), safe="") for part in item)])


def link(text: str, page: str, *item: object) -> str:
    return f'<a class="link" href="{address(page, *item)}">{escape(text)}</a>'


def episode_id(item: str) -> int:
    require(item.isdecimal() and len(item) < 19, f"There is no episode {item[:40]} in this workspace.")
    return int(item)


class Route:
    """One page's part in the address."""

    def __init__(self, page: str) -> None:
        self._page = page
        self._listener = gr.HTML(js_on_load=f"agileAddress.listen('{page}', item => trigger('click', {{item}}));")
        self.item = page_value()
        """What the page shows, such as a run's name. Setting it changes the address."""
        self.timer = gr.Timer(_TICK_SECONDS.get(page, 1), active=False)
        """It ticks while the page is on show, once its arrival has been answered."""
        self.item.change(None, self.item, js=f"item => agileAddress.show('{page}', item)")

    def on_arrival(self, handler: Callable[..., Any], inputs: set[Any], outputs: list[Any]) -> Any:
        """Call `handler` whenever the page is reached. Its event's `item` is the address's item, and may be empty."""
        arrived = self._listener.click(handler, inputs, outputs, trigger_mode="multiple", **EVENT)
        arrived.then(None, self.item, js=f"item => agileAddress.settle('{self._page}', item)")
        return arrived


class Navigation:
    """The bar at the top. Gradio's tabs hold the pages, but their own bar is hidden."""

    def __init__(self) -> None:
        with gr.Row(elem_id="top-bar"):
            listen = "agileAddress.onChange(() => trigger('click'));"
            self._bar = gr.HTML(_bar(), js_on_load=listen, apply_default_css=False)
            self.status = gr.HTML(elem_id="status", apply_default_css=False)
        with gr.Column(elem_classes="unseen"):
            self.target = page_value()
            """An event that sets this to an address goes there."""
            self._routes = {page: Route(page) for pages in PLACES.values() for page in pages}
        self._tabs = gr.Tabs(elem_id="pages")
        go = "address => { if (address) location.hash = address; return ''; }"
        self.target.change(None, self.target, self.target, js=go)
        ticking = f"{json.dumps(list(_TICK_SECONDS))}.map(page => page === agileAddress.tickingPage)"
        timers = [self._routes[page].timer for page in _TICK_SECONDS]
        self._bar.click(None, None, timers, js=f"() => {ticking}.map(active => ({{__type__: 'update', active}}))")

    @contextlib.contextmanager
    def page(self, name: str) -> Iterator[Route]:
        """Open the tab in which the page of this name is laid out, and yield its route."""
        with self._tabs, gr.Tab(name, id=name, elem_id=f"{name}-page", elem_classes="page"):
            yield self._routes[name]

    def go_on(self, triggers: list[Any], find: Callable[[Values, gr.EventData], str | None], *inputs: Any) -> None:
        """On these events, go to the address that `find` returns, if any. Use it where no link can be made ahead."""

        def go(values: Values, event: gr.EventData) -> str:
            with friendly_errors():
                return find(values, event) or ""
            return ""

        gr.on(triggers, go, set(inputs), self.target, **EVENT)


def _bar() -> str:
    places = "".join(
        f'<a href="{address(next(iter(pages)))}" data-pages="{" ".join(pages)}">{place}</a>'
        for place, pages in PLACES.items()
    )
    rows = "".join(
        f'<nav class="place-pages" aria-label="{place}" data-pages="{" ".join(pages)}">'
        + "".join(f'<a href="{address(page)}" data-page="{page}">{title}</a>' for page, title in pages.items())
        + "</nav>"
        for place, pages in PLACES.items()
    )
    return f'<header><h1>AGILE Playground</h1><nav class="places" aria-label="Places">{places}</nav></header>{rows}'


def status(waiting: int, model: str) -> str:
    """Return the right end of the bar: the model's state, the link to the Inbox and the switch for the theme."""
    count = f' <b id="waiting">{waiting} waiting</b>' if waiting else ""
    return (
        f'<span id="model-status" title="{escape(model)}">{escape(model)}</span>'
        f'<a class="inbox-link" href="{address("inbox")}">Inbox{count}</a>'
        '<button id="light-or-dark" aria-label="Switch between light and dark"></button>'
    )

"""The Inbox: the waiting requests of every episode and stream."""

import functools
from collections.abc import Callable
from typing import Any

import gradio as gr

from agents.evaluation.scores import Result
from agents.markup import escape
from playground.ui.answer_box import AnswerBox
from playground.ui.common import EVENT, Values, changed_views, clickable, friendly_errors, page_value
from playground.ui.navigation import Route, link
from playground.workspace import inbox
from playground.workspace.episodes import Request
from playground.workspace.session import Sessions
from playground.workspace.streams import Streams

_LISTED = 100
_GAMES_LISTED = 5
_WORDINGS_LISTED = 3
_EMPTY = (
    '<div class="empty-state"><h2>No request is waiting</h2><p>When the agent does not know, it asks you, and its '
    "request waits here for your answer. To see one, type a question on the Ask page.</p></div>"
)


class InboxPage:
    def __init__(self, route: Route, sessions: Sessions, streams: Streams) -> None:
        self._sessions = sessions
        self._drawn = page_value()
        with gr.Row():
            with gr.Column(scale=1, min_width=280):
                self._list = clickable()
            with gr.Column(scale=2):
                self._box = AnswerBox("Your answer")
                self._alike = clickable(elem_id="alike")
                self._games = gr.HTML(elem_id="unfinished")
        box = self._box
        inputs: set[Any] = {box.key, self._drawn}
        outputs = [self._drawn, self._list, self._alike, self._games, *box.views, box.delegate]
        box.connect()
        route.on_arrival(self._refresh, inputs, outputs)
        route.timer.tick(self._refresh, inputs, outputs, **EVENT)
        self._list.click(self._pick, inputs, outputs, trigger_mode="always_last", **EVENT)
        self._alike.click(self._separate, inputs, outputs, **EVENT)
        for triggers, work in box.resolutions(sessions, streams):
            gr.on(triggers, functools.partial(self._resolve, work), inputs | {box.text}, outputs, **EVENT)

    def _refresh(self, values: Values) -> Any:
        return self._draw(values, values[self._box.key])

    def _resolve(self, work: Callable[[Values], None], values: Values) -> Any:
        with friendly_errors():
            work(values)
        return self._refresh(values)

    def _pick(self, values: Values, event: gr.EventData) -> Any:
        return self._draw(values, str(event.pick))

    def _separate(self, values: Values, event: gr.EventData) -> Any:
        with friendly_errors():
            inbox.separate(self._sessions.workspace, int(event.pick))
        return self._refresh(values)

    def _draw(self, values: Values, wanted: str) -> Any:
        """Only what has changed. The request on show stays while it waits, whatever else comes in."""
        episodes = self._sessions.workspace.episodes
        items = inbox.items(episodes.requests())
        item = next((item for item in items if item[0].key == wanted), items[0] if items else [])
        shown = item[0] if item else None
        views = {
            self._list: _list(items, shown),
            self._alike: self._as_typed(shown) + _alike(item),
            self._games: _games(shown, episodes.unfinished_games(_GAMES_LISTED)),
        }
        changed, drawn = changed_views(views, values[self._drawn])
        updates: Values = {view: views[view] for view in changed} | ({self._drawn: drawn} if changed else {})
        if (key := shown.key if shown else "") != (values[self._box.key] or ""):
            updates |= self._box.show_stored(self._sessions, key)
            updates[self._box.delegate] = gr.update(visible=not (shown and shown.is_typed))  # It has no expert.
        return updates or gr.skip()

    def _as_typed(self, request: Request | None) -> str:
        """Return the customer's own words, if the request is the agent's reading of them."""
        if not (request and request.is_typed):
            return ""
        message = self._sessions.workspace.episodes.get(request.episode).message
        return f"<p>The customer wrote: {escape(message.text)}</p>" if message else ""


def _list(items: list[list[Request]], shown: Request | None) -> str:
    if not items:
        return _EMPTY
    cards = "".join(_card(item, item[0] == shown) for item in items[:_LISTED])
    listed = f"The oldest {_LISTED} are listed." if len(items) > _LISTED else "The oldest is first."
    return f'<p class="note">{len(items)} waiting. {listed}</p><div class="requests">{cards}</div>'


def _card(item: list[Request], is_picked: bool) -> str:
    first = item[0]
    facts = [f"Bank “{first.bank}”" if first.bank else "No memory"]
    if not first.is_typed:
        facts.append(first.task)
    if len(item) > 1:
        facts.append(f"{len(item)} wait as one")
    wordings = list(dict.fromkeys(request.question for request in item))[1 : 1 + _WORDINGS_LISTED]
    lines = [*(f"Also: {wording}" for wording in wordings), " · ".join(facts)]
    small = "".join(f"<br><small>{escape(line)}</small>" for line in lines)
    style = "card picked" if is_picked else "card"
    return f'<button data-pick="{first.key}" class="{style}">{escape(first.question)}{small}</button>'


def _alike(item: list[Request]) -> str:
    """Return the other questions that the answer will go to, each with a link that takes it out of the item."""
    if len(item) < 2:
        return ""
    rows = "".join(
        f'<li>{escape(request.question)} <button class="link" data-pick="{request.episode}">Answer apart</button></li>'
        for request in item[1:]
    )
    return f'<p class="note">Your answer also goes to these</p><ul>{rows}</ul>'


def _games(shown: Request | None, answered: list[tuple[int, Result]]) -> str:
    """Links into Play: for the request on show, and for games that have had their answer and can go on."""

    def play(id: int) -> str:
        return link("Open in Play", "play", id)

    items = "".join(f"<li>#{id} {escape(result.task.goal)} {play(id)}</li>" for id, result in answered)
    return (f"<p>This request comes from episode #{shown.episode}. {play(shown.episode)}</p>" if shown else "") + (
        f'<p class="note">Answered, and ready to go on</p><ul>{items}</ul>' if items else ""
    )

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
from playground.workspace.episodes import Request
from playground.workspace.session import Sessions
from playground.workspace.streams import Streams

_LISTED = 100
_GAMES_LISTED = 5
_EMPTY = (
    '<div class="empty-state"><h2>No request is waiting</h2><p>Those of every episode and stream come here, and stay '
    "until they are answered. To get one, press “Make it ask” in Play, or run a stream.</p></div>"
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
                self._games = gr.HTML(elem_id="unfinished")
        box = self._box
        inputs: set[Any] = {box.key, self._drawn}
        outputs = [self._drawn, self._list, self._games, *box.views]
        box.connect()
        route.on_arrival(self._refresh, inputs, outputs)
        route.timer.tick(self._refresh, inputs, outputs, **EVENT)
        self._list.click(self._pick, inputs, outputs, trigger_mode="always_last", **EVENT)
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

    def _draw(self, values: Values, wanted: str) -> Any:
        """Only what has changed. The request on show stays while it waits, whatever else comes in."""
        episodes = self._sessions.workspace.episodes
        requests = episodes.requests()
        shown = next((request for request in requests if request.key == wanted), requests[0] if requests else None)
        views = {
            self._list: _list(requests, shown),
            self._games: _games(shown, episodes.unfinished_games(_GAMES_LISTED)),
        }
        changed, drawn = changed_views(views, values[self._drawn])
        updates = {view: views[view] for view in changed} | ({self._drawn: drawn} if changed else {})
        if (key := shown.key if shown else "") != (values[self._box.key] or ""):
            updates |= self._box.show_stored(self._sessions, key)
        return updates or gr.skip()


def _list(requests: list[Request], shown: Request | None) -> str:
    items = "".join(
        f'<button data-pick="{request.key}" class="card{" picked" if request == shown else ""}">'
        f"{escape(request.question)}<br><small>{escape(request.task)}</small></button>"
        for request in requests[:_LISTED]
    )
    listed = f"The oldest {_LISTED} are listed." if len(requests) > _LISTED else "The oldest is first."
    return (
        f'<p class="note">{len(requests)} waiting. {listed}</p><div class="requests">{items}</div>' if items else _EMPTY
    )


def _games(shown: Request | None, answered: list[tuple[int, Result]]) -> str:
    """Links into Play: for the request on show, and for games that have had their answer and can go on."""

    def play(id: int) -> str:
        return link("Open in Play", "play", id)

    items = "".join(f"<li>#{id} {escape(result.task.goal)} {play(id)}</li>" for id, result in answered)
    return (f"<p>This request is of episode #{shown.episode}. {play(shown.episode)}</p>" if shown else "") + (
        f'<p class="note">Answered, and ready to go on</p><ul>{items}</ul>' if items else ""
    )

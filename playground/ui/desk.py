"""The advice desk: a waiting request, with what the agent saw, and the ways to answer it."""

from collections.abc import Callable
from typing import Any

import gradio as gr

from agents.errors import UserError
from playground.ui import transcript
from playground.ui.common import EVENT, Values, clickable, escape, friendly_errors, problem
from playground.workspace.episodes import Request
from playground.workspace.session import Session, Sessions
from playground.workspace.streams import Streams

_LISTED = 100
_EMPTY = (
    '<p class="note">No request is waiting. Those of every episode and stream come here, and stay until answered. '
    "To get one, press “Make it ask” in Play, or run a stream.</p>"
)


class Desk:
    """The Inbox tab is a desk for everything. The Stream tab has one for its stream, without the list."""

    def __init__(self, sessions: Sessions, streams: Streams, stream: gr.Dropdown | None = None) -> None:
        self._sessions = sessions
        self._streams = streams
        self._stream = stream
        # The key is kept in the page, beside the request that it shows, so an answer goes to what was on the screen.
        self._key = gr.Textbox(visible=False)
        self._listed = gr.State("")
        with gr.Row():
            with gr.Column(scale=1, min_width=280, visible=stream is None):
                self._list = clickable()
            with gr.Column(scale=2), gr.Column(visible=False, elem_classes="advice-desk") as self._box:
                self._request = gr.HTML(padding=False)
                self._answer = gr.Textbox(label="Your answer", placeholder="In your own words", max_lines=1)
                with gr.Row():
                    self._send = gr.Button("Answer", variant="primary", size="md", min_width=90)
                    self._delegate = gr.Button("Let the expert answer", size="md", min_width=200)
                    self._decline = gr.Button("Decline", size="md", min_width=90)

    def connect(self, refresh: list[Any]) -> None:
        inputs: set[Any] = {self._key, self._listed, *([self._stream] if self._stream else [])}
        outputs = [self._key, self._listed, self._list, self._box, self._request]
        gr.on(refresh, self._refresh, inputs, outputs, **EVENT)
        self._list.click(self._pick, inputs, outputs, **EVENT)
        inputs, outputs = inputs | {self._answer}, [*outputs, self._answer]
        gr.on([self._send.click, self._answer.submit], self._send_answer, inputs, outputs, **EVENT)
        self._delegate.click(self._let_expert_answer, inputs, outputs, **EVENT)
        self._decline.click(self._decline_to_answer, inputs, outputs, **EVENT)

    def _send_answer(self, values: Values) -> Any:
        def answer(episode: int, step: int) -> Session:
            if not (values[self._answer] or "").strip():
                raise UserError("Type your answer first, or press Decline.")
            session = self._sessions.get(episode)
            session.answer(values[self._answer], step)
            return session

        return self._resolve(values, answer)

    def _let_expert_answer(self, values: Values) -> Any:
        def delegate(episode: int, step: int) -> Session:
            session = self._sessions.get(episode)
            session.let_expert_answer(step)
            return session

        return self._resolve(values, delegate)

    def _decline_to_answer(self, values: Values) -> Any:
        return self._resolve(values, self._sessions.decline)

    def _resolve(self, values: Values, work: Callable[[int, int], Session | None]) -> Any:
        with friendly_errors():
            if not values[self._key]:
                raise UserError("No request is waiting.")
            if session := work(*map(int, values[self._key].split(":"))):
                self._streams.answered(session)
            return self._draw(values, "") | {self._answer: ""}
        return gr.skip()

    def _pick(self, values: Values, event: gr.EventData) -> Any:
        return self._draw(values, str(event.pick)) or gr.skip()

    def _refresh(self, values: Values) -> Any:
        return self._draw(values, values[self._key]) or gr.skip()

    def _draw(self, values: Values, wanted: str) -> Values:
        """Only what has changed. The request on show stays while it waits, whatever else comes in."""
        requests = self._sessions.workspace.episodes.requests((values[self._stream] or 0) if self._stream else None)
        shown = next((request for request in requests if request.key == wanted), requests[0] if requests else None)
        updates: Values = {}
        if (listed := _list(requests, shown)) != values[self._listed]:
            updates |= {self._list: listed, self._listed: listed}
        if (key := shown.key if shown else "") != (values[self._key] or ""):
            updates |= {self._key: key, self._box: gr.update(visible=bool(shown)), self._request: self._describe(shown)}
        return updates

    def _describe(self, request: Request | None) -> str:
        if request is None:
            return ""
        try:
            return transcript.request(self._sessions.get(request.episode).executor, with_context=True)
        except UserError as error:  # Such as a folder of games that has been moved.
            return problem(error)


def _list(requests: list[Request], shown: Request | None) -> str:
    items = "".join(
        f'<button data-pick="{request.key}" class="card{" picked" if request == shown else ""}">'
        f"{escape(request.question)}<br><small>{escape(request.task)}</small></button>"
        for request in requests[:_LISTED]
    )
    return (
        f'<p class="note">{len(requests)} waiting, oldest first</p><div class="requests">{items}</div>'
        if items
        else _EMPTY
    )

"""The advice desk: a waiting request, with what the agent saw, and the ways to answer it."""

from collections.abc import Callable
from typing import Any

import gradio as gr

from agents.errors import UserError
from agents.records import require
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


class AnswerBox:
    """A request with the three ways to resolve it. It is hidden while none waits."""

    def __init__(self, label: str, elem_id: str | None = None) -> None:
        # The key is kept in the page, beside the request that it shows, so an answer goes to what was on the screen.
        self.key = gr.Textbox(visible=False)
        with gr.Column(visible=False, elem_id=elem_id, elem_classes="advice-desk") as self._box:
            self._request = gr.HTML(padding=False)
            self.text = gr.Textbox(label=label, placeholder="In your own words", max_lines=1)
            with gr.Row():
                send = gr.Button("Answer", variant="primary", size="md", min_width=90)
                self.delegate = gr.Button("Let the expert answer", size="md", min_width=200)
                self.decline = gr.Button("Decline", size="md", min_width=90)
        self.sends = [send.click, self.text.submit]
        self.views = [self.key, self._box, self._request]

    def show(self, key: str, request: str) -> Values:
        return {self.key: key, self._box: gr.update(visible=bool(key)), self._request: request}

    def request(self, values: Values) -> tuple[int, int]:
        """The episode and the step of what is on show."""
        require(bool(values[self.key]), "No request is waiting.")
        episode, step = map(int, values[self.key].split(":"))
        return episode, step

    def answer(self, values: Values) -> str:
        require(bool((values[self.text] or "").strip()), "Type your answer first, or press Decline.")
        return str(values[self.text])


class Desk:
    """The Inbox tab is a desk for everything. The Stream tab has one for its stream, without the list."""

    def __init__(self, sessions: Sessions, streams: Streams, stream: gr.Dropdown | None = None) -> None:
        self._sessions = sessions
        self._streams = streams
        self._stream = stream
        self._listed = gr.State("")
        with gr.Row():
            with gr.Column(scale=1, min_width=280, visible=stream is None):
                self._list = clickable()
            with gr.Column(scale=2):
                self._box = AnswerBox("Your answer")

    def connect(self, refresh: list[Any]) -> None:
        box = self._box
        inputs: set[Any] = {box.key, self._listed, *([self._stream] if self._stream else [])}
        outputs = [self._listed, self._list, *box.views]
        gr.on(refresh, self._refresh, inputs, outputs, **EVENT)
        self._list.click(self._pick, inputs, outputs, **EVENT)
        inputs, outputs = inputs | {box.text}, [*outputs, box.text]
        gr.on(box.sends, self._send_answer, inputs, outputs, **EVENT)
        box.delegate.click(self._let_expert_answer, inputs, outputs, **EVENT)
        box.decline.click(self._decline_to_answer, inputs, outputs, **EVENT)

    def _send_answer(self, values: Values) -> Any:
        def answer(episode: int, step: int) -> Session:
            session = self._sessions.get(episode)
            session.answer(self._box.answer(values), step)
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
            if session := work(*self._box.request(values)):
                self._streams.answered(session)
            return self._draw(values, "") | {self._box.text: ""}
        return gr.skip()

    def _pick(self, values: Values, event: gr.EventData) -> Any:
        return self._draw(values, str(event.pick)) or gr.skip()

    def _refresh(self, values: Values) -> Any:
        return self._draw(values, values[self._box.key]) or gr.skip()

    def _draw(self, values: Values, wanted: str) -> Values:
        """Only what has changed. The request on show stays while it waits, whatever else comes in."""
        requests = self._sessions.workspace.episodes.requests((values[self._stream] or 0) if self._stream else None)
        shown = next((request for request in requests if request.key == wanted), requests[0] if requests else None)
        updates: Values = {}
        if (listed := _list(requests, shown)) != values[self._listed]:
            updates |= {self._list: listed, self._listed: listed}
        if (key := shown.key if shown else "") != (values[self._box.key] or ""):
            updates |= self._box.show(key, self._describe(shown))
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

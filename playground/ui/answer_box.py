"""A waiting request for advice, with the three ways to resolve it."""

from collections.abc import Callable
from typing import Any

import gradio as gr

from agents.errors import UserError, require
from playground.ui import transcript
from playground.ui.common import Values, button, keep_drafts, page_value, problem
from playground.workspace.inbox import resolve_alike
from playground.workspace.session import Session, Sessions
from playground.workspace.streams import Streams


class AnswerBox:
    """It is hidden while no request waits."""

    def __init__(self, label: str, elem_id: str | None = None) -> None:
        self.key = page_value()
        """Of the request on show, so that an answer goes to what was on the screen."""
        with gr.Column(visible=False, elem_id=elem_id, elem_classes="answer-box") as self._box:
            self._request = gr.HTML()
            hint = f"{label}, in your own words"
            self.text = gr.Textbox(label=label, show_label=False, placeholder=hint, max_lines=1)
            with gr.Row(elem_classes="toolbar"):
                send = button("Answer", variant="primary", elem_classes="once")
                self.delegate = button("Let the expert answer", elem_classes="once")
                self.decline = button("Decline", elem_classes="once")
        self.sends = [send.click, self.text.submit]
        self.views = [self.key, self._box, self._request]

    def connect(self) -> None:
        keep_drafts(self.key, self.text)

    def resolutions(self, sessions: Sessions, streams: Streams) -> list[tuple[list[Any], Callable[[Values], None]]]:
        """Each way's triggers and its work, after which the agent reflects in the background."""

        def answer(values: Values) -> None:
            episode, step = self.request(values)
            (session := sessions.get(episode)).answer(self.answer(values), step)
            resolve_alike(sessions, episode)
            go_on(session)

        def decline(values: Values) -> None:
            episode, step = self.request(values)
            session = sessions.decline(episode, step)
            resolve_alike(sessions, episode)
            go_on(session)

        def delegate(values: Values) -> None:
            episode, step = self.request(values)
            (session := sessions.get(episode)).let_expert_answer(step)
            go_on(session)

        def go_on(session: Session | None) -> None:
            if session:
                streams.answered(session)

        return [
            (self.sends, answer),
            ([self.delegate.click], delegate),
            ([self.decline.click], decline),
        ]

    def show(self, key: str, request: str) -> Values:
        return {self.key: key, self._box: gr.update(visible=bool(key)), self._request: request}

    def show_stored(self, sessions: Sessions, key: str) -> Values:
        """A request by its key, with all that the agent saw. An empty key hides the box."""
        try:
            executor = sessions.get(int(key.partition(":")[0])).executor if key else None
            return self.show(key, transcript.request(executor, with_context=True) if executor else "")
        except UserError as error:  # Such as a folder of games that has gone.
            return self.show(key, problem(error))

    def request(self, values: Values) -> tuple[int, int]:
        """The episode and the step of what is on show."""
        require(bool(values[self.key]), "No request is waiting.")
        episode, step = map(int, values[self.key].split(":"))
        return episode, step

    def answer(self, values: Values) -> str:
        require(bool((values[self.text] or "").strip()), "Type your answer first, or press Decline.")
        return str(values[self.text])

"""The Ask page: a chat in which the agent answers typed questions or a whole stream, and asks the person for the rest.

Only `_draw` draws the conversation, and it runs once at a time. Every other event does its work, changes its own
controls and then has `_draw` run, so a late reply cannot bring back an older conversation.
"""

import contextlib
import functools
import json
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any

import gradio as gr

from agents.errors import UserError, require
from agents.markup import escape
from agents.waiting import Cancelled, in_background, watched
from agents.worlds import OWN_QUESTIONS
from playground.ui.agent_form import AgentForm
from playground.ui.answer_box import AnswerBox
from playground.ui.browser_memory import BrowserMemory
from playground.ui.common import (
    EVENT,
    Values,
    button,
    changed_views,
    clickable,
    friendly_errors,
    keep_drafts,
    note,
    page_value,
    picklist,
    problem,
)
from playground.ui.navigation import Route
from playground.ui.teach import ask_view, stream_view
from playground.ui.teach.bank_panel import NO_PRODUCT, BankPanel
from playground.ui.teach.stream_form import StreamForm
from playground.ui.teach.stream_panel import StreamPanel
from playground.workspace.assistant import Assistant, Reply
from playground.workspace.episodes import Stored
from playground.workspace.session import Sessions
from playground.workspace.setup import APP_AGENT, DEFAULT_BANK, Setup
from playground.workspace.streams import Stream, Streams

_SHOWN = 30
_POLL_SECONDS = 0.5
_STREAM = "stream."
"""The page's item is a bank's name, or this and a stream's id. No bank has a full stop in its name."""
_TEACHING = {"correct": ("The right answer to", "Correct it"), "volunteer": ("Your advice on", "Tell it")}


class AskPage:
    def __init__(self, route: Route, browser: BrowserMemory, sessions: Sessions, streams: Streams) -> None:
        self._route, self._sessions, self._streams = route, sessions, streams
        self._workspace, self._assistant = sessions.workspace, Assistant(sessions)
        self._picked = page_value()
        """What the person has chosen to type, and for which episode, as in "answer 12" or "correct 7"."""
        self._traced = page_value()
        self._limit = page_value(str(_SHOWN))
        self._asides = page_value("{}")
        """The tab's messages that are not stored, such as greetings, as JSON by bank."""
        self._working_on = page_value()
        self._cancels: dict[str, threading.Event] = {}
        """For each question that is being worked on, by its tab's `_working_on`, the event that cancels it."""
        self._drawn = page_value()
        self._changed_at = page_value()
        """An event sets this to have the conversation drawn."""
        with gr.Row():
            with gr.Column(scale=3, min_width=480, elem_id="conversation"):
                self._lay_out_conversation()
            with gr.Column(scale=2, min_width=400):
                self._lay_out_side()
        browser.keep("ask", [*self._form.settings, *self._agent.fields.values()])
        self._connect()

    def _lay_out_conversation(self) -> None:
        with gr.Row(elem_classes="toolbar"):
            self._on_show = picklist("Questions on show", container=False)
            self._run = button("Run", variant="primary", visible=False)
            self._step = button("Step", visible=False)
            self._pause = button("Pause", visible=False)
        self._chat = clickable(elem_id="chat")
        with gr.Row(visible=False, elem_id="busy", elem_classes="toolbar") as self._busy_row:
            self._busy = gr.HTML()
            self._stop = button("Cancel")
        self._box = AnswerBox("Your answer")
        self._box.text.max_lines = 6  # An answer for a customer may have several lines.
        with gr.Row(visible=False, elem_id="teach", elem_classes="toolbar") as self._teach_row:
            self._teach = gr.Textbox(label="Your advice", max_lines=6, scale=6)
            self._cancel = button("Not now")
        with gr.Row(elem_id="question") as self._question_row:
            self._question = gr.Textbox(label="Question", max_lines=1, submit_btn="Ask", scale=3)
            # A table may have more products than are listed, so an id can be typed.
            self._product = gr.Dropdown([NO_PRODUCT], value="", label="About", allow_custom_value=True, visible=False)
        self._wrong_rate = gr.HTML(elem_id="wrong-rate", elem_classes="hide-empty")

    def _lay_out_side(self) -> None:
        self._results = StreamPanel(self._workspace.episodes)
        self._agent = AgentForm(self._workspace, APP_AGENT)
        with gr.Column(elem_classes="side"):
            self._banks = BankPanel(self._workspace, self._assistant, self._product)
            with gr.Accordion("Ask a whole list"):
                self._form = StreamForm(self._workspace, self._agent)
            with gr.Accordion("Agent", open=False):
                with gr.Row():
                    self._agent.add("policy", "adapter", "advice", "reflection")
                self._agent.add("wrong_in_100")
                with gr.Accordion("Advice and its cost", open=False), gr.Row():
                    self._agent.add_advice()
                with gr.Accordion("Model and sampling", open=False), gr.Row():
                    self._agent.add_model()
            with gr.Accordion("Train it", open=False):
                self._banks.add_training()

    def _connect(self) -> None:
        item, box = self._route.item, self._box
        box.connect()
        keep_drafts(self._picked, self._teach)
        self._stream_only = [self._run, self._step, self._pause, self._results.box, box.delegate]
        chosen = [self._picked, self._traced, self._limit]
        views = [self._chat, self._teach_row, self._teach, self._question_row, *self._results.views, *box.views]
        views += [self._run, self._step, self._pause, box.delegate, self._wrong_rate, self._drawn]
        triggers = [self._route.timer.tick, self._changed_at.change, item.change]
        drawn_from = {item, box.key, self._drawn, self._asides, *chosen}
        gr.on(triggers, self._draw, drawn_from, views, trigger_mode="always_last", **EVENT)

        settings = {*self._banks.inputs, *self._form.inputs, *self._agent.fields.values()}
        opened = [item, self._on_show, self._results.file, *chosen]
        forms = [*self._banks.outputs, *self._form.outputs, self._agent.fields["adapter"]]
        self._route.on_arrival(self._arrive, {item, *settings}, [*opened, *forms, self._changed_at])
        self._on([self._on_show.input], lambda values: self._open(values[self._on_show]), {self._on_show}, opened)
        self._on(
            [self._banks.bank.input], self._choose_bank, {item, *self._banks.inputs}, [*opened, *self._banks.outputs]
        )
        self._on([self._form.start.click], self._new_stream, settings, opened)

        asked = [self._question, self._busy_row, self._busy, self._working_on, self._asides, self._picked]
        self._question.submit(self._ask, {self._question, self._asides, *settings}, [*asked, self._changed_at], **EVENT)
        self._stop.click(self._cancel_question, self._working_on, None, **EVENT)
        self._chat.click(self._clicked, None, [*chosen, self._changed_at], trigger_mode="multiple", **EVENT)
        self._on([self._teach.submit], self._submit, {self._picked, self._teach}, [self._picked, self._teach])
        self._on([self._cancel.click], lambda _: {self._picked: ""}, {self._picked}, [self._picked])
        for answered, resolve in box.resolutions(self._sessions, self._streams):
            self._on(answered, resolve, {box.key, box.text}, [])
        buttons = {self._run: Stream.run, self._pause: Stream.pause, self._step: self._take_step}
        for control, work in (buttons | self._results.buttons).items():
            on_stream = functools.partial(self._on_stream, work)
            self._on([control.click], on_stream, {item}, [self._results.file, self._traced])

    def _on(
        self, triggers: list[Any], work: Callable[[Values], Values | None], inputs: set[Any], outputs: list[Any]
    ) -> None:
        """On these events, do the work and then have the conversation drawn. A mistake is shown as a message."""

        def handler(values: Values) -> Values:
            changes: Values = {}
            with friendly_errors():
                changes = work(values) or {}
            return changes | self._redraw()

        gr.on(triggers, handler, inputs, [*outputs, self._changed_at], **EVENT)

    def _redraw(self) -> Values:
        return {self._changed_at: str(time.time())}

    def _arrive(self, values: Values, event: gr.EventData) -> Values:
        """Open what the address names, and list the banks, adapters and streams that there are now."""
        banks = self._workspace.bank_names()
        streams = [f"{_STREAM}{id}" for id in self._workspace.episodes.streams()]
        bank = values[self._banks.bank] if values[self._banks.bank] in banks else DEFAULT_BANK
        item = event.item or values[self._route.item]
        if item == _STREAM:
            item = streams[0] if streams else bank
        if item not in (*banks, *streams):
            with friendly_errors():
                require(not event.item.startswith(_STREAM), f"There is no {item.replace('.', ' ')} in this workspace.")
                self._workspace.check_bank(event.item or bank)
            item = bank
        if item in banks:
            bank = item
        updates = self._banks.show(values | {self._banks.bank: bank}) | self._form.show(values) | self._agent.choices()
        if item != values[self._route.item]:
            updates |= self._open(item)
        return updates | self._list(item, bank) | self._redraw()

    def _list(self, item: str, bank: str) -> Values:
        choices = [(f"Typed questions, memory bank “{bank}”", bank)]
        for id, setup in self._workspace.episodes.streams().items():
            choices.append((f"Stream {id}: {stream_view.name(setup)}", f"{_STREAM}{id}"))
        return {self._on_show: gr.update(choices=choices, value=item)}

    def _open(self, item: str) -> Values:
        """Turn to another conversation, and forget what was chosen in this one."""
        chosen = {self._picked: "", self._traced: "", self._limit: str(_SHOWN)}
        return chosen | {self._route.item: item, self._results.file: gr.update(value=None, visible=False)}

    def _choose_bank(self, values: Values) -> Values:
        bank = values[self._banks.bank]
        self._workspace.check_bank(bank)
        updates = self._banks.show(values)
        if self._stream(values):
            return updates | self._list(values[self._route.item], bank)
        return updates | self._list(bank, bank) | self._open(bank)

    def _new_stream(self, values: Values) -> Values:
        bank = values[self._banks.bank]
        setup = self._form.read(values, self._agent.read(values), bank, self._assistant.knowledge(bank))
        item = f"{_STREAM}{self._streams.create(setup).id}"
        return self._open(item) | self._list(item, bank)

    def _stream(self, values: Values) -> Stream | None:
        """Return the stream that is on show, or None if typed questions are."""
        item = values[self._route.item] or ""
        return self._streams.get(int(item.removeprefix(_STREAM))) if item.startswith(_STREAM) else None

    def _on_stream(self, work: Callable[[Stream], Values | None], values: Values) -> Values | None:
        stream = self._stream(values)
        return work(stream) if stream else None

    def _take_step(self, stream: Stream) -> Values:
        stream.step()
        return {self._traced: "latest"}

    def _ask(self, values: Values) -> Iterator[Values]:
        bank, question = values[self._banks.bank], values[self._question] or ""
        outcome = {self._question: question}
        with friendly_errors(), contextlib.suppress(Cancelled):
            self._workspace.check_bank(bank)
            agent = self._workspace.allowed.setup(Setup(agent=self._agent.read(values))).agent
            # A typed question has no gold answer, so the person is its only expert.
            agent = replace(agent, advice=(agent.advice or "").replace("expert", "person"))
            agent.settings(OWN_QUESTIONS)
            key = secrets.token_hex()
            busy = self._busy_note(question)
            asking = self._start(key, lambda: self._assistant.ask(question, bank, values[self._product], agent=agent))
            begun = {self._question: "", self._picked: "", self._working_on: key, self._busy: busy}
            yield begun | {self._busy_row: gr.update(visible=True)}
            while not wait([asking], _POLL_SECONDS).done:
                if busy != self._busy_note(question):
                    busy = self._busy_note(question)
                    yield {self._busy: busy}
            reply = asking.result()
            outcome = self._with_aside(values, bank, reply) if reply.id is None else {}
        yield outcome | {self._busy_row: gr.update(visible=False)} | self._redraw()

    def _start(self, key: str, ask: Callable[[], Reply]) -> "Future[Reply]":
        """Work on a question in the background, until it is done or `_cancel_question` is given the key."""
        cancelled = self._cancels[key] = threading.Event()

        def stop_if_cancelled(what: str, seconds: float) -> None:
            if cancelled.is_set():
                raise Cancelled

        def work() -> Reply:
            try:
                with watched(stop_if_cancelled):
                    return ask()
            finally:
                del self._cancels[key]

        return in_background(work)

    def _cancel_question(self, key: str) -> None:
        if cancelled := self._cancels.get(key):
            cancelled.set()

    def _busy_note(self, question: str) -> str:
        text, status = f"Working on “{question.strip()[:80]}”", self._sessions.models.status
        if status.startswith(("Downloading", "Loading")):
            text += f". {status}"
        return note(escape(text)) + "<progress></progress>"

    def _with_aside(self, values: Values, bank: str, reply: Reply) -> Values:
        """Add a message that is not stored to the tab's chat, after the bank's latest question."""
        asides, latest = json.loads(values[self._asides]), self._workspace.episodes.latest_turn(bank)
        asides[bank] = [*asides.get(bank, []), (latest.id if latest else 0, reply.message, reply.answer)][-_SHOWN:]
        return {self._asides: json.dumps(asides)}

    def _clicked(self, event: gr.EventData) -> Values:
        """Act on a link in the chat."""
        action, _, number = str(event.pick).partition(" ")
        changes: Values = {}
        if action in ("right", "wrong"):
            with friendly_errors():
                self._sessions.get(int(number)).mark(action == "right")
        elif action == "trace":
            changes[self._traced] = number
        elif action == "earlier":
            changes[self._limit] = str(2 * int(number))
        else:
            changes[self._picked] = event.pick
        return changes | self._redraw()

    def _submit(self, values: Values) -> Values:
        action, _, id = (values[self._picked] or "").partition(" ")
        text = values[self._teach] or ""
        require(action in _TEACHING, "Pick a question first.")
        if action == "correct":
            self._assistant.correct(int(id), text)
        else:
            self._sessions.get(int(id)).volunteer(text)
        return {self._picked: "", self._teach: ""}

    def _draw(self, values: Values) -> Any:
        """Draw only the views that have changed, so that a zoom or a selection stays."""
        try:
            stream = self._stream(values)
            views, key = self._views(values, stream)
        except UserError as error:
            return {self._chat: problem(error), self._drawn: ""}
        changed, drawn = changed_views(views, values[self._drawn])
        updates = {view: views[view] for view in changed}
        if stream and self._results.chart in changed:
            updates[self._results.chart] = self._results.figure(stream)
        if changed:
            updates[self._drawn] = drawn
        if key != (values[self._box.key] or ""):
            updates |= self._box.show_stored(self._sessions, key)
        return updates or gr.skip()

    def _views(self, values: Values, stream: Stream | None) -> tuple[Values, str]:
        """Return the views, and the key of the request that the answer box should show, which may be empty."""
        episodes, limit = self._workspace.episodes, int(values[self._limit])
        if stream:
            history = [episodes.get(point.episode) for point in episodes.points(stream.id)[-limit - 1 :]]
        else:
            history = self._assistant.history(values[self._route.item], limit + 1)
        views: Values = {control: gr.update(visible=stream is not None) for control in self._stream_only}
        views[self._question_row] = gr.update(visible=stream is None)
        item = values[self._route.item]
        asides = json.loads(values[self._asides]).get(item, [])
        views[self._chat] = ask_view.chat(history[-limit:], values[self._traced], stream, len(history) > limit, asides)
        views[self._wrong_rate] = ask_view.wrong_rate(*episodes.marks(item)) if history and not stream else ""
        if stream:
            views |= self._results.draw(stream)
        action, _, id = (values[self._picked] or "").partition(" ")
        views[self._teach_row] = gr.update(visible=action in _TEACHING)
        if action not in _TEACHING:
            return views, self._request(id, stream, history)
        label, verb = _TEACHING[action]
        question = episodes.get(int(id)).episode.task.goal
        views[self._teach] = gr.update(label=f"{label} “{question[:80]}”", submit_btn=verb)
        return views, ""

    def _request(self, picked: str, stream: Stream | None, history: list[Stored]) -> str:
        """Return the key of the picked request, or else of the stream's oldest, or of the last typed message's."""
        requests = self._workspace.episodes.requests(stream.id if stream else None)
        waiting = {str(request.episode): request.key for request in requests}
        if picked in waiting:
            return waiting[picked]
        if stream and requests:
            return requests[0].key
        if not history:
            return ""
        ids = history[-1].message.episodes if history[-1].message else [history[-1].id]
        return next((waiting[str(id)] for id in ids if str(id) in waiting), "")

"""The Ask page: a chat in which the agent answers from what it knows, and asks the person for the rest."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gradio as gr

from agents.errors import require
from agents.knowledge.documents import SUFFIXES as DOCUMENTS
from agents.tables import SUFFIXES as TABLES
from agents.training.presets import load_settings
from agents.worlds import OWN_QUESTIONS
from agents.worlds.questions.own import products_of
from playground.ui.agent_form import AgentForm
from playground.ui.browser_memory import BrowserMemory
from playground.ui.common import (
    EVENT,
    Values,
    button,
    clickable,
    friendly_errors,
    keep_drafts,
    note,
    page_value,
    picklist,
)
from playground.ui.navigation import Route, link
from playground.ui.teach import ask_view
from playground.workspace import Workspace
from playground.workspace.assistant import Assistant, Knowledge, reply_of
from playground.workspace.jobs import launch_run
from playground.workspace.own_questions import PRESET, run_on_bank, run_on_list
from playground.workspace.setup import APP_AGENT, DEFAULT_BANK, Setup

_SHOWN = 30
_LISTED_PRODUCTS = 2000
_NO_PRODUCT = ("No product", "")
_BOXES = {"answer": ("Your answer to", "Teach it"), "correct": ("The right answer to", "Correct it")}


class AskPage:
    def __init__(self, route: Route, browser: BrowserMemory, workspace: Workspace, assistant: Assistant) -> None:
        self._route, self._workspace, self._assistant = route, workspace, assistant
        self._teaching = page_value()
        """What the person's box is for, as in "answer 12" or "correct 7"."""
        with gr.Row():
            with gr.Column(scale=3, min_width=480):
                self._chat = clickable(elem_id="chat")
                with gr.Row(visible=False, elem_id="teach", elem_classes="toolbar") as self._teach_row:
                    self._teach = gr.Textbox(max_lines=6, scale=6)
                    self._skip = button("Not now")
                with gr.Row(elem_id="question"):
                    self._question = gr.Textbox(label="Question", max_lines=1, submit_btn="Ask", scale=3)
                    self._product = (
                        gr.Dropdown(  # A table may have more products than are listed, so an id can be typed.
                            [_NO_PRODUCT],
                            value="",
                            label="About",
                            allow_custom_value=True,
                            visible=False,
                            min_width=200,
                        )
                    )
            with gr.Column(scale=1, min_width=280, elem_classes="side"):
                self._lay_out_side()
        browser.keep("ask", self._agent.fields.values())
        self._connect()

    def _lay_out_side(self) -> None:
        self._bank = picklist("Memory bank", self._workspace.bank_names(), value=DEFAULT_BANK)
        self._about_bank = gr.HTML()
        self._files = clickable(elem_id="knowledge")
        self._add_documents = gr.UploadButton(
            "Add documents or an FAQ", file_count="multiple", file_types=list(DOCUMENTS)
        )
        self._add_products = gr.UploadButton("Add a product table", file_types=list(TABLES))
        self._agent = AgentForm(self._workspace, APP_AGENT)
        with gr.Accordion("Model", open=False):
            self._agent.add("adapter", "model", "endpoint", "ask_below")
        with gr.Accordion("Train it", open=False):
            gr.HTML(note("Memory needs no training. A run teaches it when to trust that memory."))
            self._train = gr.Button("Train on what I have taught")
            self._train_on_list = gr.UploadButton("Train on a list of questions", file_types=list(TABLES))

    def _connect(self) -> None:
        keep_drafts(self._teaching, self._teach)
        inputs: set[Any] = {self._bank, self._teaching, self._product, *self._agent.fields.values()}
        outputs = [self._chat, self._teaching, self._teach_row, self._teach, self._files, self._product, self._question]
        outputs += [self._route.item, self._about_bank, self._bank, *self._agent.fields.values()]

        def then_draw(work: Callable[[Values, gr.EventData], Values | None]) -> Callable[..., Values]:
            def handler(values: Values, event: gr.EventData) -> Values:
                changes: Values = {}
                with friendly_errors():
                    changes = work(values, event) or {}
                return changes | self._draw(values | changes)

            return handler

        def on(triggers: list[Any], work: Callable[[Values, gr.EventData], Values | None], *more: Any) -> None:
            gr.on(triggers, then_draw(work), inputs | set(more), outputs, **EVENT)

        self._route.on_arrival(then_draw(self._arrive), inputs, outputs)
        on([self._bank.input], lambda values, _: {self._teaching: "", self._product: ""})
        self._question.submit(self._ask, inputs | {self._question}, outputs, **EVENT)
        on([self._teach.submit], self._submit, self._teach)
        on([self._skip.click], lambda *_: {self._teaching: ""})
        on([self._chat.click], self._clicked)
        on([self._files.click], self._remove_file)
        on(
            [self._add_documents.upload],
            lambda values, _: self._add(values, None, values[self._add_documents]),
            self._add_documents,
        )
        on(
            [self._add_products.upload],
            lambda values, _: self._add(values, values[self._add_products], []),
            self._add_products,
        )
        on([self._train.click], lambda values, _: self._start_run(values, None))
        on(
            [self._train_on_list.upload],
            lambda values, _: self._start_run(values, values[self._train_on_list]),
            self._train_on_list,
        )

    def _name(self, values: Values) -> str:
        """Of the bank to show. The chosen one may have been deleted."""
        return values[self._bank] if values[self._bank] in self._workspace.bank_names() else DEFAULT_BANK

    def _knowledge(self, values: Values) -> Knowledge:
        return self._assistant.knowledge(self._name(values))

    def _arrive(self, values: Values, event: gr.EventData) -> Values:
        """There may be new adapters, banks and requests."""
        self._workspace.check_bank(bank := event.item or self._name(values))
        waiting = [f"answer {each.id}" for each in self._assistant.history(bank, 1) if reply_of(each).request]
        teaching = values[self._teaching] if bank == values[self._bank] else ""
        return {self._bank: bank, self._teaching: teaching or "".join(waiting)} | self._agent.choices()

    def _ask(self, values: Values) -> Iterator[Values]:
        bank, question, teaching = self._name(values), values[self._question] or "", values[self._teaching]
        unsent: Values = {self._question: question}
        with friendly_errors():
            self._workspace.check_bank(values[self._bank])
            agent = self._workspace.allowed.setup(Setup(agent=self._agent.read(values))).agent
            agent.settings(OWN_QUESTIONS)
            yield {
                self._question: "",
                self._chat: ask_view.chat(self._assistant.history(bank, _SHOWN), question.strip()),
            }
            reply, unsent = self._assistant.ask(question, bank, values[self._product], agent=agent), {}
            teaching = f"answer {reply.id}" if reply.request else ""
        yield self._draw(values | {self._teaching: teaching}) | {self._teaching: teaching} | unsent

    def _submit(self, values: Values, _: gr.EventData) -> Values:
        action, _space, id = (values[self._teaching] or "").partition(" ")
        text = values[self._teach] or ""
        require(bool(id and text.strip()), "Type your answer first.")
        (self._assistant.answer if action == "answer" else self._assistant.correct)(int(id), text)
        return {self._teaching: "", self._teach: ""}

    def _clicked(self, values: Values, event: gr.EventData) -> Values | None:
        action, _, id = str(event.pick).partition(" ")
        if action != "right":
            return {self._teaching: f"{action} {int(id)}"}
        self._assistant.confirm(int(id))
        return None

    def _add(self, values: Values, products: str | None, documents: list[str]) -> None:
        self._workspace.check_bank(values[self._bank])
        table, files = Path(products) if products else None, list(map(Path, documents))
        self._assistant.keep_knowledge(
            self._name(values), self._assistant.with_files(self._knowledge(values), table, files)
        )

    def _remove_file(self, values: Values, event: gr.EventData) -> Values:
        known = self._knowledge(values)
        rest = [path for path in known.document_paths() if Path(path).name != event.pick]
        products = "" if Path(known.products).name == event.pick else known.products
        self._assistant.keep_knowledge(self._name(values), Knowledge(products, os.pathsep.join(rest)))
        return {} if products else {self._product: ""}

    def _start_run(self, values: Values, upload: str | None) -> None:
        settings, knowledge = load_settings(PRESET), self._knowledge(values)
        if upload:
            run = run_on_list(self._workspace, settings, Path(upload), knowledge)
        else:
            run = run_on_bank(self._workspace, settings, self._name(values), knowledge)
        launch_run(run)
        gr.Info(f"The run {run.name} has started. Follow it in Runs, and then pick its adapter under Model.")

    def _products(self, values: Values) -> Any:
        rows = {}
        with friendly_errors():
            rows = dict(table.rows) if (table := products_of(self._knowledge(values).filters())) else {}
        choices = [(f"{row.get('title', '')[:50]} ({id})".strip(), id) for id, row in rows.items()]
        chosen = {} if values[self._product] in rows else {"value": ""}
        return gr.update(choices=[_NO_PRODUCT, *choices[:_LISTED_PRODUCTS]], visible=bool(rows), **chosen)

    def _draw(self, values: Values) -> Values:
        history = self._assistant.history(self._name(values), _SHOWN)
        action, _, id = (values[self._teaching] or "").partition(" ")
        taught = next((each.episode.task.goal for each in history if str(each.id) == id), None)
        edit = link("Edit it, or make another", "memory", self._name(values))
        updates = {
            self._chat: ask_view.chat(history),
            self._teach_row: gr.update(visible=taught is not None),
            self._files: ask_view.knowledge_list(self._knowledge(values)),
            self._product: self._products(values),
            self._bank: gr.update(choices=self._workspace.bank_names(), value=self._name(values)),
            self._route.item: self._name(values),
            self._about_bank: note(f"What you teach goes into it. {edit}"),
        }
        if taught is not None:
            updates[self._teach] = gr.update(label=f"{_BOXES[action][0]} “{taught[:80]}”", submit_btn=_BOXES[action][1])
        return updates

"""The Ask page's memory bank: which one is in use, the files that are kept with it, and training on it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from agents.knowledge.documents import SUFFIXES as DOCUMENTS
from agents.markup import escape
from agents.tables import SUFFIXES as TABLES
from agents.training.presets import load_settings
from agents.worlds.filters import named_files
from agents.worlds.questions.own import documents_of, products_of
from playground.ui.common import EVENT, Values, clickable, friendly_errors, note, picklist
from playground.ui.navigation import link
from playground.workspace import Workspace
from playground.workspace.assistant import Assistant, Knowledge
from playground.workspace.jobs import launch_run
from playground.workspace.own_questions import PRESET, run_on_bank, run_on_list
from playground.workspace.setup import DEFAULT_BANK

_LISTED_PRODUCTS = 2000
NO_PRODUCT = ("No product", "")


class BankPanel:
    def __init__(self, workspace: Workspace, assistant: Assistant, product: gr.Dropdown) -> None:
        """Lay out the panel. It fills the list `product` with the products of the bank's table."""
        self._workspace, self._assistant, self._product = workspace, assistant, product
        self.bank = picklist("Memory bank", workspace.bank_names(), value=DEFAULT_BANK)
        self._files = clickable(elem_id="knowledge")
        with gr.Row(elem_classes="toolbar"):
            self._documents = gr.UploadButton("Add documents or an FAQ", file_count="multiple", file_types=[*DOCUMENTS])
            self._table = gr.UploadButton("Add a product table", file_types=list(TABLES))
        self.inputs: set[Any] = {self.bank, product}
        self.outputs = [self.bank, product, self._files]
        self._files.click(self._remove_file, self.inputs, self.outputs, **EVENT)
        for upload in (self._documents, self._table):
            upload.upload(self._add_files, self.inputs | {upload}, self.outputs, **EVENT)

    def add_training(self) -> None:
        """Lay out the buttons that start a training run."""
        gr.HTML(note("Memory needs no training. A run teaches the agent when to trust that memory."))
        on_bank = gr.Button("Train on what I have taught")
        on_list = gr.UploadButton("Train on a list of questions", file_types=list(TABLES))
        on_bank.click(self._start_run, self.bank, **EVENT)
        on_list.upload(self._start_run, [self.bank, on_list], **EVENT)

    def show(self, values: Values) -> Values:
        """Draw the chosen bank and its files."""
        bank = values[self.bank]
        knowledge = self._assistant.knowledge(bank)
        choices = [NO_PRODUCT]
        rows = {}
        skipped: Sequence[str] = ()
        with friendly_errors():
            table = products_of(knowledge.filters())
            rows = dict(table.rows) if table else {}
            documents = documents_of(knowledge.filters())
            skipped = documents.skipped if documents else ()
        for id in list(rows)[:_LISTED_PRODUCTS]:
            choices.append((f"{rows[id].get('title', '')[:50]} ({id})".strip(), id))
        product = values[self._product] if values[self._product] in rows else ""
        return {
            self.bank: gr.update(choices=self._workspace.bank_names(), value=bank),
            self._files: _contents(bank, knowledge) + "".join(note(escape(message)) for message in skipped),
            self._product: gr.update(choices=choices, value=product, visible=bool(rows)),
        }

    def _add_files(self, values: Values) -> Values:
        bank = values[self.bank]
        table = Path(values[self._table]) if values.get(self._table) else None
        documents = [Path(file) for file in values.get(self._documents) or ()]
        with friendly_errors():
            self._workspace.check_bank(bank)
            knowledge = self._assistant.with_files(self._assistant.knowledge(bank), table, documents)
            self._assistant.keep_knowledge(bank, knowledge)
        return self.show(values)

    def _remove_file(self, values: Values, event: gr.EventData) -> Values:
        bank = values[self.bank]
        with friendly_errors():
            self._workspace.check_bank(bank)
            known = self._assistant.knowledge(bank)
            documents = [path for path in known.document_paths() if Path(path).name != event.pick]
            table = "" if Path(known.products).name == event.pick else known.products
            self._assistant.keep_knowledge(bank, Knowledge(table, os.pathsep.join(documents)))
        return self.show(values)

    def _start_run(self, bank: str, upload: str | None = None) -> None:
        with friendly_errors():
            self._workspace.check_bank(bank)
            settings, knowledge = load_settings(PRESET), self._assistant.knowledge(bank)
            if upload:
                run = run_on_list(self._workspace, settings, Path(upload), knowledge)
            else:
                run = run_on_bank(self._workspace, settings, bank, knowledge)
            launch_run(run)
            gr.Info(f"The run {run.name} has started. Follow it in Runs, and then pick its adapter under Agent.")


def _contents(bank: str, knowledge: Knowledge) -> str:
    edit = link("Edit it, or make another", "memory", bank)
    about = note(f"It keeps what you teach on typed questions. {edit}")
    names = [escape(Path(file).name) for file in named_files(knowledge.filters())]
    if not names:
        return about + note("No files yet. The agent knows only what you tell it.")
    items = "".join(f'<li>{name} <button class="link" data-pick="{name}">Remove</button></li>' for name in names)
    return f'{about}<ul class="knowledge">{items}</ul>'

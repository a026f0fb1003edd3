"""The Memory page: everything that the agent has been told, and the means to change it."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gradio as gr

from agents.errors import require, unknown
from agents.markup import escape
from agents.memory.bank import MemoryBank
from agents.memory.entry import Deleted
from agents.memory.transfer import export_entries, import_entries
from agents.tables import SUFFIXES
from agents.training.presets import load_settings
from agents.validation import parse
from playground.ui import episode_html, transcript
from playground.ui.common import (
    EVENT,
    Values,
    button,
    clickable,
    confirmed_click,
    download_folder,
    friendly_errors,
    page_value,
    picklist,
    typed,
)
from playground.ui.navigation import Route
from playground.ui.play.efca_form import EfcaForm
from playground.ui.teach import ask_view, memory_view
from playground.workspace import Workspace, from_memory
from playground.workspace.jobs import launch_run
from playground.workspace.setup import DEFAULT_BANK
from playground.workspace.streams import Streams

_PAGE = 100
_MAPPED = 500
_WHOLE_TEXT = "What the agent reads"


class MemoryPage:
    def __init__(self, route: Route, workspace: Workspace, streams: Streams, efca: EfcaForm) -> None:
        self._route, self._workspace, self._streams, self._efca = route, workspace, streams, efca
        self._picked = page_value()
        """The entry on show, as BANK/ID."""
        self._deleted = page_value("[]")
        """What this browser tab has deleted, each with its bank's name and identity, as JSON. The latest is last."""
        with gr.Row(elem_classes="start-bar"):
            self._bank = picklist("Bank", info="Each agent reads and writes one.", scale=2)
            about = "A home, a stream or a product."
            self._scope = gr.Dropdown([("All", "")], label="Scope", info=about, allow_custom_value=True, scale=3)
            about = "By meaning, among the entries that are on."
            self._query = gr.Textbox(label="Search", info=about, max_lines=1, submit_btn=True, scale=3)
            self._page = gr.Number(1, label="Page", info=f"{_PAGE} entries each.", precision=0, scale=0, min_width=110)
        with gr.Row():
            with gr.Column(scale=3):
                self._lay_out_bank()
            with gr.Column(scale=2):
                self._lay_out_entry()
                self._map = gr.Plot(show_label=False, visible=False, elem_id="memory-map")
        self._connect()

    def _lay_out_bank(self) -> None:
        self._table = clickable()
        self._lesson = gr.Textbox(label="New lesson, for this scope", max_lines=1, submit_btn="Add")
        with gr.Row(elem_classes="toolbar"):
            self._draw_map = button("Draw the map")
            self._import = gr.UploadButton("Import", file_types=list(SUFFIXES), scale=0, min_width=0)
            self._export = button("Export")
            self._distil = button("Train into an adapter", elem_classes="once")
            self._undo = button("Undo delete", visible=False, elem_classes="once")
        self._file = gr.File(visible=False, label="Exported bank", interactive=False)
        with gr.Accordion("Make or delete a bank", open=False), gr.Row(elem_classes="toolbar"):
            self._new_bank = gr.Textbox(label="Name of a new bank", max_lines=1, submit_btn="Make it")
            self._delete_bank = button("Delete this bank", variant="stop")

    def _lay_out_entry(self) -> None:
        with gr.Column(visible=False, elem_classes="side") as self._editor:
            self._detail = clickable()
            self._question = gr.Textbox(label="Question", visible=False)
            self._text = gr.Textbox(label=_WHOLE_TEXT)
            with gr.Row(elem_classes="toolbar"):
                self._save = button("Save", variant="primary")
                self._switch = button("Switch off", elem_classes="once")
                self._delete = button("Delete", variant="stop", elem_classes="once")
            self._episode = gr.HTML()

    def _connect(self) -> None:
        inputs: set[Any] = {self._bank, self._scope, self._query, self._page, self._picked, self._lesson, self._text}
        inputs |= {self._question, self._deleted}
        outputs = [*inputs, self._undo, self._table, self._editor, self._detail, self._switch, self._episode]
        outputs += [self._file, self._map, self._new_bank, self._route.item]

        def on(triggers: list[Any], work: Callable[[Values], Values | None], *more: Any) -> None:
            gr.on(triggers, lambda values: self._do(values, work), inputs | set(more), outputs, **EVENT)

        self._route.on_arrival(self._arrive, inputs, outputs)
        on([self._new_bank.submit], self._make_bank, self._new_bank)
        question = "Delete the bank “{name}”, with its entries and its list of files? Its questions stay in Episodes."
        deleted = confirmed_click(self._delete_bank, question, self._remove_bank, self._bank)
        deleted.then(lambda values: self._do(values, self._chosen_bank), inputs, outputs, **EVENT)
        on([self._page.submit, self._page.input], lambda _: None)
        on([self._bank.input], self._chosen_bank)
        on([self._scope.input, self._query.submit], lambda _: {self._page: 1})
        on([self._lesson.submit], self._add)
        on([self._save.click], self._edit)
        on([self._switch.click], self._toggle, self._switch)
        on([self._delete.click], self._remove)
        on([self._undo.click], self._restore)
        on([self._import.upload], self._import_file, self._import)
        on([self._export.click], self._export_file)
        on([self._distil.click], self._start_run)
        on([self._draw_map.click], self._make_map)
        gr.on([self._table.click, self._detail.click], self._pick, inputs | self._efca.inputs, outputs, **EVENT)

    def _open(self, values: Values) -> MemoryBank:
        return self._workspace.bank(_name(values[self._bank]), create=False)

    def _arrive(self, values: Values, event: gr.EventData) -> Any:
        names, wanted = self._workspace.bank_names(), event.item or values[self._bank]
        if event.item and wanted not in names:
            gr.Warning(escape(unknown("memory bank", wanted, names)))
        bank = wanted if wanted in names else self._workspace.last_written_bank()
        changes = {} if bank == values[self._bank] else self._another_bank(bank)
        return self._do(values, lambda _: changes | {self._episode: ""})  # EFCA's sliders may have moved meanwhile.

    def _another_bank(self, name: str) -> Values:
        hidden = {view: gr.update(visible=False) for view in (self._map, self._file)}
        return {self._bank: name, self._scope: "", self._page: 1} | hidden

    def _chosen_bank(self, values: Values) -> Values:
        return self._another_bank(values[self._bank])

    def _undoable(self, values: Values) -> list[Any]:
        """Return the deletions whose bank still exists. A new bank of the same name does not count."""
        banks, deleted = self._workspace.bank_names(), json.loads(values[self._deleted])
        return [
            [bank, identity, record]
            for bank, identity, record in deleted
            if bank in banks and self._workspace.bank(bank).entries.identity == identity
        ]

    def _make_bank(self, values: Values) -> Values:
        name = typed(values[self._new_bank])
        require(name.lower() not in map(str.lower, self._workspace.bank_names()), f"There is a bank “{name}” already.")
        self._workspace.bank(name)
        return self._another_bank(name) | {self._new_bank: ""}

    def _remove_bank(self, name: str) -> Any:
        self._streams.delete_bank(name)
        return gr.update(choices=self._workspace.bank_names(), value=DEFAULT_BANK)

    def _id(self, values: Values) -> int:
        """Return the id of the picked entry, or 0, which no entry has, if it belongs to another bank."""
        bank, _, id = (values[self._picked] or "").rpartition("/")
        return int(id) if bank == _name(values[self._bank]) else 0

    def _pick(self, values: Values, event: gr.EventData) -> Any:
        kind, _, id = str(event.pick).partition(":")
        if kind == "episode":
            return self._do(values, lambda _: {self._episode: self._show_episode(int(id), values)})
        return self._do(values, lambda _: self._show_entry(values, int(id)))

    def _show_entry(self, values: Values, id: int) -> Values:
        """Put an entry in the editor. Nothing else sets the editor's text, so no other event wipes an edit."""
        entry = self._open(values).entries.get(id).get(id)
        question, text = (entry.question, entry.current_answer) if entry else ("", "")
        return {
            self._question: gr.update(value=question, visible=bool(question)),
            self._text: gr.update(value=text, label="Answer" if question else _WHOLE_TEXT),
            self._picked: f"{_name(values[self._bank])}/{id}",
            self._episode: "",
        }

    def _show_episode(self, id: int, values: Values) -> str:
        stored = self._workspace.episodes.get(id)
        if stored.episode.task.progress is not None:
            return ask_view.trace(stored.episode) + ask_view.verdict(stored.episode)
        credit = episode_html.credit(self._workspace, stored, self._efca.read(values))
        return transcript.transcript(stored.episode, credit)

    def _add(self, values: Values) -> Values:
        scope = typed(values[self._scope])
        require(bool(scope), "Choose or type the scope that the lesson belongs to.")
        id = self._open(values).add_lesson(scope, values[self._lesson] or "")
        return {self._lesson: ""} | self._show_entry(values, id)

    def _edit(self, values: Values) -> None:
        entries, id = self._open(values).entries, self._id(values)
        has_question = any(entry.question for entry in entries.get(id).values())
        question = (values[self._question] or "") if has_question else None
        with entries.writing() as writer:
            writer.edit(id, values[self._text] or "", question)

    def _toggle(self, values: Values) -> None:
        """Do what the button says, even if the entry's state has changed since the page was drawn."""
        with self._open(values).entries.writing() as writer:
            if values[self._switch] == "Switch on":
                writer.switch_on(self._id(values))
            else:
                writer.set_state(self._id(values), "off")

    def _remove(self, values: Values) -> Values:
        with self._open(values).entries.writing() as writer:
            deleted = writer.delete(self._id(values))
        identity = self._open(values).entries.identity
        deletions = json.loads(values[self._deleted])
        deletions.append([_name(values[self._bank]), identity, asdict(deleted)])
        return {self._deleted: json.dumps(deletions)}

    def _restore(self, values: Values) -> Values:
        undoable = self._undoable(values)
        require(bool(undoable), "There is no deletion to undo.")
        *earlier, (bank, _, record) = undoable
        deleted = parse(Deleted, record)
        with self._workspace.bank(bank, create=False).entries.writing() as writer:
            id = writer.restore(deleted)
        changes: Values = {self._bank: bank, self._deleted: json.dumps(earlier)}
        return changes | self._show_entry(values | changes, id)

    def _import_file(self, values: Values) -> None:
        read, new = import_entries(self._open(values).entries, Path(values[self._import]), typed(values[self._scope]))
        gr.Info(f"Read {read} entries, of which {new} were new.")

    def _export_file(self, values: Values) -> Values:
        file = download_folder() / f"{_name(values[self._bank])}.jsonl"
        export_entries(self._open(values).entries, file)
        return {self._file: gr.update(value=str(file), visible=True)}

    def _start_run(self, values: Values) -> None:
        settings = load_settings(from_memory.PRESET)
        run = from_memory.run_from_memory(
            self._workspace, settings, _name(values[self._bank]), typed(values[self._scope])
        )
        launch_run(run)
        gr.Info(f"The run {escape(run.name)} has started. Follow it in Runs.")

    def _make_map(self, values: Values) -> Values:
        bank = self._open(values)
        entries = bank.entries.newest(typed(values[self._scope]) or None, _MAPPED)
        require(bool(entries), "There are no entries to draw.")
        figure = memory_view.entry_map(entries, bank.embedder.embed([entry.key for entry in entries]))
        return {self._map: gr.update(value=figure, visible=True)}

    def _do(self, values: Values, work: Callable[[Values], Values | None]) -> Any:
        """Do the work, then draw the page as it has left things. After a mistake, what was typed stays."""
        with friendly_errors():
            changes = work(values) or {}
            return changes | self._draw(values | changes)
        return gr.skip()

    def _draw(self, values: Values) -> Values:
        bank, scope, query = self._open(values), typed(values[self._scope]), typed(values[self._query])
        scopes, entry = bank.entries.scopes(), bank.entries.get(self._id(values)).get(self._id(values))
        count = scopes.get(scope, 0) if scope else sum(scopes.values())
        rows: list[tuple[Any, float | None]]
        if query:
            rows, note = list(bank.search(query, scope or None)), f"The nearest of {count} entries."
        else:
            skip = min(max((values[self._page] or 1) - 1, 0), max(count - 1, 0) // _PAGE) * _PAGE
            rows = [(each, None) for each in bank.entries.newest(scope or None, _PAGE, skip)]
            note = f"Entries {skip + 1} to {skip + len(rows)} of {count}, newest first. Click one to see or change it."
        updates = {
            self._bank: gr.update(choices=self._workspace.bank_names(), value=_name(values[self._bank])),
            self._scope: gr.update(choices=[("All", ""), *((name, name) for name in scopes)], value=scope),
            self._table: memory_view.table(rows, note, entry.id if entry else None),
            self._route.item: _name(values[self._bank]),
            self._editor: gr.update(visible=entry is not None),
            self._undo: gr.update(visible=bool(self._undoable(values))),
        }
        if entry:
            uses = self._workspace.episodes.that_recalled(_name(values[self._bank]), entry.id)
            updates[self._detail] = memory_view.detail(bank, entry, uses)
            updates[self._switch] = gr.update(value="Switch off" if entry.state == "on" else "Switch on")
        return updates


def _name(bank: str | None) -> str:
    return typed(bank) or DEFAULT_BANK

"""Exports a bank as JSON lines, and imports those or a table that a person made."""

import json
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from agents.errors import UserError, require
from agents.files import check_format, write_atomically, writing
from agents.memory.entries import Entries
from agents.memory.entry import Entry, Source, advice_entry
from agents.tables import read_table
from agents.tables.records import read_records
from agents.tables.rows import Row
from agents.validation import parse
from agents.words import gist, is_non_answer

EXPORT_FORMAT = 2
_LESSON = ("lesson", "text")


def export_entries(entries: Entries, file: Path, overwrite: bool = False) -> int:
    require(not file.is_dir(), f"{file} is a folder. Name a file to write.")
    require(overwrite or not file.exists(), f"{file} exists already. Name a new file, or add --force to replace it.")
    sources = entries.all_sources()
    records = [
        {"format": EXPORT_FORMAT, **asdict(entry), "sources": list(map(asdict, sources.get(entry.id, [])))}
        for entry in reversed(entries.newest())
    ]
    require(bool(records), "This memory bank is empty, so nothing was written.")
    with writing(file):
        write_atomically(file, "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))
    return len(records)


def import_entries(entries: Entries, file: Path, scope: str | None = None) -> tuple[int, int]:
    """Add all of a file or none of it, and change nothing that is there. Returns the entries read, and the new ones.

    `scope` is for rows that name none.
    """
    records = read_records(file) if file.suffix.lower() in (".json", ".jsonl") else []
    if exported := bool(records and "format" in records[0][1]):
        found = [_exported(place, record) for place, record in records]
    else:
        rows, now = read_table(file, (*_LESSON, "question"), alike=False), time.time()
        found = [(replace(entry, updated=now), []) for row in rows for entry in _typed(row, scope)]
    with entries.writing() as writer:
        there, ids, added = _Known(entries.newest()), dict[int | None, int](), []
        for entry, sources in found:
            if (id := there.find(entry)) is None:
                added.append((id := writer.insert(entry), sources))
                if not exported:  # A table may say the same twice. An export is taken as it is.
                    there.add_wording(replace(entry, id=id))
            ids[entry.id] = id
        for id, sources in added:
            writer.link(id, [replace(source, advice=ids.get(source.advice)) for source in sources])
    return len(found), len(added)


class _Known:
    """Recognises the entries that a bank has already, even if they have been edited since."""

    def __init__(self, entries: list[Entry]) -> None:
        self._wordings: dict[tuple[object, ...], int] = {}
        for entry in entries:
            self.add_wording(entry)
        # The first format kept no trace of a lesson's wording before an edit, but its time of creation gives it away.
        self._lessons = {(each.scope, each.created): each.id for each in entries if each.kind == "lesson"}

    def add_wording(self, entry: Entry) -> None:
        self._wordings |= dict.fromkeys(_wordings(entry), entry.id)

    def find(self, entry: Entry) -> int | None:
        same_moment = (
            self._lessons.get((entry.scope, entry.created)) if entry.kind == "lesson" and entry.created else None
        )
        return next((self._wordings[each] for each in _wordings(entry) if each in self._wordings), same_moment)


def _wordings(entry: Entry) -> list[tuple[object, ...]]:
    if entry.kind == "advice":
        return [(entry.scope, entry.question, entry.answer, entry.created)]
    return [(entry.scope, gist(text)) for text in (entry.text, entry.answer) if text]


def _exported(place: str, record: dict[str, Any]) -> tuple[Entry, list[Source]]:
    check_format(record.pop("format", None), EXPORT_FORMAT, place)
    try:
        sources = parse(list[Source], record.pop("sources", []))
        return parse(Entry, {"updated": record.get("created", 0.0)} | record), sources
    except (UserError, TypeError) as error:
        raise UserError(f"{place} is not a memory entry: {error}") from error


def _typed(row: Row, default_scope: str | None) -> list[Entry]:
    """With no time of creation, so that they are recognised by their words if they are imported again."""
    scope = row.get("scope") or default_scope or row.need("scope")
    row.need(*_LESSON, "answer", "advice")
    found = []
    if answer := row.get("answer", "advice"):
        advice = advice_entry(scope, row.need("question"), answer, "person")
        found.append(replace(advice, state="off") if is_non_answer(answer) else advice)
    if lesson := row.get(*_LESSON):
        found.append(Entry(0, "lesson", scope, lesson, lesson))
    return [replace(entry, created=0.0) for entry in found]

"""Exports a bank as JSON or as a table, and imports those or a table that a person made."""

import contextlib
import json
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from agents import tables
from agents.errors import UserError, require
from agents.files import check_format, write_atomically, writing
from agents.memory.entries import Entries
from agents.memory.entry import DELETED_ADVICE, Entry, Source, advice_entry
from agents.memory.known import KnownEntries
from agents.tables.records import Records, read_records
from agents.tables.rows import Row
from agents.validation import parse
from agents.words import is_non_answer

EXPORT_FORMAT = 2
_EXPORT_BEGINNING = b'{"format": '
_LESSON = ("lesson", "text")
_COLUMN_WIDTHS = {"scope": 30, "question": 60, "answer": 60, "lesson": 60, "found by": 30}


def export_entries(entries: Entries, file: Path, overwrite: bool = False) -> int:
    """Write a bank in the format that the file's suffix names, or else as JSON lines. Return the entries written.

    A table has no states, so it gets only the entries that are on.
    """
    require(not file.is_dir(), f"{file} is a folder. Name a file to write.")
    require(overwrite or not file.exists(), f"{file} exists already. Name a new file, or add --force to replace it.")
    oldest_first = entries.newest()[::-1]
    require(bool(oldest_first), "This memory bank is empty, so nothing was written.")
    if file.suffix.lower() in tables.GRID_SUFFIXES:
        rows = [_as_row(entry) for entry in oldest_first if entry.state == "on"]
        require(bool(rows), "No entry is on, so nothing was written. An export to .jsonl has the others too.")
        tables.write_table(file, _COLUMN_WIDTHS, rows)
        return len(rows)
    sources = entries.all_sources()
    records = [
        {"format": EXPORT_FORMAT, **entry.record(), "sources": list(map(asdict, sources.get(entry.id, [])))}
        for entry in oldest_first
    ]
    if file.suffix.lower() == ".json":
        text = json.dumps(records, ensure_ascii=False, indent=2) + "\n"
    else:
        text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    with writing(file):
        write_atomically(file, text)
    return len(records)


def _as_row(entry: Entry) -> list[str]:
    """Advice that answers no question goes under `lesson`, since the agent reads both alike."""
    if entry.question:
        return [entry.scope, entry.key, entry.current_answer, "", ""]
    return [entry.scope, "", "", entry.text, "" if entry.key == entry.text else entry.key]


def import_entries(entries: Entries, file: Path, scope: str | None = None) -> tuple[int, int]:
    """Add all of a file or none of it, and change nothing that is there. Returns the entries read, and the new ones.

    `scope` is for rows that name none.
    """
    records = _json_records(file)
    if exported := bool(records and "format" in records[0][1]):
        found = [_exported(place, record) for place, record in records]
    else:
        rows, now = tables.read_table(file, (*_LESSON, "question"), alike=False), time.time()
        found = [(replace(entry, updated=now), []) for row in rows for entry in _typed(row, scope)]
    with entries.writing() as writer:
        there, ids, added = KnownEntries(entries.newest()), dict[int | None, int](), []
        for entry, sources in found:
            if (id := there.find(entry)) is None:
                added.append((id := writer.insert(entry), sources))
                if not exported:  # A table may say the same twice. An export is taken as it is.
                    there.add(replace(entry, id=id))
            ids[entry.id] = id
        ids[DELETED_ADVICE] = DELETED_ADVICE
        for id, sources in added:
            writer.link(id, [replace(source, advice=ids.get(source.advice)) for source in sources])
    return len(found), len(added)


def _json_records(file: Path) -> Records:
    """Return the records of a JSON file, or of an export in JSON lines under any name. Any other file has none."""
    is_json = file.suffix.lower() in (".json", ".jsonl")
    with contextlib.suppress(OSError), file.open("rb") as opened:  # The readers say why a file cannot be opened.
        is_json = is_json or opened.read(len(_EXPORT_BEGINNING)) == _EXPORT_BEGINNING
    return read_records(file) if is_json else []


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
        found.append(Entry(0, "lesson", scope, lesson, row.get("found by") or lesson))
    return [replace(entry, created=0.0) for entry in found]

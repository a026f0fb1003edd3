"""Exports a bank as JSON lines, and imports those or a table that a person made."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from agents.errors import UserError
from agents.files import check_format, write_atomically, writing
from agents.memory.entries import Entries, Entry, Source, advice_entry
from agents.records import build, require
from agents.tables import Row, read_records, read_table

EXPORT_FORMAT = 1
_LESSON = ("lesson", "text")


def export_entries(entries: Entries, file: Path) -> int:
    require(not file.is_dir(), f"{file} is a folder. Name a file to write.")
    sources = entries.all_sources()
    records = [
        {"format": EXPORT_FORMAT, **asdict(entry), "sources": list(map(asdict, sources.get(entry.id, [])))}
        for entry in reversed(entries.newest())
    ]
    with writing(file):
        write_atomically(file, "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))
    return len(records)


def import_entries(entries: Entries, file: Path, scope: str | None = None) -> tuple[int, int]:
    """All of a file or none of it. `scope` is for rows that name none. Returns the entries read, and the new ones."""
    records = read_records(file) if file.suffix.lower() in (".json", ".jsonl") else []
    if records and "format" in records[0][1]:
        found = [_exported(place, record) for place, record in records]
    else:
        found = [pair for row in read_table(file, (*_LESSON, "question")) for pair in _typed(row, scope)]
    before = sum(entries.scopes().values())
    ids: dict[int | None, int] = {}
    with entries.writing() as writer:
        # Advice first, so that a lesson can point to its source.
        for entry, sources in sorted(found, key=lambda pair: pair[0].kind):
            linked = [replace(source, advice=ids.get(source.advice)) for source in sources]
            ids[entry.id] = writer.find(entry) or writer.add(entry, linked)
    return len(found), sum(entries.scopes().values()) - before


def _exported(place: str, record: dict[str, Any]) -> tuple[Entry, list[Source]]:
    check_format(record.pop("format", None), EXPORT_FORMAT, place)
    try:
        sources = build(list[Source], record.pop("sources", []))
        return build(Entry, record), sources
    except (UserError, TypeError) as error:
        raise UserError(f"{place} is not a memory entry: {error}") from error


def _typed(row: Row, default_scope: str | None) -> list[tuple[Entry, list[Source]]]:
    scope = row.get("scope") or default_scope or row.need("scope")
    row.need(*_LESSON, "answer", "advice")
    found = []
    if row.get("answer", "advice"):
        advice = advice_entry(scope, row.need("question"), row.need("answer", "advice"), "person")
        found.append(replace(advice, created=0.0))  # With no time of its own, it is recognised if imported again.
    if lesson := row.get(*_LESSON):
        found.append(Entry(0, "lesson", scope, lesson, lesson))
    return [(entry, []) for entry in found]

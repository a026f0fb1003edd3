"""The text of a memory bank, in SQLite. It needs no model, so nothing that is written here waits for one."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, field, fields, replace
from pathlib import Path
from typing import Literal

from agents.database import Database
from agents.errors import UserError
from agents.records import require
from agents.words import gist

State = Literal["on", "off", "replaced"]
_MIGRATIONS = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, scope TEXT NOT NULL, text TEXT NOT NULL,
        key TEXT NOT NULL, question TEXT NOT NULL, answer TEXT NOT NULL, adviser TEXT NOT NULL, state TEXT NOT NULL,
        created REAL NOT NULL, gist TEXT NOT NULL
    );
    CREATE INDEX entries_by_key ON entries (scope, key);
    CREATE INDEX entries_by_gist ON entries (scope, gist);
    CREATE TABLE sources (entry INTEGER NOT NULL, task TEXT NOT NULL, advice INTEGER);
    CREATE INDEX sources_by_entry ON sources (entry);
    CREATE INDEX sources_by_advice ON sources (advice);
    CREATE TABLE changes (number INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, entry INTEGER NOT NULL);
    CREATE INDEX changes_by_scope ON changes (scope, number);
    CREATE TABLE identity AS SELECT lower(hex(randomblob(16))) AS id""",
)


@dataclass(frozen=True)
class Entry:
    id: int
    kind: Literal["advice", "lesson"]
    scope: str
    text: str
    """What the agent reads."""
    key: str
    """What is embedded."""
    question: str = ""
    answer: str = ""
    """The advice, verbatim. An edit changes `text` and leaves this."""
    adviser: str = ""
    state: State = "on"
    """Only an entry that is on is retrieved."""
    created: float = field(default_factory=time.time)

    def __post_init__(self) -> None:
        require(bool(self.scope.strip()), "An entry needs a scope: the home or the stream that it belongs to.")
        require(bool(self.text.strip()), "An entry needs some text.")


@dataclass(frozen=True)
class Source:
    """One occasion on which an entry was written: in a task and, for a lesson, perhaps from a piece of advice."""

    task: str
    advice: int | None = None


_COLUMNS = ", ".join(column.name for column in fields(Entry))


def advice_entry(scope: str, question: str, answer: str, adviser: str) -> Entry:
    return Entry(0, "advice", scope, f"{question} {answer}".strip(), question or answer, question, answer, adviser)


def _gist(entry: Entry) -> str:
    return gist(entry.text if entry.kind == "lesson" else f"{entry.question} {entry.answer}")


class Writer:
    """Changes that are committed together. Each is logged, which is how an index catches up."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute

    def add(self, entry: Entry, sources: Sequence[Source] = ()) -> int:
        """A lesson that is nearly a duplicate joins the one that is there. Advice is always kept as it was given.

        Their words decide that, not their vectors: "shelf 1" and "shelf 2" look alike to an embedder.
        """
        if entry.kind == "lesson" and (id := self.find(entry)):
            if self._get(id).state == "replaced":
                self.set_state(id, entry.state)
        else:
            values = (None, *astuple(entry)[1:], _gist(entry))
            id = self._sql(f"INSERT INTO entries VALUES ({', '.join('?' * len(values))})", values).lastrowid or 0
            self._log(id)
        for source in sources:
            row = (id, source.task, source.advice)
            if not self._sql("SELECT 1 FROM sources WHERE entry = ? AND task = ? AND advice IS ?", row).fetchone():
                self._sql("INSERT INTO sources VALUES (?, ?, ?)", row)
        if self._get(id).state == "on":
            self._replace_older(self._get(id), [source.advice for source in sources])
        return int(id)

    def find(self, entry: Entry) -> int | None:
        """The id of this very piece of advice, or of a lesson with the same gist, if it is there already."""
        query = """SELECT id FROM entries WHERE scope = ? AND gist = ? AND kind = ?
            AND (kind = 'lesson' OR (answer = ? AND created = ?))"""
        found = self._sql(query, (entry.scope, _gist(entry), entry.kind, entry.answer, entry.created)).fetchone()
        return found[0] if found else None

    def edit(self, id: int, text: str) -> None:
        old = self._get(id)
        new = replace(old, text=text.strip(), key=text.strip() if old.key == old.text else old.key)
        self._sql("UPDATE entries SET text = ?, key = ?, gist = ? WHERE id = ?", (new.text, new.key, _gist(new), id))
        self._log(id)

    def set_state(self, id: int, state: State) -> None:
        self._log(self._get(id).id)
        self._sql("UPDATE entries SET state = ? WHERE id = ?", (state, id))

    def delete(self, id: int) -> None:
        self._log(self._get(id).id)
        self._sql("DELETE FROM entries WHERE id = ?", (id,))
        self._sql("DELETE FROM sources WHERE entry = ?", (id,))
        self._sql("UPDATE sources SET advice = NULL WHERE advice = ?", (id,))

    def clear(self) -> None:
        self._sql("INSERT INTO changes (scope, entry) SELECT scope, id FROM entries")
        self._sql("DELETE FROM entries")
        self._sql("DELETE FROM sources")

    def _replace_older(self, entry: Entry, sources: Sequence[int | None]) -> None:
        """In one scope, a lesson replaces what has its key, and its own source. Advice replaces only advice: an
        answer that gave no lesson may be a correction or a shrug, so it is recalled beside the lesson."""
        query = "SELECT id FROM entries WHERE scope = ? AND key = ? AND kind IN ('advice', ?) AND state = 'on'"
        older = {id for (id,) in self._sql(query, (entry.scope, entry.key, entry.kind))}
        query = "SELECT id FROM entries WHERE id = ? AND scope = ? AND state = 'on'"
        older |= {id for source in sources for (id,) in self._sql(query, (source, entry.scope))}
        for id in older - {entry.id}:
            self.set_state(id, "replaced")

    def _get(self, id: int) -> Entry:
        if not (row := self._sql(f"SELECT {_COLUMNS} FROM entries WHERE id = ?", (id,)).fetchone()):
            raise UserError(f"There is no entry {id} in this memory bank.")
        return Entry(*row)

    def _log(self, id: int) -> None:
        self._sql("INSERT INTO changes (scope, entry) SELECT scope, id FROM entries WHERE id = ?", (id,))


class Entries:
    def __init__(self, file: Path) -> None:
        self._database = Database(file, _MIGRATIONS)
        self.identity: str = self._database.read("SELECT id FROM identity")[0][0]

    @contextlib.contextmanager
    def writing(self) -> Iterator[Writer]:
        with self._database.transaction() as connection:
            yield Writer(connection)

    def get(self, *ids: int) -> dict[int, Entry]:
        """Those of the entries that exist."""
        return {entry.id: entry for entry in self._select(f"id IN ({', '.join('?' * len(ids))})", ids)}

    def newest(self, scope: str | None = None, limit: int = -1, skip: int = 0) -> list[Entry]:
        return self._select("(? IS NULL OR scope = ?) ORDER BY id DESC LIMIT ? OFFSET ?", (scope, scope, limit, skip))

    def scopes(self) -> dict[str, int]:
        """The number of entries in each."""
        return dict(self._database.read("SELECT scope, count(*) FROM entries GROUP BY scope"))

    def sources(self, id: int) -> list[Source]:
        return [Source(*row) for row in self._database.read("SELECT task, advice FROM sources WHERE entry = ?", (id,))]

    def all_sources(self) -> dict[int, list[Source]]:
        found: dict[int, list[Source]] = {}
        for entry, task, advice in self._database.read("SELECT entry, task, advice FROM sources"):
            found.setdefault(entry, []).append(Source(task, advice))
        return found

    def lessons_from(self, advice: int) -> list[Entry]:
        return self._select("id IN (SELECT entry FROM sources WHERE advice = ?)", (advice,))

    def last_change(self, scope: str) -> int:
        return self._database.read("SELECT max(number) FROM changes WHERE scope = ?", (scope,))[0][0] or 0

    def keys_changed(self, scope: str, since: int) -> dict[int, str | None]:
        """The key of each entry that has changed, or None if it is no longer to be retrieved."""
        query = """SELECT entry, key FROM changes LEFT JOIN entries ON entries.id = entry AND state = 'on'
            WHERE changes.scope = ? AND number > ?"""
        return dict(self._database.read(query, (scope, since)))

    def _select(self, where: str, values: Sequence[object]) -> list[Entry]:
        return [Entry(*row) for row in self._database.read(f"SELECT {_COLUMNS} FROM entries WHERE {where}", values)]

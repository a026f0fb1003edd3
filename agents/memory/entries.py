"""The text of a memory bank, in SQLite. It needs no model, so nothing that is written here waits for one."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from agents.database import Database
from agents.memory.entry import COLUMNS, Entry, Source
from agents.memory.schema import MIGRATIONS
from agents.memory.writer import Writer


class Entries:
    def __init__(self, file: Path) -> None:
        self._database = Database(file, MIGRATIONS)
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
        return self._changed("key", scope, since)

    def texts_changed(self, scope: str, since: int) -> dict[int, str | None]:
        """Return the key and the text of each entry that has changed, or None if it is no longer to be retrieved."""
        return self._changed("key || ' ' || text", scope, since)

    def _changed(self, column: str, scope: str, since: int) -> dict[int, str | None]:
        query = f"""SELECT entry, {column} FROM changes LEFT JOIN entries ON entries.id = entry AND state = 'on'
            WHERE changes.scope = ? AND number > ?"""
        return dict(self._database.read(query, (scope, since)))

    def _select(self, where: str, values: Sequence[object]) -> list[Entry]:
        rows = self._database.read(f"SELECT {COLUMNS} FROM entries WHERE {where}", values)
        return [Entry.from_record(*row) for row in rows]

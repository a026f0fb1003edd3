"""A versioned SQLite file that any thread or process may use."""

import contextlib
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from agents.errors import UserError
from agents.files import check_format

Migration = str | Callable[[sqlite3.Connection], None]
"""SQL statements with semicolons between them, or a function."""


class Database:
    def __init__(self, file: Path, migrations: Sequence[Migration]) -> None:
        """Open or create the file. Its format version is the number of `migrations` that it has had.

        One that cannot be written is opened for reading. If it is also old, a temporary copy is migrated.
        """
        self._file = self._opened = file
        self._read_only = False
        file.parent.mkdir(parents=True, exist_ok=True)
        if self._version(migrations) == len(migrations):
            return
        if read_only := not (os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)):
            self._scratch = tempfile.TemporaryDirectory(prefix="agile-copy-")
            self._opened = Path(self._scratch.name) / file.name
            self._opened.write_bytes(file.read_bytes())
        with self.transaction() as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            for number, migration in enumerate(migrations[version:], version + 1):
                if isinstance(migration, str):
                    for statement in migration.split(";"):
                        connection.execute(statement)
                else:
                    migration(connection)
                connection.execute(f"PRAGMA user_version = {number}")
        self._read_only = read_only

    def _version(self, migrations: Sequence[Migration]) -> int:
        ((version,),) = self.read("PRAGMA user_version")
        check_format(version, len(migrations), self._file)
        return int(version)

    def read(self, query: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        with self._connect() as connection:
            return connection.execute(query, values).fetchall()

    def write(self, statement: str, values: Sequence[object] = ()) -> int:
        """Commit one statement. Returns the id of the row that it inserted, if it did."""
        with self._connect() as connection:
            return connection.execute(statement, values).lastrowid or 0

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Several statements that are committed together or not at all."""
        with self._connect() as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextlib.contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(self._opened, timeout=30)) as connection, connection:
                if self._read_only:
                    connection.execute("PRAGMA query_only = ON")
                yield connection
        except sqlite3.DatabaseError as error:
            raise UserError(f"Cannot use {self._file}: {error}.") from error
        except (OverflowError, UnicodeEncodeError) as error:
            raise UserError(f"That holds a number that is too large, or a broken character: {error}.") from error

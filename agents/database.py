"""A versioned SQLite file that any thread or process may use."""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from agents.errors import UserError
from agents.files import check_format


class Database:
    def __init__(self, file: Path, migrations: Sequence[str]) -> None:
        """Open or create the file. Its format version is the number of `migrations` that it has had."""
        self._file = file
        file.parent.mkdir(parents=True, exist_ok=True)
        with self.transaction() as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            check_format(version, len(migrations), file)
            for number, script in enumerate(migrations[version:], version + 1):
                for statement in script.split(";"):
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {number}")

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
            with contextlib.closing(sqlite3.connect(self._file, timeout=30)) as connection, connection:
                yield connection
        except sqlite3.DatabaseError as error:
            raise UserError(f"Cannot use {self._file}: {error}.") from error
        except (OverflowError, UnicodeEncodeError) as error:
            raise UserError(f"That holds a number that is too large, or a broken character: {error}.") from error

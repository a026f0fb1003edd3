"""A table of products, and SearchProduct: the model's SQL, run where it can read that table and do nothing else."""

import re
import sqlite3
import threading
import time
from collections.abc import Mapping, Sequence
from functools import cached_property

MAX_ROWS = 10
MAX_SECONDS = 1.0
_MAX_VALUE_BYTES = 100_000
_MAX_RESULT_CHARACTERS = 1000
_ALLOWED = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
# A stored episode is taken up by replaying it, so a query must give the same result each time.
_UNREPEATABLE = ("random", "randomblob", "load_extension")
_ID_COLUMNS = ("product_id", "asin")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?")


class ProductTable:
    def __init__(
        self, name: str, rows: Mapping[str, Mapping[str, str]], choices: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        """`rows` is by product id, and leaves out empty values. `choices` lists the values of some columns."""
        self.name = name
        self.rows = rows
        self.columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        self._choices = choices or {}
        self._lock = threading.Lock()

    def schema(self) -> str:
        described = [
            f"{quoted(column)} ({' / '.join(self._choices[column])})" if column in self._choices else quoted(column)
            for column in self.columns
        ]
        return f"products({', '.join(['product_id', *described])})"

    def describe(self, product: str) -> str:
        row = self.rows[product]
        return "; ".join(value if column == "title" else f"{column}: {value}" for column, value in row.items())

    def search(self, sql: str) -> str:
        """The result or the error, as the agent reads it."""
        deadline = time.monotonic() + MAX_SECONDS
        with self._lock:
            self._connection.set_progress_handler(lambda: time.monotonic() > deadline, 200)
            try:
                cursor = self._connection.execute(sql)
                rows, is_query = cursor.fetchmany(MAX_ROWS + 1), cursor.description is not None
                cursor.close()
            except (sqlite3.Error, ValueError, MemoryError) as error:
                return f"Error: {_explain(str(error))}"
        if not is_query:
            return "Error: write one SELECT statement."
        if not rows:
            return "Found nothing."
        text = "; ".join(", ".join(map(str, row)) for row in rows[:MAX_ROWS])
        more = len(rows) > MAX_ROWS or len(text) > _MAX_RESULT_CHARACTERS
        return f"Found: {' '.join(text[:_MAX_RESULT_CHARACTERS].split())}{' and more' if more else ''}"

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        """In memory. The table answers to `products` and to its own name, and ignores letter case in values."""
        connection = sqlite3.connect(":memory:", check_same_thread=False)
        columns = [column for column in self.columns if column.lower() not in _ID_COLUMNS]
        kinds = dict.fromkeys(_ID_COLUMNS, "TEXT") | {column: self._affinity(column) for column in columns}
        definition = ", ".join(f"{_escaped(column)} {kind} COLLATE NOCASE" for column, kind in kinds.items())
        connection.execute(f"CREATE TABLE products ({definition})")
        connection.executemany(
            f"INSERT INTO products VALUES ({', '.join('?' * len(kinds))})",
            ((id, id, *map(row.get, columns)) for id, row in self.rows.items()),
        )
        if self.name.lower() != "products" and not self.name.lower().startswith("sqlite_"):
            connection.execute(f"CREATE VIEW {_escaped(self.name)} AS SELECT * FROM products")
        connection.commit()
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
        connection.set_authorizer(_authorise)
        return connection

    def _affinity(self, column: str) -> str:
        """Numbers compare as numbers, even beside a few words. A code such as 007 makes the column text."""
        values = [row[column] for row in self.rows.values() if column in row]
        if any(re.fullmatch(r"0\d+|\d{16,}", value) for value in values):
            return "TEXT"
        return "NUMERIC" if any(map(_NUMBER.fullmatch, values)) else "TEXT"


def quoted(column: str) -> str:
    return column if re.fullmatch(r"[A-Za-z_]\w*", column) else _escaped(column)


def _escaped(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def _authorise(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    allowed = action in _ALLOWED and not (action == sqlite3.SQLITE_FUNCTION and second in _UNREPEATABLE)
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _explain(message: str) -> str:
    if message == "interrupted":
        return f"the query took more than {MAX_SECONDS:g} s."
    if message in ("not authorized", "authorization denied"):
        return "only SELECT on products is allowed."
    return " ".join(message.split())[:200] or "the query needs too much memory."

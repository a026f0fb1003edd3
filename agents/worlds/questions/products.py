"""A table of products, and SearchProduct: the model's SQL, run where it can read that table and do nothing else."""

import re
import sqlite3
import threading
import time
from collections.abc import Mapping, Sequence
from functools import cached_property

MAX_ROWS = 10
MAX_SECONDS = 1.0
NOTHING = "Found nothing."
_MAX_VALUE_BYTES = 100_000
_MAX_RESULT_CHARACTERS = 1000
_ALLOWED = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
# A stored episode is taken up by replaying it, so a query must give the same result each time.
_UNREPEATABLE = ("random", "randomblob", "load_extension")
_ID_COLUMNS = ("product_id", "asin")
# A point before three digits is a decimal point, unless a decimal comma follows.
_AMOUNT = re.compile(
    r"[$€£]? ?(-?\d{1,3}(?:[, ]\d{3})+|-?\d{1,3}(?:\.\d{3})+(?=,)|-?\d+)(?:\.(\d+)|,(\d{1,2}))? ?[$€£]?"
)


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
            return NOTHING
        text = "; ".join(", ".join(map(str, row)) for row in rows[:MAX_ROWS])
        more = len(rows) > MAX_ROWS or len(text) > _MAX_RESULT_CHARACTERS
        return f"Found: {' '.join(text[:_MAX_RESULT_CHARACTERS].split())}{' and more' if more else ''}"

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        """In memory. The table answers to `products` and to its own name, and ignores letter case in values."""
        connection = sqlite3.connect(":memory:", check_same_thread=False)
        ids = [name for name in _ID_COLUMNS if name not in map(str.lower, self.columns)]
        kinds = dict.fromkeys(ids, "TEXT") | {column: self._affinity(column) for column in self.columns}
        definition = ", ".join(f"{_escaped(column)} {kind} COLLATE NOCASE" for column, kind in kinds.items())
        connection.execute(f"CREATE TABLE products ({definition})")
        connection.executemany(
            f"INSERT INTO products VALUES ({', '.join('?' * len(kinds))})",
            ([id] * len(ids) + [_stored(row.get(c), kinds[c]) for c in self.columns] for id, row in self.rows.items()),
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
        return "NUMERIC" if any(map(_AMOUNT.fullmatch, values)) else "TEXT"


def _stored(value: str | None, affinity: str) -> str | None:
    """An amount such as $1,299.00 or 9,50 € as its number."""
    amount = _AMOUNT.fullmatch(value or "") if affinity == "NUMERIC" else None
    return f"{re.sub('[,. ]', '', amount[1])}.{amount[2] or amount[3] or 0}" if amount else value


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

"""A table of products, and SearchProduct: the model's SQL, run where it can read that table and do nothing else."""

import contextlib
import re
import sqlite3
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

from agents.amounts import DecimalMark
from agents.knowledge.columns import Columns
from agents.knowledge.titles import Titles
from agents.words import content_words

if TYPE_CHECKING:
    from agents.knowledge.numeric_sql import AmountColumn

MAX_ROWS = 10
MAX_SECONDS = 1.0
NOTHING = "Found nothing."
_MAX_VALUE_BYTES = 100_000
_MAX_RESULT_CHARACTERS = 1000
_ALLOWED = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
# A stored episode is taken up by replaying it, so a query must give the same result each time.
_UNREPEATABLE = ("random", "randomblob", "load_extension")
_ID_COLUMNS = ("product_id", "asin")
_NAMING = re.compile("title|id|asin|(variant )?sku", re.IGNORECASE)


class ProductTable:
    def __init__(
        self, name: str, rows: Mapping[str, Mapping[str, str]], choices: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        """`rows` is by product id, and leaves out empty values. `choices` lists the values of some columns."""
        self.name = name
        self.rows = rows
        self.columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        self.marks: Mapping[str, DecimalMark] = {}
        """The decimal mark of the columns that are known to have one."""
        self.options: Collection[str] = ()
        """The columns that tell a product's variants apart, such as its size."""
        self._variants: Sequence[tuple[str, Mapping[str, str]]] = list(rows.items())
        self._ids = [name for name in _ID_COLUMNS if name not in map(str.lower, self.columns)]
        self.choices = choices or {}
        self._amounts: dict[str, AmountColumn] = {}
        self._lock = threading.Lock()

    @classmethod
    def of_variants(cls, variants: Mapping[str, Sequence[Mapping[str, str]]], marks: Mapping[str, DecimalMark]) -> Self:
        """A product is described by the values of all its variants, and is found if any one of them fits a query."""
        table = cls("products", {id: _joined(rows) if rows[1:] else rows[0] for id, rows in variants.items()})
        table._variants, table.marks = [(id, row) for id, rows in variants.items() for row in rows], marks
        return table

    def named(self, name: str) -> list[str]:
        """The product with this id, or else those that have it as their title or as another kind of id."""
        return [name] if name in self.rows else list(self._other_names.get(" ".join(name.casefold().split()), ()))

    @cached_property
    def _other_names(self) -> dict[str, dict[str, None]]:
        columns = [column for column in self.columns if _NAMING.fullmatch(column)]
        names: dict[str, dict[str, None]] = {}
        for id, row in self._variants:
            for name in (id, *(row[column] for column in columns if column in row)):
                names.setdefault(name.casefold(), {})[id] = None
        return names

    def mentioned_in(self, text: str) -> str | None:
        """Return the one product that a text names by its id, its title or a part of its title."""
        return self.titles.mentioned_in(text)

    @cached_property
    def titles(self) -> Titles:
        return Titles({id: row.get("title", "") for id, row in self.rows.items()})

    @cached_property
    def meanings(self) -> Columns:
        return Columns([row for _, row in self._variants])

    def variants_of(self, product: str) -> list[Mapping[str, str]]:
        """Return a row for each of a product's variants. A product with no variants has one."""
        return [row for id, row in self._variants if id == product]

    def values_in(self, text: str) -> list[tuple[str, str]]:
        """The columns and values that a text seems to name, so that a query can spell them as the table does."""
        words = set(content_words(text))
        shares = {pair: len(own & words) / len(own) for pair, own in self._value_words.items()}
        return sorted((pair for pair, share in shares.items() if share > 0.5), key=lambda pair: -shares[pair])[:5]

    def has_value(self, column: str, value: str) -> bool:
        """Both are in lower case."""
        cells = (pair for _, row in self._variants for pair in row.items())
        return any(name.casefold() == column and cell.casefold() == value for name, cell in cells)

    @cached_property
    def _value_words(self) -> dict[tuple[str, str], set[str]]:
        pairs = [(column, value) for column, values in self.choices.items() for value in values]
        pairs += [pair for _, row in self._variants for pair in row.items() if pair[0] != "title"]
        named = {
            pair: set(content_words(re.sub(r"\(.*\)", "", pair[1]))) - {"yes", "no"}
            for pair in pairs
            if len(pair[1]) < 60
        }
        return {
            pair: words
            for pair, words in named.items()
            if any(word.isalpha() and len(word) > 1 for word in words) and not pair[1][0].isdigit()
        }

    def ids_in(self, result: str) -> list[str]:
        """The products of a search's rows, going by each row's first cell."""
        found = (self.named(row) or self.named(row.partition(", ")[0]) for row in result.split("; "))
        return list(dict.fromkeys(id for ids in found for id in ids))

    def schema(self) -> str:
        described = [
            f"{quoted(column)} ({' / '.join(self.choices[column])})" if column in self.choices else quoted(column)
            for column in self.columns
        ]
        return f"products({', '.join(['product_id', *described])})"

    def describe(self, product: str) -> str:
        row = self.rows[product]
        return "; ".join(value if column == "title" else f"{column}: {value}" for column, value in row.items())

    def search(self, sql: str) -> str:
        """The result or the error, as the agent reads it."""
        from agents.knowledge.numeric_sql import with_numbers

        with self._lock:
            connection = self._connection
            try:
                sql = with_numbers(sql, [name.lower() for name in (*self._ids, *self.columns)], self._amount_column)
                deadline = time.monotonic() + MAX_SECONDS  # Only now: the first search also builds the table.
                connection.set_progress_handler(lambda: time.monotonic() > deadline, 200)
                with contextlib.closing(connection.execute(sql)) as cursor:
                    rows, is_query = self._first_rows(cursor), cursor.description is not None
            except (sqlite3.Error, ValueError, MemoryError) as error:
                return f"Error: {_explain(str(error))}"
        if not is_query:
            return "Error: write one SELECT statement."
        if not rows:
            return NOTHING
        text = "; ".join(", ".join(map(str, row)) for row in rows[:MAX_ROWS])
        more = len(rows) > MAX_ROWS or len(text) > _MAX_RESULT_CHARACTERS
        return f"Found: {' '.join(text[:_MAX_RESULT_CHARACTERS].split())}{' and more' if more else ''}"

    def _first_rows(self, cursor: sqlite3.Cursor) -> list[tuple[object, ...]]:
        """One more than is shown. Several variants of a product do not repeat it."""
        rows: list[tuple[object, ...]] = []
        for row in cursor:
            if len(self._variants) == len(self.rows) or row not in rows:
                rows.append(row)
            if len(rows) > MAX_ROWS:
                break
        return rows

    def _amount_column(self, lowered: str) -> "AmountColumn | None":
        from agents.knowledge.numeric_sql import AmountColumn

        name = next((column for column in self.columns if column.lower() == lowered and column != "title"), None)
        if name and lowered not in self._amounts:
            values = (row[name] for _, row in self._variants if name in row)
            self._amounts[lowered] = AmountColumn(name, values, self.marks.get(name, "."))
        return self._amounts[lowered] if name and self._amounts[lowered].numbers else None

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        """In memory. The table answers to `products` and to its own name, and ignores letter case in values."""
        from agents.knowledge.numeric_sql import FUNCTION

        connection = sqlite3.connect(":memory:", check_same_thread=False)
        columns = [f"{_escaped(column)} TEXT COLLATE NOCASE" for column in (*self._ids, *self.columns)]
        connection.execute(f"CREATE TABLE products ({', '.join(columns)})")
        connection.executemany(
            f"INSERT INTO products VALUES ({', '.join('?' * len(columns))})",
            ([id] * len(self._ids) + list(map(row.get, self.columns)) for id, row in self._variants),
        )
        if self.name.lower() != "products" and not self.name.lower().startswith("sqlite_"):
            connection.execute(f"CREATE VIEW {_escaped(self.name)} AS SELECT * FROM products")
        connection.commit()
        amounts = self._amounts
        connection.create_function(
            FUNCTION, 2, lambda column, cell: amounts[column].numbers.get(cell) if isinstance(cell, str) else cell
        )
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
        connection.set_authorizer(_authorise)
        return connection


def _joined(variants: Sequence[Mapping[str, str]]) -> dict[str, str]:
    columns = dict.fromkeys(column for row in variants for column in row)
    return {name: " / ".join(dict.fromkeys(row[name] for row in variants if name in row)) for name in columns}


def rows_of(result: str) -> str:
    """The rows in a search's result, without the words around them."""
    return result.removeprefix("Found: ").removesuffix(" and more")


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

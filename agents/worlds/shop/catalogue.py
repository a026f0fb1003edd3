"""A catalogue on disk: products in SQLite, beside their search index. It is built once and then only read."""

import functools
import hashlib
import json
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from agents.errors import UserError
from agents.files import cache_folder
from agents.validation import parse
from agents.worlds.shop.records import Product
from agents.worlds.shop.search import SearchIndex, build_index, searchable_text

_CACHE_FORMAT = 1
_REPORT_EVERY = 20_000
_TABLES = """
CREATE TABLE products (number INTEGER PRIMARY KEY, asin TEXT UNIQUE, product TEXT);
CREATE TABLE goals (number INTEGER PRIMARY KEY, count INTEGER);
"""


def catalogue_folder(identity: object) -> Path:
    """Its place in the cache. `identity` is anything whose repr changes when the products do."""
    return cache_folder() / f"shop-{hashlib.sha256(repr((_CACHE_FORMAT, identity)).encode()).hexdigest()[:16]}"


def build_catalogue(folder: Path, products: Iterable[Product], progress: Callable[[str], None]) -> None:
    """Unless it is there already. The folder appears whole or not at all. A repeated id is left out."""
    scratch = folder.with_suffix(".partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if folder.exists():
                return
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            with closing(sqlite3.connect(scratch / "products.sqlite")) as connection, connection:
                connection.executescript(_TABLES)
                build_index(_stored(connection, products, progress), scratch / "index")
            scratch.rename(folder)
            progress("The shop's index is ready")
    except (OSError, sqlite3.Error) as error:
        raise UserError(f"Cannot build the shop's index in {folder.parent}: {error}.") from error


def _stored(
    connection: sqlite3.Connection, products: Iterable[Product], progress: Callable[[str], None]
) -> Iterator[str]:
    count = 0
    for product in products:
        values = (count, product.asin, json.dumps(vars(product)))
        if connection.execute("INSERT OR IGNORE INTO products VALUES (?, ?, ?)", values).rowcount:
            if product.goal_count:
                connection.execute("INSERT INTO goals VALUES (?, ?)", (count, product.goal_count))
            count += 1
            yield searchable_text(product)
            if count % _REPORT_EVERY == 0:
                progress(f"Indexing the shop: {count:,} products read")
    if not count:
        raise UserError("The catalogue has no products.")
    progress(f"Indexing the shop: scoring {count:,} products")


class Catalogue:
    def __init__(self, folder: Path) -> None:
        self._index = SearchIndex(folder / "index")
        self._connection = sqlite3.connect(folder / "products.sqlite", check_same_thread=False)
        self._lock = threading.Lock()
        self.search = functools.lru_cache(maxsize=256)(self._search)
        self.product = functools.lru_cache(maxsize=4096)(self._read)

    def get(self, asin: str) -> Product | None:
        number = self.number(asin)
        return None if number is None else self.product(number)

    def number(self, asin: str) -> int | None:
        """A product's place in the catalogue's file."""
        with self._lock:
            row = self._connection.execute("SELECT number FROM products WHERE asin = ?", (asin,)).fetchone()
        return int(row[0]) if row else None

    def goal_counts(self) -> list[tuple[int, int]]:
        """The number of each product that has synthetic goals, with how many."""
        with self._lock:
            return self._connection.execute("SELECT number, count FROM goals ORDER BY number").fetchall()

    def _search(self, query: str) -> tuple[Product, ...]:
        return tuple(map(self.product, self._index.find(query)))

    def _read(self, number: int) -> Product:
        with self._lock:
            (text,) = self._connection.execute("SELECT product FROM products WHERE number = ?", (number,)).fetchone()
        return parse(Product, json.loads(text))

"""Bytes that are slow to compute, kept in the cache folder under a hash of what they were computed from.

A cache that cannot be read or written counts as empty.
"""

import contextlib
import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Mapping

from agents.files import cache_folder


def key(*parts: str | bytes) -> bytes:
    """Return a hash that differs if any of the parts does."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8) + data)
    return digest.digest()


def read(name: str, keys: Iterable[bytes]) -> dict[bytes, bytes]:
    """Return the values that the cache called `name` has for these keys."""
    found: dict[bytes, bytes] = {}
    with contextlib.suppress(OSError, sqlite3.Error), _opened(name) as database:
        for each in keys:
            found.update(database.execute("SELECT key, value FROM cache WHERE key = ?", [each]))
    return found


def write(name: str, values: Mapping[bytes, bytes]) -> None:
    """Add values, by their keys, to the cache called `name`."""
    with contextlib.suppress(OSError, sqlite3.Error), _opened(name) as database:
        database.executemany("INSERT OR REPLACE INTO cache VALUES (?, ?)", values.items())


@contextlib.contextmanager
def _opened(name: str) -> Iterator[sqlite3.Connection]:
    """Open a cache for one transaction."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(cache_folder() / f"{name}.sqlite")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS cache (key BLOB PRIMARY KEY, value BLOB NOT NULL)")
        database.execute("BEGIN")
        yield database

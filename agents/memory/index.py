"""The vector index of a memory bank, in Chroma: embedded, in memory, or on a server.

Each scope has a collection of its own, since a filtered search slows down as a collection grows. So does each
embedder, so vectors from two of them are never compared. A collection records the last change that it has taken in.
"""

import contextlib
import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from filelock import BaseFileLock, FileLock

from agents.errors import UserError
from agents.memory.checksums import Checksums
from agents.models.embedder import Embedder
from agents.waiting import Cancelled, wait_for

T = TypeVar("T")
SERVER_SECONDS = 20.0
_BATCH = 2000
_OPEN_FILES = (65_536, 10_240)  # The second is the most that macOS may give.


class DamagedIndex(UserError):
    """The embedded store cannot be read or written."""


def _allow_many_files() -> None:
    """Chroma holds four files open for each collection, and keeps as many collections as the limit has room for."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        for wanted in (min(count, hard) if hard != resource.RLIM_INFINITY else count for count in _OPEN_FILES):
            with contextlib.suppress(ValueError, OSError):
                if 0 <= soft < wanted:
                    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return


class VectorIndex:
    def __init__(self, bank: str, embedder: Embedder, location: Path | str | None) -> None:
        """`bank` is an id that no other bank has. `location` is a folder, a server's URL, or None for memory."""
        self._bank = bank
        self._embedder = embedder
        self._location = location
        self._collections: dict[str, Any] = {}
        self._owner: BaseFileLock | None = None
        self._checksums: Checksums | None = None
        self._recorded: set[str] = set()
        self._in_memory = False

    @cached_property
    def _client(self) -> Any:
        import chromadb

        settings = chromadb.config.Settings(anonymized_telemetry=False)
        if isinstance(self._location, str):
            return chromadb.HttpClient(self._location, settings=settings)
        _allow_many_files()
        if self._location is not None and self._own(self._location):
            return chromadb.PersistentClient(self._location, settings)
        return chromadb.EphemeralClient(settings)

    def _own(self, folder: Path) -> bool:
        """An embedded store bears one process. Any other, or one that cannot write there, indexes in memory."""
        owner = FileLock(folder.with_suffix(".lock"), thread_local=False, is_singleton=True)
        if self._in_memory or not os.access(folder.parent, os.W_OK):
            return False
        try:
            owner.acquire(timeout=0)
        except OSError:  # A time-out is one.
            return False
        self._owner, self._checksums = owner, Checksums(folder)
        if owner.lock_counter == 1 and not self._checksums.match():
            shutil.rmtree(folder, ignore_errors=True)
        return True

    def last_change(self, scope: str) -> int:
        return int(self._do(lambda: self._collection(scope).metadata["change"]))

    def has_lost(self, scope: str, vector: Sequence[float]) -> bool:
        """When Chroma's cache is full it drops a collection's vectors, and does not always load them again."""

        def check() -> bool:
            collection = self._collection(scope)
            try:
                return not collection.query([vector], n_results=1, include=[])["ids"][0] and collection.count() > 0
            except Exception as error:
                if "Nothing found on disk" in str(error):
                    return True
                raise

        return self._do(check)

    def apply(self, scope: str, keys: Mapping[int, str | None], change: int) -> None:
        """Index entries by their keys, and remove those whose key is None. That brings the scope up to `change`."""
        ids = [id for id, key in keys.items() if key is not None]
        gone = [str(id) for id, key in keys.items() if key is None]
        collection = self._do(lambda: self._collection(scope))
        for start in range(0, len(ids), _BATCH):
            part = ids[start : start + _BATCH]
            vectors = self._embedder.embed([keys[id] or "" for id in part])
            self._do(partial(collection.upsert, list(map(str, part)), vectors))
        for start in range(0, len(gone), _BATCH):
            self._do(partial(collection.delete, ids=gone[start : start + _BATCH]))
        self._do(partial(collection.modify, metadata={"change": change}))
        self._recorded.discard(scope)

    def nearest(self, scope: str, vector: Sequence[float], count: int) -> list[tuple[int, float]]:
        """Entry ids with their cosine similarity."""
        found = self._do(lambda: self._collection(scope).query([vector], n_results=count, include=["distances"]))
        if self._checksums and scope not in self._recorded:  # Chroma writes on a change, and on a first query.
            self._do(self._checksums.record)
            self._recorded.add(scope)
        return [(int(id), 1 - distance) for id, distance in zip(found["ids"][0], found["distances"][0], strict=True)]

    def drop(self, scope: str | None = None) -> None:
        """Delete a scope's vectors, or those of every scope that has been used."""

        def delete(name: str) -> None:
            self._client.delete_collection(self._collection(name).name)
            del self._collections[name]

        for each in list(self._collections) if scope is None else [scope]:
            self._do(partial(delete, each))

    def discard(self) -> None:
        """Throw a damaged embedded store away. This process goes on in memory, and the next builds a new one."""
        self.close()
        if isinstance(self._location, Path):
            shutil.rmtree(self._location, ignore_errors=True)
        self._in_memory = True

    def close(self) -> None:
        """Give back the files and threads of an embedded store. It opens again when it is needed."""
        if self._owner:
            self._collections.clear()
            self._recorded.clear()
            if client := vars(self).pop("_client", None):
                client.close()
            self._owner.release()
            self._owner = self._checksums = None

    def _collection(self, scope: str) -> Any:
        if scope not in self._collections:
            name = hashlib.sha256(f"{self._bank}\n{self._embedder.name}\n{scope}".encode()).hexdigest()[:32]
            self._collections[scope] = self._client.get_or_create_collection(
                f"agile-{name}",
                configuration={"hnsw": {"space": "cosine"}},
                metadata={"change": 0},
                embedding_function=None,
            )
        return self._collections[scope]

    def _do(self, work: Callable[[], T]) -> T:
        """Chroma's client has no time-out, and lets the errors of its HTTP and Rust layers through."""
        served = isinstance(self._location, str)
        try:
            return wait_for(work, str(self._location), SERVER_SECONDS) if served else work()
        except (Cancelled, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Rust is no Exception.
            self._collections.clear()
            reason = " ".join(str(error).split())[:200]
            if served:
                raise UserError(f"Cannot use the Chroma server at {self._location}: {reason}") from error
            kind = DamagedIndex if self._owner else UserError
            raise kind(f"Cannot use the vector index of this memory bank: {reason}. No entry is lost.") from error

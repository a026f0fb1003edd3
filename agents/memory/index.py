"""The vector index of a memory bank, in Chroma: embedded, in memory, or on a server.

Each scope has a collection of its own, since a filtered search slows down as a collection grows. So does each
embedder, so vectors from two of them are never compared. A collection records the last change that it has taken in.
"""

import contextlib
import hashlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from agents.errors import UserError
from agents.memory.embedder import Embedder

_BATCH = 2000
_OPEN_FILES = (65_536, 10_240)  # The second is the most that macOS may give.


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

    @cached_property
    def _client(self) -> Any:
        import chromadb

        settings = chromadb.config.Settings(anonymized_telemetry=False)
        if isinstance(self._location, str):
            return chromadb.HttpClient(self._location, settings=settings)
        _allow_many_files()
        if self._location is not None:
            # An embedded store bears one process. Any other builds an index of its own in memory.
            self._owner = FileLock(self._location.with_suffix(".lock"), thread_local=False, is_singleton=True)
            with contextlib.suppress(Timeout):
                self._owner.acquire(timeout=0)
                return chromadb.PersistentClient(self._location, settings)
        return chromadb.EphemeralClient(settings)

    def last_change(self, scope: str) -> int:
        with self._working():
            return int(self._collection(scope).metadata["change"])

    def has_lost(self, scope: str, vector: Sequence[float]) -> bool:
        """When Chroma's cache is full it drops a collection's vectors, and does not always load them again."""
        with self._working():
            collection = self._collection(scope)
            try:
                return not collection.query([vector], n_results=1, include=[])["ids"][0] and collection.count() > 0
            except Exception as error:
                if "Nothing found on disk" in str(error):
                    return True
                raise

    def apply(self, scope: str, keys: Mapping[int, str | None], change: int) -> None:
        """Index entries by their keys, and remove those whose key is None. That brings the scope up to `change`."""
        ids = [id for id, key in keys.items() if key is not None]
        gone = [str(id) for id, key in keys.items() if key is None]
        for start in range(0, len(ids), _BATCH):
            part = ids[start : start + _BATCH]
            vectors = self._embedder.embed([keys[id] or "" for id in part])
            with self._working():
                self._collection(scope).upsert(list(map(str, part)), vectors)
        with self._working():
            collection = self._collection(scope)
            for start in range(0, len(gone), _BATCH):
                collection.delete(ids=gone[start : start + _BATCH])
            collection.modify(metadata={"change": change})

    def nearest(self, scope: str, vector: Sequence[float], count: int) -> list[tuple[int, float]]:
        """Entry ids with their cosine similarity."""
        with self._working():
            found = self._collection(scope).query([vector], n_results=count, include=["distances"])
        return [(int(id), 1 - distance) for id, distance in zip(found["ids"][0], found["distances"][0], strict=True)]

    def drop(self, scope: str | None = None) -> None:
        """Delete a scope's vectors, or those of every scope that has been used."""
        with self._working():
            for each in list(self._collections) if scope is None else [scope]:
                self._client.delete_collection(self._collection(each).name)
                del self._collections[each]

    def close(self) -> None:
        """Give back the files and threads of an embedded store. It opens again when it is needed."""
        if self._owner and self._owner.is_locked and (client := vars(self).pop("_client", None)):
            self._collections.clear()
            client.close()
            self._owner.release()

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

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Chroma lets the errors of its HTTP and Rust layers through.
            self._collections.clear()
            reason = " ".join(str(error).split())[:200]
            if isinstance(self._location, str):
                raise UserError(f"Cannot use the Chroma server at {self._location}: {reason}") from error
            raise UserError(
                f"Cannot use the vector index {self._location or 'in memory'}: {reason}. No entry is lost: delete "
                "that folder while the app is closed, and it is rebuilt."
            ) from error

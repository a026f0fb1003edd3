"""The vector index of a memory bank: Chroma over sentence embeddings. Both load on first use."""

import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_DEFAULT_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
_BATCH = 1000


class Embedder(Protocol):
    name: str

    def load(self, progress: Callable[[str], None] | None = None) -> None:
        """Get ready now rather than on first use."""

    def embed(self, texts: Sequence[str]) -> list[list[float]]: ...


class SentenceEmbedder:
    """A sentence-transformers model, on the CPU so that a GPU is left to the language model."""

    def __init__(self, name: str = DEFAULT_EMBEDDER) -> None:
        self.name = name
        self._model: Any = None
        self._lock = threading.Lock()

    def load(self, progress: Callable[[str], None] | None = None) -> None:
        from agents.policy import hub, libraries

        with self._lock:
            if self._model is None:
                folder = hub.fetch(self.name, _DEFAULT_REVISION if self.name == DEFAULT_EMBEDDER else None, progress)
                with libraries.loading():
                    from sentence_transformers import SentenceTransformer

                    self._model = SentenceTransformer(str(folder), device="cpu", local_files_only=True)

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        self.load()
        vectors: list[list[float]] = self._model.encode(list(texts), show_progress_bar=False).tolist()
        return vectors


class VectorIndex:
    def __init__(self, folder: Path, embedder: Embedder) -> None:
        self._folder = folder
        self._embedder = embedder

    @cached_property
    def _collection(self) -> Any:
        import chromadb

        client = chromadb.PersistentClient(self._folder, chromadb.config.Settings(anonymized_telemetry=False))
        # Each embedder has its own collection, so vectors from two of them are never compared.
        name = "by-" + hashlib.sha256(self._embedder.name.encode()).hexdigest()[:16]
        return client.get_or_create_collection(
            name, configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )

    def update(self, scope: str, texts: Mapping[int, str]) -> None:
        """Make the index hold exactly these entries for a scope, embedding only those that it lacks."""
        indexed = {int(id) for id in self._collection.get(where={"scope": scope}, include=[])["ids"]}
        if gone := indexed - texts.keys():
            self._collection.delete(ids=[str(id) for id in gone])
        missing = sorted(texts.keys() - indexed)
        for start in range(0, len(missing), _BATCH):
            ids = missing[start : start + _BATCH]
            vectors = self._embedder.embed([texts[id] for id in ids])
            self._collection.upsert([str(id) for id in ids], vectors, [{"scope": scope}] * len(ids))

    def nearest(self, scope: str, text: str, count: int) -> list[tuple[int, float]]:
        """Entry ids with their cosine similarity, the nearest first."""
        found = self._collection.query(
            self._embedder.embed([text]), n_results=count, where={"scope": scope}, include=["distances"]
        )
        return [(int(id), 1 - distance) for id, distance in zip(found["ids"][0], found["distances"][0], strict=True)]

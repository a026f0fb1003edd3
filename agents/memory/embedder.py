"""Turns text into vectors. The model loads on first use."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from agents.errors import UserError

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_EMBEDDER_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"


class Embedder(Protocol):
    name: str

    def load(self, progress: Callable[[str], None] | None = None) -> None:
        """Get ready now rather than on first use."""

    def embed(self, texts: Sequence[str]) -> list[list[float]]: ...


class SentenceEmbedder:
    """A sentence-transformers model, on the CPU so that a GPU is left to the language model."""

    def __init__(self) -> None:
        self.name = os.environ.get("AGILE_EMBEDDER") or DEFAULT_EMBEDDER
        self.revision = DEFAULT_EMBEDDER_REVISION if self.name == DEFAULT_EMBEDDER else None
        self._model: Any = None
        self._lock = threading.Lock()

    def load(self, progress: Callable[[str], None] | None = None) -> None:
        from agents.models import hub, libraries

        with self._lock:
            if self._model is None:
                folder = hub.fetch(self.name, self.revision, progress)
                with libraries.loading():
                    from sentence_transformers import SentenceTransformer

                    try:
                        self._model = SentenceTransformer(str(folder), device="cpu", local_files_only=True)
                    except (OSError, ValueError) as error:
                        raise UserError(
                            f"Cannot load the embedder {self.name}, whose weights must all be safetensors: "
                            + str(error).partition("\n")[0]
                        ) from error

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        self.load()
        with self._lock:
            vectors: list[list[float]] = self._model.encode(list(texts), show_progress_bar=False).tolist()
        return vectors

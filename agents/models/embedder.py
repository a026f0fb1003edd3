"""Turns text into vectors. The model loads on first use."""

import contextlib
import hashlib
import json
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from agents.errors import UserError
from agents.files import cache_folder

if TYPE_CHECKING:
    import numpy as np

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_EMBEDDER_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"

_WORTH_STORING = 200
_models: dict[str, Any] = {}
_lock = threading.Lock()


class Embedder(Protocol):
    name: str

    def load(self, progress: Callable[[str], None] | None = None) -> None:
        """Get ready now rather than on first use."""

    def embed(self, texts: Sequence[str]) -> list[list[float]]: ...


class SentenceEmbedder:
    """A sentence-transformers model, on the CPU so that a GPU is left to the language model. It loads once."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name or os.environ.get("AGILE_EMBEDDER") or DEFAULT_EMBEDDER
        self.revision = DEFAULT_EMBEDDER_REVISION if self.name == DEFAULT_EMBEDDER else None

    def load(self, progress: Callable[[str], None] | None = None) -> None:
        from agents.models import hub, libraries

        with _lock:
            if self.name not in _models:
                folder = hub.fetch(self.name, self.revision, progress)
                with libraries.loading():
                    from sentence_transformers import SentenceTransformer

                    try:
                        _models[self.name] = SentenceTransformer(str(folder), device="cpu", local_files_only=True)
                    except (OSError, ValueError) as error:
                        raise UserError(
                            f"Cannot load the embedder {self.name}, whose weights must all be safetensors: "
                            + str(error).partition("\n")[0]
                        ) from error

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        self.load()
        with _lock:
            vectors: list[list[float]] = _models[self.name].encode(list(texts), show_progress_bar=False).tolist()
        return vectors


_RECENT_TEXTS = 50_000
_recent: "weakref.WeakKeyDictionary[Embedder, dict[str, np.ndarray]]" = weakref.WeakKeyDictionary()


def unit_vectors(embedder: Embedder, texts: Sequence[str]) -> "np.ndarray":
    """A row of length 1 for each text, so that a product of two is a cosine. Recent texts are not embedded again."""
    import numpy as np

    if len(known := _recent.setdefault(embedder, {})) > _RECENT_TEXTS:
        known = _recent[embedder] = {}
    if new := [text for text in dict.fromkeys(texts) if text not in known]:
        vectors = np.array(embedder.embed(new), dtype=np.float32)
        known.update(zip(new, vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9), strict=True))
    return np.array([known[text] for text in texts])


def stored_vectors(embedder: Embedder, texts: Sequence[str]) -> "np.ndarray":
    """As `unit_vectors`. Those of many texts are kept in the cache folder, for the next process."""
    import numpy as np

    if len(texts) < _WORTH_STORING:
        return unit_vectors(embedder, texts)
    file = (
        cache_folder() / "vectors" / f"{hashlib.sha256(json.dumps([embedder.name, *texts]).encode()).hexdigest()}.npy"
    )
    with contextlib.suppress(OSError, ValueError, EOFError):
        _recent.setdefault(embedder, {}).update(zip(texts, stored := np.load(file), strict=True))
        return np.asarray(stored)
    vectors = unit_vectors(embedder, texts)
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(file, vectors)
    return vectors

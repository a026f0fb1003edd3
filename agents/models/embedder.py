"""Turns text into vectors. The model loads on first use."""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from agents import cache
from agents.errors import UserError

if TYPE_CHECKING:
    import numpy as np

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_EMBEDDER_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"

_WORTH_STORING = 100
_STORED_AT_ONCE = 512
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
    """As `unit_vectors`, but of many texts only those are embedded whose vectors are not yet in the cache folder."""
    import numpy as np

    if len(texts) < _WORTH_STORING:
        return unit_vectors(embedder, texts)
    keys = {text: cache.key(embedder.name, text) for text in texts}
    stored = cache.read("vectors", keys.values())
    vectors = {text: np.frombuffer(stored[key], dtype=np.float32) for text, key in keys.items() if key in stored}
    new = sorted((text for text in keys if text not in vectors), key=len)  # Texts of one length need no padding.
    for start in range(0, len(new), _STORED_AT_ONCE):
        batch = new[start : start + _STORED_AT_ONCE]
        vectors.update(zip(batch, unit_vectors(embedder, batch), strict=True))
        cache.write("vectors", {keys[text]: vectors[text].tobytes() for text in batch})
    _recent.setdefault(embedder, {}).update(vectors)
    return np.array([vectors[text] for text in texts])

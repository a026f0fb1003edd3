"""Contexts that share one of transformers' caches, and a test of what a model's cache can do."""

from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from agents.models.devices import is_out_of_memory, upload

if TYPE_CHECKING:
    from agents.models.plain.model import PlainModel

Ids = tuple[int, ...]


class CacheSupport(IntEnum):
    NONE = 0
    ONE_TOKEN = 1
    """A batch that was padded on the left can be reordered, and go on a token at a time, as in `generate`."""
    SEVERAL_TOKENS = 2
    """It can go on by several in one pass, which some recurrent layers cannot."""


class CachedBatch:
    """The contexts are padded on the left, and then all grow by the same number of tokens in each pass."""

    def __init__(self, model: "PlainModel") -> None:
        self._model = model
        self.forget()

    def forget(self) -> None:
        self.contexts: list[Ids] = []
        self._cache: Any = None
        self._width = 0

    def read(self, pieces: Sequence[Ids]) -> Tensor:
        """Add a piece to each context, and return the logits after each. Only the first pieces may differ in length."""
        model, count = self._model, max(map(len, pieces))
        contexts = [past + new for past, new in zip(self.contexts or [()] * len(pieces), pieces, strict=True)]
        cache, width = self._cache, self._width + count
        self.forget()  # A pass that fails leaves the cache half written.
        padding = upload([width - len(each) for each in contexts], model.device)
        positions = torch.arange(width, device=model.device) - padding[:, None]
        inputs = {
            "input_ids": upload([each[:1] * (count - len(each)) + each for each in pieces], model.device),
            "attention_mask": (positions >= 0).long(),
            model.cache_argument: cache,
        }
        if "position_ids" in model.arguments:
            inputs["position_ids"] = positions[:, -count:].clamp(min=0)
        ends = torch.arange(1, len(pieces) + 1, device=model.device) * count - 1
        logits, _, self._cache = model.run(ends, use_cache=True, **inputs)
        self.contexts, self._width = contexts, width
        return logits

    def select(self, rows: Sequence[int]) -> None:
        """Keep these contexts, in this order. One may be named several times."""
        if list(rows) != list(range(len(self.contexts))):
            self._cache.reorder_cache(upload(rows, self._model.device))
            self.contexts = [self.contexts[row] for row in rows]


def cache_support(model: "PlainModel") -> CacheSupport:
    """Try the cache on a few tokens, against whole passes. What fails or disagrees is not used, which costs time."""
    text = model.encode("You are in a room. Looking around, you see a desk, a shelf and a bed. " * 2)
    long, short = text[:14], text[3:12]
    expected = [model.forward([ids], [(0, len(ids) - back) for back in (5, 4, 1)])[0] for ids in (short, long, short)]
    wanted = torch.stack(expected, 1).float().log_softmax(-1)
    tolerance = (1e-4 if expected[0].dtype == torch.float32 else 0.05) * wanted.std()
    batch, support = CachedBatch(model), CacheSupport.NONE

    def agrees(logits: Tensor, stage: int) -> bool:
        return bool((logits.float().log_softmax(-1) - wanted[stage]).square().mean().sqrt() <= tolerance)

    try:
        first = batch.read([long[:-4], short[:-4]])[[1, 0, 1]]
        batch.select([1, 0, 1])
        if agrees(first, 0) and agrees(batch.read([ids[-4:-3] for ids in (short, long, short)]), 1):
            support = CacheSupport.ONE_TOKEN
            if agrees(batch.read([ids[-3:] for ids in (short, long, short)]), 2):
                support = CacheSupport.SEVERAL_TOKENS
    except Exception as error:  # Each architecture refuses in its own way.
        if is_out_of_memory(error):
            raise
    return support

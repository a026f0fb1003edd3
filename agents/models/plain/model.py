"""A model that transformers computes, with its own masks, cache and handling of logits."""

import inspect
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.episode import ModelSpec
from agents.models.devices import upload
from agents.models.model import Decoding, LanguageModel, Place
from agents.models.plain.batch import CachedBatch, cache_support
from agents.models.plain.decoding import PlainDecoding

_CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params")


class PlainModel(LanguageModel):
    """Its outputs are logits."""

    shares_prefixes = False

    def __init__(self, spec: ModelSpec, network: Any, tokenizer: Any) -> None:
        super().__init__(spec, network, tokenizer)
        self._inner = network.get_base_model() if hasattr(network, "peft_config") else network
        self.context_limit = _context_limit(self._inner.config.get_text_config())
        self.arguments = inspect.signature(self._inner.forward).parameters.keys()
        self.cache_argument = next((name for name in _CACHE_ARGUMENTS if name in self.arguments), "")
        self.kept: weakref.WeakSet[CachedBatch] = weakref.WeakSet()
        """The caches that episodes hold between their turns."""
        self._passing = threading.Lock()
        with torch.no_grad():
            self.cache_support = cache_support(self)

    def decoding(self, interrupt: Callable[[], None]) -> Decoding:
        return PlainDecoding(self, interrupt)

    def forward(
        self, sequences: Sequence[Sequence[int]], outputs_at: Sequence[Place], states_at: Sequence[Place] = ()
    ) -> tuple[Tensor, Tensor]:
        """Equal sequences are computed once. The others are padded on the right, where no real token looks."""
        rows = {ids: row for row, ids in enumerate(dict.fromkeys(map(tuple, sequences)))}
        width, row_of = max(map(len, rows)), [rows[tuple(ids)] for ids in sequences]
        ids = upload([[*each, *each[-1:] * (width - len(each))] for each in rows], self.device)
        mask = upload([[1] * len(each) + [0] * (width - len(each)) for each in rows], self.device)
        logits_at, hidden_at = (
            upload([row_of[sequence] * width + position for sequence, position in places], self.device)
            for places in (outputs_at, states_at)
        )
        logits, hidden, _ = self.run(logits_at, input_ids=ids, attention_mask=mask, use_cache=False)
        return logits, hidden.index_select(0, hidden_at)

    def run(self, logits_at: Tensor, **inputs: Any) -> tuple[Tensor, Tensor, Any]:
        """The network's own forward pass, whose output layer is given only the tokens that are wanted.

        Args:
            logits_at: Their indices among the batch's tokens, counted row after row.

        Returns:
            Their logits, after whatever scaling or capping the model does; the last layer's state for every token; and
            the cache.
        """
        states: list[Tensor] = []

        def select(head: torch.nn.Module, arguments: tuple[Tensor, ...]) -> Tensor:
            states.append(arguments[0].flatten(0, -2))
            return states[0].index_select(0, logits_at)[None]

        with self._passing, self._inner.get_output_embeddings().register_forward_pre_hook(select):
            output = self._inner(**inputs)
        return output.logits[0], states[0], output.get(self.cache_argument)

    def release_cache(self) -> bool:
        with self.sampling:
            batches = list(self.kept)
            for batch in batches:
                batch.forget()
            self.kept.clear()
        return bool(batches)

    def _logits(self, outputs: Tensor, tokens: np.ndarray | None) -> Tensor:
        if tokens is None:
            return outputs.float()
        columns = upload(tokens, self.device)
        return outputs.gather(1, columns.clamp(min=0)).float().masked_fill(columns < 0, -torch.inf)


def _context_limit(config: Any) -> int:
    """LongRoPE's is its original length: once the longest row passes that, the whole batch is rotated differently."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return int(rope["original_max_position_embeddings"])
    limit = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None) or 0
    return limit if limit > 0 else sys.maxsize

"""A pass of the sampler: new tokens after each of several cached prefixes."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from agents.models.devices import upload
from agents.models.packed.attention import MASK_ALIGNMENT, Attend, Row, attend_causally, causal_mask, heads_first
from agents.models.packed.cache import Cache, Piece

_LONG = 256  # A prompt of more tokens, read by itself, is spared a mask that grows with their square.
_CHEAP_COPY_BYTES = 16_000_000  # On a CPU. A larger copy no longer fits in the processor's cache.


class Extension:
    """Once it has been run, `prefixes` are the longer ones."""

    def __init__(self, cache: Cache, pieces: Sequence[Piece]) -> None:
        self._cache = cache
        self.prefixes = cache.extend(pieces)
        self.ids = [token for _, new in pieces for token in new]
        self._counts = [len(new) for _, new in pieces]
        self._positions = [len(past.ids) + offset for past, new in pieces for offset in range(len(new))]
        self._starts = [prefix.stretch.start for prefix in self.prefixes]
        self._lengths = [len(prefix.ids) for prefix in self.prefixes]

    def row(self, device: torch.device, dtype: torch.dtype) -> Row:
        slots = np.repeat(self._starts, self._counts) + self._positions
        ids, positions, written = upload([self.ids, self._positions, slots], device)
        if self._gathers(device):
            return Row(ids, positions, self._at_once(written, positions, dtype))
        return Row(ids, positions, self._in_turn(written, dtype))

    def _gathers(self, device: torch.device) -> bool:
        """Whether copying all episodes' keys together costs less than an attention call for each."""
        episodes = len(self._counts)
        if device.type != "cpu":
            return episodes > 1 or len(self.ids) <= _LONG
        copied = episodes * max(self._lengths) * self._cache.layers[0][0].nbytes
        return 1 < episodes == len(self.ids) and copied <= _CHEAP_COPY_BYTES

    def _in_turn(self, slots: Tensor, dtype: torch.dtype) -> Attend:
        """A call for each episode, which reads its keys and values where they lie."""
        spans = list(zip(self._starts, self._lengths, strict=True))
        masks = [causal_mask(*each, slots.device) for each in zip(self._counts, self._lengths, strict=True)]

        def attend(layer: int, queries: Tensor, pairs: Tensor, scale: float | None) -> Tensor:
            keys, values = heads_first(self._cache.layers[layer].index_copy_(0, slots, pairs.to(dtype))).chunk(2, 1)
            parts = heads_first(queries.to(dtype)).split(self._counts, 2)
            outputs = [
                attend_causally(part, keys.narrow(2, *span), values.narrow(2, *span), mask, scale)
                for part, span, mask in zip(parts, spans, masks, strict=True)
            ]
            return torch.cat(outputs, 2)[0].transpose(0, 1)

        return attend

    def _at_once(self, slots: Tensor, positions: Tensor, dtype: torch.dtype) -> Attend:
        """One call for all episodes. Each is padded, by repeating its last query and its last key.

        The query heads that share a key head are passed as more queries, so that no key is repeated for them.
        """
        device, episodes, most = slots.device, len(self._counts), max(self._counts)
        firsts = np.cumsum(self._counts) - self._counts
        padded = upload(np.minimum(np.arange(most), np.array(self._counts)[:, None] - 1) + firsts[:, None], device)
        unpadded = upload(np.flatnonzero(np.arange(most) < np.array(self._counts)[:, None]), device)
        starts, lengths = upload([self._starts, self._lengths], device)[..., None]
        columns = torch.arange(max(self._lengths) + -max(self._lengths) % MASK_ALIGNMENT, device=device)
        read = (starts + torch.minimum(columns, lengths - 1)).flatten()

        @functools.cache
        def mask(group: int) -> Tensor:
            hidden = columns > positions[padded].repeat_interleave(group, 1)[:, None, :, None]
            return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)

        def attend(layer: int, queries: Tensor, pairs: Tensor, scale: float | None) -> Tensor:
            cached = self._cache.layers[layer].index_copy_(0, slots, pairs.to(dtype))
            keys, values = cached.index_select(0, read).unflatten(0, (episodes, -1)).transpose(1, 2).chunk(2, 1)
            rows = queries.to(dtype) if most == 1 else queries.to(dtype).index_select(0, padded.flatten())
            rows = rows.view(episodes, most, keys.shape[1], -1, rows.shape[-1]).transpose(1, 2)
            found: Tensor = scaled_dot_product_attention(
                rows.flatten(2, 3), keys, values, mask(rows.shape[3]), scale=scale
            )
            found = found.unflatten(2, (most, -1)).transpose(1, 2).reshape(-1, *queries.shape[1:])
            return found if most == 1 else found.index_select(0, unpadded)

        return attend

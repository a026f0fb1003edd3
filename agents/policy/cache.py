"""Key-value caches for sampling. Tokens are appended in place, and a cache is copied only where episodes part."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from agents.policy.attention import attend_causally, causal_mask

_SPARE = 64


@dataclass(eq=False)
class Store:
    """Keys and values, as [layer, key or value, 1, head, token, feature], with room to grow. Never overwritten."""

    tensor: Tensor
    filled: int = 0


@dataclass(frozen=True, eq=False)
class Prefix:
    """Some tokens, whose keys and values begin a store. Episodes can share one."""

    ids: tuple[int, ...]
    store: Store


Piece = tuple[Prefix, tuple[int, ...]]


def _extended(past: Prefix, new: tuple[int, ...]) -> Prefix:
    store, start, end = past.store, len(past.ids), len(past.ids) + len(new)
    *shape, room, width = store.tensor.shape
    if store.filled != start or room < end:
        store = Store(store.tensor.new_empty(*shape, end + max(_SPARE, end // 8), width))
        store.tensor[..., :start, :] = past.store.tensor[..., :start, :]
    store.filled = end
    return Prefix(past.ids + new, store)


class Extension:
    """New tokens after each of several prefixes. Once it has been run, `prefixes` are the longer ones."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.ids = [token for _, new in pieces for token in new]
        self.positions = [len(past.ids) + offset for past, new in pieces for offset in range(len(new))]
        self.prefixes = [_extended(*piece) for piece in pieces]
        self.lengths = [len(new) for _, new in pieces]
        self._views = []
        for prefix, count in zip(self.prefixes, self.lengths, strict=True):
            seen = prefix.store.tensor[..., : len(prefix.ids), :]
            mask = causal_mask(count, len(prefix.ids), seen.device)
            self._views.append((seen[..., -count:, :].unbind(), seen[:, 0].unbind(), seen[:, 1].unbind(), mask))

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        torch._foreach_copy_(
            [views[0][layer] for views in self._views], torch.stack([key, value]).split_with_sizes(self.lengths, 3)
        )
        outputs = [
            attend_causally(part, keys[layer], values[layer], mask, scale)
            for part, (_, keys, values, mask) in zip(query.split_with_sizes(self.lengths, 2), self._views, strict=True)
        ]
        return torch.cat(outputs, dim=2)

"""Attention over many sequences packed into one row, so that no padding is ever computed.

The network hands queries, keys and values to the `layout` that came with the call,
which knows which tokens may see which.
"""

import itertools
from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

PACKED = "agile_packed"
_PART, _SHORT = 96, 768
_FLASH = torch.backends.cuda.is_flash_attention_available()


class Layout(Protocol):
    ids: list[int]
    positions: list[int]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor: ...


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, layout: Layout, **options: Any
) -> tuple[Tensor, None]:
    return layout.attend(module.layer_idx, query, key, value, options.get("scaling")).transpose(1, 2), None


AttentionInterface.register(PACKED, _attention)


def causal_mask(queries: int, keys: int, device: torch.device) -> Tensor | None:
    """For queries that are the last of their keys. None if they are one or all, which needs no mask."""
    return (
        torch.ones(queries, keys, dtype=torch.bool, device=device).tril(keys - queries) if 1 < queries < keys else None
    )


def attend_causally(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None) -> Tensor:
    # Of CUDA's fast kernels, only flash attention takes grouped heads, and it takes neither a mask nor fp32.
    grouped = query.is_cpu or (mask is None and query.dtype != torch.float32 and _FLASH)
    if not grouped:
        key, value = (each.repeat_interleave(query.shape[1] // key.shape[1], dim=1) for each in (key, value))
    causal = mask is None and query.shape[2] > 1
    return scaled_dot_product_attention(query, key, value, mask, is_causal=causal, scale=scale, enable_gqa=grouped)


class Tree:
    """For training: whole sequences, with each shared beginning computed once.

    `nodes[i][t]` is the place in the packed row of token t of sequence i. The tokens that a sequence adds are a branch,
    which attends to its own path alone, so the work does not grow with the square of the row.
    """

    def __init__(self, sequences: Sequence[Sequence[int]], device: torch.device) -> None:
        self.ids: list[int] = []
        self.positions: list[int] = []
        self.nodes: list[list[int]] = []
        children: dict[tuple[int, int], int] = {}
        branches: list[tuple[int, list[int]]] = []
        for sequence in sequences:
            path, before = [-1], len(self.ids)
            for position, token in enumerate(sequence):
                node = children.setdefault((path[-1], token), len(self.ids))
                if node == len(self.ids):
                    self.ids.append(token)
                    self.positions.append(position)
                path.append(node)
            self.nodes.append(path[1:])
            branches += _parts(len(self.ids) - before, path[1:], device)
        self._queries, self._keys = [count for count, _ in branches], [len(path) for _, path in branches]
        self._paths = torch.tensor([node for _, path in branches for node in path], device=device)
        self._masks = [causal_mask(count, len(path), device) for count, path in branches]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        keys, values = (
            each[0].transpose(0, 1).index_select(0, self._paths).transpose(0, 1)[None].split(self._keys, 2)
            for each in (key, value)
        )
        branches = zip(query.split(self._queries, 2), keys, values, self._masks, strict=True)
        return torch.cat([attend_causally(*branch, scale).transpose(1, 2) for branch in branches], 1).transpose(1, 2)


def _parts(count: int, path: list[int], device: torch.device) -> list[tuple[int, list[int]]]:
    """A branch of the last `count` nodes of a path. A CPU computes all that a short one masks, so that is cut up."""
    pieces = max(1, round(count / _PART)) if device.type == "cpu" and len(path) <= _SHORT else 1
    ends = [len(path) - count + count * number // pieces for number in range(pieces + 1)]
    return [(end - start, path[:end]) for start, end in itertools.pairwise(ends) if end > start]

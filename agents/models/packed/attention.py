"""Attention over many sequences packed into one row, so that no padding is ever computed.

The network hands queries, keys and values to the `Row` that came with the call, which knows which tokens may see which.
Queries are [token, head, feature]. *Pairs* are [token, the key heads and then the value heads, feature].
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from agents.models.devices import upload

PACKED = "agile_packed"
_PART, _SHORT = 96, 768
MASK_ALIGNMENT = 16  # CUDA's kernel copies, in every call, a mask whose rows are not a multiple of this apart.

Attend = Callable[[int, Tensor, Tensor, float | None], Tensor]
"""From a layer's number, its queries, its pairs and its scale, to what each query attends to."""


@dataclass(frozen=True)
class Row:
    """The input of one pass through the network, on its device."""

    ids: Tensor
    positions: Tensor
    attend: Attend


class Layout(Protocol):
    ids: list[int]

    def row(self, device: torch.device, dtype: torch.dtype) -> Row:
        """`dtype` is the one that attention is computed in."""


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, row: Row, **options: Any
) -> tuple[Tensor, None]:
    queries, pairs = (each[0].transpose(0, 1) for each in (query, torch.cat([key, value], 1)))
    return row.attend(module.layer_idx, queries, pairs, options.get("scaling")).to(query.dtype)[None], None


AttentionInterface.register(PACKED, _attention)


def heads_first(tensor: Tensor) -> Tensor:
    """From [token, head, feature] to PyTorch's [1, head, token, feature]."""
    return tensor.transpose(0, 1)[None]


def causal_mask(queries: int, keys: int, device: torch.device) -> Tensor | None:
    """For queries that are the last of their keys. None if they are one or all, which needs no mask."""
    return (
        torch.ones(queries, keys, dtype=torch.bool, device=device).tril(keys - queries) if 1 < queries < keys else None
    )


def attend_causally(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None) -> Tensor:
    """One sequence, with its heads first."""
    if not query.is_cpu:  # Elsewhere, the kernels that take a mask or fp32 do not take grouped heads.
        key, value = (each.repeat_interleave(query.shape[1] // key.shape[1], dim=1) for each in (key, value))
    causal = mask is None and query.shape[2] > 1
    return scaled_dot_product_attention(query, key, value, mask, is_causal=causal, scale=scale, enable_gqa=query.is_cpu)


class Tree:
    """For training: whole sequences, with each shared beginning computed once.

    `nodes[i][t]` is the place in the packed row of token t of sequence i. The tokens that a sequence adds are a branch,
    which attends to its own path alone.
    """

    def __init__(self, sequences: Sequence[Sequence[int]]) -> None:
        self.ids: list[int] = []
        self.nodes: list[list[int]] = []
        self._positions: list[int] = []
        self._added: list[int] = []
        children: dict[tuple[int, int], int] = {}
        for sequence in sequences:
            path, before = [-1], len(self.ids)
            for position, token in enumerate(sequence):
                node = children.setdefault((path[-1], token), len(self.ids))
                if node == len(self.ids):
                    self.ids.append(token)
                    self._positions.append(position)
                path.append(node)
            self.nodes.append(path[1:])
            self._added.append(len(self.ids) - before)

    def row(self, device: torch.device, dtype: torch.dtype) -> Row:
        ids, positions = upload([self.ids, self._positions], device)
        return Row(ids, positions, self._by_branch() if device.type == "cpu" else self._at_once(device, dtype))

    def _by_branch(self) -> Attend:
        """A call for each branch, so that the work does not grow with the square of the row."""
        branches = [part for each in zip(self._added, self.nodes, strict=True) for part in _parts(*each)]
        counts, lengths = [count for count, _ in branches], [len(path) for _, path in branches]
        paths = torch.tensor([node for _, path in branches for node in path])
        masks = [causal_mask(count, len(path), paths.device) for count, path in branches]

        def attend(layer: int, queries: Tensor, pairs: Tensor, scale: float | None) -> Tensor:
            keys, values = (heads_first(each.index_select(0, paths)).split(lengths, 2) for each in pairs.chunk(2, 1))
            parts = zip(heads_first(queries).split(counts, 2), keys, values, masks, strict=True)
            return torch.cat([attend_causally(*part, scale)[0].transpose(0, 1) for part in parts])

        return attend

    def _at_once(self, device: torch.device, dtype: torch.dtype) -> Attend:
        """One call for the row, since on a GPU a call costs more than the pairs that a mask hides."""
        mask = None if len(self.ids) == max(map(len, self.nodes)) else self._mask(device, dtype)

        def attend(layer: int, queries: Tensor, pairs: Tensor, scale: float | None) -> Tensor:
            keys, values = heads_first(pairs.to(dtype)).chunk(2, 1)
            return attend_causally(heads_first(queries.to(dtype)), keys, values, mask, scale)[0].transpose(0, 1)

        return attend

    def _mask(self, device: torch.device, dtype: torch.dtype) -> Tensor:
        """0 where the column's node is on the path to the row's node, and minus infinity elsewhere."""
        size = len(self.ids)
        owners = [number for number, count in enumerate(self._added) for _ in range(count)]
        cells = [number * size + node for number, path in enumerate(self.nodes) for node in path]
        on_path = torch.zeros(len(self.nodes) * size, dtype=torch.bool, device=device)
        on_path = on_path.index_fill_(0, upload(cells, device), True).view(-1, size)
        mask = torch.zeros(size, size + -size % MASK_ALIGNMENT, dtype=dtype, device=device)[:, :size]
        return mask.masked_fill_(~on_path[upload(owners, device)].tril_(), -torch.inf)


def _parts(count: int, path: list[int]) -> list[tuple[int, list[int]]]:
    """A branch of the last `count` nodes of a path. A CPU computes all that a short one masks, so that is cut up."""
    pieces = max(1, round(count / _PART)) if len(path) <= _SHORT else 1
    ends = [len(path) - count + count * number // pieces for number in range(pieces + 1)]
    return [(end - start, path[:end]) for start, end in itertools.pairwise(ends) if end > start]

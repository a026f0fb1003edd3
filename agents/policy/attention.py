"""Attention over many sequences packed into one row, so that no padding is ever computed.

A transformers model runs everything else itself. It hands queries, keys and values to the `layout` that came with
the call, which knows which tokens may see which.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

PACKED = "agile_packed"


class Layout(Protocol):
    ids: list[int]
    positions: list[int]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor: ...


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, layout: Layout, **options: Any
) -> tuple[Tensor, None]:
    return layout.attend(module.layer_idx, query, key, value, options.get("scaling")).transpose(1, 2), None


AttentionInterface.register(PACKED, _attention)


@dataclass(eq=False)
class Prefix:
    """The keys and values of some tokens, by layer. Never changed once filled, so episodes can share one."""

    ids: tuple[int, ...] = ()
    layers: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)
    device: torch.device | None = None


Piece = tuple[Prefix, tuple[int, ...]]


class Extension:
    """For sampling: new tokens after each of several prefixes. Running it fills `prefixes` with the longer ones."""

    def __init__(self, pieces: Sequence[Piece], device: torch.device) -> None:
        self.ids = [token for _, new in pieces for token in new]
        self.positions = [len(past.ids) + offset for past, new in pieces for offset in range(len(new))]
        self.prefixes = [Prefix(past.ids + new, device=device) for past, new in pieces]
        self.lengths = [len(new) for _, new in pieces]
        self._pasts = [past for past, _ in pieces]
        self._masks = [
            torch.ones(len(new), len(past.ids) + len(new), dtype=torch.bool, device=device).tril(len(past.ids))
            if len(new) > 1
            else None  # One token sees everything, and CUDA's fastest kernel takes no mask.
            for past, new in pieces
        ]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        outputs = []
        parts = (tensor.split(self.lengths, dim=2) for tensor in (query, key, value))
        for past, prefix, mask, q, k, v in zip(self._pasts, self.prefixes, self._masks, *parts, strict=True):
            if past.ids:
                k, v = (torch.cat(pair, dim=2) for pair in zip(past.layers[layer], (k, v), strict=True))
            prefix.layers[layer] = k, v
            outputs.append(scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True))
        return torch.cat(outputs, dim=2)


class Tree:
    """For training: whole sequences, with each shared beginning computed once.

    `nodes[i][t]` is the place in the packed row of token t of sequence i.
    """

    def __init__(self, sequences: Sequence[Sequence[int]], device: torch.device) -> None:
        self.ids: list[int] = []
        self.positions: list[int] = []
        self.nodes: list[list[int]] = []
        children: dict[tuple[int, int], int] = {}
        for sequence in sequences:
            path = [-1]
            for position, token in enumerate(sequence):
                node = children.setdefault((path[-1], token), len(self.ids))
                if node == len(self.ids):
                    self.ids.append(token)
                    self.positions.append(position)
                path.append(node)
            self.nodes.append(path[1:])
        self._mask = None
        if len(self.ids) > max(map(len, sequences)):  # A single chain needs no mask, and is faster without.
            mask = torch.zeros(len(self.ids), len(self.ids), dtype=torch.bool)
            for path_nodes in map(torch.tensor, self.nodes):
                mask[path_nodes[:, None], path_nodes] = True
            self._mask = mask.tril().to(device)  # Of two nodes on one path, the earlier has the lower number.

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        key, value = (tensor.repeat_interleave(query.shape[1] // key.shape[1], dim=1) for tensor in (key, value))
        return scaled_dot_product_attention(query, key, value, self._mask, is_causal=self._mask is None, scale=scale)

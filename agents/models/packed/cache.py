"""The key-value cache of all a model's episodes: one tensor for each layer, in which each context has a stretch.

Tokens are appended in place, and a stretch is copied only where episodes part. New stretches go after the last one.
When the end is reached, those still in use are moved together, into larger or smaller tensors if need be.
"""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from agents.models.devices import require_room, upload

_SPARE = 64
_FEWEST_SLOTS = 2048
_HEADROOM = 1.4


@dataclass(eq=False)
class Stretch:
    """Consecutive slots of a cache. It is given up when no Prefix refers to it any more."""

    start: int = 0
    room: int = 0
    filled: int = 0


@dataclass(frozen=True, eq=False)
class Prefix:
    """Some tokens, whose keys and values begin a stretch. Episodes can share one."""

    ids: tuple[int, ...]
    stretch: Stretch


NO_PREFIX = Prefix((), Stretch())
Piece = tuple[Prefix, tuple[int, ...]]
"""What has been read, and the tokens to read after it."""
_Move = tuple[int, int, int]
"""From which slot, to which, and how many."""


class Cache:
    def __init__(self, layers: int, heads: int, width: int, dtype: torch.dtype, device: torch.device) -> None:
        """`heads` is the number of key heads, and `width` the features of one."""
        self.layers = [torch.empty(0, 2 * heads, width, dtype=dtype, device=device) for _ in range(layers)]
        """[slot, the key heads and then the value heads, feature]"""
        self._device = device
        self._stretches: weakref.WeakSet[Stretch] = weakref.WeakSet()
        self._end = 0

    def holds(self, prefix: Prefix) -> bool:
        return prefix.stretch in self._stretches

    def clear(self) -> None:
        """Forget every context, and free the memory."""
        self.layers = [layer.new_empty(0, *layer.shape[1:]) for layer in self.layers]
        self._stretches, self._end = weakref.WeakSet(), 0

    def extend(self, pieces: Sequence[Piece]) -> list[Prefix]:
        """Each piece as one prefix, with slots for its new tokens. The pass that reads them fills those."""
        prefixes, forks, rooms = [], [], {}
        for past, new in pieces:
            stretch, end = past.stretch, len(past.ids) + len(new)
            if not past.ids or stretch.filled != len(past.ids):
                stretch = Stretch()
                forks.append((past, stretch))
            if stretch.room < end:
                rooms[stretch] = end + max(_SPARE, end // 8)
            stretch.filled = end
            prefixes.append(Prefix(past.ids + new, stretch))
        if rooms:
            try:
                self._place(rooms)
                self._copy([(past.stretch.start, fork.start, len(past.ids)) for past, fork in forks])
            except BaseException:  # Some layers would have moved and others not.
                self.clear()
                raise
        return prefixes

    def _place(self, rooms: dict[Stretch, int]) -> None:
        """Give stretches the room that they need, keeping what they hold."""
        slots = len(self.layers[0])
        everything = {each: each.room for each in sorted(self._stretches, key=lambda each: each.start)} | rooms
        needed = sum(everything.values())
        wanted = max(_FEWEST_SLOTS, int(needed * _HEADROOM))
        oversized = slots > 4 * wanted
        if oversized or self._end + sum(rooms.values()) > slots:
            rooms, self._end = everything, 0
            slots = wanted if oversized or needed > 0.85 * slots else slots
        moves = []
        for stretch, room in rooms.items():
            moves.append((stretch.start, self._end, min(stretch.filled, stretch.room)))
            stretch.start, stretch.room = self._end, room
            self._end += room
            self._stretches.add(stretch)
        self._copy(moves, slots)

    def _copy(self, moves: Sequence[_Move], slots: int | None = None) -> None:
        """With another number of `slots`, into new tensors. They are made one by one, to keep the peak low."""
        resizing = slots not in (None, len(self.layers[0]))
        if not (resizing or any(count for _, _, count in moves)):
            return
        if slots and resizing:
            slot_bytes = sum(layer.shape[1:].numel() * layer.itemsize for layer in self.layers)
            require_room(self._device, (slots - len(self.layers[0])) * slot_bytes)
        table = np.concatenate([np.array([[old], [new]]) + np.arange(count) for old, new, count in moves], axis=1)
        sources, targets = upload(table, self._device)
        for number, layer in enumerate(self.layers):
            if slots and resizing:
                self.layers[number] = layer.new_empty(slots, *layer.shape[1:])
            self.layers[number].index_copy_(0, targets, layer.index_select(0, sources))

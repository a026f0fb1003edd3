"""Rounds weights to NF4 on a CPU, to the same codes as bitsandbytes.

Its own code works on a whole matrix at once. That is slow, and leaves more freed memory resident than the packed model
takes. Here a strip that fits in the processor's cache is done at a time.
"""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor

_STRIP_BLOCKS = 1024


@contextlib.contextmanager
def quantising_in_strips() -> Iterator[None]:
    """Inside this, bitsandbytes has `_quantise` as its CPU kernel. Only NF4 may be asked for."""
    library = torch.library.Library("bitsandbytes", "IMPL")
    library.impl("quantize_4bit", _quantise, "CPU")
    try:
        yield
    finally:
        del library  # PyTorch removes a library's kernels with it.


def _quantise(weight: Tensor, block: int, kind: str, storage: torch.dtype) -> tuple[Tensor, Tensor]:
    """The codes, two in a byte, and each block's largest magnitude. A code counts the midpoints below its weight."""
    from bitsandbytes.functional import get_4bit_type

    assert kind == "nf4" and storage == torch.uint8
    levels = get_4bit_type(kind, "cpu")
    midpoints = ((levels[:-1] + levels[1:]) / 2).tolist()
    flat, missing = weight.detach().flatten(), -weight.numel() % block
    blocks = (torch.nn.functional.pad(flat, (0, missing)) if missing else flat).view(-1, block)
    packed, absmax = torch.empty(len(blocks), block // 2, dtype=storage), torch.empty(len(blocks))
    strips = (each.split(_STRIP_BLOCKS) for each in (blocks, packed, absmax))
    for values, pairs, largest in zip(*strips, strict=True):
        largest.copy_(values.abs().amax(1))
        scaled = values.float() * largest.clamp(min=1e-38).reciprocal()[:, None]
        codes, above = torch.zeros_like(scaled), torch.empty_like(scaled)
        for midpoint in midpoints:
            codes += torch.gt(scaled, midpoint, out=above)
        pairs.copy_(torch.add(codes[:, 1::2], codes[:, ::2], alpha=16))
    return packed.view(-1, 1)[: (weight.numel() + 1) // 2], absmax

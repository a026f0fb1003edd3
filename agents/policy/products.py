"""Matrix products with frozen weights, by the fastest kernels that a CPU has.

PyTorch sends fp32 products to MKL, which on AMD's processors is half as fast as the oneDNN that it also ships.
"""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from agents.errors import unknown

PRECISION_VARIABLE = "AGILE_PRECISION"
_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
_USUAL_ROWS = 64
_FEWEST_WEIGHTS = 100_000  # In a smaller matrix, oneDNN's call costs more than it saves.
_BF16_FROM = 20_000_000


def product_dtype(parameters: int) -> torch.dtype:
    """bf16 where the processor computes in it, and the model is large enough to gain."""
    choices = {"auto": None, "fp32": torch.float32, "bf16": torch.bfloat16}
    if (wanted := os.environ.get(PRECISION_VARIABLE) or "auto") not in choices:
        raise unknown(PRECISION_VARIABLE, wanted, choices)
    native = _ONEDNN and torch.cpu._is_avx512_bf16_supported() and parameters >= _BF16_FROM
    return choices[wanted] or (torch.bfloat16 if native else torch.float32)


def _suits_onednn(weight: Tensor) -> bool:
    supported = weight.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported() if _ONEDNN else False
    return bool(supported) and weight.is_cpu and weight.numel() >= _FEWEST_WEIGHTS


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """rows @ weight.T + bias, with no gradient."""
    return kernel_for(weight)(rows, weight, bias)


def kernel_for(weight: Tensor) -> Callable[..., Tensor]:
    return _onednn if weight.is_mkldnn or _suits_onednn(weight) else torch.nn.functional.linear


def _onednn(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")
    return result


def packed(weight: Tensor) -> Tensor:
    """A copy in the kernels' own layout, which is up to twice as fast for a few rows. It serves `product` alone."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS) if _suits_onednn(weight) else weight


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor) -> Tensor:
        context.weight = weight
        return product(rows, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return product(gradient.contiguous(), context.weight.T), None


def frozen_product(rows: Tensor, weight: Tensor) -> Tensor:
    """rows @ weight.T, with a gradient for the rows."""
    result: Tensor = _Frozen.apply(rows, weight.detach())  # type: ignore[no-untyped-call]
    return result

"""The frozen weights of linear layers that read the same input, joined into one matrix: float, 4-bit or 8-bit."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from agents.models.packed.matmul import in_fp16, kernel_for, packed, product, product_dtype

_STRIP_WEIGHTS = 2**22


class FrozenWeight(Protocol):
    def forward(self, rows: Tensor) -> Tensor:
        """rows @ W.T + bias."""

    def backward(self, gradient: Tensor) -> Tensor:
        """gradient @ W, which is the gradient of the rows."""


def can_join(layer: Any) -> bool:
    """Whether `join` takes this layer. 4-bit blocks must end where the layer does."""
    from bitsandbytes.nn.modules import Linear4bit, Linear8bitLt

    if type(layer) is Linear4bit:
        state: Any = getattr(layer.weight, "quant_state", None)
        return not state.nested and state.shape.numel() % state.blocksize == 0
    return type(layer) in (torch.nn.Linear, Linear8bitLt)


def join(layers: Sequence[Any], stored: torch.dtype, trained: bool, roomy: bool) -> FrozenWeight:
    """Move the layers' weights into one matrix, in `stored` unless they are quantised. The layers are left empty.

    `trained` says whether a backward pass will be needed, and `roomy` whether a second copy for it is affordable.
    """
    weights = [layer.weight for layer in layers]
    dtype = product_dtype(stored, weights[0].is_cpu)
    bias = None if layers[0].bias is None else torch.cat([layer.bias.detach().to(dtype) for layer in layers])
    joined: FrozenWeight
    if weights[0].dtype == torch.uint8:
        joined = _FourBit(weights, bias)
    elif weights[0].dtype == torch.int8:
        joined = _EightBit(weights, bias, dtype)
    elif stored != dtype:
        joined = _Half(torch.cat([each.detach() for each in weights]), bias, trained)
    else:
        joined = _Float(torch.cat([each.detach().to(dtype) for each in weights]), bias, trained, roomy)
    for layer in layers:
        layer.weight = torch.nn.Parameter(torch.empty(0, device=layer.weight.device), requires_grad=False)
    return joined


class _Float:
    def __init__(self, weight: Tensor, bias: Tensor | None, trained: bool, roomy: bool) -> None:
        self._product, self._bias = kernel_for(weight), bias
        self._forward_weight = packed(weight) if roomy or not trained else weight
        self._backward_weight = weight.T if trained else None

    def forward(self, rows: Tensor) -> Tensor:
        return self._product(rows, self._forward_weight, self._bias)

    def backward(self, gradient: Tensor) -> Tensor:
        return self._product(gradient, self._backward_weight)


class _Half:
    def __init__(self, weight: Tensor, bias: Tensor | None, trained: bool) -> None:
        self._forward = in_fp16(weight, bias)
        self._backward = in_fp16(weight.T) if trained else None

    def forward(self, rows: Tensor) -> Tensor:
        return self._forward(rows)

    def backward(self, gradient: Tensor) -> Tensor:
        assert self._backward
        return self._backward(gradient)


class _Quantised(ABC):
    """A matrix that is expanded for each product. A CPU does so a strip of rows at a time, which stays in its cache."""

    _shape: tuple[int, int]

    @abstractmethod
    def _expanded(self, dtype: torch.dtype, part: slice) -> Tensor:
        """Some rows of the matrix, as floats."""

    def _strips(self, other: Tensor) -> list[slice]:
        """Each is a multiple of 64 rows, and so begins where a 4-bit block does."""
        rows, width = self._shape
        step = 64 * max(1, _STRIP_WEIGHTS // (64 * width)) if other.is_cpu else rows
        return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]

    def _times_transpose(self, rows: Tensor) -> Tensor:
        parts = [product(rows, self._expanded(rows.dtype, part)) for part in self._strips(rows)]
        return torch.cat(parts, 1) if parts[1:] else parts[0]

    def _times(self, gradient: Tensor) -> Tensor:
        strips = self._strips(gradient)
        parts = (product(gradient[:, part].contiguous(), self._expanded(gradient.dtype, part).T) for part in strips)
        if not strips[1:]:
            return next(parts)
        return functools.reduce(Tensor.add_, parts, next(parts).float()).to(gradient.dtype)


class _FourBit(_Quantised):
    def __init__(self, weights: Sequence[Any], bias: Tensor | None) -> None:
        states = [weight.quant_state for weight in weights]
        self._codes = torch.cat([weight.data.view(-1, 1) for weight in weights])
        self._absmax = torch.cat([state.absmax for state in states])
        self._shape = (sum(state.shape[0] for state in states), states[0].shape[1])
        self._blocks = states[0].blocksize, states[0].quant_type
        self._bias = bias

    def _expanded(self, dtype: torch.dtype, part: slice) -> Tensor:
        width, dequantize = self._shape[1], torch.ops.bitsandbytes.dequantize_4bit.default
        codes = self._codes[part.start * width // 2 : part.stop * width // 2]
        absmax = self._absmax[part.start * width // self._blocks[0] : part.stop * width // self._blocks[0]]
        weight: Tensor = dequantize(codes, absmax, *self._blocks, (part.stop - part.start, width), dtype)
        return weight

    def forward(self, rows: Tensor) -> Tensor:
        if rows.is_cpu:
            result = self._times_transpose(rows)
            return result if self._bias is None else result.add_(self._bias)
        gemm = torch.ops.bitsandbytes.gemm_4bit.default
        fused: Tensor = gemm(rows, self._codes, self._shape, self._absmax, *self._blocks, bias=self._bias)
        return fused

    def backward(self, gradient: Tensor) -> Tensor:
        return self._times(gradient)


class _EightBit(_Quantised):
    """Only the weights are rounded. LLM.int8 also rounds the inputs, which costs accuracy and keeps them in memory."""

    def __init__(self, weights: Sequence[Any], bias: Tensor | None, dtype: torch.dtype) -> None:
        self._codes = torch.cat([weight.data for weight in weights])
        self._scales = (torch.cat([weight.SCB for weight in weights]) / 127).to(dtype)
        self._shape, self._bias = (len(self._codes), self._codes.shape[1]), bias

    def _expanded(self, dtype: torch.dtype, part: slice) -> Tensor:
        return self._codes[part].to(dtype)

    def forward(self, rows: Tensor) -> Tensor:
        result = self._times_transpose(rows).mul_(self._scales)
        return result if self._bias is None else result.add_(self._bias)

    def backward(self, gradient: Tensor) -> Tensor:
        return self._times(gradient * self._scales)

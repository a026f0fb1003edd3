"""Matrix products with frozen weights, by the fastest kernels that the device has.

PyTorch sends fp32 products to MKL, which on AMD's processors is half as fast as the oneDNN that it also ships.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from agents.errors import UserError
from agents.models.devices import PRECISION_VARIABLE, wanted_precision

_X86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
_ONEDNN = _X86 and torch.backends.mkldnn.is_available()
_FBGEMM = _X86 and torch.backends.quantized.engine in ("x86", "fbgemm")
_USUAL_ROWS = 64
_FEWEST_WEIGHTS = 100_000  # In a smaller matrix, oneDNN's call costs more than it saves.
_16_BITS_FROM = 20_000_000


def weight_dtype(parameters: int) -> torch.dtype:
    """What a CPU keeps a model's frozen weights in. Decoding waits for memory, so 16 bits are twice as fast as 32."""
    wanted = wanted_precision()
    if wanted == torch.float16 and not _FBGEMM:
        raise UserError(f"This processor cannot keep weights in fp16. Set {PRECISION_VARIABLE} to auto, fp32 or bf16.")
    large = parameters >= _16_BITS_FROM
    if large and _ONEDNN and torch.cpu._is_avx512_bf16_supported():
        return wanted or torch.bfloat16
    return wanted or (torch.float16 if large and _FBGEMM else torch.float32)


def product_dtype(weights: torch.dtype, on_cpu: bool = True) -> torch.dtype:
    """On a CPU, fp16 is only a way to store weights. Each is widened as it is read."""
    return torch.float32 if weights == torch.float16 and on_cpu else weights


def in_fp16(weight: Tensor, bias: Tensor | None = None) -> Callable[[Tensor], Tensor]:
    """A function from fp32 rows to rows @ weight.T + bias, which keeps the weight in fp16."""
    kept = torch.ops.quantized.linear_prepack_fp16(weight.float().contiguous(), bias)
    return lambda rows: torch.ops.quantized.linear_dynamic_fp16.default(rows, kept)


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


class Head:
    """The output layer. Logits are fp32, as bf16 rounds one of 20 by up to 0.06."""

    def __init__(self, weight: Tensor, stored: torch.dtype) -> None:
        """`stored` is the dtype of the model's other weights."""
        self.weight = weight.detach()
        self._halved = weight.is_cpu and _FBGEMM and stored != torch.float32

    @functools.cached_property
    def project(self) -> Callable[[Tensor], Tensor]:
        """It is made for the first free text, since a choice reads only a few rows of the weight."""
        if self._halved:
            return in_fp16(self.weight)
        if self.weight.dtype == torch.float32:
            return functools.partial(product, weight=self.weight)
        return functools.partial(torch.mm, mat2=self.weight.T, out_dtype=torch.float32)

    def __call__(self, rows: Tensor) -> Tensor:
        """The logits of the whole vocabulary, with a gradient for the rows."""
        result: Tensor = _Logits.apply(rows.to(self.weight.dtype), self)  # type: ignore[no-untyped-call]
        return result


class _Logits(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, head: Head) -> Tensor:
        context.weight = head.weight
        return head.project(rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return product(gradient.to(context.weight.dtype).contiguous(), context.weight.T), None

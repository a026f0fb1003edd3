"""Linear layers that read the same input, as one product, with their LoRA updates."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from agents.models.packed.matmul import kernel_for, product_dtype
from agents.models.packed.weights import join


class Projection:
    """y = x W' + (x A') B'. A is the layers' LoRA A stacked, and B has their scaled LoRA B on its diagonal."""

    def __init__(self, layers: Sequence[Any], stored: torch.dtype, roomy: bool) -> None:
        """It takes the layers' weights over. They are plain ones, or all peft's LoRA layers."""
        self.dtype = dtype = product_dtype(stored, layers[0].weight.is_cpu)
        self._adapted = [layer for layer in layers if hasattr(layer, "lora_A")]
        trained = any(parameter.requires_grad for layer in layers for parameter in layer.parameters())
        self.weight = join([getattr(layer, "base_layer", layer) for layer in layers], stored, trained, roomy)
        self.scales = [layer.scaling["default"] for layer in self._adapted]
        self.factors = self.find_factors()
        self.copies: list[Tensor] = []
        """For each of `factors`, its place in A or B."""
        if self._adapted:
            downs, ups = self.factors[: len(layers)], self.factors[len(layers) :]
            self.widths, self.ranks = ([up.shape[axis] for up in ups] for axis in (0, 1))
            self.down = downs[0].new_zeros(sum(self.ranks), downs[0].shape[1], dtype=dtype)
            self.up = downs[0].new_zeros(sum(self.widths), sum(self.ranks), dtype=dtype)
            blocks = [rows.split(self.ranks, 1)[at] for at, rows in enumerate(self.up.split(self.widths))]
            self.copies = [*self.down.split(self.ranks), *blocks]
            self.product = kernel_for(self.down)

    def find_factors(self) -> list[Tensor]:
        """Every layer's A, and then every layer's B."""
        names = itertools.product(("lora_A", "lora_B"), self._adapted)
        return [getattr(layer, name)["default"].weight for name, layer in names]

    def __call__(self, rows: Tensor, adapt: bool) -> Tensor:
        rows = rows.to(self.dtype)
        if not adapt:
            return self.weight.forward(rows)
        if torch.is_grad_enabled():
            result: Tensor = _Adapted.apply(rows, self, *self.factors)  # type: ignore[no-untyped-call]
            return result
        return self.adapted(rows)[0]

    def adapted(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and x A' for its gradient."""
        low = self.product(rows, self.down)
        return self.weight.forward(rows).addmm_(low, self.up.T), low


class Adapter:
    """Keeps the projections' copies of a LoRA adapter equal to its parameters."""

    def __init__(self, projections: Sequence[Projection]) -> None:
        for projection in projections:
            projection.factors = projection.find_factors()
        self._factors = [factor for each in projections for factor in each.factors]
        self._copies = [copy for each in projections for copy in each.copies]
        self._scales = [scale for each in projections for scale in [1.0] * len(each.scales) + each.scales]
        self._versions: list[int] = []

    @torch.no_grad()
    def refresh(self) -> None:
        if (versions := [factor._version for factor in self._factors]) != self._versions:
            torch._foreach_copy_(self._copies, torch._foreach_mul(self._factors, self._scales))
            self._versions = versions


class _Adapted(torch.autograd.Function):
    """A projection, with a gradient for its input and for each LoRA factor."""

    @staticmethod
    def forward(context: Any, rows: Tensor, projection: Projection, *factors: Tensor) -> Tensor:
        output, low = projection.adapted(rows)
        context.save_for_backward(rows, low)
        context.projection = projection
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, low), projection = context.saved_tensors, context.projection
        gradient, product = gradient.contiguous(), kernel_for(gradient)
        of_low, of_rows = product(gradient, projection.up.T), None
        if context.needs_input_grad[0]:
            of_rows = projection.weight.backward(gradient).addmm_(of_low, projection.down)
        of_downs = product(of_low.T.contiguous(), rows.T).float().split(projection.ranks)
        blocks = product(low.T.contiguous(), gradient.T).float().split(projection.ranks)
        of_ups = [
            block.split(projection.widths, 1)[at].T * scale
            for at, (block, scale) in enumerate(zip(blocks, projection.scales, strict=True))
        ]
        return of_rows, None, *of_downs, *of_ups

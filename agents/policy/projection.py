"""Linear layers that read the same input, as one product, with their LoRA updates."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from agents.policy.products import kernel_for, packed


class Projection:
    def __init__(self, layers: Sequence[Any], dtype: torch.dtype, roomy: bool) -> None:
        """It takes the layers' weights over. They are plain ones, or all peft's LoRA layers.

        The backward pass cannot use packed weights, so training has them only if there is room for a second copy.
        """
        self._adapted = [layer for layer in layers if hasattr(layer, "lora_A")]
        bases = [getattr(layer, "base_layer", layer) for layer in layers]
        weight = torch.cat([base.weight.detach().to(dtype) for base in bases])
        self.bias = None if bases[0].bias is None else torch.cat([base.bias.detach().to(dtype) for base in bases])
        trained = any(parameter.requires_grad for layer in layers for parameter in layer.parameters())
        self.forward_weight = packed(weight) if roomy or not trained else weight
        self.product = kernel_for(weight)
        self.backward_weight = weight.T if trained else None
        for base in bases:
            base.weight = torch.nn.Parameter(torch.empty(0), requires_grad=False)
        self._stacked: tuple[list[int], Tensor, Tensor] | None = None

    def __call__(self, rows: Tensor) -> Tensor:
        rows = rows.to(self.forward_weight.dtype)
        if not self._adapted or self._adapted[0].disable_adapters:
            return self.product(rows, self.forward_weight, self.bias)
        downs, ups = ([getattr(layer, name)["default"].weight for layer in self._adapted] for name in _FACTORS)
        if torch.is_grad_enabled():
            result: Tensor = _Adapted.apply(rows, self, *downs, *ups)  # type: ignore[no-untyped-call]
            return result
        return self.adapted(rows, downs, ups)[0]

    @property
    def scales(self) -> list[float]:
        return [layer.scaling["default"] for layer in self._adapted]

    def adapted(self, rows: Tensor, downs: Sequence[Tensor], ups: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """The output; and for its gradient, the rows in LoRA's rank, all A stacked, and all scaled B on a diagonal."""
        versions = [factor._version for factor in (*downs, *ups)]
        if self._stacked is None or self._stacked[0] != versions:
            with torch.inference_mode(False), torch.no_grad():  # What sampling has stacked, training uses too.
                scaled = (up * scale for up, scale in zip(ups, self.scales, strict=True))
                self._stacked = (
                    versions,
                    torch.cat(list(downs)).to(rows.dtype),
                    torch.block_diag(*scaled).to(rows.dtype),
                )
        _, down, up = self._stacked
        low = self.product(rows, down)
        return self.product(rows, self.forward_weight, self.bias).addmm_(low, up.T), low, down, up


_FACTORS = ("lora_A", "lora_B")


class _Adapted(torch.autograd.Function):
    """y = x W' + (x A') B', with a gradient for x, A and B."""

    @staticmethod
    def forward(context: Any, rows: Tensor, projection: Projection, *factors: Tensor) -> Tensor:
        downs, ups = factors[: len(factors) // 2], factors[len(factors) // 2 :]
        output, *saved = projection.adapted(rows, downs, ups)
        context.save_for_backward(rows, *saved)
        context.projection, context.shapes = projection, [up.shape for up in ups]
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, low, down, up), projection = context.saved_tensors, context.projection
        widths, ranks = zip(*context.shapes, strict=True)
        gradient, product = gradient.contiguous(), projection.product
        of_low, of_rows = product(gradient, up.T), None
        if context.needs_input_grad[0]:
            of_rows = product(gradient, projection.backward_weight).addmm_(of_low, down)
        of_downs = product(of_low.T.contiguous(), rows.T).float().split(ranks)
        blocks = zip(product(low.T.contiguous(), gradient.T).float().split(ranks), projection.scales, strict=True)
        of_ups = [block.split(widths, 1)[at].T * scale for at, (block, scale) in enumerate(blocks)]
        return of_rows, None, *of_downs, *of_ups

"""Keeps small gradients from vanishing in fp16, by multiplying the loss and dividing the gradient again.

PyTorch's GradScaler drops a minibatch whose gradient overflows. Here it is computed again with a smaller scale, since
a run of LOOP has few minibatches to spare.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
_LARGEST = 2.0**10
_SMALLEST = 2.0**-10
_GROWS_AFTER = 50


class LossScale:
    """In any dtype but fp16, the factor is 1 and nothing is done."""

    def __init__(self, dtype: torch.dtype, parameters: Sequence[Tensor]) -> None:
        self._needed = dtype == torch.float16
        self._parameters = parameters
        self._without_overflow = 0
        self.factor = _LARGEST if self._needed else 1.0
        """What a loss must be multiplied by before its backward pass."""

    def accumulate(self, work: Callable[[], T]) -> T:
        """Return the result of `work`, which computes a whole scaled gradient, and leave that gradient unscaled."""
        result = work()
        if not self._needed:
            return result
        while self.factor > _SMALLEST and not torch.nn.utils.get_total_norm(self._gradients()).isfinite():
            self.factor, self._without_overflow = self.factor / 4, 0
            for parameter in self._parameters:
                parameter.grad = None
            result = work()
        if gradients := self._gradients():
            torch._foreach_div_(gradients, self.factor)
        self._without_overflow += 1
        if self._without_overflow % _GROWS_AFTER == 0:
            self.factor = min(_LARGEST, 2 * self.factor)
        return result

    def _gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self._parameters if parameter.grad is not None]

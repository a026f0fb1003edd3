"""What imitation and LOOP share: the model being trained, its optimiser, and retrying when memory runs out."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch
from peft import get_peft_model_state_dict
from torch import Tensor

from agents.episode import Quantization
from agents.errors import UserError
from agents.models.devices import is_out_of_memory, release_memory
from agents.models.loading import load_for_training
from agents.models.model import LanguageModel
from agents.training.credit import CreditRule
from agents.training.distributed import ProcessGroup
from agents.training.limits import Limits
from agents.training.loss_scale import LossScale
from agents.training.segments import Segment, micro_batches
from agents.training.settings import Settings

T = TypeVar("T")
_TOO_LARGE = "Choose a smaller model, NF4 weights, or a shorter context (agent.max_context or agent.window)."


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Yield the items `size` at a time. The last batch may be smaller."""
    return (items[start : start + size] for start in range(0, len(items), size))


class Learner:
    """The model that a run trains, with its optimiser.

    Args:
        settings: The run's settings.
        check_stop: Raises StopRequested if the user has asked for a stop. It is called between passes.
        processes: The run's processes. Default: those that the environment names.
        credit: What scores a group of rollouts. Default: what the settings name.
    """

    def __init__(
        self,
        settings: Settings,
        check_stop: Callable[[], None],
        processes: ProcessGroup | None = None,
        credit: CreditRule | None = None,
    ) -> None:
        self.settings = settings
        self.credit = credit or CreditRule(settings)
        self.check_stop = check_stop
        self.processes = processes or ProcessGroup(settings.device)
        self.limits = Limits(settings.micro_batch_tokens, settings.side_by_side, settings.gradient_checkpointing)
        self._pass_is_divisible = True
        torch.manual_seed(settings.seed)
        self.model = self._load("nf4" if settings.quantization == "both" else settings.quantization)
        self.variants = [self.model]
        """The model with each quantisation of its base weights that is trained on. They share one adapter."""
        if settings.quantization == "both":
            self.variants.append(self._load("none"))
            self.variants[1].share_adapter(self.model)
        for model in self.variants:
            model.recompute_activations(settings.gradient_checkpointing)
        trained = {name: weight for name, weight in self.model.network.named_parameters() if weight.requires_grad}
        self.adapter_weights = get_peft_model_state_dict(self.model.network, save_embedding_layers=False)
        """The adapter's tensors, by their names in its file. They share their memory with the parameters."""
        self.value_head: Tensor | None = None
        """For PPO, the bias and then the weights of a linear head on the model's last layer."""
        if settings.method == "loop" and settings.advantage.method == "ppo":
            width = self.model.state_width + 1
            self.value_head = torch.zeros(width, device=self.model.device, requires_grad=True)
            trained["value_head"] = self.value_head
        self.parameter_names = list(trained)
        self.parameters = list(trained.values())
        self.optimizer = torch.optim.AdamW(self.parameters, settings.learning_rate, weight_decay=0.0, fused=True)
        self.loss_scale = LossScale(self.model.network.dtype, self.parameters)

    def _load(self, quantization: Quantization) -> LanguageModel:
        settings = self.settings
        spec = settings.weights(quantization)
        try:
            return load_for_training(spec, rank=settings.rank, unpack=settings.unpack, device=settings.device)
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                raise UserError(f"{spec.model} does not fit in the device's memory. {_TOO_LARGE}") from error
            raise

    def values(self, states: Tensor) -> Tensor:
        """Return the value head's V for each row of hidden states."""
        assert self.value_head is not None
        bias, weights = self.value_head[0], self.value_head[1:]
        # The size of the states differs from model to model.
        normalised = torch.nn.functional.rms_norm(states.float(), states.shape[-1:])
        return normalised @ weights + bias

    def backward(self, loss: Tensor) -> None:
        """Add a loss's gradient to the parameters. It must be called inside `learning`."""
        (loss * self.loss_scale.factor).backward()

    def step(self, learning_rate: float) -> float:
        """Apply the accumulated gradient, and return its norm before clipping. One that is not finite is dropped."""
        gradients = []
        for parameter in self.parameters:
            if parameter.grad is None:  # This process may have had no rollouts to learn from.
                parameter.grad = torch.zeros_like(parameter)
            gradients.append(parameter.grad)
        self.processes.add_up(gradients)
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.max_gradient_norm)
        if norm.isfinite():
            self.optimizer.param_groups[0]["lr"] = learning_rate
            # The first step allocates Adam's state, which cannot be made smaller.
            _retry_out_of_memory(self.optimizer.step, shrink=lambda: None)
            # The decoder sees a change of weights by their version, which a fused step may not raise.
            torch.autograd.graph.increment_version(self.parameters)
        self.optimizer.zero_grad()
        return float(norm)

    def micro_batches(self, segments: Sequence[Segment]) -> Iterator[list[Segment]]:
        """Split the segments into micro-batches of the size that memory allows at present."""
        return micro_batches(segments, self.limits.micro_batch_tokens, self.model.shares_prefixes)

    def passes(self, parts: Iterable[Sequence[T]]) -> Iterator[Sequence[T]]:
        """Yield each micro-batch, after checking for a stop and getting the model ready for its pass."""
        for part in parts:
            self.check_stop()
            self._pass_is_divisible = len(part) > 1
            for model in self.variants:
                model.recompute_activations(self.limits.gradient_checkpointing)
            yield part

    def learning(self, work: Callable[[], T]) -> T:
        """Return the result of `work`, which accumulates a gradient.

        If memory runs out, the gradient is cleared, and `work` is called again with less in each pass.
        """

        def shrink() -> str | None:
            self.optimizer.zero_grad()
            if self.model.release_cache():
                return "the sampler's cache freed"
            return self.limits.shrink_update(self._pass_is_divisible)

        return _retry_out_of_memory(lambda: self.loss_scale.accumulate(work), shrink)

    def playing(self, work: Callable[[], T]) -> T:
        """Return the result of `work`, which plays episodes, and free the sampler's cache.

        If memory runs out, `limits.side_by_side` is halved, and `work` is called again.
        """

        def shrink() -> str | None:
            self.model.release_cache()
            return self.limits.shrink_play()

        played = _retry_out_of_memory(work, shrink)
        self.model.release_cache()
        return played


def _retry_out_of_memory(work: Callable[[], T], shrink: Callable[[], str | None]) -> T:
    """Call `work` until it fits in the device's memory, and return its result.

    Args:
        work: What to do. It must be safe to start again.
        shrink: Makes the work need less memory, and returns the change in words, or None if that is impossible.
    """
    while True:
        try:
            return work()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        change = shrink()
        release_memory()  # This cannot go in the `except` block, where the exception still holds the tensors.
        if change is None:
            raise UserError(f"The device's memory is too small even for one episode at a time. {_TOO_LARGE}")
        logging.getLogger(__name__).warning("Out of memory. Going on with %s.", change)

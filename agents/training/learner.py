"""What imitation and LOOP share: the model being trained, its optimiser, and the way out of a full memory."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from agents.episode import Quantization
from agents.errors import UserError
from agents.models.devices import is_out_of_memory, release_memory
from agents.models.loading import load_for_training
from agents.models.model import LanguageModel
from agents.training.credit import CreditRule
from agents.training.distributed import ProcessGroup
from agents.training.limits import Limits
from agents.training.segments import Segment, micro_batches
from agents.training.settings import Settings

T = TypeVar("T")
_TOO_LARGE = "Choose a smaller model, NF4 weights, or a shorter context (agent.max_context or agent.window)."


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


class Learner:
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
        self._divisible = True
        torch.manual_seed(settings.seed)
        self.model = self._load("nf4" if settings.quantization == "both" else settings.quantization)
        self.variants = [self.model]
        """The model on each form of its base weights. They share one adapter."""
        if settings.quantization == "both":
            self.variants.append(self._load("none"))
            self.variants[1].share_adapter(self.model)
        for model in self.variants:
            model.recompute_activations(settings.gradient_checkpointing)
        named = {name: each for name, each in self.model.network.named_parameters() if each.requires_grad}
        self.value_head: Tensor | None = None
        if settings.method == "loop" and settings.advantage.method == "ppo":
            width = self.model.state_width + 1
            self.value_head = torch.zeros(width, device=self.model.device, requires_grad=True)
            named["value_head"] = self.value_head
        self.parameter_names, self.parameters = list(named), list(named.values())
        self.optimizer = torch.optim.AdamW(self.parameters, settings.learning_rate, weight_decay=0.0, fused=True)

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
        """PPO's V. The states are scaled first, since their size differs from model to model."""
        assert self.value_head is not None
        return (
            torch.nn.functional.rms_norm(states.float(), states.shape[-1:]) @ self.value_head[1:] + self.value_head[0]
        )

    def step(self, learning_rate: float) -> float:
        """Apply the summed gradient, and return its norm before clipping. One that is not finite is dropped."""
        gradients = []
        for parameter in self.parameters:  # A process may have had no rollouts to learn from.
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            gradients.append(parameter.grad)
        self.processes.add_up(gradients)
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.max_gradient_norm)
        if norm.isfinite():
            self.optimizer.param_groups[0]["lr"] = learning_rate
            _fitted(self.optimizer.step, lambda: None)  # The first step allocates Adam's state.
            torch.autograd.graph.increment_version(self.parameters)  # The decoder goes by it, and a fused step may not.
        self.optimizer.zero_grad()
        return float(norm)

    def micro_batches(self, segments: Sequence[Segment]) -> Iterator[list[Segment]]:
        return micro_batches(segments, self.limits.micro_batch_tokens, self.model.shares_prefixes)

    def passes(self, parts: Iterable[Sequence[T]]) -> Iterator[Sequence[T]]:
        """Go through micro-batches, heeding a stop, and noting whether the one under way could be split."""
        for part in parts:
            self.check_stop()
            self._divisible = len(part) > 1
            for model in self.variants:
                model.recompute_activations(self.limits.recomputing)
            yield part

    def learning(self, work: Callable[[], T]) -> T:
        """Accumulate a gradient. When memory runs out, start it again with less in a pass."""

        def shrink() -> str | None:
            self.optimizer.zero_grad()
            if self.model.release_cache():
                return "the sampler's cache freed"
            return self.limits.shrink_update(self._divisible)

        return _fitted(work, shrink)

    def playing(self, work: Callable[[], T]) -> T:
        """Play episodes, and then free their cache. When memory runs out, start again with half as many at once."""

        def shrink() -> str | None:
            self.model.release_cache()
            return self.limits.shrink_play()

        played = _fitted(work, shrink)
        self.model.release_cache()
        return played


def _fitted(work: Callable[[], T], shrink: Callable[[], str | None]) -> T:
    while True:
        try:
            return work()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        change = shrink()
        release_memory()  # Only here: until its block ends, the exception holds the tensors.
        if change is None:
            raise UserError(f"The device's memory is too small even for one episode at a time. {_TOO_LARGE}")
        logging.getLogger(__name__).warning("Out of memory. Going on with %s.", change)

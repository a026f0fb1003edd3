"""What imitation and LOOP share: the model being trained, its optimiser and its supply of tasks."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch

from agents.errors import UserError
from agents.policy.loading import load_for_training
from agents.policy.model import LanguageModel
from agents.policy.spec import resolve
from agents.training.settings import Settings
from agents.worlds import task_source
from agents.worlds.protocol import TaskSource, World

T = TypeVar("T")


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


class _Supply:
    """A source's training tasks by number, starting again when they run out."""

    def __init__(self, source: TaskSource, per_iteration: int, seed: int) -> None:
        self._source = source
        self._count = per_iteration
        self._coming = itertools.cycle(source.task_ids("train", seed))
        self._ids: list[str] = []

    def indices(self, iteration: int) -> range:
        return range((iteration - 1) * self._count, iteration * self._count)

    def open(self, index: int) -> World:
        self._ids += itertools.islice(self._coming, max(0, index + 1 - len(self._ids)))
        return self._source.open(self._ids[index])


class Learner:
    def __init__(self, settings: Settings, check_stop: Callable[[], None]) -> None:
        self.settings = settings
        self.check_stop = check_stop
        self.source = task_source(settings.world, settings.data, settings.filters())
        self._supplies = [_Supply(self.source, settings.tasks, settings.seed)] + [
            _Supply(task_source(other.world, None, other.where), other.tasks, settings.seed + number)
            for number, other in enumerate(settings.rehearse, 1)
        ]
        torch.manual_seed(settings.seed)
        self.model = self._load(quantized=settings.quantization != "none")
        self.variants = [self.model]
        """The model on each form of its base weights. They share one adapter."""
        if settings.quantization == "both":
            self.variants.append(self._load(quantized=False))
            for name, module in self.model.network.named_modules():
                if name.endswith((".lora_A", ".lora_B")):
                    self.variants[1].network.set_submodule(name, module)
        self.parameters = [parameter for parameter in self.model.network.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.AdamW(self.parameters, settings.learning_rate, weight_decay=0.0, fused=True)

    def _load(self, quantized: bool) -> LanguageModel:
        spec = resolve(self.settings.model, self.settings.adapter, "nf4" if quantized else "none")
        return load_for_training(spec, rank=self.settings.rank, unpack=self.settings.unpack)

    def worlds(self, iteration: int) -> list[World]:
        """An iteration's tasks. They depend on the seed and its number alone, so a run resumes exactly."""
        return [supply.open(index) for supply in self._supplies for index in supply.indices(iteration)]

    def step(self, learning_rate: float) -> float:
        """Apply the gradient that has been accumulated, and return its norm before clipping."""
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.max_gradient_norm, foreach=True)
        if not norm.isfinite():
            raise UserError("The gradient is no longer finite. Start again with a lower learning_rate.")
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        return float(norm)

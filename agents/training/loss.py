"""LOOP's loss (Chen et al. 2025) with per-token ratios, and which tokens it covers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from agents.episode import Episode, Sample


@dataclass(frozen=True)
class Row:
    """A rollout, ready for training. The lists have an item for each Choice in `turns`."""

    turns: list[Sample]
    advantages: list[float]
    old_logprobs: list[float]


def training_row(episode: Episode, step_advantages: Sequence[float]) -> Row:
    """Every token that the model chose in a step gets that step's advantage.

    A reflection stays in the context but gets none: its worth shows only in later episodes.
    """
    turns, advantages = [], []
    for step, advantage in zip(episode.steps, step_advantages, strict=True):
        if step.sample:
            turns.append(step.sample)
            advantages += [advantage] * len(step.sample.choices)
        if step.advice and step.advice.reflection:
            turns.append(replace(step.advice.reflection.sample, choices=()))
    return Row(turns, advantages, [choice.logprob for turn in turns for choice in turn.choices])


def rollout_loss(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Minus the mean over one rollout's tokens of min(ratio * A, clip(ratio, 1 - eps, 1 + eps) * A)."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()

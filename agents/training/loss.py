"""LOOP's loss (Chen et al. 2025), term by term. Each function gives a value for every chosen token."""

import torch
from torch import Tensor

_LARGEST_LOG_RATIO = 20.0


def ratios(log_ratio: Tensor, of_unit: Tensor) -> Tensor:
    """exp(logp_new - logp_old) of the unit that each token is in: itself, its turn or its trajectory.

    `of_unit` is that unit's summed log-ratio. A token's gradient goes through its own log-probability alone. With one
    advantage for the unit that adds up to the gradient of the unit's ratio, and it lets the steps of one differ.
    """
    return torch.exp(of_unit.detach().clamp(max=_LARGEST_LOG_RATIO) + log_ratio - log_ratio.detach())


def unit_sums(log_ratio: Tensor, units: Tensor) -> Tensor:
    """For each token, the sum over the tokens of its unit. Units are numbered from 0."""
    return torch.zeros_like(log_ratio).index_add(0, units, log_ratio).index_select(0, units)


def clipped_loss(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """-min(ratio * A, clip(ratio, 1 - eps, 1 + eps) * A)."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def kl_estimate(logprob: Tensor, other: Tensor) -> Tensor:
    """r - 1 - log r, with r = other / own. Over tokens sampled from one's own, its mean is KL(own || other)."""
    log_ratio = (other - logprob).clamp(max=_LARGEST_LOG_RATIO)
    return torch.expm1(log_ratio) - log_ratio

"""LOOP's loss (Chen et al. 2025), term by term. Each function gives a value for every chosen token."""

import torch
from torch import Tensor

_LARGEST_LOG_RATIO = 20.0


def ratios(log_ratio: Tensor, unit_log_ratio: Tensor) -> Tensor:
    """Return each token's importance ratio, which is that of its unit: the token itself, its turn or its trajectory.

    A token's gradient goes through its own log-probability alone. If a unit has one advantage, its tokens' gradients
    add up to the gradient of the unit's ratio. The steps of a trajectory can also have different advantages.

    Args:
        log_ratio: logp_new - logp_old of each token.
        unit_log_ratio: For each token, the sum of `log_ratio` over its unit.
    """
    return torch.exp(unit_log_ratio.detach().clamp(max=_LARGEST_LOG_RATIO) + log_ratio - log_ratio.detach())


def unit_sums(log_ratio: Tensor, units: Tensor) -> Tensor:
    """Return, for each token, the sum of `log_ratio` over its unit. `units` has the number of each token's unit.

    The log-ratios [1, 2, 4] with the units [0, 0, 1] give [3, 3, 4].
    """
    sums = torch.zeros_like(log_ratio).index_add(0, units, log_ratio)
    return sums.index_select(0, units)


def clipped_loss(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Return PPO's loss, -min(ratio * A, clip(ratio, 1 - eps, 1 + eps) * A), where eps is `clip`.

    With eps = 0.1 and A = 2, a ratio of 1.5 gives -2.2 and no gradient, and a ratio of 0.5 gives -1.
    """
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def kl_estimate(logprob: Tensor, other: Tensor) -> Tensor:
    """Return r - 1 - log r with r = q / p, whose mean over tokens sampled from p is KL(p || q).

    Args:
        logprob: Each token's log-probability under p.
        other: Each token's log-probability under q.
    """
    log_ratio = (other - logprob).clamp(max=_LARGEST_LOG_RATIO)
    return torch.expm1(log_ratio) - log_ratio

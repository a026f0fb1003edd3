"""LOOP's leave-one-out advantage (Chen et al. 2025), with this project's way of adding EFCA and advice to it.

    X_it = weight_it * G_it - c * (requests for advice in rollout i)
    A_it = X_it - mean over j != i of (mean over t of X_jt)

On a stream of questions, G includes the proxy bonus.
With lambda = 0, gamma = 1 and one final reward, this is LOOP's R_i - mean of the other returns.
"""

from collections.abc import Sequence
from statistics import fmean

from agents.credit.efca import Efca, Patterns, overlay
from agents.episode import Episode


def step_values(episode: Episode, patterns: Patterns, efca: Efca) -> list[float]:
    """X for each step. The cost comes off after weighting, or a low weight would soften it."""
    credit = overlay(episode, patterns, efca)
    plain = [value + episode.bonus for value in (*credit.returns, 0.0)]
    values, move = [], 0
    for step in episode.steps:
        if step.advice is None:
            values.append(credit.credits[move].weight * plain[move])
            move += 1
        else:
            values.append(plain[move])  # A request has weight 1 and the return of the move after it.
    return [value - episode.advice_paid for value in values]


def leave_one_out(group: Sequence[Sequence[float]]) -> list[list[float]]:
    """A for each step of each rollout of one task, from their X."""
    means = [fmean(values) if values else 0.0 for values in group]
    baselines = [(sum(means) - own) / (len(group) - 1) for own in means]
    return [[value - baseline for value in values] for values, baseline in zip(group, baselines, strict=True)]

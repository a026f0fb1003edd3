"""Measured credit (after VinePPO, Kazemnejad et al. 2024): a state's value is the mean return of the rollouts from it.

A group's rollouts form a tree. A *draw* is a step that a rollout sampled itself, and did not inherit by branching.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean

from agents.credit.efca import reweight
from agents.credit.rollout import Rollout

Path = tuple[Hashable, ...]
"""The steps that lead to a state."""


@dataclass(frozen=True)
class Tree:
    """Each list has a number for each step of each rollout."""

    values: list[list[float]]
    """The step's reward, plus the value of the state after it."""
    advantages: list[list[float]]
    baselines: list[float]
    """For each rollout, that of its first draw."""


def measure(group: Sequence[Rollout]) -> Tree:
    """A draw's advantage is its value less the mean value of the other draws from its state.

    Where there is no other, it keeps the baseline of the step before it, less that step's reward. An inherited step
    has 0, as it is trained in the rollout that drew it. Nothing is discounted.

    With the rollouts "a b" (won), "a c" (lost, and branched after a) and "d" (lost), a is worth 0.5. So a has the
    advantage 0.5, d has -0.5, b has 1 and c has -1.
    """
    paths = [tuple((step.action, step.observation) for step in rollout.steps) for rollout in group]
    rewards = list(map(_rewards, group))
    draws: dict[Path, list[int]] = defaultdict(list)
    for i, (rollout, path) in enumerate(zip(group, paths, strict=True)):
        for t in range(rollout.episode.inherited_steps, len(path)):
            draws[path[:t]].append(i)
    worth: dict[Path, float] = {}

    def value(i: int, t: int) -> float:
        return rewards[i][t] + (worth[paths[i][: t + 1]] if t + 1 < len(paths[i]) else 0.0)

    def weighted(i: int, t: int) -> float:
        return reweight(value(i, t), group[i].steps[t].weight)

    for state in sorted(draws, key=len, reverse=True):
        worth[state] = fmean(value(i, len(state)) for i in draws[state])
    advantages, first_baselines = [], []
    for i, (rollout, path) in enumerate(zip(group, paths, strict=True)):
        row, baselines = [0.0] * rollout.episode.inherited_steps, list[float]()
        for t in range(len(row), len(path)):
            if others := [weighted(j, t) for j in draws[path[:t]] if j != i]:
                baselines.append(fmean(others))
            else:
                baselines.append(baselines[-1] - rewards[i][t - 1] if baselines else weighted(i, t))
            row.append(weighted(i, t) - baselines[-1])
        advantages.append(row)
        first_baselines.append(baselines[0] if baselines else 0.0)
    return Tree([[value(i, t) for t in range(len(path))] for i, path in enumerate(paths)], advantages, first_baselines)


def _rewards(rollout: Rollout) -> list[float]:
    """A request pays for its own advice, and the last step gets the proxy bonus."""
    steps, last = rollout.episode.steps, len(rollout.steps) - 1
    return [
        step.reward - (own.advice.cost if own.advice else 0.0) + (rollout.episode.bonus if t == last else 0.0)
        for t, (step, own) in enumerate(zip(rollout.steps, steps, strict=False))
    ]

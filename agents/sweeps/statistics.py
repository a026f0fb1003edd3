"""What a handful of seeds can and cannot tell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

_MOST_SEEDS = 1000
_POWER = 0.8


@dataclass(frozen=True)
class OverSeeds:
    mean: float
    margin: float | None
    """Half of Student's 95% interval. None for one seed."""
    seeds: int


@dataclass(frozen=True)
class Difference(OverSeeds):
    """From the baseline, paired by seed."""

    verdict: str
    """One of better, worse and cannot tell."""
    seeds_needed: int | None
    """Where it cannot tell: how many would show a difference of this size four times in five. None if too many."""


def _t(share: float, seeds: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(seeds - 1, share))


def over_seeds(values: Sequence[float]) -> OverSeeds:
    count = len(values)
    return OverSeeds(fmean(values), _t(0.975, count) * stdev(values) / math.sqrt(count) if count > 1 else None, count)


def paired(differences: Sequence[float], resolution: float) -> Difference:
    """The spread is taken as at least `resolution`, or two seeds that happen to agree would settle anything.

    The differences 0.1, 0.2 and 0.3 give 0.2 ± 0.248, which cannot tell; 5 seeds would.
    """
    mean, count = fmean(differences), len(differences)
    if count < 2:
        return Difference(mean, None, count, "cannot tell", None)
    spread = max(stdev(differences), resolution)
    if abs(mean) > (margin := _t(0.975, count) * spread / math.sqrt(count)):
        return Difference(mean, margin, count, "better" if mean > 0 else "worse", None)
    enough = (
        seeds
        for seeds in range(count + 1, _MOST_SEEDS + 1)
        if (_t(0.975, seeds) + _t(_POWER, seeds)) * spread / math.sqrt(seeds) < abs(mean)
    )
    return Difference(mean, margin, count, "cannot tell", next(enough, None))

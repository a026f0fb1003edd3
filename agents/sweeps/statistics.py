"""What a handful of seeds can and cannot tell."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, stdev

from agents.evaluation.intervals import student_quantile

_MOST_SEEDS = 1000
_POWER = 0.8
Limits = tuple[float, float]
"""The lowest and the highest value that a figure can have."""
NO_LIMITS = (-math.inf, math.inf)


@dataclass(frozen=True)
class OverSeeds:
    """A mean over seeds, with its 95% interval from `low` to `high`. One seed gives no interval."""

    mean: float
    margin: float | None
    """The distance from the mean to the farther end of the interval."""
    seeds: int
    low: float | None
    high: float | None
    cut: bool
    """Whether the interval was cut at a limit of the measure."""


@dataclass(frozen=True)
class Difference(OverSeeds):
    """From the baseline, paired by seed."""

    verdict: str
    """One of better, worse and cannot tell."""
    seeds_needed: int | None
    """Where it cannot tell: how many would show a difference of this size four times in five. None if too many."""


def over_seeds(
    values: Sequence[float], resolution: float = 0.0, limits: Limits = NO_LIMITS, comparisons: int = 1
) -> OverSeeds:
    """Return the mean with Student's interval.

    Args:
        values: One for each seed.
        resolution: The least standard deviation to assume, or seeds that happen to agree would settle anything.
        limits: Where the interval is cut. That leaves out only impossible values, so its coverage is unchanged.
        comparisons: How many such intervals must all hold together 95 times in 100 (Bonferroni's correction).
    """
    mean, count = fmean(values), len(values)
    if count < 2:
        return OverSeeds(mean, None, count, None, None, cut=False)
    half = _critical_value(count, comparisons) * max(stdev(values), resolution) / math.sqrt(count)
    low = max(mean - half, min(limits[0], mean))
    high = min(mean + half, max(limits[1], mean))
    cut = (low, high) != (mean - half, mean + half)
    return OverSeeds(mean, max(mean - low, high - mean), count, low, high, cut)


def _critical_value(seeds: int, comparisons: int) -> float:
    return student_quantile(1 - 0.025 / comparisons, seeds)


def paired(
    differences: Sequence[float], resolution: float, limits: Limits = NO_LIMITS, comparisons: int = 1
) -> Difference:
    """Return the mean difference, as `over_seeds` does, with a verdict. `limits` are those of the two sides.

    The differences 0.1, 0.2 and 0.3 give 0.2 ± 0.248, which cannot tell; 5 seeds would.
    """
    span = limits[1] - limits[0]
    found = over_seeds(differences, resolution, (-span, span), comparisons)
    verdict, seeds_needed = "cannot tell", None
    if found.low is not None and found.high is not None:
        if found.low > 0:
            verdict = "better"
        elif found.high < 0:
            verdict = "worse"
        else:
            seeds_needed = _seeds_needed(found, max(stdev(differences), resolution), comparisons)
    return Difference(**asdict(found), verdict=verdict, seeds_needed=seeds_needed)


def _seeds_needed(found: OverSeeds, spread: float, comparisons: int) -> int | None:
    for seeds in range(found.seeds + 1, _MOST_SEEDS + 1):
        quantiles = _critical_value(seeds, comparisons) + student_quantile(_POWER, seeds)
        if quantiles * spread / math.sqrt(seeds) < abs(found.mean):
            return seeds
    return None

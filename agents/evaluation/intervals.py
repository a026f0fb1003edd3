"""95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float

    @property
    def conclusive(self) -> bool:
        return self.low > 0 or self.high < 0

    def __format__(self, form: str) -> str:
        return f"{self.mean:{form}} ({self.low:{form}} to {self.high:{form}})" if form else str(self)


def wilson(wins: int, trials: int) -> tuple[float, float]:
    """Wilson's, for a success rate."""
    if not trials:
        return 0.0, 1.0
    centre = (wins + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(wins * (trials - wins) / trials + _Z**2 / 4) / (trials + _Z**2)
    return centre - half if wins else 0.0, centre + half if wins < trials else 1.0  # Exact at the ends.


def margin(values: Sequence[float]) -> float | None:
    """Half of the normal interval for a mean."""
    return _Z * stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None


def estimate(values: Sequence[float]) -> Estimate:
    """A mean with its normal interval, which is too narrow for a handful of values that happen to agree."""
    mean, half = fmean(values), margin(values) or 0.0
    return Estimate(mean, mean - half, mean + half)


def difference_of_shares(first: tuple[int, int | None], second: tuple[int, int | None]) -> tuple[float, float]:
    """Newcombe's, for the first share less the second. Each is wins and trials; None marks a known 0 or 1."""
    (a, a_low, a_high), (b, b_low, b_high) = (
        (wins / trials, *wilson(wins, trials)) if trials else (wins, wins, wins) for wins, trials in (first, second)
    )
    return a - b - math.hypot(a - a_low, b_high - b), a - b + math.hypot(a_high - a, b - b_low)


def paired_shares(pairs: Sequence[tuple[bool, bool]]) -> Estimate:
    """The first share less the second, with Bonett and Price's interval."""
    ahead, behind, count = sum(a > b for a, b in pairs), sum(a < b for a, b in pairs), len(pairs) + 2
    centre, mean = (ahead - behind) / count, (ahead - behind) / len(pairs)
    half = _Z * math.sqrt(((ahead + behind + 2) / count - centre**2) / count)
    return Estimate(mean, max(-1.0, centre - half), min(1.0, centre + half))

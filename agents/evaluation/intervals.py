"""95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev

_Z = NormalDist().inv_cdf(0.975)
_ROUNDING = 1e-9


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


def unseen_share(count: int) -> float:
    """Return the largest share of outcomes that `count` trials could all have missed. It is about 3 / `count`."""
    return float(1 - 0.05 ** (1 / count))


def margin(scores: Sequence[float]) -> float | None:
    """Return half of the interval for a mean score, or None for fewer than two scores.

    It is the normal interval. Scores that all agree would give that no width, so they get `unseen_share` of a win.
    """
    if len(scores) < 2:
        return None
    return margin_with_width(_Z * stdev(scores) / math.sqrt(len(scores)), len(scores))


def margin_with_width(half: float | None, count: int) -> float | None:
    """Return the half-width of a normal interval over `count` scores, widened if the scores all agreed."""
    if half is not None and half < _ROUNDING:
        return unseen_share(count)
    return half


def student_quantile(share: float, count: int) -> float:
    """Return a quantile of Student's t for the mean of `count` values."""
    from scipy.special import stdtrit  # Training must run without scipy.

    return float(stdtrit(count - 1, share))


def mean_difference(differences: Sequence[float], limit: float | None = None) -> Estimate:
    """Return the mean of paired differences, with an interval that has a width even if they all agree.

    It is Student's interval after one difference is added in each direction, as Bonett and Price do for shares. Those
    two are as large as the largest real one, and at least 1. Sixteen differences of 0 give 0 (-0.17 to 0.17).

    Args:
        differences: One for each pair.
        limit: The size that a difference normally cannot exceed. The interval is cut there, unless one does exceed it.
    """
    largest = max(1.0, *map(abs, differences))
    padded = [*differences, -largest, largest]
    half = student_quantile(0.975, len(padded)) * stdev(padded) / math.sqrt(len(padded))
    low, high = fmean(padded) - half, fmean(padded) + half
    if limit is not None and largest <= limit:
        low, high = max(low, -limit), min(high, limit)
    return Estimate(fmean(differences), low, high)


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

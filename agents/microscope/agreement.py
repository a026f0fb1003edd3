"""How well each method of credit agrees with the measured change in the chance of success, over many episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from statistics import StatisticsError, correlation, quantiles

from agents.errors import require
from agents.microscope.credit_check import CheckedStep

_RESAMPLES = 400


@dataclass(frozen=True)
class Agreement:
    correlation: float | None
    """Pearson's, over all steps. None if either side never varies."""
    interval: tuple[float, ...] | None
    """95%, by resampling whole episodes."""
    right_sign: int
    wrong_sign: int
    """Among the conclusive steps. The method gave the others 0."""
    conclusive: int


def agreement(episodes: Sequence[Sequence[CheckedStep]]) -> dict[str, Agreement]:
    require(bool(episodes) and all(episodes), "There are no checked steps to compare the methods with.")
    rng, found = Random(0), {}
    resamples = [rng.choices(episodes, k=len(episodes)) for _ in range(_RESAMPLES if len(episodes) > 1 else 0)]
    clear = [step for steps in episodes for step in steps if step.verdict != "inconclusive"]
    for method in episodes[0][0].methods:
        spread = [value for each in resamples if (value := _correlation(each, method)) is not None]
        cuts = quantiles(spread, n=40) if len(spread) > _RESAMPLES / 2 else None
        products = [step.methods[method] * step.change for step in clear]
        right, wrong = sum(each > 1e-9 for each in products), sum(each < -1e-9 for each in products)
        interval = (cuts[0], cuts[-1]) if cuts else None
        found[method] = Agreement(_correlation(episodes, method), interval, right, wrong, len(clear))
    return found


def _correlation(episodes: Sequence[Sequence[CheckedStep]], method: str) -> float | None:
    steps = [step for each in episodes for step in each]
    try:
        return correlation([round(step.methods[method], 9) for step in steps], [step.change for step in steps])
    except StatisticsError:
        return None

"""Summarises episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from agents.episode import Episode

_Z = NormalDist().inv_cdf(0.975)


def wilson(wins: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson interval for a success rate."""
    centre = (wins + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(wins * (trials - wins) / trials + _Z**2 / 4) / (trials + _Z**2)
    return centre - half if wins else 0.0, centre + half if wins < trials else 1.0  # Exact at the ends.


@dataclass(frozen=True)
class Summary:
    episodes: int
    success: float
    interval: tuple[float, ...]
    """The 95% Wilson interval for `success`."""
    score: float
    advice_rate: float
    """The share of episodes that asked for advice."""
    total_score: float
    """The score less the cost of all requests."""
    steps: float
    mode: str
    temperature: float
    by_kind: dict[str, dict[str, int]]

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.success:.0%} of {self.episodes} (95% interval {low:.0%} to {high:.0%})"


def summarise(episodes: Sequence[Episode]) -> Summary:
    by_kind: dict[str, dict[str, int]] = {}
    for episode in episodes:
        counts = by_kind.setdefault(episode.task.kind, {"episodes": 0, "wins": 0})
        counts["episodes"] += 1
        counts["wins"] += episode.success
    wins = sum(episode.success for episode in episodes)
    return Summary(
        episodes=len(episodes),
        success=wins / len(episodes),
        interval=wilson(wins, len(episodes)),
        score=fmean(episode.score for episode in episodes),
        advice_rate=fmean(bool(episode.requests) for episode in episodes),
        total_score=fmean(episode.total_score for episode in episodes),
        steps=fmean(len(episode.moves) for episode in episodes),
        mode=episodes[0].settings.mode,
        temperature=episodes[0].settings.temperature,
        by_kind=dict(sorted(by_kind.items())),
    )

"""Plays on from one moment of an episode, many times."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

from agents.agile.executor import Executor
from agents.agile.players import Player, play_out
from agents.episode import Episode
from agents.errors import require

MAX_ROLLOUTS = 1000
_SIDE_BY_SIDE = 32
Progress = Callable[[float], None]
"""Told the share of the work that is done, between turns. It may raise, to cancel."""


def silent(share: float) -> None:
    return None


def part_of(progress: Progress, weights: Sequence[float], index: int) -> Progress:
    """For one of several pieces of work."""
    return lambda share: progress((sum(weights[:index]) + share * weights[index]) / sum(weights))


def rerun(start: Executor, player: Player, count: int, seed: str, progress: Progress = silent) -> list[Episode]:
    """The world's expert answers requests. A greedy agent is sampled at temperature 1, or all would be the same."""
    require(2 <= count <= MAX_ROLLOUTS, f"The number of rollouts must be from 2 to {MAX_ROLLOUTS}.")
    rng, executors = Random(seed), [start.copy() for _ in range(count)]
    for executor in executors:
        episode, executor.debriefs = executor.episode, False
        episode.seed = rng.randrange(2**31)
        episode.settings = replace(episode.settings, temperature=episode.settings.temperature or 1.0)

    def report() -> None:
        progress(sum(executor.episode.ending is not None for executor in executors) / count)

    for first in range(0, count, _SIDE_BY_SIDE):
        play_out(executors[first : first + _SIDE_BY_SIDE], player, enough=report)
        require(
            all(executor.episode.ending != "ungraded" for executor in executors),
            "This question has no gold answer, so its reruns cannot be graded.",
        )
    return [executor.episode for executor in executors]

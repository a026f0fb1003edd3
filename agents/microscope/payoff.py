"""Did a piece of advice pay? Episodes are played again with it and without it, on the same seeds."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from agents.agile.executor import Executor
from agents.agile.players import Player
from agents.episode import Episode
from agents.errors import require
from agents.evaluation.intervals import Estimate, mean_difference
from agents.microscope.forks import rewind
from agents.microscope.reruns import Progress, part_of, rerun, silent
from agents.worlds.protocol import World


@dataclass(frozen=True)
class Gain:
    """With it, less without it."""

    score: Estimate
    """In total score, which counts the cost of asking again, but not that of the advice in question."""
    steps: Estimate
    wins_with: int
    wins_without: int
    rollouts: int


def lesson_gain(
    world: World,
    episode: Episode,
    player: Player,
    entries: Collection[int],
    *,
    rollouts: int = 16,
    progress: Progress = silent,
) -> Gain:
    """What an episode gains by recalling the memory entries with these ids."""
    others = [entry.text for entry in episode.recalled if entry.id not in entries]
    require(len(others) < len(episode.recalled), "That episode recalled none of these entries.")
    on, off = (rewind(world, episode, 0, player.spec, memory=memory) for memory in (None, others))
    return _gain(on, off, 0.0, player, rollouts, progress)


def advice_gain(
    world: World, episode: Episode, step: int, player: Player, *, rollouts: int = 16, progress: Progress = silent
) -> Gain:
    """What the advice at `steps[step]` gains in its own episode. Neither side may ask again."""
    advice = episode.steps[step].advice if 0 <= step < len(episode.steps) else None
    require(bool(advice and advice.answer), "That step is no piece of advice.")
    assert advice
    on, off = (rewind(world, replace(episode, ending=None), at, player.spec) for at in (step + 1, step))
    off.skipped_draws = 1
    for side in (on, off):
        side.episode.settings = replace(side.episode.settings, advice_limit=len(side.episode.requests))
    return _gain(on, off, advice.cost, player, rollouts, progress)


def _gain(on: Executor, off: Executor, cost: float, player: Player, rollouts: int, progress: Progress) -> Gain:
    first, second = (
        rerun(side, player, rollouts, "gain", part_of(progress, (1, 1), index)) for index, side in enumerate((on, off))
    )
    pairs = list(zip(first, second, strict=True))
    return Gain(
        mean_difference([a.total_score + cost - b.total_score for a, b in pairs], limit=1),
        mean_difference([len(a.moves) - len(b.moves) for a, b in pairs]),
        sum(each.success for each in first),
        sum(each.success for each in second),
        rollouts,
    )


def in_all(estimates: Sequence[Estimate]) -> Estimate:
    """The sum of independent estimates."""
    total = sum(each.mean for each in estimates)
    below = math.hypot(*(each.mean - each.low for each in estimates))
    above = math.hypot(*(each.high - each.mean for each in estimates))
    return Estimate(total, total - below, total + above)


def verdict(gain: Estimate, cost: float) -> Literal["paid", "has not paid", "inconclusive"]:
    return "paid" if gain.low > cost + 1e-9 else "has not paid" if gain.high < cost - 1e-9 else "inconclusive"

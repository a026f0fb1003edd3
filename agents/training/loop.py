"""One iteration of LOOP (Chen et al. 2025), from top to bottom.

1. Play each task K times with the current adapter, keeping each chosen token's log-probability.
2. Give each step an advantage, by comparing its rollout with the others of its task.
3. Drop the rollouts whose advantages are too small to matter.
4. Make PPO's clipped update on the rest, for some epochs, against the log-probabilities of step 1.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from random import Random
from typing import Any

from agents.training.credit import ScoredGroup
from agents.training.learner import Learner, batches
from agents.training.memory import RunMemory
from agents.training.metrics import rollout_metrics, update_metrics
from agents.training.objective import Objective, SegmentStats
from agents.training.rollouts import TaskToPlay, play_groups, predicted_values
from agents.training.segments import RolloutIndex, Segment, training_segments
from agents.worlds.protocol import World


@dataclass(frozen=True)
class Update:
    """What is recorded of an iteration's update."""

    metrics: dict[str, Any]
    ratios: dict[RolloutIndex, list[float]]
    """For each trained rollout, the ratio of each chosen token in the last optimiser step that used it."""


def run_iteration(
    learner: Learner, worlds: Sequence[World], iteration: int, memory: RunMemory | None, report: Callable[[str], None]
) -> tuple[list[ScoredGroup], Update]:
    """Play and train for one iteration. Return the groups, and the update with the rollouts' metrics added to its own.

    Args:
        learner: The model and its optimiser.
        worlds: A new game of each of the iteration's tasks.
        iteration: The iteration's number, which with the run's seed decides every random draw.
        memory: The memory that the rollouts read, if the run has one.
        report: Is given a few words on the progress.
    """
    report("playing")
    groups = roll_out(learner, worlds, iteration, memory)
    played = rollout_metrics(groups)
    report(f"won {played['success']:.0%}, updating")
    updated = update(learner, groups, iteration)
    return groups, Update(played | updated.metrics, updated.ratios)


def roll_out(
    learner: Learner, worlds: Sequence[World], iteration: int, memory: RunMemory | None = None
) -> list[ScoredGroup]:
    """Play each task K times, and return the groups with their advantages (steps 1 and 2).

    Each process plays its share of the tasks, and every process gets all the groups.
    """
    rng = Random(f"rollouts/{learner.settings.seed}/{iteration}")
    k = learner.settings.loop.rollouts
    restarted = memory.restarted(worlds) if memory else [False] * len(worlds)
    tasks = [
        TaskToPlay(world, [rng.randrange(2**31) for _ in range(k)], anew)
        for world, anew in zip(worlds, restarted, strict=True)
    ]

    def own_share() -> list[ScoredGroup]:
        groups = []
        tasks_at_once = max(1, learner.limits.side_by_side // k)
        for part in batches(learner.processes.share(tasks), tasks_at_once):
            for task, episodes in zip(part, play_groups(learner, part, memory), strict=True):
                groups.append(learner.credit.score(task.world, episodes, predicted_values(learner, episodes)))
        return groups

    return learner.processes.gather(lambda: learner.playing(own_share))


def filter_rollouts(learner: Learner, groups: Sequence[ScoredGroup]) -> list[list[list[Segment]]]:
    """Return, for each group, the rollouts with an advantage that is large enough to train on (step 3).

    A rollout is given as its segments, which are the contexts that it was sampled in.
    """
    threshold = learner.settings.loop.least_advantage(all_advantages(groups))
    kept_groups = []
    for number, group in enumerate(groups):
        kept = []
        for index, episode in enumerate(group.episodes):
            segments = training_segments(episode, (number, index), learner.settings.loop.sure_above)
            advantages = group.advantages.steps[index]
            trained_steps = chain.from_iterable(segment.steps for segment in segments)
            if any(abs(advantages[step]) >= threshold for step in trained_steps):
                kept.append(segments)
        kept_groups.append(kept)
    return kept_groups


def all_advantages(groups: Sequence[ScoredGroup]) -> Iterator[float]:
    """Yield the advantage of every step of every rollout."""
    for group in groups:
        for row in group.advantages.steps:
            yield from row


def update(learner: Learner, groups: Sequence[ScoredGroup], iteration: int) -> Update:
    """Train on the rollouts that pass the filter, with an optimiser step for each minibatch of each epoch (step 4).

    A minibatch holds whole groups, so that the beginnings which their rollouts share are computed once. The update
    ends early, before the optimiser steps, if a ratio is too large or the gradient is not finite.
    """
    settings = learner.settings
    kept = [rollouts for rollouts in filter_rollouts(learner, groups) if rollouts]
    rng = Random(f"update/{settings.seed}/{iteration}")
    minibatches: list[Sequence[list[list[Segment]]]] = []
    for _ in range(settings.loop.epochs):
        shuffled = rng.sample(kept, len(kept))
        minibatches += batches(shuffled, settings.minibatch)

    objective = Objective(learner, groups)
    metrics: dict[str, Any] = {}
    ratios: dict[RolloutIndex, list[float]] = {}
    minibatch_stats, gradient_norms = [], []
    for minibatch in minibatches:
        stats = objective.accumulate(list(chain.from_iterable(minibatch)))
        minibatch_stats.append(stats)
        if not _ratios_within(stats, settings.loop.max_ratio):
            learner.optimizer.zero_grad()
            metrics["ended_early"] = "runaway ratio"
            break
        gradient_norm = learner.step(settings.learning_rate)
        if not math.isfinite(gradient_norm):
            metrics["ended_early"] = "gradient not finite"
            break
        gradient_norms.append(gradient_norm)
        ratios |= _ratios_by_rollout(stats)

    metrics["trained_rollouts"] = len(ratios)
    metrics["optimizer_steps"] = len(gradient_norms)
    if minibatch_stats:
        metrics |= update_metrics(minibatch_stats, gradient_norms, settings.loop.clip)
    return Update(metrics, ratios)


def _ratios_within(stats: Sequence[SegmentStats], max_ratio: float) -> bool:
    """Return whether every token's ratio is at most `max_ratio`. A ratio that is NaN is not."""
    log_ratios = chain.from_iterable(segment.log_ratios for segment in stats)
    return all(log_ratio <= math.log(max_ratio) for log_ratio in log_ratios)


def _ratios_by_rollout(stats: Sequence[SegmentStats]) -> dict[RolloutIndex, list[float]]:
    ratios: dict[RolloutIndex, list[float]] = {}
    for segment in stats:
        ratios.setdefault(segment.rollout, []).extend(segment.ratios)
    return ratios

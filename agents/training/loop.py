"""One iteration of LOOP (Chen et al. 2025), from top to bottom.

1. Play each task K times with the current adapter, keeping each chosen token's log-probability.
2. Give each step an advantage, by comparing its rollout with the others of its task.
3. Drop the rollouts whose advantages are too small to matter.
4. Make PPO's clipped update on the rest, for some epochs, against the log-probabilities of step 1.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from agents.training.credit import ScoredGroup
from agents.training.learner import Learner, batches
from agents.training.memory import RunMemory
from agents.training.metrics import rollout_metrics, update_metrics
from agents.training.objective import Objective
from agents.training.rollouts import TaskToPlay, play_groups, predicted_values
from agents.training.segments import RolloutIndex, Segment, training_segments
from agents.worlds.protocol import World


@dataclass(frozen=True)
class Update:
    metrics: dict[str, Any]
    ratios: dict[RolloutIndex, list[float]]
    """Of each chosen token, in the last step of the optimiser that used its rollout."""


def run_iteration(
    learner: Learner, worlds: Sequence[World], iteration: int, memory: RunMemory | None, report: Callable[[str], None]
) -> tuple[list[ScoredGroup], Update]:
    """Train on a new game of each of the iteration's tasks. The update's metrics include those of the rollouts."""
    report("playing")
    groups = roll_out(learner, worlds, iteration, memory)
    played = rollout_metrics(groups)
    report(f"won {played['success']:.0%}, updating")
    updated = update(learner, groups, iteration)
    return groups, Update(played | updated.metrics, updated.ratios)


def roll_out(
    learner: Learner, worlds: Sequence[World], iteration: int, memory: RunMemory | None = None
) -> list[ScoredGroup]:
    """Steps 1 and 2. Each process takes its share of the tasks, and all get every group."""
    rng, k = Random(f"rollouts/{learner.settings.seed}/{iteration}"), learner.settings.loop.rollouts
    restarted = memory.restarted(worlds) if memory else [False] * len(worlds)
    tasks = [
        TaskToPlay(world, [rng.randrange(2**31) for _ in range(k)], anew)
        for world, anew in zip(worlds, restarted, strict=True)
    ]

    def own_share() -> list[ScoredGroup]:
        groups = []
        for part in batches(learner.processes.share(tasks), max(1, learner.limits.side_by_side // k)):
            for task, episodes in zip(part, play_groups(learner, part, memory), strict=True):
                groups.append(learner.credit.score(task.world, episodes, predicted_values(learner, episodes)))
        return groups

    return learner.processes.gather(lambda: learner.playing(own_share))


def worth_training(learner: Learner, groups: Sequence[ScoredGroup]) -> list[list[list[Segment]]]:
    """Step 3. For each group, its rollouts that pass the filter, each as the contexts that it was sampled in."""
    advantages = (value for group in groups for row in group.advantages.steps for value in row)
    least, kept = learner.settings.loop.least_advantage(advantages), []
    for number, group in enumerate(groups):
        rollouts = [training_segments(episode, (number, index)) for index, episode in enumerate(group.episodes)]
        kept.append(
            [
                segments
                for segments, row in zip(rollouts, group.advantages.steps, strict=True)
                if any(abs(row[step]) >= least for segment in segments for step in segment.steps)
            ]
        )
    return kept


def update(learner: Learner, groups: Sequence[ScoredGroup], iteration: int) -> Update:
    """Step 4. A minibatch holds whole groups, so that the beginnings which they share are computed once."""
    settings, objective = learner.settings, Objective(learner, groups)
    kept = [rollouts for rollouts in worth_training(learner, groups) if rollouts]
    rng = Random(f"update/{settings.seed}/{iteration}")
    epochs = (rng.sample(kept, len(kept)) for _ in range(settings.loop.epochs))
    metrics: dict[str, Any] = {}
    ratios: dict[RolloutIndex, list[float]] = {}
    passes, gradient_norms = [], []
    for minibatch in (part for epoch in epochs for part in batches(epoch, settings.minibatch)):
        stats = objective.accumulate([rollout for group in minibatch for rollout in group])
        passes.append(stats)
        if not all(value <= math.log(settings.loop.max_ratio) for each in stats for value in each.log_ratios):
            learner.optimizer.zero_grad()
            metrics["ended_early"] = "runaway ratio"
            break
        if not math.isfinite(norm := learner.step(settings.learning_rate)):
            metrics["ended_early"] = "gradient not finite"
            break
        gradient_norms.append(norm)
        ratios |= {each.rollout: [] for each in stats}
        for each in stats:
            ratios[each.rollout] += each.ratios
    metrics |= {"trained_rollouts": len(ratios), "optimizer_steps": len(gradient_norms)}
    return Update(metrics | (update_metrics(passes, gradient_norms, settings.loop.clip) if passes else {}), ratios)

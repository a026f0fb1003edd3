"""“Will this learn?”: a few real rollouts and one pass of an update, of which nothing is kept."""

import time
from collections.abc import Sequence
from dataclasses import replace

from agents.models.devices import peak_memory
from agents.training.credit import ScoredGroup
from agents.training.imitation import Imitation
from agents.training.learner import Learner
from agents.training.loop import all_advantages, roll_out, update
from agents.training.metrics import rollout_metrics
from agents.training.preflight import Preflight
from agents.training.settings import Settings
from agents.training.task_schedule import TaskSchedule

_TASKS = 6


def probe(settings: Settings) -> Preflight:
    """Try the settings on a few tasks, with an empty memory and in one process, and estimate the whole run's time."""
    loop = replace(settings.loop, epochs=1, min_advantage=0.0, min_relative_advantage=0.0, max_ratio=1e9)
    warm = settings.warm_start
    short = replace(warm, tasks=warm.minibatch)
    learner = Learner(replace(settings, loop=loop, warm_start=short), lambda: None)
    source = settings.task_spec().source()
    # The peak memory is that of the run only if as many tasks are played at once.
    tasks = max(_TASKS, min(settings.tasks, settings.side_by_side // loop.rollouts))

    started = time.monotonic()
    groups = roll_out(learner, TaskSchedule(source, tasks, settings.seed).worlds(1), 1)
    play_seconds = time.monotonic() - started
    metrics = rollout_metrics(groups)

    started = time.monotonic()
    updated = update(learner, groups[:_TASKS], 1)
    update_seconds = time.monotonic() - started

    started = time.monotonic()
    if warm.iterations:
        Imitation(learner, source).iterate(1)
    imitation_seconds = (time.monotonic() - started) * warm.iterations * warm.tasks / short.tasks

    play_per_task = play_seconds / tasks
    update_per_task = update_seconds * _share_past_filter(settings, groups) * settings.loop.epochs / _TASKS
    loop_seconds = (play_per_task + update_per_task) * settings.tasks * settings.iterations
    # A held-out episode has no other rollouts to share its prompt with, which makes it about twice as slow.
    evaluation_seconds = _evaluation_episodes(settings) * 2 * play_seconds / metrics["rollouts"]
    return Preflight(
        groups=len(groups),
        rollouts=metrics["rollouts"],
        success=metrics["success"],
        valid_actions=metrics["valid_actions"],
        signal=metrics["signal"],
        ratio_error=updated.metrics.get("mean_ratio_error"),
        peak_memory=peak_memory(learner.model.device),
        device=learner.model.device.type,
        seconds=(imitation_seconds + loop_seconds + evaluation_seconds) / settings.processes,
        warm_start=warm.iterations > 0,
    )


def _share_past_filter(settings: Settings, groups: Sequence[ScoredGroup]) -> float:
    """Return the share of the rollouts that the run's advantage filter would keep."""
    threshold = settings.loop.least_advantage(all_advantages(groups))
    kept = []
    for group in groups:
        for row in group.advantages.steps:
            kept.append(any(abs(advantage) >= threshold for advantage in row))
    return sum(kept) / len(kept)


def _evaluation_episodes(settings: Settings) -> int:
    """Return how many held-out episodes the run plays before, during and after training."""
    episodes = 2 * settings.eval.episodes
    if settings.eval.every:
        episodes += settings.total_iterations // settings.eval.every * settings.eval.during_episodes
    return episodes

"""“Will this learn?”: a few real rollouts and one pass of an update, of which nothing is kept."""

import time
from dataclasses import replace

from agents.models.devices import peak_memory
from agents.training.imitation import Imitation
from agents.training.learner import Learner
from agents.training.loop import roll_out, update
from agents.training.metrics import rollout_metrics
from agents.training.preflight import Preflight
from agents.training.settings import Settings
from agents.training.task_schedule import TaskSchedule

_TASKS = 6


def probe(settings: Settings) -> Preflight:
    """It plays with an empty memory, in one process."""
    loop = replace(settings.loop, epochs=1, min_advantage=0.0, min_relative_advantage=0.0, max_ratio=1e9)
    warm = settings.warm_start
    short = replace(warm, tasks=warm.minibatch)
    learner = Learner(replace(settings, loop=loop, warm_start=short), lambda: None)
    source = settings.task_spec().source()
    tasks = max(_TASKS, min(settings.tasks, settings.side_by_side // loop.rollouts))  # As many as decide the memory.
    started = time.monotonic()
    groups = roll_out(learner, TaskSchedule(source, tasks, settings.seed).worlds(1), 1)
    played = time.monotonic()
    updated = update(learner, groups[:_TASKS], 1).metrics
    learnt = time.monotonic()
    if warm.iterations:
        Imitation(learner, source).iterate(1)
    imitation = (time.monotonic() - learnt) * warm.iterations * warm.tasks / short.tasks
    metrics = rollout_metrics(groups)
    rows = [row for group in groups for row in group.advantages.steps]
    least = settings.loop.least_advantage(value for row in rows for value in row)
    kept = sum(any(abs(value) >= least for value in row) for row in rows) / len(rows)
    task = (played - started) / tasks + (learnt - played) * kept * settings.loop.epochs / _TASKS
    checks = settings.total_iterations // settings.eval.every if settings.eval.every else 0
    # A held-out episode has no other rollouts to share its prompt with, which makes it about twice as slow.
    held_out = (
        (2 * settings.eval.episodes + checks * settings.eval.during_episodes) * 2 * (played - started) / len(rows)
    )
    return Preflight(
        groups=len(groups),
        rollouts=len(rows),
        success=metrics["success"],
        valid_actions=metrics["valid_actions"],
        signal=metrics["signal"],
        ratio_error=updated.get("mean_ratio_error"),
        peak_memory=peak_memory(learner.model.device),
        device=learner.model.device.type,
        seconds=(imitation + task * settings.tasks * settings.iterations + held_out) / settings.processes,
        warm_start=warm.iterations > 0,
    )

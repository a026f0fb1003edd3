"""A run's training tasks. They depend on the seed and the iteration alone, so a run resumes exactly."""

import itertools

from agents.worlds.protocol import TaskSource, World


class TaskSchedule:
    """Starts again when the tasks run out."""

    def __init__(self, source: TaskSource, per_iteration: int, seed: int) -> None:
        self._source = source
        self._count = per_iteration
        self._coming = itertools.cycle(source.task_ids("train", seed))
        self._ids: list[str] = []

    def worlds(self, iteration: int) -> list[World]:
        end = iteration * self._count
        self._ids += itertools.islice(self._coming, max(0, end - len(self._ids)))
        return list(map(self._source.open, self._ids[end - self._count : end]))

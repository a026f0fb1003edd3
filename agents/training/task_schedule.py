"""A run's training tasks. They depend on the seed and the iteration alone, so a run resumes exactly."""

import itertools

from agents.agile.streams import in_rounds
from agents.worlds.protocol import TaskSource, World


class TaskSchedule:
    """Takes the training split in order, and starts again when it runs out."""

    def __init__(self, source: TaskSource, per_iteration: int, seed: int) -> None:
        self._source = source
        self._count = per_iteration
        self._coming = itertools.cycle(source.task_ids("train", seed))
        self._ids: list[str] = []

    def worlds(self, iteration: int) -> list[World]:
        """Return a new game of each of an iteration's tasks. They are one round, which may all be of one stream."""
        end = iteration * self._count
        self._ids += itertools.islice(self._coming, max(0, end - len(self._ids)))
        rounds = in_rounds(self._source, self._ids[end - self._count : end], size=self._count, overlap=self._count)
        return next(rounds, [])

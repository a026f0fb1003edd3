"""The memory of a LOOP run.

An iteration's rollouts all read one snapshot and do not see each other's writes. Afterwards one rollout of each task,
picked by the seed, commits its own. The memory thus follows from the saved rollouts, and a resumed run rebuilds it.
"""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

import numpy as np

from agents.agile.remembering import store_episode
from agents.credit.proxy import memory_bonus
from agents.episode import Episode, Task
from agents.memory.bank import SIMILAR, MemoryBank, Snapshot
from agents.models.embedder import unit_vectors
from agents.worlds.protocol import TaskSource, World


@dataclass(frozen=True)
class _Goals:
    """The goals of a known stream."""

    positions: dict[str, int] = field(default_factory=dict)
    """Each task's place in the stream, by its id."""
    vectors: np.ndarray = field(default_factory=lambda: np.empty(0))


class RunMemory:
    def __init__(self, source: TaskSource, bank: MemoryBank, seed: int) -> None:
        self._source = source
        self._bank = bank
        self._seed = seed
        self._advised: set[str] = set()
        """The tasks whose advice the bank holds."""
        self._goals: dict[str, _Goals] = {}
        self._taught: Counter[tuple[str, str]] = Counter()
        """For a scope and a lesson's key, the number of tasks that have stored such a lesson."""
        self._stream_of = functools.lru_cache(maxsize=256)(source.known_stream)

    def restarted(self, worlds: Sequence[World]) -> list[bool]:
        """Return for each task of an iteration whether a stream has begun at or before it, which empties memory."""
        return list(itertools.accumulate((_begins_stream(world.task) for world in worlds), operator.or_))

    def snapshot(self, restarted: bool) -> Snapshot:
        return Snapshot(None if restarted else self._bank)

    def bonus(self, world: World, episode: Episode, restarted: bool) -> float:
        """Return AGILE's proxy reward for what an episode stores. It needs to know the stream's later tasks."""
        if episode.similar is None:
            return 0.0
        if world.advising.advice_is_the_answer:
            return self._bonus_for_advice(episode, restarted)
        return self._bonus_for_lessons(world, episode)

    def _bonus_for_lessons(self, world: World, episode: Episode) -> float:
        """In a game, each lesson earns the proxy reward, whether it comes from advice or from looking around."""
        task = episode.task
        if not (stream := self._stream_of(task.id)):
            return 0.0
        later = stream.goals[stream.task_ids.index(task.id) + 1 :]
        keys = _lesson_keys(world, episode)
        return sum(memory_bonus(later.count(key), self._taught[task.scope, key]) for key in keys)

    def _bonus_for_advice(self, episode: Episode, restarted: bool) -> float:
        if not _was_advised(episode):
            return 0.0
        goals = self._goals_around(episode.task)
        if episode.task.id not in goals.positions:
            return 0.0
        position = goals.positions[episode.task.id]
        is_similar = goals.vectors @ goals.vectors[position] > SIMILAR
        stored = [] if restarted else [goals.positions[task] for task in self._advised if task in goals.positions]
        return memory_bonus(int(is_similar[position + 1 :].sum()), int(is_similar[stored].sum()))

    def commit(self, groups: Sequence[Sequence[Episode]], iteration: int) -> None:
        """Store what one rollout of each group has learnt, in the order of the tasks."""
        rng = Random(f"commit/{self._seed}/{iteration}")
        for episode in map(rng.choice, groups):
            if _begins_stream(episode.task):  # On a second pass through the stream too.
                self._advised.clear()
                with self._bank.entries.writing() as writer:
                    writer.clear()
                self._bank.forget_index()
            if _was_advised(episode):
                self._advised.add(episode.task.id)
            world = self._source.open(episode.task.id)
            self._taught.update((episode.task.scope, key) for key in _lesson_keys(world, episode))
            store_episode(self._bank, world, episode)

    def _goals_around(self, task: Task) -> _Goals:
        """Return the goals of a task's stream, which are none if it is not known. Only the latest stream's are kept."""
        if task.scope not in self._goals:
            goals = _Goals()
            if stream := self._source.known_stream(task.id):
                positions = {task_id: position for position, task_id in enumerate(stream.task_ids)}
                goals = _Goals(positions, unit_vectors(self._bank.embedder, list(stream.goals)))
            self._goals = {task.scope: goals}
        return self._goals[task.scope]


def _lesson_keys(world: World, episode: Episode) -> list[str]:
    """Return what the episode's lessons are on, each once."""
    lessons = [advice.lesson for advice in episode.requests if advice.lesson]
    lessons += episode.debrief.lessons if episode.debrief else ()
    return sorted({world.advising.lesson_key(lesson) for lesson in lessons})


def _begins_stream(task: Task) -> bool:
    return task.progress == 0


def _was_advised(episode: Episode) -> bool:
    return any(advice.answer for advice in episode.requests)

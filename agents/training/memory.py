"""The memory of a LOOP run.

An iteration's rollouts all read one snapshot and do not see each other's writes. Afterwards one rollout of each task,
picked by the seed, commits its own. The memory thus follows from the saved rollouts, and a resumed run rebuilds it.
"""

import functools
import itertools
import operator
from collections.abc import Sequence
from random import Random

import numpy as np

from agents.credit.proxy import memory_bonus
from agents.episode import Episode
from agents.memory.bank import SIMILAR, MemoryBank, Snapshot
from agents.worlds.protocol import TaskSource, World


class RunMemory:
    def __init__(self, source: TaskSource, bank: MemoryBank, seed: int) -> None:
        self._source = source
        self._bank = bank
        self._seed = seed
        self._stored: dict[str, set[int]] = {}
        self._vectors = functools.lru_cache(maxsize=2)(self._embed)

    def restarted(self, worlds: Sequence[World]) -> list[bool]:
        """For each task of an iteration, whether a stream has begun at or before it, so that its memory is empty."""
        return list(itertools.accumulate((world.task.progress == 0 for world in worlds), operator.or_))

    def snapshot(self, restarted: bool) -> Snapshot:
        return Snapshot(None if restarted else self._bank)

    def bonus(self, episode: Episode, restarted: bool) -> float:
        """AGILE's proxy reward, which only a question of a stream has."""
        advised = episode.similar is not None and any(advice.answer for advice in episode.requests)
        if not (advised and self._source.stream_of(episode.task.id)):
            return 0.0
        stream, position = _place(episode)
        vectors = self._vectors(stream)
        similar = set(np.flatnonzero(vectors @ vectors[position] > SIMILAR).tolist())
        stored = set() if restarted else self._stored.get(stream, set())
        return memory_bonus(sum(other > position for other in similar), len(similar & stored))

    def commit(self, groups: Sequence[Sequence[Episode]], iteration: int) -> None:
        rng = Random(f"commit/{self._seed}/{iteration}")
        for episode in map(rng.choice, groups):
            if self._source.stream_of(episode.task.id):
                self._follow_stream(episode)
            world, task = self._source.open(episode.task.id), episode.task.id
            if not (plan := world.memory_plan):
                continue
            for advice in episode.requests:
                if advice.answer:
                    entry = self._bank.store_advice(plan.advice_scope, task, advice.question, advice.answer, "expert")
                    if lesson := advice.lesson:
                        self._bank.store_lesson(plan.lesson_scope, task, world.lesson_key(lesson), lesson, entry)
            if (debrief := episode.debrief) and debrief.kept:
                self._bank.store_lesson(plan.lesson_scope, task, world.lesson_key(debrief.text), debrief.text, None)

    def _follow_stream(self, episode: Episode) -> None:
        stream, position = _place(episode)
        if position == 0:  # Memory starts empty for each stream, on a second pass too.
            self._stored.clear()
            with self._bank.entries.writing() as writer:
                writer.clear()
            self._bank.forget_index()
        if any(advice.answer for advice in episode.requests):
            self._stored.setdefault(stream, set()).add(position)

    def _embed(self, stream: str) -> np.ndarray:
        vectors = np.array(self._bank.embedder.embed(self._source.stream_goals(stream)), dtype=np.float32)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _place(episode: Episode) -> tuple[str, int]:
    stream, _, number = episode.task.id.rpartition("/")
    return stream, int(number) - 1

"""Demonstrations for a model that points at its answers, with a memory such as it would have had by then."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from random import Random

import numpy as np

from agents.agile import prompts
from agents.agile.executor import Executor, NeedAdvice
from agents.episode import AgentSettings, Recalled, Sample
from agents.memory.bank import NEIGHBOURS, Snapshot
from agents.memory.entry import Entry, advice_entry
from agents.memory.matching import best_answer
from agents.models.embedder import Embedder, stored_vectors, unit_vectors
from agents.training.demonstrations import Demonstration
from agents.words import gist
from agents.worlds.abilities import MemoryPlan
from agents.worlds.protocol import TaskSource, World

_BLOCK = 1000
"""A long stream is taken as several of this length, each of which begins with an empty memory."""
_REUSE_ABOVE = (0.68, 0.85)
# The shares of demonstrations in which something happens.
_REPEAT = 0.02
_NO_ADVICE_KEPT = 0.08
_BRIEF = 0.75
"""Long entries that are not close are left out, to save their tokens."""
_SHOWS_RESULTS = 0.12
_REFLECTS_ON_A_LESSON = 0.25
_REFLECTS_ON_NONE = 0.07


class PastQuestions(Snapshot):
    """The memory of an agent that has asked whenever no earlier question was close."""

    def __init__(self, source: TaskSource, embedder: Embedder) -> None:
        super().__init__(None)
        self._source, self._embedder = source, embedder
        self._block = functools.lru_cache(maxsize=64)(self._simulate)
        self._stored: Sequence[Entry] = ()
        self._brief = False

    def before(self, world: World, rng: Random) -> None:
        """Hold what had been stored by the time of this task."""
        stream, position = self._source.stream_of(world.task.id) or "", int(world.task.id.rpartition("/")[2]) - 1
        block = self._block(stream, position // _BLOCK) if self._source.needs_past() else []
        asked = gist(world.task.goal)  # A repeat teaches little, so few are kept.
        stored = [entry for entry in block if entry.id < position and gist(entry.key) != asked]
        stored += _entries(world, position) if rng.random() < _REPEAT else []
        self._brief = rng.random() < _BRIEF
        forgetful = rng.random() < _NO_ADVICE_KEPT  # As with a lesson that a person has typed.
        self._stored = [entry for entry in stored if entry.kind == "lesson" or not forgetful]

    def _simulate(self, stream: str, block: int) -> list[Entry]:
        goals = self._source.stream_goals(stream)[block * _BLOCK :][:_BLOCK]
        vectors, reuse_above = stored_vectors(self._embedder, goals), Random(f"{stream}/{block}").uniform(*_REUSE_ABOVE)
        stored: list[Entry] = []
        asked: dict[str, list[int]] = {}
        for index, position in enumerate(range(block * _BLOCK, block * _BLOCK + len(goals))):
            world = self._source.open(f"{stream}/{position + 1}")
            earlier = asked.setdefault(world.memory_plan.advice_scope if world.memory_plan else "", [])
            if np.max(vectors[earlier] @ vectors[index], initial=0) < reuse_above:
                earlier.append(index)
                stored += _entries(world, position)
        return stored

    def recall(self, text: str, plan: MemoryPlan) -> tuple[tuple[Recalled, ...], int]:
        near, lessons = (
            self._nearest(text, plan.advice_scope, plan.general_scope),
            self._nearest(text, plan.lesson_scope),
        )
        stored = sum(entry.scope in (plan.advice_scope, plan.general_scope) for entry in self._stored)
        advice = best_answer(text, near, self._embedder, stored) if near and self._is_shown(*near[0]) else None
        lesson = [entry.recalled(similarity) for entry, similarity in lessons[:1] if self._is_shown(entry, similarity)]
        return (*filter(None, [advice]), *lesson), 0

    def _is_shown(self, entry: Entry, similarity: float) -> bool:
        return not (
            self._brief and len(entry.key if entry.kind == "lesson" else entry.answer) > 100 and similarity < 0.75
        )

    def _nearest(self, text: str, *scopes: str | None) -> list[tuple[Entry, float]]:
        entries = [entry for entry in self._stored if entry.scope in scopes]
        vectors = unit_vectors(self._embedder, [text, *(entry.key for entry in entries)])
        similarities = (vectors[1:] @ vectors[0]).tolist()
        return sorted(zip(entries, similarities, strict=True), key=lambda pair: -pair[1])[:NEIGHBOURS]


def _entries(world: World, position: int) -> list[Entry]:
    """What asking about this task would have stored. Their id is its position in the stream."""
    if not ((plan := world.memory_plan) and (answer := world.advise(world.task.goal, Random(world.task.id)))):
        return []
    entries = [advice_entry(plan.advice_scope, world.task.goal, answer, "expert")]
    if lesson := world.hindsight_lesson():
        entries.append(Entry(0, "lesson", plan.lesson_scope, lesson, lesson))
    return [replace(entry, id=position) for entry in entries]


def demonstrate_in_hindsight(world: World, past: PastQuestions, form: AgentSettings, rng: Random) -> Demonstration:
    """It ends where the rest would teach little for its tokens."""
    past.before(world, rng)
    executor, labels = (
        Executor.start(world, replace(form, advice_limit=1, reflection=True, ask_below=0), memory=past),
        [],
    )

    def take(text: str, taught: str) -> None:
        need = executor.need()
        assert need and not isinstance(need, NeedAdvice)
        labels.append({prompts.line(taught): 1.0} if taught else {})
        executor.accept(Sample(need.prompt, prompts.line(text)), "expert")

    lesson, right = world.hindsight_lesson(), world.hindsight(executor.episode) or prompts.ASK
    reflects = rng.random() < (_REFLECTS_ON_A_LESSON if lesson else _REFLECTS_ON_NONE)
    if reflects and executor.memory and (advice := world.advise(world.task.goal, rng)):
        take(prompts.ASK, right if right == prompts.ASK else "")
        executor.answer(advice, "expert")
        if executor.phase == "reflect":
            take(lesson or prompts.NO_LESSON, lesson or prompts.NO_LESSON)
    else:
        take(right, right)
        if executor.phase == "act" and rng.random() < _SHOWS_RESULTS:
            take(right := world.hindsight(executor.episode) or prompts.ASK, right)
    return Demonstration(executor.episode.samples, labels)

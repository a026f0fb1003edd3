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
from agents.memory.candidates import OF_EACH_KIND, matching_advice, with_others
from agents.memory.entry import Entry, advice_entry
from agents.models.embedder import Embedder, stored_vectors, unit_vectors
from agents.training.demonstrations import Demonstration
from agents.words import gist
from agents.worlds.advising import MemoryPlan
from agents.worlds.protocol import KnownStream, TaskSource, World
from agents.worlds.teaching import Hindsight

_BLOCK = 1000
"""A long stream is taken as several of this length, each of which begins with an empty memory."""
_REUSE_ABOVE = (0.68, 0.85)
"""The simulated agent does not ask if an earlier goal is closer than a cosine drawn from this range."""
# The shares of demonstrations in which something happens.
_REPEAT = 0.02
_NO_ADVICE_KEPT = 0.08
_BRIEF = 0.75
"""In these, long entries that are not close are left out, to save their tokens."""
_SHOWS_RESULTS = 0.12
_REFLECTS_ON_A_LESSON = 0.25
_REFLECTS_ON_NONE = 0.07


class SimulatedMemory(Snapshot):
    """The memory of an agent that has asked whenever no earlier task of its stream was close."""

    def __init__(self, source: TaskSource, embedder: Embedder) -> None:
        super().__init__(None)
        self._source, self._embedder = source, embedder
        self._streams: dict[str, KnownStream | None] = {}
        self._block = functools.lru_cache(maxsize=64)(self._simulate)
        self._stored: Sequence[Entry] = ()
        self._brief = False

    def go_to(self, world: World, rng: Random) -> None:
        """Hold what had been stored by the time of this game's task."""
        task, stored, position = world.task, [], 0
        if task.scope not in self._streams:
            self._streams[task.scope] = self._source.known_stream(task.id)
        if stream := self._streams[task.scope]:
            position = stream.task_ids.index(task.id)
            block, goal = self._block(task.scope, position // _BLOCK), gist(task.goal)
            stored = [entry for entry in block if entry.id < position and gist(entry.key) != goal]
        if rng.random() < _REPEAT:  # A repeat teaches little, so few are shown.
            stored += _entries(world, position)
        self._brief = rng.random() < _BRIEF
        if rng.random() < _NO_ADVICE_KEPT:  # As with a lesson that a person has typed.
            stored = [entry for entry in stored if entry.kind == "lesson"]
        self._stored = stored

    def _simulate(self, scope: str, block: int) -> list[Entry]:
        stream, start = self._streams[scope], block * _BLOCK
        assert stream
        vectors = stored_vectors(self._embedder, stream.goals[start : start + _BLOCK])
        reuse_above = Random(f"{stream.name}/{block}").uniform(*_REUSE_ABOVE)
        stored: list[Entry] = []
        asked_by_scope: dict[str, list[int]] = {}
        for index, task_id in enumerate(stream.task_ids[start : start + _BLOCK]):
            world = self._source.open(task_id)
            plan = world.advising.memory_plan
            earlier = asked_by_scope.setdefault(plan.advice_scope if plan else "", [])
            if np.max(vectors[earlier] @ vectors[index], initial=0) < reuse_above:
                earlier.append(index)
                stored += _entries(world, start + index)
        return stored

    def recall(self, text: str, plan: MemoryPlan) -> tuple[tuple[Recalled, ...], int]:
        advice = self._nearest(text, plan.advice_scope, plan.general_scope)
        lessons = self._nearest(text, plan.lesson_scope)
        advice = advice if advice and self._is_shown(*advice[0]) else []
        lessons = [each for each in lessons[:1] if self._is_shown(*each)]
        best = matching_advice(text, advice, self._embedder, plan.subject)
        return with_others(best, [*lessons, *advice[:OF_EACH_KIND]]), 0

    def _is_shown(self, entry: Entry, similarity: float) -> bool:
        text = entry.key if entry.kind == "lesson" else entry.answer
        return not self._brief or len(text) <= 100 or similarity >= 0.75

    def _nearest(self, text: str, *scopes: str | None) -> list[tuple[Entry, float]]:
        entries = [entry for entry in self._stored if entry.scope in scopes]
        vectors = unit_vectors(self._embedder, [text, *(entry.key for entry in entries)])
        similarities = (vectors[1:] @ vectors[0]).tolist()
        return sorted(zip(entries, similarities, strict=True), key=lambda pair: -pair[1])[:NEIGHBOURS]


def _entries(world: World, position: int) -> list[Entry]:
    """Return what asking about a task would have stored. Each entry's id is the task's position in its stream."""
    plan, hindsight = world.advising.memory_plan, world.teaching.hindsight
    answer = world.advising.advise(world.task.goal, Random(world.task.id))
    if not (plan and answer):
        return []
    entries = [advice_entry(plan.advice_scope, world.task.goal, answer, "expert")]
    if hindsight and (lesson := hindsight.lesson()):
        entries.append(Entry(0, "lesson", plan.lesson_scope, lesson, lesson))
    return [replace(entry, id=position) for entry in entries]


def demonstrate_in_hindsight(
    world: World, hindsight: Hindsight, memory: SimulatedMemory, form: AgentSettings, rng: Random
) -> Demonstration:
    """Return the first turns of an episode, each labelled with what was right. Later turns would teach little.

    Args:
        world: A new game.
        hindsight: That game's labels.
        memory: Is moved to the game's task.
        form: The settings by which the adapter will read.
        rng: Decides whether a reflection, or the turn after a search, is shown.
    """
    memory.go_to(world, rng)
    executor = Executor.start(world, replace(form, advice_limit=1, reflection=True), memory=memory)
    labels = []

    def take(text: str, taught: bool = True) -> None:
        need = executor.need()
        assert need and not isinstance(need, NeedAdvice)
        labels.append({prompts.line(text): 1.0} if taught else {})
        executor.accept(Sample(need.prompt, prompts.line(text)), "expert")

    lesson, right = hindsight.lesson(), hindsight.right_command()
    reflects = rng.random() < (_REFLECTS_ON_A_LESSON if lesson else _REFLECTS_ON_NONE)
    advice = world.advising.advise(world.task.goal, rng) if reflects and executor.memory else ""
    if advice:
        take(prompts.ASK, taught=right is None)
        executor.answer(advice, "expert")
        if executor.phase == "reflect":
            take(lesson or prompts.NO_LESSON)
    else:
        take(right or prompts.ASK)
        if executor.phase == "act" and rng.random() < _SHOWS_RESULTS:
            take(hindsight.right_command() or prompts.ASK)
    return Demonstration(executor.episode.samples, labels)

"""How sure an agent is of an answer or a search. `agents.agile.asking` decides from this number whether it asks."""

import re

from agents.worlds.questions.commands import SEARCH
from agents.worlds.questions.evidence import Evidence
from agents.worlds.questions.pointers import Pointer
from agents.worlds.wording import SpanProbability

_NEARLY_THE_SAME = 0.85
"""Advice on a question so close may be a correction, so no other source is trusted over it."""
_GUESS = 0.62
"""How often a yes or no with no source is right on ProductQA's `valid`, whatever its probability."""
_LEAST_FOR_A_CUSTOMER = 0.45
"""The cosine under which a passage or a lesson is not sent."""
_SQL_SEARCH = re.compile(rf"{SEARCH}\s*(with\b.*\(\s*)?select\b.+\bfrom\b", re.IGNORECASE)


def in_own_words(command: str, probability: SpanProbability) -> float:
    """Return the probability of the part of a command that decides something.

    That is the short answer, or the word "search". SQL counts whole, because what it finds is the answer.
    """
    if _SQL_SEARCH.match(command):
        return probability(0, len(command))
    if command.startswith(SEARCH):
        return probability(0, len(SEARCH))
    return probability(command.rfind("|") + 1, len(command))


def in_pointer(evidence: Evidence, command: str, pointer: Pointer, probability: SpanProbability) -> float:
    """Return the chance that a trained adapter's pointer gives the right answer."""
    if evidence.stream.answers_need_a_source:
        return _for_a_customer(evidence, pointer, probability(0, len(command)))
    verdict_or_source = command.partition(" from ")[0]
    chance = probability(0, len(verdict_or_source))
    return chance if pointer.sources else min(chance, _GUESS)


def _for_a_customer(evidence: Evidence, pointer: Pointer, probability: float) -> float:
    """A guess counts for nothing. For remembered advice, its match is a better guide than the model's probability."""
    if not pointer.sources:
        return 0.0
    kind, memory, lesson = pointer.sources[0].kind, evidence.memory, evidence.lesson
    if memory and kind == "advice":
        return memory.match or 0.0
    if memory and memory.similarity >= _NEARLY_THE_SAME:
        return 0.0
    if kind == "passage" and evidence.passage_similarity < _LEAST_FOR_A_CUSTOMER:
        return 0.0
    if kind == "lesson" and lesson and lesson.similarity < _LEAST_FOR_A_CUSTOMER:
        return 0.0
    return probability

"""How sure an agent is of an answer or a search. `agents.agile.asking` decides from this number whether it asks."""

import re

from agents.worlds.questions.commands import SEARCH
from agents.worlds.questions.evidence import Evidence
from agents.worlds.questions.pointers import Pointer
from agents.worlds.wording import SpanProbability

_GUESS = 0.62
"""How often a yes or no with no source is right on ProductQA's `valid`, whatever its probability."""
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
    """Return the chance that a pointer gives the right answer.

    For a customer that is what the checks say, and a guess counts for nothing. On a benchmark the model may know more.
    """
    if evidence.for_a_customer:
        if pointer.checked is not None:
            return pointer.checked
        return probability(0, len(command)) if pointer.sources else 0.0
    verdict_or_source = command.partition(" from ")[0]
    chance = probability(0, len(verdict_or_source))
    if not pointer.sources:
        return min(chance, _GUESS)
    return max(chance, pointer.checked or 0.0)

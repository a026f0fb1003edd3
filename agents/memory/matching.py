"""Picks the remembered answer that best fits a question, and says how likely it is to be the right one.

The nearest question alone is a poor guide: 0.7 is close where nothing else comes near, and far among many fine
distinctions. So the answer's own words, the other questions that got it, and the runner-up all count.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from agents.episode import Recalled
from agents.memory.entry import Entry
from agents.models.embedder import Embedder, unit_vectors
from agents.words import gist

_CANDIDATES = 4
_ANSWER_CHARACTERS = 200
_ANSWER_WEIGHT = 0.5
_AGREEMENT_WEIGHT = 0.5
_AGREEMENT_RANGE = 0.15
_WEAKEST_RIVAL = 0.35
_LARGEST_LEAD = 0.4
_SAME_QUESTION = 0.995
WEIGHTS = (7.1, 1.0, 0.1, 10.0, -6.1)
"""A logistic regression on `Candidate.features`. `python -m benchmarks.matching` fits it."""
_SHIFT_WHEN_EMPTY, _SHIFT_WHEN_FULL, _FULL = -0.9, 0.4, 300
"""Added to the logit. In a small memory a near miss has no rival to expose it, and asking teaches more."""


@dataclass(frozen=True)
class Candidate:
    entry: Entry
    features: tuple[float, ...]
    """The cosine with its question and with its answer, how many of the questions got it, its lead, and 1."""


def best_candidate(question: str, near: Sequence[tuple[Entry, float]], embedder: Embedder) -> Candidate | None:
    """`near` has advice, each with the cosine between its question and this one, nearest first."""
    by_answer: dict[str, list[tuple[Entry, float]]] = {}
    for entry, similarity in near:
        by_answer.setdefault(gist(entry.current_answer), []).append((entry, similarity))
    if not (groups := list(by_answer.values())[:_CANDIDATES]):
        return None
    vectors = unit_vectors(embedder, [question, *(group[0][0].current_answer[:_ANSWER_CHARACTERS] for group in groups)])
    fits = (vectors[1:] @ vectors[0]).tolist()
    scores = [_score([similarity for _, similarity in group], fit) for group, fit in zip(groups, fits, strict=True)]
    if near[0][1] >= _SAME_QUESTION:  # Its own answer holds, however many of its neighbours got another.
        scores[0] = max(scores) + _LARGEST_LEAD
    best = scores.index(max(scores))
    lead = scores[best] - max([_WEAKEST_RIVAL, *scores[:best], *scores[best + 1 :]])
    entry, similarity = groups[best][0]
    return Candidate(entry, (similarity, fits[best], min(len(groups[best]), 5), min(lead, _LARGEST_LEAD), 1.0))


def _score(similarities: Sequence[float], answer_fit: float) -> float:
    nearest, *others = similarities
    agreement = sum(max(0.0, each - nearest + _AGREEMENT_RANGE) for each in others[:2])
    return nearest + _ANSWER_WEIGHT * answer_fit + _AGREEMENT_WEIGHT * agreement


def best_answer(question: str, near: Sequence[tuple[Entry, float]], embedder: Embedder, stored: int) -> Recalled | None:
    """`stored` is the number of pieces of advice that were searched."""
    if not (found := best_candidate(question, near, embedder)):
        return None
    logit = sum(weight * value for weight, value in zip(WEIGHTS, found.features, strict=True))
    logit += _SHIFT_WHEN_EMPTY + (_SHIFT_WHEN_FULL - _SHIFT_WHEN_EMPTY) * min(1, stored / _FULL)
    return found.entry.recalled(found.features[0], match=1 / (1 + math.exp(-logit)))

"""Checks whether a question that has been answered before is the one that is asked now.

Nearness proposes and does not decide: "over $50" and "under $50" are as near as two wordings of one question. So the
entailment model reads the two questions both ways, and the new one after the old answer. How broad an answer is
counts too. One that has been given to many wordings covers more than one that has been given once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agents.knowledge.checks import headed
from agents.knowledge.network import Signals, fitted
from agents.models import checkers
from agents.models.embedder import Embedder, SentenceEmbedder, unit_vectors
from agents.words import content_words, gist

_ANSWER_CHARACTERS = 200
_LEAST_WORDS_OF_ITS_OWN = 3
"""A shorter answer, such as "Yes, we do", may be given to questions that have nothing in common."""
_RANKED, _CHECKED = 4, 2
# How the answers are ranked before the check. These save time, and decide nothing.
_ANSWER_WEIGHT, _AGREEMENT_WEIGHT, _AGREEMENT_RANGE = 0.5, 0.5, 0.15
_WEAKEST_RIVAL, _LARGEST_LEAD, _CLOSE_SECOND = 0.35, 0.4, 0.1
_UNRELATED = 0.3


@dataclass(frozen=True)
class Answered:
    question: str
    answer: str
    similarity: float
    """The cosine between its question and the one that is asked."""


def best_match(asked: str, near: Sequence[Answered], embedder: Embedder) -> tuple[int, float] | None:
    """Return the index in `near` of the likeliest answer, and the probability that it is the answer to `asked`.

    Args:
        asked: The new question.
        near: The nearest questions that have been answered, nearest first.
        embedder: The one that gave their similarities.
    """
    network = fitted("same-question")
    checked = [(index, network.probabilities(signals)[1]) for index, signals in candidates(asked, near, embedder)]
    return max(checked, key=lambda each: each[1], default=None)


def same_question(asked: str, taught: str) -> float:
    """Return the probability that whatever answers `taught` also answers `asked`."""
    embedder = SentenceEmbedder()
    vectors = unit_vectors(embedder, [asked, taught])
    match = best_match(asked, [Answered(taught, "", float(vectors[0] @ vectors[1]))], embedder)
    return match[1] if match else 0.0


def candidates(asked: str, near: Sequence[Answered], embedder: Embedder) -> list[tuple[int, Signals]]:
    """Return the one or two answers that are worth checking: each one's index in `near`, and what is known of it."""
    if not near or near[0].similarity < _UNRELATED or not checkers.can_read(asked):
        return []
    groups = _by_answer(near)
    repeated = 1 - len(groups) / len(near)
    groups = groups[:_RANKED]
    vectors = unit_vectors(embedder, [asked, *(near[group[0]].answer[:_ANSWER_CHARACTERS] for group in groups)])
    fits = (vectors[1:] @ vectors[0]).tolist()
    ranks = [_rank([near[index].similarity for index in group], fit) for group, fit in zip(groups, fits, strict=True)]
    chosen = [at for at in np.argsort(ranks)[::-1][:_CHECKED] if ranks[at] > max(ranks) - _CLOSE_SECOND]
    chosen = [at for at in chosen if checkers.can_read(near[groups[at][0]].question)]
    checkers.entailment([pair for at in chosen for pair in _pairs(asked, near[groups[at][0]])])  # In one batch.

    found = []
    for at in chosen:
        nearest = near[groups[at][0]]
        lead = min(_LARGEST_LEAD, ranks[at] - max([_WEAKEST_RIVAL, *ranks[:at], *ranks[at + 1 :]]))
        pair = _compare(asked, nearest)
        context = (nearest.similarity, fits[at], lead, min(len(groups[at]), 5), repeated)
        found.append((groups[at][0], Signals((*context, *pair.scores), pair.state)))
    return found


def _by_answer(near: Sequence[Answered]) -> list[list[int]]:
    groups: dict[str | int, list[int]] = {}
    for index, each in enumerate(near):
        is_specific = len(content_words(each.answer)) >= _LEAST_WORDS_OF_ITS_OWN
        groups.setdefault(gist(each.answer) if is_specific else index, []).append(index)
    return list(groups.values())


def _rank(similarities: Sequence[float], answer_fit: float) -> float:
    nearest, *others = similarities
    agreement = sum(max(0.0, each - nearest + _AGREEMENT_RANGE) for each in others[:2])
    return nearest + _ANSWER_WEIGHT * answer_fit + _AGREEMENT_WEIGHT * agreement


def _pairs(asked: str, known: Answered) -> list[checkers.Pair]:
    with_answer = headed(known.question, known.answer[:_ANSWER_CHARACTERS])
    return [(asked, known.question), (known.question, asked), (with_answer, asked)]


def _compare(asked: str, known: Answered) -> Signals:
    taught = known.question
    forward, backward, answered = checkers.entailment(_pairs(asked, known))
    new, old, said = (set(content_words(text)) for text in (asked, taught, known.answer))
    scores = (
        forward.entailment - forward.neutral,
        forward.contradiction - forward.neutral,
        backward.entailment - backward.neutral,
        backward.contradiction - backward.neutral,
        answered.entailment - answered.neutral,
        answered.contradiction - answered.neutral,
        *checkers.relevance([(asked, taught), (taught, asked)]),
        len(new - old) / max(1, len(new)),
        len(old - new) / max(1, len(old)),
        float(bool((old - new) & said)),
        float(bool((new - old) & said)),
        float(any(word[-1].isdigit() for word in old - new)),
        float(any(word[-1].isdigit() for word in new - old)),
    )
    return Signals(scores, np.concatenate([forward.state, backward.state, answered.state]))

"""Checks whether a text answers a question: a passage of a document, a piece of advice or a lesson.

A reranker orders the candidates, a reader looks for an answer in the first two, and the entailment model reads the
better one with the question. A fitted network turns their scores into probabilities.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from agents.knowledge.network import Signals, fitted
from agents.models import checkers
from agents.words import content_words

CLASSES = ("no answer", "answer", "yes", "no")
_READ = 2
_MARGIN_WEIGHT = 0.5
_LOWEST_RELEVANCE = -11.0


@dataclass(frozen=True)
class Check:
    """The probabilities that a text answers a question, and that it does so with a yes or with a no."""

    match: float = 0.0
    yes: float = 0.0
    no: float = 0.0


def best_text(question: str, texts: Sequence[str]) -> tuple[int, Check] | None:
    """Return the index of the text that is likeliest to answer a question, and its check. Each text is `headed`."""
    if not (found := best_candidate(question, texts)):
        return None
    index, signals = found
    nothing, _, yes, no = fitted("passage").probabilities(signals)
    return index, Check(1 - nothing, yes, no)


def best_candidate(question: str, texts: Sequence[str]) -> tuple[int, Signals] | None:
    """Return the index of the text that is worth checking, and what is known of it."""
    if not (texts and checkers.can_read(question)):
        return None
    relevances = checkers.relevance([(question, text) for text in texts])
    first = sorted(range(len(texts)), key=lambda index: -relevances[index])[:_READ]
    spans = dict(zip(first, checkers.reader([(question, texts[index]) for index in first]), strict=True))
    best = max(first, key=lambda index: relevances[index] + _MARGIN_WEIGHT * spans[index].margin)

    text = texts[best]
    (inference,) = checkers.entailment([(text, question)])
    rivals = [relevance for other, relevance in zip(texts, relevances, strict=True) if not _restates(text, other)]
    rival = max([_LOWEST_RELEVANCE, *rivals])
    asked, said = set(content_words(question)), set(content_words(text))
    scores = (
        relevances[best],
        min(5.0, relevances[best] - rival),
        spans[best].margin,
        inference.entailment - inference.neutral,
        inference.contradiction - inference.neutral,
        len(asked & said) / max(1, len(asked)),
        float(any(word[-1].isdigit() for word in asked - said)),
        math.log(max(1, len(text.split()))),
    )
    return best, Signals(scores, inference.state)


def _restates(first: str, second: str) -> bool:
    """Return whether one text has all the words of the other, as advice has those of its lesson. It is no rival."""
    ours, theirs = set(content_words(first)), set(content_words(second))
    return ours <= theirs or theirs <= ours


def headed(heading: str, text: str) -> str:
    """Return a text with its heading, or with the question that it answers, as the checks and the customer read it."""
    if not heading:
        return text
    return f"{heading} {text}" if heading.endswith(("?", ":", ".")) else f"{heading}: {text}"

"""Finds the other wordings of a question that a correction holds for. A neighbouring question is not one of them."""

from collections.abc import Sequence

from agents.knowledge.checks import best_text
from agents.knowledge.matching import same_question
from agents.memory.entry import Entry
from agents.words import gist

_LIKELY = 0.5


def outdated_by(question: str, correction: str, near: Sequence[Entry]) -> list[Entry]:
    """Return the advice that gives another answer to the corrected question, in other words.

    The check has just taken a wrong answer for this question's, so its word alone is not enough. The questions must
    match both ways, and the correction must fit the other wording too: "We are closed on Sundays" leaves Saturdays be.

    Args:
        question: What was answered wrongly.
        correction: Its right answer.
        near: Advice on the nearest other questions.
    """
    return [
        entry
        for entry in near
        if gist(entry.current_answer) != gist(correction)
        and same_question(entry.key, question) >= _LIKELY
        and same_question(question, entry.key) >= _LIKELY
        and not _fits_only_the_first(correction, question, entry.key)
    ]


def _fits_only_the_first(answer: str, first: str, second: str) -> bool:
    """A bare "No" fits neither, and so tells nothing."""
    return _fit(first, answer) >= _LIKELY and _fit(second, answer) < _LIKELY / 2


def _fit(question: str, answer: str) -> float:
    checked = best_text(question, [answer])
    return checked[1].match if checked else 0.0

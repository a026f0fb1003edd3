"""Checks a reflection on a question against the advice that it came from. It sees their text, never a gold answer."""

import re
from collections.abc import Mapping

from agents.words import content_words
from agents.worlds.questions.answers import read_answer

_RULE = re.compile(r"For (.+), (.+?) must be (.+)\.")
_CLAUSE_END = re.compile(r"[.,;!?|](?!\d)|\b(?:but|so|because|and)\b")
_DENIALS = frozenset({"no", "not", "never", "cannot", "without"})
_GROUNDED = 0.6
_GROUNDED_FOR_A_CUSTOMER = 0.85
"""Such a lesson may be sent as an answer."""


def rule(use: str, column: str, value: str) -> str:
    """The form in which the starter is taught to put a lesson."""
    return f"For {use}, {column} must be {value}."


def keeps_the_fact(
    lesson: str, question: str, advice: str, row: Mapping[str, str], for_customers: bool = False
) -> bool:
    """A lesson must take something from the advice, invent little and no number, and not say the opposite."""
    words, asked, told = (set(content_words(text)) for text in (lesson, question, advice))
    known = asked | told | set(content_words(" ".join(f"{column} {value}" for column, value in row.items())))
    if found := _RULE.fullmatch(lesson):
        use, column, value = found.groups()
        said = read_answer(advice).short
        return (
            column in row
            and set(content_words(use)) <= asked | told
            and set(value.lower().split()) <= set(re.findall(r"\S*\w", advice.lower()))
            and (said not in ("yes", "no") or (row[column].lower() == value.lower()) == (said == "yes"))
        )
    return (
        bool(words & (told - asked - {"yes", "no", "not"}))
        and len(words & known) >= max(2, (_GROUNDED_FOR_A_CUSTOMER if for_customers else _GROUNDED) * len(words))
        and not any(word[0].isdigit() for word in words - known)
        and not _reverses(words, advice)
    )


def _reverses(lesson: set[str], advice: str) -> bool:
    """Whether the lesson repeats a clause of the advice but for a denial that only one of them has."""
    clauses = [set(content_words(clause)) for clause in _CLAUSE_END.split(advice)]
    repeated = [clause for clause in clauses if 2 * len(lesson & (clause - _DENIALS)) > len(clause - _DENIALS)]
    denials = {bool(clause & _DENIALS) for clause in repeated}
    return bool(denials) and bool(lesson & _DENIALS) != (True in denials)

"""Checks a reflection on a question against the advice that it came from. It sees their text, never a gold answer."""

import re
from collections.abc import Mapping

from agents.words import content_words
from agents.worlds.questions.answers import read_answer

_RULE = re.compile(r"For (.+), (.+?) must be (.+)\.")
_GROUNDED = 0.6


def rule(use: str, column: str, value: str) -> str:
    """The form in which the starter is taught to put a lesson."""
    return f"For {use}, {column} must be {value}."


def keeps_the_fact(lesson: str, question: str, advice: str, row: Mapping[str, str]) -> bool:
    """A lesson must take something from the advice, invent little and no number, and not contradict the verdict."""
    words, asked, told = (set(content_words(text)) for text in (lesson, question, advice))
    known = asked | told | set(content_words(" ".join(f"{column} {value}" for column, value in row.items())))
    if found := _RULE.fullmatch(lesson):
        use, column, value = found.groups()
        verdict = read_answer(advice).short
        return (
            column in row
            and set(content_words(use)) <= asked | told
            and set(value.lower().split()) <= set(re.findall(r"\S*\w", advice.lower()))
            and (verdict not in ("yes", "no") or (row[column].lower() == value.lower()) == (verdict == "yes"))
        )
    return (
        bool(words & (told - asked - {"yes", "no", "not"}))
        and len(words & known) >= max(2, _GROUNDED * len(words))
        and not any(word[0].isdigit() for word in words - known)
    )

"""Checks a reflection on a question against the advice that it came from. It sees their text, never a gold answer."""

import math
import re
from collections.abc import Mapping

from agents.knowledge.cells import names_value
from agents.models import checkers
from agents.words import content_words
from agents.worlds.questions.answers import read_answer

_RULE = re.compile(r"For (.+), (.+?) must be (.+)\.")
_ENTAILED = 0.9


def rule(use: str, column: str, value: str) -> str:
    """The form in which the starter is taught to put a lesson."""
    return f"For {use}, {column} must be {value}."


def keeps_the_fact(lesson: str, question: str, advice: str, row: Mapping[str, str]) -> bool:
    """Return whether the advice entails a lesson, which takes something from it and says what it is about."""
    if found := _RULE.fullmatch(lesson):
        return _rule_holds(found, question, advice, row)
    words, asked, told = (set(content_words(text)) for text in (lesson, question, advice))
    named = [f"Its {column} is {value}." for column, value in row.items() if names_value(lesson, value)]
    if not (words & (told - asked - {"yes", "no", "not"}) and (named or words & asked)):
        return False
    premise = " ".join([*named, f"Question: {question} Answer: {advice}"])
    (inference,) = checkers.entailment([(premise, lesson)])
    return math.exp(inference.entailment) >= _ENTAILED


def _rule_holds(rule: re.Match[str], question: str, advice: str, row: Mapping[str, str]) -> bool:
    """A rule is about a column, so it is checked against the product's row."""
    use, column, value = rule.groups()
    said = read_answer(advice).short
    return (
        column in row
        and set(content_words(use)) <= set(content_words(f"{question} {advice}"))
        and set(value.lower().split()) <= set(re.findall(r"\S*\w", advice.lower()))
        and (said not in ("yes", "no") or (row[column].lower() == value.lower()) == (said == "yes"))
    )

"""What an entry becomes when a person rewords it."""

import re
from dataclasses import replace
from difflib import SequenceMatcher

from agents.errors import require
from agents.memory.entry import Entry
from agents.worlds import key_after_edit

_SMALL_EDIT = 0.7
"""The least share of its words that an edit must keep, for the changed ones to be changed in the key too."""


def edited(entry: Entry, text: str | None, question: str | None) -> Entry:
    """Return an entry with a new answer or lesson, a new question, or both. None leaves that part as it is."""
    old_text = entry.current_answer.strip()
    text = old_text if text is None else text.strip()
    require(bool(text), "An entry needs some text.")
    if entry.question:
        if question is None or question.strip() == entry.question.strip():
            question = entry.question
        else:
            question = question.strip()
            require(bool(question), "Advice needs its question. To stop its use, switch it off.")
        if (question, text) == (entry.question, old_text):
            return entry
        return replace(entry, text=f"{question} {text}", key=question, question=question)
    require(question is None, f"Entry {entry.id} answers no question, so only its text can be edited.")
    adviser = entry.adviser if entry.kind == "advice" else ""  # An edited lesson is the person's own word.
    return replace(entry, text=text, key=_lesson_key(entry, text), answer=entry.answer or entry.text, adviser=adviser)


def _lesson_key(entry: Entry, text: str) -> str:
    """The key follows an edit: "where is the mug?" becomes "where is the pan?" when the lesson is changed to pans.

    It stays if the edit names no other subject, as "Look in drawer 2" does not.
    """
    if entry.key == entry.text:
        return text
    if key := key_after_edit(entry.key, text):
        return key
    before, after, key = re.findall(r"\w+", entry.text), re.findall(r"\w+", text), entry.key
    matcher = SequenceMatcher(None, before, after)
    for change, start, end, new_start, new_end in matcher.get_opcodes() if matcher.ratio() > _SMALL_EDIT else ():
        gone = " ".join(before[start:end])
        if change == "replace" and end - start == new_end - new_start and gone not in text:
            key = re.sub(rf"\b{gone}\b", " ".join(after[new_start:new_end]), key)
    return key

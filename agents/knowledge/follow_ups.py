"""Completes a follow-up such as "and on Sundays?" from the question before it, where that leaves little doubt."""

import re

from agents.knowledge.messages import EMBEDDER
from agents.models.embedder import unit_vectors

_FRAME = re.compile(
    r"(?:(?:ok|okay|so|but|and|or|also|even|same for|what about|how about)\b\W*)*(.*?)(?:,? (?:too|as well|then))?\W*",
    re.IGNORECASE | re.DOTALL,
)
"""Its group is what a follow-up adds, without the words that make it a follow-up."""
_WORD = re.compile(r"[^\s,?!;:]*[^\s,?!;:.]")
_MAX_NEW_WORDS = 4
_MAX_WORDS_BEFORE = 20
_PREPOSITION = re.compile(r"\b(?:on|to|in|for|at|by|from|with|without|over|under|after|before|during)\b", re.I)
_RELATED = 0.35
_ALIKE = 0.5
_LEAST_LEAD = 0.1
"""These three are cosines between a follow-up's words and those of the question before."""


def complete(follow_up: str, before: str) -> str | None:
    """Return the whole question that a follow-up stands for, or None if that is not clear.

    After "Do you ship to France?", "what about Spain?" is "Do you ship to Spain?". After "When do you open?",
    "and on Sundays?" is "When do you open on Sundays?".
    """
    framed = _FRAME.fullmatch(follow_up)
    new, before = framed[1] if framed else "", before.rstrip(" ?.!")
    if not (0 < len(new.split()) <= _MAX_NEW_WORDS and 2 < len(before.split()) <= _MAX_WORDS_BEFORE):
        return None
    completed = _with_last_phrase(new, before) or _with_counterpart_replaced(new, before)
    return f"{completed}?" if completed else None


def _with_last_phrase(new: str, before: str) -> str | None:
    """Let a phrase such as "on Sundays" replace a related last phrase, or end a question that has nothing like it."""
    preposition = _PREPOSITION.match(new)
    subject = new[preposition.end() :].strip() if preposition else ""
    if not (preposition and subject):
        return None
    phrases = list(_PREPOSITION.finditer(before))
    if not phrases:
        is_new = max(_similarities(subject, before.split()[1:])) < _RELATED
        return f"{before} {new}" if is_new else None
    last = phrases[-1]
    old = before[last.end() :].strip()
    is_counterpart = last[0].lower() == preposition[0].lower() and 0 < len(old.split()) <= _MAX_NEW_WORDS
    if is_counterpart and _similarities(subject, [old])[0] >= _RELATED:
        return f"{before[: last.end()]} {subject}"
    return None


def _with_counterpart_replaced(new: str, before: str) -> str | None:
    """The counterpart is the nearest run of as many words. It must be alike, and lead every run apart from it."""
    length, words = len(new.split()), list(_WORD.finditer(before))
    runs = [(first.start(), last.end()) for first, last in zip(words, words[length - 1 :], strict=False)]
    if len(runs) < 2:
        return None
    similarities = _similarities(new, [before[start:end] for start, end in runs])
    best = similarities.index(max(similarities))
    rival = max((each for index, each in enumerate(similarities) if abs(index - best) >= length), default=0.0)
    start, end = runs[best]
    head, old, tail = before[:start], before[start:end], before[end:]
    if similarities[best] >= max(_ALIKE, rival + _LEAST_LEAD) and _is_parallel(head, old, new, tail):
        return head + new + tail
    return None


def _is_parallel(head: str, old: str, new: str, tail: str) -> bool:
    """Return whether new words can stand where the old ones did, between `head` and `tail`."""
    changed = [pair for pair in zip(old.lower().split(), new.lower().split(), strict=False) if pair[0] != pair[1]]
    neighbours = [*head.split()[1:][-1:], *tail.split()[:1]]
    has_name = any(word[0].isupper() for word in old.split())
    cuts_a_name = has_name and any(word[0].isupper() for word in neighbours)  # As "Zealand" does "New Zealand".
    return bool(head) and len(changed) == 1 and not cuts_a_name


def _similarities(text: str, others: list[str]) -> list[float]:
    vectors = unit_vectors(EMBEDDER, [text, *others])
    return list(map(float, vectors[1:] @ vectors[0]))

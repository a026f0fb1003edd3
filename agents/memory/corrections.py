"""Tells a correction from a different fact, among entries that are close in meaning.

"Shipping now costs 4.95" corrects "Shipping is free". "Delivery to France costs 8" does not correct "Delivery to
Ireland costs 7", though an embedder finds the two pairs equally close. So the words and the question are used too.
"""

import re

from agents.memory.entry import Entry
from agents.words import CHANGE, content_words, is_non_answer

SAME_MATTER = 0.58
"""The least cosine between the keys of an entry and of a correction that takes its place."""
RELATED = 0.35
"""The same for a lesson that is recalled beside it, in case it is one."""
_CLEARLY_NEARER = 0.1
_PRICE = frozenset(
    {"free", "cost", "pay", "price", "fee", "charge", "included", "extra", "euro", "dollar", "pound", *"$€£"}
)
_NO_TOPIC = frozenset(
    content_words(
        "yes no not never cannot can will what when where how and or up within from by with only all any "
        "one two three four five six seven eight nine ten twelve day week month year hour"
    )
)


def may_correct(new: Entry, old: Entry, question: str) -> bool:
    """The world's expert never changes its mind. A lesson from one product does not overrule advice on another."""
    drawn_elsewhere = new.kind == "lesson" and bool(new.adviser) and new.scope != old.scope
    if (
        new.updated <= old.updated
        or new.adviser == "expert"
        or drawn_elsewhere
        or is_non_answer(new.answer or new.text)
    ):
        return False
    keyed_by_world = all(entry.kind == "lesson" and entry.key != entry.text for entry in (new, old))
    return new.key == old.key or not (keyed_by_world or _is_neighbour(new, old, question))


def is_typed(entry: Entry) -> bool:
    """Whether it is a lesson that a person added, imported or edited, and not one that the agent drew."""
    return entry.kind == "lesson" and not entry.adviser and entry.key == entry.text


def _is_neighbour(new: Entry, old: Entry, question: str) -> bool:
    """Whether the newer says the same kind of thing about something else, so that both hold.

    That is so if it has another subject ("Express shipping" for "Standard shipping"), or lacks a name or a number that
    the question shares with the older ("Spain" for "Ireland").
    """
    asked, before, after = _topics(question), _topics(old.text), _topics(new.text)
    if not (set(before) & set(after) and set(after) - {*before, *asked}):
        return False
    names = _topics(" ".join(re.findall(r"(?<=\w )[A-Z]\w+|\d+", old.text)))
    other_subject = before[0] not in after and after[0] not in (*before, *asked)
    return other_subject or any(name in asked and name not in after for name in names)


def corrects(new: Entry, old: Entry, question: str, lead: float) -> bool:
    """For two entries with close keys. `lead` is how much nearer to the question the old one is, as a cosine."""
    asked, before, after = (set(_topics(text)) for text in (question, old.text, new.text))
    change = CHANGE.search(new.text)
    if change and (subject := _topics(new.text[: change.start()])) and before.issuperset(subject):
        return True
    lost, gained = (asked & before) - after, {word for word in after - before - asked if not word[-1].isdigit()}
    return not gained or not (lost or (lead > _CLEARLY_NEARER and not change))


def _topics(text: str) -> list[str]:
    """In order, and roughly stemmed. All words for what something costs are one."""
    words = ("price" if word in _PRICE else word for word in content_words(CHANGE.sub(" ", text)))
    return [re.sub(r"([^\W\d])\1?(?:ing|ed|e)$", r"\1", word)[:5] for word in words if word not in _NO_TOPIC]

"""Tells a correction from a different fact, among entries that are close in meaning.

"Shipping now costs 4.95" corrects "Shipping is free". "Delivery to France costs 8" does not correct "Delivery to
Ireland costs 7", though an embedder finds the two pairs equally close. So the words and the question are used too.
"""

import re

from agents.memory.entry import Entry
from agents.words import content_words, is_non_answer

SAME_MATTER = 0.58
"""The least cosine between the keys of an entry and of a correction that takes its place."""
RELATED = 0.35
"""The same for a lesson that is recalled beside it, in case it is one."""
_CLEARLY_NEARER = 0.1
_CHANGE = re.compile(
    r"\b(?:now|no longer|any ?more|from today|instead|stopped|moved|changed|update|correction|actually)\b",
    re.IGNORECASE,
)
_PRICE = frozenset(
    {"free", "cost", "pay", "price", "fee", "charge", "included", "extra", "euro", "dollar", "pound", *"$€£"}
)
_NO_TOPIC = frozenset(
    content_words(
        "yes no not never cannot can will what when where how and or up within from by with only all any "
        "one two three four five six seven eight nine ten twelve day week month year hour"
    )
)


def may_correct(new: Entry, old: Entry) -> bool:
    """The world's expert never changes its mind. A lesson from one product does not overrule advice on another."""
    drawn_elsewhere = new.kind == "lesson" and bool(new.adviser) and new.scope != old.scope
    says_something = not is_non_answer(new.answer or new.text)
    return new.updated > old.updated and new.adviser != "expert" and not drawn_elsewhere and says_something


def is_typed(entry: Entry) -> bool:
    """Whether it is a lesson that a person added, imported or edited, and not one that the agent drew."""
    return entry.kind == "lesson" and not entry.adviser and entry.key == entry.text


def corrects(new: Entry, old: Entry, question: str, lead: float) -> bool:
    """For two entries with close keys. `lead` is how much nearer to the question the old one is, as a cosine."""
    asked, before, after = _topics(question), _topics(old.text), _topics(new.text)
    change = _CHANGE.search(new.text)
    if change and (subject := _topics(new.text[: change.start()])) and subject <= before:
        return True
    lost, gained = (asked & before) - after, after - before - asked
    if not any(map(_is_number, lost)):  # A number is a topic only if the question has one, as in "size 8".
        gained = {word for word in gained if not _is_number(word)}
    return not gained or not (lost or (lead > _CLEARLY_NEARER and not change))


def _topics(text: str) -> set[str]:
    """Roughly stemmed. All words for what something costs are one."""
    words = (word for word in content_words(_CHANGE.sub(" ", text)) if word not in _NO_TOPIC)
    return {
        "price" if word in _PRICE else word if _is_number(word) else re.sub(r"(.)\1?(?:ing|ed|e)$", r"\1", word)[:5]
        for word in words
    }


def _is_number(word: str) -> bool:
    return word[-1].isdigit()

"""Reads an answer, and scores it as each benchmark's own scorer does."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass

from agents.amounts import DecimalMark, read_amount
from agents.words import gist
from agents.worlds.questions.commands import VERDICTS
from agents.worlds.questions.stream import Short

LETTERS = "ABCD"
_VERDICT = re.compile(r"(yes|no)(?:\s*[,!;:—]|\.(?!\s*\d)|\s+-|\s*$)", re.IGNORECASE)
_UNPUNCTUATED_VERDICT = re.compile(
    r"(yes(?= (?!or |and no))|no(?= (?:it|its|i|we|you|they|he|she|this|that|these|those|there|the|not|but|sorry)\b))",
    re.IGNORECASE,
)
_OPENING, _CLOSING = " \"'“„«¿¡[*", " \"'”“».,;:!?。]*"
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


@dataclass(frozen=True)
class Answer:
    short: Short
    long: str


def read_answer(text: str, products: Container[str] = ()) -> Answer:
    """Parse "LONG | SHORT". Without the bar, the short answer is a leading yes or no, or else the whole text.

    The short answer is a list if it is made of product ids. In square brackets they need only look like ids:
    a few of ProductQA's gold answers are words in brackets.
    """
    long, bar, short = (part.strip() for part in text.rpartition("|"))
    if not bar:
        long, short = short, verdict(short) or short
    items = tuple(item for part in re.split(r"[,;]", short.strip("[]")) if (item := part.strip(" '\"")))
    if short.startswith("[") and short.endswith("]"):
        listed = all(item in products or re.fullmatch(r"[A-Z]\S*\d\S*", item) for item in items)
    else:
        listed = bool(items) and all(item in products for item in items)
    return Answer(items if listed else short, long)


def reply_in(answer: str) -> str:
    """Return an answer without the short form that an expert puts after a bar. Any other bar is part of the text."""
    long, _, short = (part.strip() for part in answer.rpartition("|"))
    if not long:
        return short
    is_short_form = len(short.split()) <= 6 and (long[-1] in ".!?" or short in VERDICTS)
    return long if is_short_form else answer


def verdict(text: str) -> str | None:
    """Return the yes or no with which a text begins. "No, it is wood" has one, and "No-frost" has none."""
    found = _VERDICT.match(text)
    return found[1].lower() if found else None


def write_short(short: Short) -> str:
    return short if isinstance(short, str) else f"[{', '.join(short)}]"


def own_verdict(text: str) -> str | None:
    """Return a person's leading yes or no, even without its comma, as in "No it is steel"."""
    found = _UNPUNCTUATED_VERDICT.match(text)
    return found[1].lower() if found else verdict(text)


def without_verdict(answer: str) -> str:
    """Return what an answer says after its leading yes or no."""
    if not own_verdict(answer):
        return answer
    rest = re.sub(r"^\w+[\s,.!;:—-]*(?:but\b\s*)?", "", answer)
    return rest[:1].upper() + rest[1:]


def holds(text: str, gold: str) -> bool:
    """Return whether a text has a gold answer in it, as whole words. "$25" is not in "$250" or in "$25.50"."""
    return f" {gist(gold).casefold()} " in f" {gist(text).casefold()} "


def own_match(text: str, gold: str, mark: DecimalMark) -> bool:
    """Return whether an answer, "LONG | SHORT" or plain, gives a user's gold answer.

    Case, spacing and the punctuation around them do not count, and amounts are compared as numbers. `mark` is the
    decimal mark of the user's files. A gold answer may itself have a bar in it.
    """
    parts = text.split("|")
    shorts = ["|".join(parts[start:]).strip() for start in range(len(parts))]
    shorts += filter(None, [own_verdict(shorts[-1])] if _bare(gold) in ("yes", "no") else [])
    if any(_bare(short) == _bare(gold) for short in shorts):
        return True
    wanted = read_amount(gold.rstrip("."), mark)
    given = (read_amount(shorts[len(parts) - 1].rstrip("."), each) for each in (mark, "."))
    return wanted is not None and any(amount and amount.same_as(wanted) for amount in given)


def _bare(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())
    text = text.rstrip(_CLOSING).lstrip(_OPENING) or text
    return {"true": "yes", "y": "yes", "false": "no", "n": "no"}.get(text, text)


def product_match(short: Short, gold: Short) -> bool:
    """ProductQA: words match but for case and spacing. A search gives some gold ids, or none if there are none."""
    if isinstance(gold, str):
        return isinstance(short, str) and short.lower().split() == gold.lower().split()
    return not isinstance(short, str) and set(short) <= set(gold) and bool(short) == bool(gold)


def _hotpot_words(text: str) -> list[str]:
    return re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def exact_match(short: str, gold: str) -> bool:
    return _hotpot_words(short) == _hotpot_words(gold)


def f1(short: str, gold: str) -> float:
    """HotpotQA's overlap of words. Yes and no get no partial credit."""
    ours, theirs = _hotpot_words(short), _hotpot_words(gold)
    if ours != theirs and any(words in (["yes"], ["no"], ["noanswer"]) for words in (ours, theirs)):
        return 0.0
    shared = (Counter(ours) & Counter(theirs)).total()
    return 2 * shared / (len(ours) + len(theirs)) if shared else 0.0


def chosen_letter(short: str, choices: tuple[str, ...]) -> str | None:
    """Return the option that an answer names by its letter, as in "B" or "B) Liver", or by its whole text."""
    if found := re.match(rf"\(?([{LETTERS}])(?:[).:]|$)", short, re.IGNORECASE):
        return found[1].upper()
    return next((letter for letter, text in zip(LETTERS, choices, strict=True) if product_match(short, text)), None)

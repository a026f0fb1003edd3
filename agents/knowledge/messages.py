"""Reads a customer's message: whether it only greets or thanks, what it asks, and whether that needs the turn before.

A linear classifier on a clause's embedding and words tells its kind. `python -m benchmarks.messages` fits it.
"""

import functools
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, get_args

from agents.files import ASSETS
from agents.models.embedder import DEFAULT_EMBEDDER, SentenceEmbedder, unit_vectors

if TYPE_CHECKING:
    import numpy as np

Kind = Literal["greeting", "thanks", "ellipsis", "pronoun", "reference", "remark", "question", "statement"]
"""Four kinds need the turn before: an `ellipsis` ("and on Sundays?"), a `pronoun` that may be a product ("is it
waterproof?"), a `reference` to what was said ("how do I do that?") and a `remark` ("it's still broken"). A `question`
and a `statement` stand alone."""
KINDS: tuple[Kind, ...] = get_args(Kind)
PLEASANTRIES: tuple[Kind, ...] = ("greeting", "thanks")
FOLLOW_UPS: tuple[Kind, ...] = ("ellipsis", "pronoun", "reference", "remark")
EMBEDDER = SentenceEmbedder(DEFAULT_EMBEDDER)
"""The weights fit this embedder, whichever one the memory banks use."""
WEIGHTS_FILE = ASSETS / "message-kinds.npy"

_ASKING: tuple[Kind, ...] = ("ellipsis", "pronoun", "reference", "question")
_SURE_OF_PLEASANTRY = 0.8
_SURE_OF_FOLLOW_UP = 0.6
_WORD_BUCKETS = 4096
_WORD_WEIGHT = 0.25
_MAX_CHARACTERS = 400
_MAX_QUESTIONS = 4
_MAX_WORDS = 14
"""A longer clause is no pleasantry and no follow-up."""
_QUESTION_MARKS = ("?", "\uff1f")
_OPENER = (
    r"(?:(?:what|when|where|which|who|why|how)\b"
    r"|(?:do|does|did|is|are|can|could|will|would|should|may) (?!be\b|not\b|have\b)\w)"
)
_SENTENCE_END = re.compile(rf"(?<=[?!;])\s+|(?<=\w\w\.)\s+|(?<=\.\.)\s+|\n\s*|(?<=\uff1f)|(?<=\?)(?={_OPENER})", re.I)
_JOINT = re.compile(rf"(?:,?\s+(?:(?:and|also|plus|&),?\s+)+|,\s*)(?={_OPENER})", re.I)
"""Where one sentence may go on to a second question. The classifier decides whether it does."""
_CONJUNCTION = re.compile(rf"^(?:(?:and|also|plus),?\s+)+(?={_OPENER})", re.I)
_OPENS = re.compile(_OPENER, re.I)
_PAUSE = re.compile(r"[,.!?;:\n]+\s+|\s+[-–—]\s+")


@dataclass(frozen=True)
class Clause:
    text: str
    kind: Kind


@dataclass(frozen=True)
class Reading:
    """What a message holds, without the greeting or thanks around it."""

    clauses: tuple[Clause, ...]
    """One for each question, or one for the whole message."""
    is_tangled: bool = False
    """Whether the one clause has several questions that could not be taken apart."""


def read_message(message: str) -> Reading:
    """Return what a message asks. In doubt, it is one question that stands alone.

    "Hi! Do you ship to Spain, and how much is that?" has the question "Do you ship to Spain?" and the reference
    "how much is that?".
    """
    message = message.strip()
    if len(message) > _MAX_CHARACTERS:
        return Reading((Clause(message, "question"),), len(re.findall(r"[?\uff1f]+", message)) > 1)
    kind = _kind(message)
    phrases = [phrase for phrase in _PAUSE.split(message) if len(phrase.split()) > 1]
    if kind in PLEASANTRIES and all(_kind(phrase, least_pleasantry=0.5) in PLEASANTRIES for phrase in phrases):
        return Reading((Clause(message, kind),))

    text = _without_pleasantries(message)
    clauses = [clause for sentence in _SENTENCE_END.split(text) if sentence.strip() for clause in _clauses(sentence)]
    clauses = [clause for clause in clauses if clause.kind not in PLEASANTRIES]
    asking = [clause for clause in clauses if _asks(clause)]
    if len(asking) > 1 and asking == clauses and len(asking) <= _MAX_QUESTIONS:
        return Reading(tuple(asking))
    kind = clauses[0].kind if clauses else "question"
    if len(clauses) > 1 and kind != "remark" and not _asks(clauses[0]):
        # After a statement, "it" and "that" refer to the statement. "What about" may still go back to the turn before.
        kind = "remark" if any(clause.kind == "ellipsis" for clause in asking) else "statement"
    return Reading((Clause(text, kind),), len(asking) > 1)


def _asks(clause: Clause) -> bool:
    """Return whether a clause has a question's form, or asks in other words, as "Tell me your address." does."""
    if clause.text.endswith(_QUESTION_MARKS) or _OPENS.match(clause.text):
        return True
    return clause.kind == "question" and len(clause.text.split()) > 2


def _without_pleasantries(message: str) -> str:
    """Return a message without the greeting or thanks that punctuation sets off at its start and its end."""
    pauses = list(_PAUSE.finditer(message))
    start, end = 0, len(message)
    while pauses and _kind(message[start : pauses[0].start()]) in PLEASANTRIES:
        start = pauses.pop(0).end()
    while pauses and _kind(message[pauses[-1].end() : end]) == "thanks":
        end = pauses.pop().end()
    return message[start:end].rstrip(" \n,;:-–—") or message


def _clauses(sentence: str) -> list[Clause]:
    """Return a sentence whole, or cut wherever both sides ask something."""
    sentence = _CONJUNCTION.sub("", sentence.strip(" \n;"))
    for joint in _JOINT.finditer(sentence):
        first, rest = sentence[: joint.start()], sentence[joint.end() :]
        if (
            len(first.split()) > 2
            and _OPENS.match(first.rpartition(": ")[2])
            and _kind(first) in _ASKING
            and _kind(rest) in _ASKING
        ):
            return [Clause(f"{first}?", _kind(first)), *_clauses(rest)]
    return [Clause(sentence, _kind(sentence))]


def _kind(text: str, least_pleasantry: float = _SURE_OF_PLEASANTRY) -> Kind:
    import numpy as np

    logits = features([text])[0] @ _weights()
    shares = np.exp(logits - logits.max())
    probability = dict(zip(KINDS, (shares / shares.sum()).tolist(), strict=True))
    words = len(re.findall(r"\w+", text))
    for kinds, least in ((PLEASANTRIES, least_pleasantry), (FOLLOW_UPS, _SURE_OF_FOLLOW_UP)):
        kind = max(kinds, key=probability.__getitem__)
        is_possible = 0 < words <= _MAX_WORDS and not (kind == "thanks" and text.endswith(_QUESTION_MARKS))
        if is_possible and sum(probability[kind] for kind in kinds) >= least:
            return kind
    asking = sum(probability[kind] for kind in _ASKING)
    return "question" if asking > 0.5 else "statement"


def features(texts: Sequence[str]) -> "np.ndarray":
    """Return a row for each text: its embedding, then its hashed words, pairs of words and length.

    The embedding alone says little of small words such as "and" and "that". Final punctuation is left out, since
    customers often omit it.
    """
    import numpy as np

    texts = [text.lower().replace("’", "'").strip(" \n.?!\uff1f") for text in texts]
    counts = np.zeros((len(texts), _WORD_BUCKETS), dtype=np.float32)
    for row, text in zip(counts, texts, strict=True):
        words = re.findall(r"\w+", text)
        pairs = [f"{first} {second}" for first, second in pairwise(["^", *words, "$"])]
        for feature in ("(any)", f"({min(len(words), 10)} words)", *words, *pairs):
            row[zlib.crc32(feature.encode()) % _WORD_BUCKETS] = _WORD_WEIGHT
    return np.hstack([unit_vectors(EMBEDDER, texts), counts])


@functools.cache
def _weights() -> "np.ndarray":
    import numpy as np

    return np.asarray(np.load(WEIGHTS_FILE), dtype=np.float32)

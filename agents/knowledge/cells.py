"""Finds the value in a product's row that a text is about."""

from collections.abc import Mapping
from dataclasses import dataclass

from agents.models.embedder import SentenceEmbedder, unit_vectors
from agents.words import content_words

_EMBEDDED_CHARACTERS = 200
_embedder = SentenceEmbedder()


@dataclass(frozen=True)
class Cell:
    column: str
    text: str
    """The column's name and the value."""
    similarity: float
    named: bool
    """Whether the text has the value in it."""


def nearest_cell(row: Mapping[str, str], text: str) -> Cell | None:
    """By the cosine with a column's name, or with its name and value, whichever is higher."""
    if not (cells := {column: f"{column}: {value}" for column, value in row.items() if column != "title"}):
        return None
    keys = [key.replace("_", " ")[:_EMBEDDED_CHARACTERS] for pair in cells.items() for key in pair]
    vectors = unit_vectors(_embedder, [_without_title(text, row.get("title", "")), *keys])
    similarities = vectors[1:] @ vectors[0]
    column = list(cells)[int(similarities.argmax()) // 2]
    return Cell(column, cells[column], float(similarities.max()), names_value(text, row[column]))


def names_value(text: str, value: str) -> bool:
    words = set(content_words(value)) - {"yes", "no"}
    return bool(words) and words <= set(content_words(text))


def _without_title(text: str, title: str) -> str:
    """The words "wall clock" would draw any question to a column "wall mount". One word alone may be the point."""
    named = set(content_words(title))
    kept = [word for word in text.split() if not named.intersection(content_words(word))]
    return " ".join(kept) if 0 < len(kept) < len(text.split()) - 1 else text

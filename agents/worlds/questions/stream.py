"""The records of a stream of questions."""

from collections.abc import Sequence
from dataclasses import dataclass

from agents.amounts import DecimalMark
from agents.knowledge.documents import Documents
from agents.knowledge.products import ProductTable

Short = str | tuple[str, ...]
"""A short answer: words, or for a search the ids of products."""


@dataclass(frozen=True)
class Knowledge:
    """What a generated question turns on, so that its expert and its adviser can speak of it."""

    needs: tuple[str, ...] = ()
    """Wordings of a topic that the product's row does not cover. Someone who has heard of it can answer."""
    lesson: str | None = None
    advice: tuple[str, ...] = ()
    """Ways in which an adviser might put the answer."""
    likely: str | None = None
    """A guess that is right often enough to be worth more than advice."""
    hard: bool = False
    """Whether only an adviser can be sure of it, whatever has been heard."""
    loose: bool = False
    """Whether a search is so loosely worded that finding nothing may mean a wrong query."""


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    kind: str
    short: Short | None
    """None when there is no gold answer."""
    long: str = ""
    product: str | None = None
    sql: str | None = None
    choices: tuple[str, ...] = ()
    paragraphs: tuple[tuple[str, str], ...] = ()
    """Titles and texts to search in."""
    knowledge: Knowledge | None = None
    column: str | None = None
    """That of the product's row which it turns on, where this is known. The row may lack it."""
    lesson: str | None = None
    """What its answer teaches about other questions."""
    guessable: bool = False
    """Whether a yes or no can often be told from the question alone, so that imitation should teach that guess."""


@dataclass(frozen=True)
class Stream:
    """Questions that share one memory, in the order in which they are asked."""

    world: str
    name: str
    questions: Sequence[Question]
    products: ProductTable | None = None
    decimal_mark: DecimalMark = "."
    """Of the gold answers."""
    documents: Documents | None = None
    answers_need_a_source: bool = False
    """Whether the answers go to real customers, so that a model that points must ask and not guess."""

    def task_id(self, position: int) -> str:
        return f"{self.name}/{position + 1}"

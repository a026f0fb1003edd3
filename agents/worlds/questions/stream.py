"""The records of a stream of questions, and the task source that every question world shares."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from agents.amounts import DecimalMark
from agents.errors import UserError
from agents.worlds.filters import check_keys, selected, whole_number
from agents.worlds.questions.products import ProductTable

if TYPE_CHECKING:
    from agents.worlds.questions.world import QuestionWorld

_NO_LIMIT = 10**9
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


@dataclass(frozen=True)
class Stream:
    """Questions that share one memory, in the order in which they are asked."""

    world: str
    name: str
    questions: Sequence[Question]
    products: ProductTable | None = None
    decimal_mark: DecimalMark = "."
    """Of the gold answers."""

    def task_id(self, position: int) -> str:
        return f"{self.name}/{position + 1}"


class QuestionSource(ABC):
    """A task's id is its stream's name and its number in the stream, as in `test/leggings/17`."""

    default_split = "test"
    default_streams = 3
    """How many streams an evaluation plays when they are endless."""

    def __init__(self, where: Mapping[str, str], filters: Sequence[str] = ()) -> None:
        check_keys(where, ["tools", "first", *filters])
        self._first = whole_number(where, "first", _NO_LIMIT, _NO_LIMIT)
        self.tools = selected(where, "tools", ("on", "off"), "on") != ["off"]

    @abstractmethod
    def stream_names(self, split: str, seed: int = 0) -> Iterator[str]: ...

    @abstractmethod
    def stream(self, name: str) -> Stream: ...

    def without_tools(self) -> Self:
        bare = copy.copy(self)
        bare.tools = False
        return bare

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        for name in self.stream_names(split, seed):
            yield from self.stream_ids(name)

    def stream_ids(self, name: str) -> list[str]:
        stream = self.stream(name)
        return [stream.task_id(position) for position in range(min(len(stream.questions), self._first))]

    def size(self, split: str) -> int | None:
        return sum(len(self.stream_ids(name)) for name in self.stream_names(split))

    def open(self, task_id: str) -> "QuestionWorld":
        from agents.worlds.questions.world import QuestionWorld

        name, _, number = task_id.rpartition("/")
        if not (name and number.isdecimal()):
            example = next(self.task_ids(self.default_split))
            raise UserError(f"A question's id is its stream and its number, as in {example}, not {task_id!r}.")
        stream = self.stream(name)
        if not 1 <= int(number) <= len(stream.questions):
            raise UserError(f"The stream {name} has questions 1 to {len(stream.questions)}, and no {number}.")
        return QuestionWorld(stream, int(number) - 1, self.tools)

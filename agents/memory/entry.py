"""The records of a memory bank."""

import time
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

from agents.episode import Recalled
from agents.errors import require

State = Literal["on", "off", "replaced"]


@dataclass(frozen=True)
class Entry:
    id: int
    kind: Literal["advice", "lesson"]
    scope: str
    text: str
    """What the agent reads."""
    key: str
    """What is embedded."""
    question: str = ""
    """What the advice answers, as a person may since have edited it. A lesson and a volunteered hint have none."""
    answer: str = ""
    """The advice, verbatim. An edit changes `text` and leaves this. For an edited lesson, its first wording."""
    adviser: str = ""
    """Who gave the advice or, for a lesson, the advice that it was last drawn from."""
    state: State = "on"
    """Only an entry that is on is retrieved."""
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    """When this was last said, edited or switched on. A lesson has the time of its advice."""
    first_question: str = ""
    """If a person has edited the question, this is what was asked."""

    def __post_init__(self) -> None:
        require(bool(self.scope.strip()), "An entry needs a scope: the home or the stream that it belongs to.")
        require(bool(self.text.strip()), "An entry needs some text.")

    @classmethod
    def from_record(cls, *values: Any) -> Self:
        """Return the entry that has these values in `COLUMNS`. It is the inverse of `record`."""
        entry = cls(*values)
        if entry.question in ("", entry.key):
            return entry
        return replace(entry, question=entry.key, first_question=entry.question)

    def record(self) -> dict[str, Any]:
        """Return what a bank's file and its export hold. There `question` is as it was asked, and `key` as edited."""
        record = dict(vars(self))
        record["question"] = record.pop("first_question") or self.question
        return record

    @property
    def current_answer(self) -> str:
        """For advice, the answer as a person may since have edited it."""
        if self.text == f"{self.question} {self.answer}".strip():
            return self.answer
        return self.text.removeprefix(self.question).strip() or self.text

    @property
    def is_edited(self) -> bool:
        if self.kind == "lesson":
            return bool(self.answer)
        return bool(self.first_question) or self.current_answer.strip() != self.answer.strip()

    def recalled(self, similarity: float, newer: bool = False, match: float | None = None) -> Recalled:
        parts = (self.key, self.current_answer) if self.question else ("", "")
        return Recalled(self.id, self.text, similarity, newer, *parts, self.updated, match, self.adviser)


@dataclass(frozen=True)
class Source:
    """One occasion on which an entry was written: in a task and, for a lesson, perhaps from a piece of advice."""

    task: str
    advice: int | None = None


DELETED_ADVICE = 0
"""What a source has in place of the id of advice that has been deleted. No entry has this id."""
COLUMNS = ", ".join(column.name for column in fields(Entry) if column.name != "first_question")


def advice_entry(scope: str, question: str, answer: str, adviser: str) -> Entry:
    return Entry(0, "advice", scope, f"{question} {answer}".strip(), question or answer, question, answer, adviser)


@dataclass(frozen=True)
class Deleted:
    """All that it takes to bring an entry back."""

    entry: Entry
    sources: list[Source]
    lessons: list[tuple[int, str]]
    """The entries that were drawn from it, each with the task."""

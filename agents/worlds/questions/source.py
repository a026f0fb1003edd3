"""The task source that every question world shares."""

import copy
import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Self

from agents.errors import UserError, require, unknown
from agents.worlds.filters import check_keys, selected, whole_number
from agents.worlds.protocol import KnownStream, TaskSource
from agents.worlds.questions.stream import Stream
from agents.worlds.questions.world import QuestionWorld

_NO_LIMIT = 10**9
_OFFERED = 24
_RUN = 6
_SHUFFLED_STREAMS = 20


class QuestionSource(TaskSource):
    """A task's id is its stream's name and its number in the stream, as in `test/leggings/17`."""

    default_streams = 3
    """How many streams an evaluation plays when they are endless."""

    def __init__(self, where: Mapping[str, str], filters: Sequence[str] = ()) -> None:
        check_keys(where, ["tools", "first", "order", "kind", *filters])
        self._shuffled = selected(where, "order", ("stream", "shuffled"), "stream") == ["shuffled"]
        self._kind = where.get("kind")
        self._first = whole_number(where, "first", _NO_LIMIT, _NO_LIMIT)
        self.tools = selected(where, "tools", ("on", "off"), "on") != ["off"]

    @abstractmethod
    def stream_names(self, split: str, seed: int = 0) -> Iterator[str]: ...

    @abstractmethod
    def stream(self, name: str) -> Stream: ...

    def without_tools(self) -> Self:
        require(self.tools, "The ablation starts from the whole agent. Switch its tools on.")
        bare = copy.copy(self)
        bare.tools = False
        return bare

    def pick(self, split: str, seed: int, limit: int | None) -> list[str]:
        """The streams share `limit` evenly, each from its beginning."""
        count = None
        if self.size(split) is None:
            length = len(self.stream_ids(next(self.stream_names(split, seed))))
            count = max(self.default_streams, math.ceil((limit or 0) / length))
        streams = map(self.stream_ids, itertools.islice(self.stream_names(split, seed), count))
        return [id for row in itertools.zip_longest(*streams) for id in row if id][:limit]

    def offered_streams(self) -> list[str]:
        """Return the streams that the app lists."""
        return list(itertools.islice(self.stream_names(self.default_split), _OFFERED))

    def known_stream(self, task_id: str) -> KnownStream | None:
        """Searches gain nothing from one another, so with only those there is no stream worth following."""
        if self._kind == "search":
            return None
        stream = self.stream(task_id.rpartition("/")[0])
        questions = stream.questions[: self._first]
        task_ids = [stream.task_id(position) for position in range(len(questions))]
        return KnownStream(stream.name, task_ids, [question.text for question in questions])

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        """With `order=shuffled`, which is for imitation, questions are drawn at random from many streams."""
        names, rng = self.stream_names(split, seed), Random(seed)
        while group := list(itertools.islice(names, _SHUFFLED_STREAMS if self._shuffled else 1)):
            if not self._shuffled:
                yield from self.stream_ids(group[0])
                continue
            runs = [run for name in group for run in self._runs(name, rng)] or [self.stream_ids(group[0])]
            yield from itertools.chain.from_iterable(rng.sample(runs, len(runs)))

    def _runs(self, name: str, rng: Random) -> Iterator[list[str]]:
        """Yield a stream's questions in small groups about one product, whose row a training pass reads only once."""
        by_product: dict[str, list[str]] = {}
        ids = self._filtered_ids(name)
        for id in rng.sample(ids, len(ids)):
            question = self.stream(name).questions[int(id.rpartition("/")[2]) - 1]
            by_product.setdefault(question.product or id, []).append(id)
        return (same[start : start + _RUN] for same in by_product.values() for start in range(0, len(same), _RUN))

    def _filtered_ids(self, name: str) -> list[str]:
        stream, kinds = self.stream(name), self._kind and self._kind.split(",")
        questions = enumerate(stream.questions[: self._first])
        return [stream.task_id(position) for position, each in questions if not kinds or each.kind in kinds]

    def stream_ids(self, name: str) -> list[str]:
        if not (ids := self._filtered_ids(name)):
            raise unknown("kind", self._kind or "", sorted({each.kind for each in self.stream(name).questions}))
        return ids

    def size(self, split: str) -> int | None:
        return sum(len(self.stream_ids(name)) for name in self.stream_names(split))

    def open(self, task_id: str) -> QuestionWorld:
        name, _, number = task_id.rpartition("/")
        if not (name and number.isdecimal()):
            example = next(self.task_ids(self.default_split))
            raise UserError(f"A question's id is its stream and its number, as in {example}, not {task_id!r}.")
        stream = self.stream(name)
        if not 1 <= int(number) <= len(stream.questions):
            raise UserError(f"The stream {name} has questions 1 to {len(stream.questions)}, and no {number}.")
        return QuestionWorld(stream, int(number) - 1, self.tools)


def as_questions(source: TaskSource, wanted_by: str) -> QuestionSource:
    if not isinstance(source, QuestionSource):
        raise UserError(f"{wanted_by} is for questions, and this world is a game.")
    return source

"""A BFCL task is a conversation. `done()`, or a reply in words, ends the agent's work on one request of the user's."""

import contextlib
import copy
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any, Self

from agents.episode import Task
from agents.errors import UserError, unknown
from agents.worlds.bfcl.files import BfclFiles
from agents.worlds.bfcl.simulators import Simulators, parse_call
from agents.worlds.filters import check_keys
from agents.worlds.protocol import Outcome, TaskSource
from agents.worlds.tools.schemas import signature
from agents.worlds.tools.world import CallMade, ToolWorld
from agents.worlds.wording import DONE

WORLD = "bfcl"


class BfclWorld(ToolWorld):
    """Each request is checked as BFCL does, and earns an equal share of 1. The first that fails ends the game."""

    briefing = (
        "Do what the user asks by writing Python that calls the tools. Variables are kept between turns, and you see "
        f"what you print. When a request is complete, call {DONE}(). The user may then make another."
    )

    def __init__(self, files: BfclFiles, task_id: str) -> None:
        task = files.tasks[task_id]
        self._requests = ["\n".join(message["content"] for message in turn) for turn in task["question"]]
        self._solution = files.solutions[task_id]
        self._own, self._reference = Simulators(files, task), Simulators(files, task)
        self._turn, self._tried, self._first_call = 0, False, 0
        self.tool_schemas = [tool for name in task["involved_classes"] for tool in files.schemas(name)]
        self.tool_docs = "\n".join(map(signature, self.tool_schemas))
        self.opening = self._requests[0]
        self.task = Task(WORLD, task_id, " ".join(self.opening.split()), "+".join(sorted(self._own.apps)), WORLD)

    def call(self, name: str, /, *arguments: Any, **named: Any) -> Any:
        return self._own.call(name, arguments, named)

    def note_step(self, action: str, calls: Sequence[CallMade], failed: bool) -> None:
        self._tried |= failed or any(call.name != DONE for call in calls)

    def finish(self) -> Outcome:
        if fault := self._fault():
            return Outcome(f"Request {self._turn + 1} of {len(self._requests)} failed: {fault}.", 0.0, "lost")
        self._turn, self._tried, self._first_call = self._turn + 1, False, len(self.calls)
        share = 1 / len(self._requests)
        if self._turn == len(self._requests):  # The rewards add up to exactly 1.
            return Outcome("All requests were met.", 1 - sum([share] * (self._turn - 1)), "won")
        return Outcome(self._requests[self._turn], share)

    def _fault(self) -> str:
        """Return why a request was not met, or nothing. Its state and results must be the reference's."""
        wanted, first = self._solution[self._turn], len(self._reference.results)
        for call in map(parse_call, wanted):
            with contextlib.suppress(Exception):  # Its error is then the result that is compared.
                self._reference.call(*call)
        if not wanted:
            return ""
        if not self._tried:
            return "no tool was called"
        if self._own.state() != self._reference.state():
            return "the apps' state is not what it should be"
        missing = Counter(self._reference.results[first:]) - Counter(self._own.results)
        return "a result that it needs was never fetched" if missing else ""

    def hint(self) -> str:
        """Return the next call of the reference solution."""
        left = list(self._solution[self._turn]) if self._turn < len(self._solution) else []
        for call in self.calls[self._first_call :]:
            if left and _values(*parse_call(left[0])) == _values(call.name, call.arguments, call.named):
                del left[0]
        return left[0] if left else f"{DONE}()"

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._own, twin._reference = copy.deepcopy(self._own), copy.deepcopy(self._reference)
        return twin


def _values(name: str, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> list[str]:
    return [name, *sorted(map(repr, (*arguments, *named.values())))]


class BfclTasks(TaskSource):
    """All 200 are test tasks. They are shuffled, since the file has them in order of their simulators."""

    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        check_keys(where, ())
        self._files = BfclFiles(data)

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        return iter(Random(seed).sample(list(self._files.tasks), self.size(split)))

    def size(self, split: str) -> int:
        if split in ("train", "valid"):
            raise UserError("BFCL has test tasks alone, so there is nothing to train or tune on.")
        if split not in ("test", "all"):
            raise unknown("split", split, ("test", "all"))
        return len(self._files.tasks)

    def open(self, task_id: str) -> BfclWorld:
        if task_id not in self._files.tasks:
            raise UserError(f"{task_id!r} is not a task of BFCL. One is named like multi_turn_base_17.")
        return BfclWorld(self._files, task_id)

"""The core of a world and of a source of tasks."""

import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

from agents.credit.efca import Patterns
from agents.episode import Ending, Episode, Task
from agents.errors import UserError, unknown
from agents.worlds.abilities import Advising, Branching, Calling, Drawing, Pointing, Remembering, Teaching, Wording

SEARCH = "search:"
SPLITS = ("train", "valid", "test")
GENERATED_TASKS = 50
"""How many an evaluation plays when they are endless."""


@dataclass(frozen=True)
class Outcome:
    """The result of one step."""

    observation: str
    """What the agent reads next."""
    reward: float = 0.0
    """Of this step alone. A win should add up to about 1."""
    ending: Ending | None = None
    """None while the game goes on."""
    _: KW_ONLY
    measures: dict[str, float] = field(default_factory=dict)
    """Other scores by name, which an evaluation averages."""
    feedback: str | None = None
    """What EFCA reads, where the observation does not say how the action went."""

    def checked(self, origin: str) -> Self:
        """An outcome that came from a plug-in, with plain numbers that can be stored."""
        if not isinstance(self.observation, str) or not isinstance(self.feedback, str | None):
            raise UserError(f"{origin} must give its observation and feedback as text, in {self!r}.")
        if self.ending not in (None, "won", "lost", "step limit", "ungraded"):
            raise UserError(f"{origin} gave the ending {self.ending!r}. It can be 'won', 'lost' or 'step limit'.")
        try:
            reward, measures = float(self.reward), {name: float(value) for name, value in self.measures.items()}
        except (TypeError, ValueError, AttributeError):
            reward, measures = math.nan, {}
        if not all(map(math.isfinite, (reward, *measures.values()))):
            raise UserError(f"{origin} must give its reward and measures as finite numbers, in {self!r}.")
        return replace(self, reward=reward, measures=measures)


class World(Branching, Calling, Wording, Advising, Remembering, Pointing, Teaching, Drawing, ABC):
    """One game in progress. The same task and actions must give the same game.

    A world sets `task` and `opening`, and writes `step`. All that it inherits is optional.
    """

    task: Task
    opening: str
    """The first observation."""
    patterns = Patterns()
    """The feedback that EFCA takes for progress and for failure."""

    @abstractmethod
    def step(self, action: str) -> Outcome:
        """Play one action. It may be any text at all, so an invalid one gets an observation, not an exception."""

    def out_of_turns(self) -> Outcome | None:
        """The reward and the measures of a game that a limit has stopped, where the state so far earns any."""
        return None


class TaskSource(ABC):
    """Where the tasks of a world come from. A source writes `task_ids`, `size` and `open`."""

    default_split = "test"

    @abstractmethod
    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        """The tasks of a split, in an order fixed by `seed`. Endless for a generated world."""

    @abstractmethod
    def size(self, split: str) -> int | None:
        """The number of tasks in a split; None if they are endless."""

    @abstractmethod
    def open(self, task_id: str) -> World:
        """A new game of a task."""

    def pick(self, split: str, seed: int, limit: int | None) -> list[str]:
        """The tasks of an evaluation: the first `limit` of a split, or else all."""
        return list(itertools.islice(self.task_ids(split, seed), limit or self.size(split) or GENERATED_TASKS))

    def numbered_task(self, number: int) -> str:
        """The task that Play has under this number, counting from 0."""
        for task in itertools.islice(self.task_ids(self.default_split), number, None):
            return task
        raise UserError(f"This world has no task number {number}.")

    def stream_of(self, task_id: str) -> str | None:
        """The stream that a task is part of, if any. The tasks of a stream come in order, and share a memory."""
        return None

    def needs_past(self) -> bool:
        """False where the tasks gain nothing from memory, so that imitation need not simulate one."""
        return True

    def stream_goals(self, stream: str) -> list[str]:
        """The goal of each task of a stream, in order."""
        return []

    def without_tools(self) -> Self | None:
        """The same tasks without the agent's tools, for an ablation. None if it has none to take away."""
        return None

    def conditions(self) -> dict[str, str]:
        """What its scores depend on besides the agent and the filters. An evaluation reports them."""
        return {}


class NumberedTasks(TaskSource):
    """Endless tasks, each made from a seed. A task's id is its split and a number, as in `test17`."""

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        if split not in SPLITS:
            raise unknown("split", split, SPLITS)
        return (f"{split}{number}" for number in itertools.count(seed * 1_000_000))

    def size(self, split: str) -> None:
        return None

    @staticmethod
    def split_and_number(task_id: str, world: str) -> tuple[str, int]:
        if not (found := re.fullmatch(rf"({'|'.join(SPLITS)})(\d{{1,18}})", task_id)):
            raise UserError(f"{task_id!r} is not a task of {world}. One is named like test17.")
        return found[1], int(found[2])

    def split_and_seed(self, task_id: str, world: str) -> tuple[str, int]:
        """No two tasks share a seed."""
        split, number = self.split_and_number(task_id, world)
        return split, number * len(SPLITS) + SPLITS.index(split)


def state_keys(world: World, episode: Episode) -> list[Hashable]:
    """The state key at the start and after each move. The moves are played in `world`, a new game of the task."""
    keys = [world.state_key()]
    for move in episode.moves:
        if not move.failure:
            world.step(move.action)
        keys.append(world.state_key())
    return keys

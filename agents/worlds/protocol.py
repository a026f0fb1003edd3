"""What every world is: a game in progress, and a source of tasks."""

import copy
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from agents.credit.efca import Patterns
from agents.episode import AgentSettings, Episode, Recalled, Step, Task
from agents.errors import UserError, unknown
from agents.worlds.advising import Advising
from agents.worlds.outcome import Outcome as Outcome
from agents.worlds.teaching import Teaching
from agents.worlds.wording import Wording

SPLITS = ("train", "valid", "test")
GENERATED_TASKS = 50
"""How many tasks an evaluation plays when they are endless."""
Pace = Literal["quick", "slow", "one game at a time"]


class World(ABC):
    """One game in progress. The same task and the same actions must give the same game.

    A world sets `task` and `opening`, and writes `step`. Every other member has a default.
    """

    task: Task
    """What is to be done, and the scope whose tasks share a memory with this one."""
    opening: str
    """The first observation."""
    patterns = Patterns()
    """The feedback that EFCA takes for progress and for failure."""

    @abstractmethod
    def step(self, action: str) -> Outcome:
        """Play one action, and return what came of it.

        Args:
            action: Any text at all. An invalid one gets an observation that says so, not an exception.
        """

    def admissible(self) -> tuple[str, ...]:
        """Return the commands that are valid now, or none if any text may be.

        A command that ends in ":" or "[" is followed by free text.
        """
        return ()

    def out_of_turns(self) -> Outcome | None:
        """Return the reward and measures that a game has earned when a limit stops it, or None if it earns nothing."""
        return None

    def simulated_user(self) -> str | None:
        """Return a model's answer to the words of `Outcome.for_user`, or None to leave that to a person."""
        return None

    def hear_user(self, words: str) -> Outcome:
        """Take a user's answer to the words of `Outcome.for_user`. An empty one ends the conversation."""
        raise NotImplementedError

    def copy(self) -> Self:
        """Return an independent game in the same state."""
        return copy.deepcopy(self)

    def state_key(self) -> Hashable:
        """Return a value that is equal for two games of one task in the same state, or None if that is unknown."""
        return None

    def prepare(self, settings: AgentSettings, recalled: Sequence[Recalled]) -> None:  # noqa: B027
        """Tell the game who will play it, before its first step. Most games have no use for that.

        Args:
            settings: How the agent reads and writes.
            recalled: What its memory has for this task. A game may offer commands that refer to these entries.
        """

    @property
    def pace(self) -> Pace:
        """How several games are best played together.

        "quick" games step in turn, and "slow" ones in parallel threads. With "one game at a time", going from one
        game to another is so slow that each is played to its end first.
        """
        return "quick"

    @property
    def wording(self) -> Wording:
        """How the game is put to a model, and how the model's commands are read."""
        return Wording()

    @property
    def advising(self) -> Advising:
        """What asking for advice means here, and what is remembered for later tasks."""
        return Advising(self.task)

    @property
    def teaching(self) -> Teaching:
        """The game's scripted expert, and what else imitation needs."""
        return Teaching(self.task)


@dataclass(frozen=True)
class KnownStream:
    """A stream whose tasks are all known in advance, as a list of questions is."""

    name: str
    task_ids: Sequence[str]
    goals: Sequence[str]
    """What each task wants to know."""


class TaskSource(ABC):
    """Where the tasks of a world come from. A source writes `task_ids`, `size` and `open`."""

    default_split = "test"

    @abstractmethod
    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        """Yield the tasks of a split, in an order that `seed` fixes. A generated world yields them without end."""

    @abstractmethod
    def size(self, split: str) -> int | None:
        """Return the number of tasks in a split, or None if they are endless."""

    @abstractmethod
    def open(self, task_id: str) -> World:
        """Return a new game of a task."""

    def pick(self, split: str, seed: int, limit: int | None) -> list[str]:
        """Return the tasks of an evaluation: the first `limit` of a split, or else all."""
        count = limit or self.size(split) or GENERATED_TASKS
        return list(itertools.islice(self.task_ids(split, seed), count))

    def numbered_task(self, number: int) -> str:
        """Return the task that Play has under this number, counting from 0."""
        for task in itertools.islice(self.task_ids(self.default_split), number, None):
            return task
        raise UserError(f"This world has no task number {number}.")

    def known_stream(self, task_id: str) -> KnownStream | None:
        """Return the whole stream that a task is part of, or None if its other tasks are not known in advance."""
        return None

    def without_tools(self) -> Self:
        """Return the same tasks without any tools that the agent could do without, for an ablation."""
        return self

    def conditions(self) -> dict[str, str]:
        """Return what the scores depend on besides the agent and the filters. An evaluation reports it."""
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
        found = re.fullmatch(rf"({'|'.join(SPLITS)})(\d{{1,18}})", task_id)
        if not found:
            raise UserError(f"{task_id!r} is not a task of {world}. One is named like test17.")
        return found[1], int(found[2])

    def split_and_seed(self, task_id: str, world: str) -> tuple[str, int]:
        """Return a task's split, and a seed that no other task has."""
        split, number = self.split_and_number(task_id, world)
        return split, number * len(SPLITS) + SPLITS.index(split)


def play_again(world: World, move: Step) -> str:
    """Play a recorded move, with what the user then said, and return the observation."""
    observation = world.step(move.action).observation
    if move.user_words is None:
        return observation
    return with_users_words(observation, world.hear_user(move.user_words))


def with_users_words(observation: str, heard: Outcome) -> str:
    return "\n".join(filter(None, (observation, heard.observation)))


def state_keys(world: World, episode: Episode) -> list[Hashable]:
    """Return the state key at the start and after each move. The moves are played in `world`, a new game."""
    if type(world).state_key is World.state_key:  # It has none, so there is no need to run it again.
        return [None] * (len(episode.moves) + 1)
    keys = [world.state_key()]
    for move in episode.moves:
        if not move.failure:
            play_again(world, move)
        keys.append(world.state_key())
    return keys

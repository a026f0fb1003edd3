"""What the agent, the trainer and the app need from a world."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol, Self

from agents.credit.efca import Patterns
from agents.episode import Task


@dataclass(frozen=True)
class Outcome:
    observation: str
    reward: float
    won: bool


class Expert(Protocol):
    """A scripted player. It is given text alone, so it cannot know more than it has been shown."""

    def observe(self, action: str, observation: str) -> None: ...

    def hear(self, text: str) -> None:
        """Take in a lesson, or a question with its answer."""

    def options(self, admissible: Sequence[str]) -> dict[str, float]:
        """The sensible next commands, with probabilities. There are several where it cannot know better."""

    def question(self) -> str | None:
        """What it would ask now, or None when it knows what to do."""

    def reflect(self, question: str, answer: str) -> str | None:
        """The lesson in a piece of advice, if it has one."""


class World(Protocol):
    """One game in progress. Deterministic, and cheap to copy."""

    task: Task
    opening: str
    patterns: Patterns

    def admissible(self) -> tuple[str, ...]: ...

    def step(self, action: str) -> Outcome: ...

    def copy(self) -> Self: ...

    def state_key(self) -> Hashable:
        """Equal for two games of one task exactly when they are in the same state."""

    def compact(self, observation: str) -> str:
        """An observation in the few tokens that the model reads. It depends on the text alone."""

    def expert(self) -> Expert:
        """A new expert that has seen the opening and nothing else."""

    def advise(self, question: str, rng: Random) -> str:
        """The answer of someone who knows this world's state, in wording picked by `rng`."""

    def supports(self, lesson: str, question: str, answer: str) -> bool:
        """Whether a lesson keeps the fact that the advice gave."""

    def sample_question(self, rng: Random) -> str:
        """A question that an earlier task of this scope might have raised."""


class TaskSource(Protocol):
    """Where the tasks of a world come from."""

    default_split: str

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        """The tasks of a split, in an order fixed by `seed`. Endless for a generated world."""

    def size(self, split: str) -> int | None:
        """The number of tasks in a split; None if they are endless."""

    def open(self, task_id: str) -> World: ...

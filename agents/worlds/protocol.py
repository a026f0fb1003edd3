"""What the agent, the trainer and the app need from a world."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from random import Random
from typing import Literal, Protocol, Self

from agents.credit.efca import Patterns
from agents.episode import Ending, Episode, Task
from agents.errors import UserError

SEARCH = "search:"
ActionFormat = Literal["line", "block"]


@dataclass(frozen=True)
class Outcome:
    observation: str
    reward: float = 0.0
    ending: Ending | None = None
    _: KW_ONLY
    measures: dict[str, float] = field(default_factory=dict)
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


@dataclass(frozen=True)
class MemoryPlan:
    """Where a task's advice and lessons are kept, and how many come back. The two scopes may be the same."""

    advice_scope: str
    lesson_scope: str
    count: int
    """Entries retrieved from each scope."""
    min_similarity: float = -1.0
    debrief: bool = False
    """Whether the agent also reflects when an episode ends."""


class Expert(Protocol):
    """A scripted player. It acts only on what it has been shown."""

    def observe(self, action: str, observation: str) -> None: ...

    def hear(self, text: str) -> None:
        """Take in a lesson, or a question with its answer."""

    def options(self, admissible: Sequence[str]) -> dict[str, float]:
        """The sensible next commands, with probabilities. There are several where it cannot know better."""

    def question(self) -> str | None:
        """What it would ask now, or None when it knows what to do."""

    def reflect(self, question: str, answer: str) -> str | None:
        """The lesson in a piece of advice, if it has one."""

    def debrief(self) -> str | None:
        """The lesson in what it has seen, if there is one."""


class World(Protocol):
    """One game in progress. Deterministic, and cheap to copy."""

    task: Task
    opening: str
    patterns: Patterns
    briefing: str
    """The rules, for a model that was not trained on this world."""
    memory_plan: MemoryPlan | None
    usual_question: str
    """What an agent that is lost here wants to know."""
    relays: bool
    """Whether a request hands the task itself to the adviser, whose answer is then submitted."""

    def admissible(self) -> tuple[str, ...]:
        """The valid commands. With none, the agent writes freely."""

    def step(self, action: str) -> Outcome: ...

    def copy(self) -> Self: ...

    def state_key(self) -> Hashable:
        """Equal for two games of one task exactly when they are in the same state. None if it cannot say."""

    def compact(self, observation: str) -> str:
        """An observation in the few tokens that the model reads. It depends on the text alone."""

    def compact_command(self, command: str) -> str:
        """A command as the model reads and writes it, which is the same in every grammar of a world."""

    def expand_command(self, command: str) -> str:
        """The inverse of `compact_command`."""

    def expert(self) -> Expert:
        """A new expert that has seen the opening and nothing else."""

    def advise(self, question: str, rng: Random) -> str:
        """The answer of someone who knows this world's state, in wording picked by `rng`. Empty if nobody does."""

    def supports(self, lesson: str, question: str, answer: str) -> bool:
        """Whether a lesson keeps the fact that the advice gave, going by their text."""

    def lesson_key(self, lesson: str) -> str:
        """The text by which a lesson is found again. A newer lesson replaces one with the same key."""

    def sample_memories(self, rng: Random) -> list[str]:
        """What a memory might return for this task, for imitation: some of it useful, some beside the point."""


class TaskSource(Protocol):
    """Where the tasks of a world come from."""

    default_split: str

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        """The tasks of a split, in an order fixed by `seed`. Endless for a generated world."""

    def size(self, split: str) -> int | None:
        """The number of tasks in a split; None if they are endless."""

    def open(self, task_id: str) -> World: ...


def takes_blocks(world: World) -> bool:
    """Whether an action may have several lines. A world says so with `action_format = "block"`."""
    return getattr(world, "action_format", "line") == "block"


def steps_slowly(world: World) -> bool:
    """Whether its steps take long enough to be worth taking beside those of other games."""
    return bool(getattr(world, "steps_slowly", False))


def state_keys(world: World, episode: Episode) -> list[Hashable]:
    """At the start and after each move, which are played in `world`."""
    keys = [world.state_key()]
    for move in episode.moves:
        world.step(move.action)
        keys.append(world.state_key())
    return keys

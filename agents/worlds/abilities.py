"""What a world may be able to do besides `step`. Each ability has a default, so a world writes only those it has."""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal, Protocol, Self

from agents.episode import Citation, Episode, Task
from agents.errors import UserError
from agents.models.tool_calls import Schema
from agents.words import content_words

ActionFormat = Literal["line", "block"]
DONE = "done"
"""The call that ends a task in a world with tools."""


class Commands:
    """What the agent may write."""

    action_format: ActionFormat = "line"
    """With "block", an action may have several lines, as code does."""

    @property
    def takes_blocks(self) -> bool:
        return self.action_format == "block"

    def admissible(self) -> tuple[str, ...]:
        """The valid commands. One that ends in ":" or "[" is followed by free text. With none, any text is valid."""
        return ()

    def random_action(self, rng: Random) -> str | None:
        """What the random script plays in a world that lists no valid commands."""
        return None

    def join_command(self, first: str, rest: Sequence[str]) -> str:
        """The command that begins on the line `first`, with those of the following lines that belong to it."""
        return first

    def deciding_span(self, command: str) -> tuple[int, int]:
        """Where the part of a command begins and ends whose probability is the model's confidence in it."""
        return 0, len(command)


class Calling:
    """What the agent may call, from code or by native tool calls."""

    tool_schemas: Sequence[Schema] = ()
    tool_docs = ""
    """What a model that writes code is told of them. Empty where it must look them up."""


class Branching:
    """What rollouts, forks and step-level estimators need."""

    steps_slowly = False
    """Whether a step takes long enough to be worth taking beside those of other games."""
    one_game_at_a_time = False
    """Whether going from one game to another is so slow that each should be played to its end first."""

    def copy(self) -> Self:
        """An independent game in the same state."""
        return copy.deepcopy(self)

    def state_key(self) -> Hashable:
        """Equal for two games of one task exactly when they are in the same state. None if the world cannot say."""
        return None


class Wording:
    """How the game is put to a model."""

    briefing = "Play this text game."
    """The rules, for a model that was not trained on this world."""
    system_message = ""
    """Instructions that come with the task, which a chat model reads in the system's role."""
    unchanged_text = "same page"
    """What a model with an adapter reads when a step has feedback of its own and repeats the last observation."""

    def compact(self, observation: str) -> str:
        """The observation in fewer tokens, for a model with an adapter. It may depend on its argument alone."""
        return observation

    def compact_command(self, command: str) -> str:
        """A command as the model reads and writes it, which is the same in every grammar of a world."""
        return command

    def expand_command(self, command: str) -> str:
        """The inverse of `compact_command`."""
        return command


class Advising:
    """What happens when the agent asks."""

    usual_question = "what should I do next?"
    """What is asked when the agent writes no question of its own."""
    relays = False
    """Whether a request hands the whole task to the adviser, whose answer is then submitted."""
    advice_format = "Reply in one sentence."
    """The instruction to a model that advises."""
    advice_tip = ""
    """The same for a person."""

    def advise(self, question: str, rng: Random) -> str:
        """The answer of someone who knows the game's state, in wording picked by `rng`. Empty if nobody does."""
        return ""


@dataclass(frozen=True)
class MemoryPlan:
    """Where a task's advice and lessons are kept, and how many are retrieved. The two scopes may be the same."""

    advice_scope: str
    lesson_scope: str
    count: int
    """Entries retrieved from each scope."""
    min_similarity: float = -1.0
    debrief: bool = False
    """Whether the agent also reflects when an episode ends."""
    general_scope: str | None = None
    """Advice that holds for every task, beside that of `advice_scope`. Only `best_answer` looks there."""
    best_answer: bool = False
    """Retrieve the one piece of advice whose answer fits best, and one lesson."""


class Remembering:
    """What is carried from one task to the next."""

    task: Task
    memory_plan: MemoryPlan | None = None

    def supports(self, lesson: str, question: str, answer: str) -> bool:
        """Whether a lesson keeps the fact that the advice gave. Only such a lesson is stored.

        By default, more than half of its words must come from the advice or the task, and some from the advice.
        """
        words, advice = set(content_words(lesson)), set(content_words(answer))
        return bool(words & advice) and 2 * len(words & (advice | set(content_words(self.task.goal)))) > len(words)

    def lesson_key(self, lesson: str) -> str:
        """The text that is embedded to retrieve a lesson. A newer lesson replaces one with the same key."""
        return self.task.goal


@dataclass(frozen=True)
class Pointer:
    """What a short command such as `use: memory` stands for."""

    command: str
    """What the world is sent."""
    reply: str
    sources: tuple[Citation, ...] = ()


class Evidence(Protocol):
    """What a model that points is shown, in place of the opening and the recalled entries."""

    pointers: dict[str, Pointer]
    settled: Pointer | None
    """The adviser's answer to this very question. It is given without consulting the model."""

    @property
    def text(self) -> str: ...

    @property
    def briefing(self) -> str: ...

    def commands(self) -> list[str]:
        """The valid ones, with the pointers."""

    def respelt(self, command: str) -> str:
        """A command that is no pointer, with its slips mended."""

    def confidence(self, command: str, probability: Callable[[int, int], float]) -> float | None:
        """The chance that a command is right, from the `probability` of a span of it. None for the usual measure."""


class Pointing:
    """Lets a small model choose its answer from what it is shown, and not write it out."""

    def evidence(self, episode: Episode) -> Evidence | None:
        """As it stands after the episode's moves. None in a world without this ability."""
        return None

    def hindsight(self, episode: Episode) -> str | None:
        """For imitation, the command that would be right now. None if only asking would."""
        return None

    def hindsight_lesson(self) -> str | None:
        """For imitation, the lesson in the adviser's answer, if it has one."""
        return None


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


@dataclass(frozen=True)
class TeachingPlan:
    """How a world's demonstrations are varied. The defaults suit a game, where looking costs less than asking."""

    ask_rate: float = 0.25
    """How often the taught agent asks when it does not know. The default is AGILE's best start for RL."""
    advice_limit: int = 2
    with_advice: float = 0.45
    """The share of demonstrations in which it may ask."""
    with_memory: float = 0.8
    unhelpful_advice: tuple[str, ...] = (
        "No idea, sorry.",
        "I don't know.",
        "just keep looking",
        "Good question! I haven't seen it for days.",
        "",
        "um, somewhere around here I guess",
        "Try harder :)",
        "Well, it is wherever you left it.",
        "not sure, ask someone else",
    )
    many_moves: bool = True
    """Whether the way to the goal is long, so that DAgger and a step limit near the expert's have a point."""


class Teaching(Commands):
    """What imitation learns from."""

    task: Task
    teaching_plan = TeachingPlan()
    common_verbs: tuple[str, ...] = ()
    """Each makes a mistake with that verb likelier."""

    def expert(self) -> Expert:
        """A new expert that has seen the opening and nothing else."""
        raise UserError(f"{self.task.world} has no expert.")

    def sample_memories(self, rng: Random) -> list[str]:
        """What a memory might return for this task: some of it useful, some beside the point."""
        return []

    def sample_mistake(self, intended: str, earlier: Sequence[str], rng: Random) -> str:
        """A command to play in place of `intended`, so that a demonstration shows how to recover.

        By default it is another valid command, or one of the `earlier` ones, which may no longer be valid.
        """
        valid = [command for command in self.admissible() if not command.endswith((":", "["))]
        verb = rng.choice([*sorted({command.split()[0] for command in valid}), *self.common_verbs] or [""])
        return rng.choice([command for command in (*valid, *earlier) if command.split()[:1] == [verb]] or [intended])


@dataclass(frozen=True)
class Call:
    """A call to one of AGILE's functions, under the paper's name."""

    function: str
    text: str


class Drawing:
    """How the game is shown to a person."""

    shown_as_notebook = False
    """Whether actions and observations are drawn as cells of code and their output, with the picture beside them."""

    def as_html(self, episode: Episode) -> str:
        """A picture of the game so far. A click on an element with a `data-pick` attribute plays that command."""
        return ""

    def function_calls(self, episode: Episode) -> list[Call]:
        """The episode as AGILE's function calls, where that says more than its transcript."""
        return []

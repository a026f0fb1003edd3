"""What scripts and imitation need of a world: its expert, and ways to vary a demonstration."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol

from agents.episode import Task
from agents.errors import NoExpert


class Expert(Protocol):
    """A scripted player. It acts only on what it has been shown."""

    def observe(self, action: str, observation: str) -> None:
        """Take in a move that was played, and what came of it."""

    def hear(self, text: str) -> None:
        """Take in a lesson, or a question with its answer."""

    def options(self, admissible: Sequence[str]) -> dict[str, float]:
        """Return the sensible next commands, with probabilities. There are several where it cannot know better."""

    def question(self) -> str | None:
        """Return what it would ask now, or None when it knows what to do."""

    def reflect(self, question: str, answer: str) -> str | None:
        """Return the lesson in a piece of advice, if it has one."""

    def debrief(self) -> str | None:
        """Return the lesson in what it has seen, if there is one."""


class Hindsight(Protocol):
    """Labels that come from knowing the right answer, for a model that points at its answers."""

    def right_command(self) -> str | None:
        """Return the listed command that would be right now, or None if only asking would."""

    def lesson(self) -> str | None:
        """Return the lesson in the adviser's answer, if it has one."""


@dataclass(frozen=True)
class TeachingPlan:
    """How a world's demonstrations are varied. The defaults suit a game, where looking costs less than asking."""

    ask_rate: float = 0.25
    """How often the taught agent asks when it does not know. The default is AGILE's best start for RL."""
    advice_limit: int = 2
    with_advice: float = 0.45
    """The share of demonstrations in which the agent may ask."""
    with_memory: float = 0.8
    """The share of demonstrations in which the agent has a memory."""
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
    common_verbs: tuple[str, ...] = ()
    """Each of these makes a deliberate mistake with that verb likelier."""


class Teaching:
    """By default a world has no expert, and so cannot be imitated."""

    plan = TeachingPlan()
    hindsight: Hindsight | None = None

    def __init__(self, task: Task) -> None:
        self._task = task

    def expert(self) -> Expert:
        """Return a new expert that has seen the opening and nothing else."""
        raise NoExpert(f"{self._task.world} has no expert.")

    def random_action(self, rng: Random) -> str | None:
        """Return a move for the random script, or None to let it pick among the valid commands."""
        return None

    def sample_memories(self, rng: Random) -> list[str]:
        """Return what a memory might hold for this task: some of it useful, some beside the point."""
        return []

    def sample_mistake(self, intended: str, valid: Sequence[str], earlier: Sequence[str], rng: Random) -> str:
        """Return a command to play in place of the intended one, so that a demonstration shows how to recover.

        Args:
            intended: What the expert would play.
            valid: The commands that are valid now.
            earlier: The commands played so far, which may no longer be valid.
            rng: Picks the mistake.
        """
        whole = [command for command in valid if not command.endswith((":", "["))]
        verbs = [*sorted({command.split()[0] for command in whole}), *self.plan.common_verbs]
        verb = rng.choice(verbs or [""])
        with_that_verb = [command for command in (*whole, *earlier) if command.split()[:1] == [verb]]
        return rng.choice(with_that_verb or [intended])

"""The class from which a user's world inherits. `guard.PluginWorld` makes a World of it."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from pathlib import Path
from random import Random
from typing import ClassVar, Literal, Self

from agents.credit.efca import Patterns, read_patterns
from agents.episode import Episode, Task
from agents.errors import UserError
from agents.worlds.hints import hint_as_advice
from agents.worlds.outcome import Outcome


class BaseWorld(ABC):
    """One game. A subclass writes `reset` and `step`, and may replace any other member.

    One that holds a connection, a process or files also writes `close()`. It is then copied by replaying its moves.
    """

    goal = ""
    """The task in one line. If `reset` does not set it, it is the opening's last line."""
    briefing = "Play this text game."
    """The rules, for a model that was not trained on this world."""
    action_format: Literal["line", "block"] = "line"
    """With "block", an action may have several lines, as code does."""
    patterns = Patterns()
    """EFCA's patterns. A TOML file beside the subclass's module, with the same name, takes their place."""
    needs_data: ClassVar[bool] = False
    """Whether `--data` is required."""
    data: Path | None = None
    """The path that `--data` named."""
    split = "train"

    @abstractmethod
    def reset(self, seed: int) -> str:
        """Set up the task that `seed` stands for, and return the opening text. No two splits share a seed."""

    @abstractmethod
    def step(self, action: str) -> Outcome:
        """Play one action, which may be any text at all, and return what came of it."""

    def admissible(self) -> Sequence[str]:
        """Return the valid commands, or none if any text is valid. One that ends in ":" or "[" takes free text."""
        return ()

    def hint(self) -> str | None:
        """Return a good next command. With one, the world has an expert, an adviser and a warm start."""
        return None

    def advise(self, question: str, rng: Random) -> str:
        """Return the expert's answer to the agent's question, or nothing if it does not know."""
        return hint_as_advice(self.hint())

    def out_of_turns(self) -> Outcome | None:
        """Return the reward that a game has earned when the step limit stops it, or None if it earns nothing."""
        return None

    def copy(self) -> Self:
        """Return an independent game in the same state."""
        return copy.deepcopy(self)

    def state_key(self) -> Hashable:
        """Return a value that is equal for two games of one task in the same state, or None if that is unknown."""
        return None

    def compact(self, observation: str) -> str:
        """Return an observation in fewer tokens, for a model with an adapter. It may depend on its argument alone."""
        return observation

    def as_html(self, episode: Episode) -> str:
        """Return a picture of the game. A click on an element with a `data-pick` attribute plays that command."""
        return ""

    def begin(self, *, name: str, task_id: str, split: str, seed: int, data: Path | None = None) -> None:
        """Call `reset`, and make this a game of a task. A task source calls it once on each world that it opens.

        Args:
            name: The world's name, which is also the scope of its memory.
            task_id: The id by which the source opens this task.
            split: Becomes `self.split`.
            seed: Goes to `reset`.
            data: Becomes `self.data`.
        """
        self._check_unset(name, "data", "split")
        self.split, self.data = split, data
        file = Path(inspect.getfile(type(self))).with_suffix(".toml")
        if file.is_file():
            self.patterns = read_patterns(file)
        opening = self.reset(seed)
        self._check_unset(name, "task", "opening")
        if not (isinstance(opening, str) and opening.strip()):
            raise UserError(f"{name}'s reset must return the opening text, not {opening!r}.")
        for member, kind in (("goal", str), ("briefing", str), ("patterns", Patterns)):
            value = getattr(self, member)
            if not isinstance(value, kind):
                raise UserError(f"{name}'s `{member}` must be a {kind.__name__}, not {value!r}.")
        self.opening = opening
        self.task = Task(name, task_id, self.goal or opening.strip().splitlines()[-1], name, name)

    def _check_unset(self, name: str, *members: str) -> None:
        for member in members:
            if member in vars(self):
                raise UserError(f"{name} sets `{member}`, which BaseWorld keeps for itself. Give yours another name.")

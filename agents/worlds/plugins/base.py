"""The class from which a plug-in world inherits."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from typing import ClassVar

from agents.credit.efca import Patterns, read_patterns
from agents.episode import Task
from agents.errors import UserError
from agents.worlds.abilities import Expert, MemoryPlan
from agents.worlds.protocol import World

SAME_TASK = 0.8


class BaseWorld(World):
    """One game. A subclass writes `reset` and `step`, and may replace any of the abilities of a World.

    One that holds a connection, a process or files also writes `close()`. It is then copied by replaying its moves.
    A TOML file beside the subclass's module, with the same name, takes the place of `patterns`.
    """

    goal = ""
    """The task in one line. If `reset` does not set it, it is the opening's last line."""
    data: Path | None = None
    """What `--data` named."""
    split = "train"
    needs_data: ClassVar[bool] = False

    @abstractmethod
    def reset(self, seed: int) -> str:
        """Set up the task that `seed` stands for, and return the opening text. No two splits share a seed."""

    def hint(self) -> str | None:
        """A good next command. With one, the world has an expert, an adviser and a warm start."""
        return None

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
        self._check_unset(name, "task", "opening", "memory_plan")
        if not (isinstance(opening, str) and opening.strip()):
            raise UserError(f"{name}'s reset must return the opening text, not {opening!r}.")
        for member, kind in (("goal", str), ("briefing", str), ("patterns", Patterns)):
            if not isinstance(value := getattr(self, member), kind):
                raise UserError(f"{name}'s `{member}` must be a {kind.__name__}, not {value!r}.")
        self.opening = opening
        self.task = Task(name, task_id, self.goal or opening.strip().splitlines()[-1], name, name)
        self.memory_plan = MemoryPlan(name, name, 1, SAME_TASK)

    def _check_unset(self, name: str, *members: str) -> None:
        for member in set(members) & vars(self).keys():
            raise UserError(f"{name} sets `{member}`, which BaseWorld keeps for itself. Give yours another name.")

    def expert(self) -> Expert:
        return HintFollower(self.task.world, self.hint)

    def advise(self, question: str, rng: Random) -> str:
        return f"Try: {hint}" if (hint := self.hint()) else ""


class HintFollower:
    """An expert that follows the world's own hints, and so has nothing to ask."""

    def __init__(self, world: str, hint: Callable[[], object], method: str = "hint") -> None:
        self._world, self._hint, self._method = world, hint, method

    def observe(self, action: str, observation: str) -> None:
        pass

    def hear(self, text: str) -> None:
        pass

    def options(self, admissible: Sequence[str]) -> dict[str, float]:
        if hint := self._hint():
            if not isinstance(hint, str):
                raise UserError(f"{self._world}'s {self._method} must return one command or None, not {hint!r}.")
            return {hint: 1.0}
        raise UserError(f"{self._world} gives no hint here, so it has no expert. Write its `{self._method}` method.")

    def question(self) -> None:
        return None

    def reflect(self, question: str, answer: str) -> str:
        return answer

    def debrief(self) -> None:
        return None

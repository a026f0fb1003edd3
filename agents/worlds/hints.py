"""An adviser and an expert for a world that can say only what a good next command would be."""

from collections.abc import Callable, Sequence
from random import Random

from agents.episode import Task
from agents.errors import NoExpert, UserError
from agents.worlds.advising import SAME_TASK, Advising, MemoryPlan


def hint_as_advice(hint: object) -> str:
    return f"Try: {hint}" if hint else ""


class HintAdvising(Advising):
    """Advice names the hint, and a lesson is recalled only for a task with nearly the same goal."""

    def __init__(self, task: Task, hint: Callable[[], object]) -> None:
        super().__init__(task)
        self._hint = hint
        self.memory_plan = MemoryPlan(task.scope, task.scope, 1, SAME_TASK)

    def advise(self, question: str, rng: Random) -> str:
        return hint_as_advice(self._hint())


class HintFollower:
    """An expert that follows the world's own hints, and so has nothing to ask."""

    def __init__(self, world: str, hint: Callable[[], object], method: str = "hint") -> None:
        """`world` and `method` name the user's code in messages."""
        self._world, self._hint, self._method = world, hint, method

    def observe(self, action: str, observation: str) -> None:
        pass

    def hear(self, text: str) -> None:
        pass

    def options(self, admissible: Sequence[str]) -> dict[str, float]:
        hint = self._hint()
        if not hint:
            raise NoExpert(f"{self._world} gives no hint here, so it has no expert. Write its `{self._method}` method.")
        if not isinstance(hint, str):
            raise UserError(f"{self._world}'s {self._method} must return one command or None, not {hint!r}.")
        return {hint: 1.0}

    def question(self) -> None:
        return None

    def reflect(self, question: str, answer: str) -> str:
        return answer

    def debrief(self) -> None:
        return None

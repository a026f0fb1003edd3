"""A game of a user's class in TRL's convention: `reset`, `get_reward`, and a tool for each other public method."""

import copy
import functools
import inspect
from collections.abc import Mapping
from random import Random
from typing import Any, Self

from agents.episode import Task
from agents.errors import UserError
from agents.models.tool_calls import Schema
from agents.worlds.abilities import Expert, MemoryPlan
from agents.worlds.plugins.base import SAME_TASK, HintFollower
from agents.worlds.protocol import Outcome
from agents.worlds.tools.instance import Instance, ToolClass
from agents.worlds.tools.sandbox import plain_data
from agents.worlds.tools.schemas import signature, tool_schema
from agents.worlds.tools.world import ToolWorld

HINT = "_hint"
_GOAL_CHARACTERS = 300


@functools.cache
def class_schemas(name: str, kind: type) -> list[Schema]:
    """In the order of their code. A `close` with no argument and no docstring frees the instance, and is no tool."""
    if not callable(getattr(kind, "get_reward", None)):
        raise UserError(f"{name} has `reset`, so it is taken for a class of tools. Give it a method `get_reward`.")
    schemas = []
    for member in dict.fromkeys(each for parent in reversed(kind.__mro__) for each in vars(parent)):
        method = getattr(kind, member, None)
        public = not member.startswith("_") and member not in ("reset", "get_reward")
        if public and inspect.isfunction(method) and not method.__module__.startswith("pydantic"):
            is_static = isinstance(inspect.getattr_static(kind, member), staticmethod)
            schema = tool_schema(member, method if is_static else method.__get__(kind))
            schemas += (
                [schema] if member != "close" or schema["description"] or schema["parameters"]["required"] else []
            )
    if not schemas:
        raise UserError(f"{name} has no tools. Each public method besides `reset` and `get_reward` is one.")
    return schemas


class ToolClassWorld(ToolWorld):
    """A copy is a deep copy of the instance. Where that holds outside state, it is a new one, given the same calls."""

    def __init__(
        self, tools: ToolClass, schemas: list[Schema], task_id: str, seed: int, row: Mapping[str, Any]
    ) -> None:
        self._tools, self._seed = tools, seed
        self._arguments = _reset_arguments(tools.kind, row, seed)
        self._made: tuple[tuple[str, tuple[Any, ...], dict[str, Any], str], ...] = ()
        """Each call of a tool so far, with what came of it."""
        self._instance: Instance | None = Instance(tools, seed)
        self._first = _as_text(self._instance.start(self._arguments), f"{tools.name}'s reset")
        if tools.holds_outside_state:  # Most games that are opened are only copied, and would hold a session idle.
            self._instance = None
        prompt = _as_text(row.get("prompt"), "The row's prompt")
        apart = prompt and self._first and not (prompt[-1].isspace() or self._first[0].isspace())
        self.opening = (prompt + ("\n" if apart else "") + self._first).strip()
        if not self.opening:
            raise UserError(f"{tools.name}'s reset returned no text, and no row gives a `prompt`, so there is no task.")
        self.tool_schemas, self.tool_docs = schemas, "\n".join(map(signature, schemas))
        goal = " ".join(self.opening.split())
        goal = goal if len(goal) <= _GOAL_CHARACTERS else f"… {goal[-_GOAL_CHARACTERS:].partition(' ')[2]}"
        self.task = Task(tools.name, task_id, goal, tools.name, tools.name)
        self.memory_plan = MemoryPlan(tools.name, tools.name, 1, SAME_TASK)

    @property
    def steps_slowly(self) -> bool:  # type: ignore[override]
        return self._tools.slow_calls > 1

    def _live(self) -> Instance:
        if self._instance is None:
            instance = Instance(self._tools, self._seed)
            if _as_text(instance.start(self._arguments), "") != self._first or any(
                _attempt(instance, name, arguments, named)[1] != seen for name, arguments, named, seen in self._made
            ):
                raise UserError(
                    f"{self._tools.name} cannot be copied, so each rollout resets it anew and replays its calls, and "
                    "the same task began or answered differently. Give `reset` an argument `seed`, and pass that on."
                )
            self._instance = instance
        return self._instance

    def call(self, name: str, /, *arguments: Any, **named: Any) -> Any:
        result, seen = _attempt(self._live(), name, arguments, named)
        self._made += ((name, arguments, named, seen),)
        if isinstance(result, _Raised):
            raise result.error
        return result

    def finish(self) -> Outcome:
        reward = self._live().ask("get_reward")
        if self._tools.holds_outside_state:
            self._instance = None
        checked = Outcome("", reward).checked(f"{self._tools.name}'s get_reward").reward
        return Outcome("", checked, "won" if checked >= 1 else "lost")

    def out_of_turns(self) -> Outcome:
        return self.finish()

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._instance = self._instance and self._instance.copy()
        return twin

    def _hint(self) -> object:
        return self._live().ask(HINT) if hasattr(self._tools.kind, HINT) else None

    def expert(self) -> Expert:
        return HintFollower(self._tools.name, self._hint, HINT)

    def advise(self, question: str, rng: Random) -> str:
        return f"Try: {hint}" if (hint := self._hint()) else ""


class _Raised:
    def __init__(self, error: Exception) -> None:
        self.error = error


def _attempt(instance: Instance, name: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, str]:
    """A tool's result or error, and the same in words."""
    try:
        result = plain_data(instance.call_tool(name, *copy.deepcopy((arguments, named))))
        return result, repr(result)
    except Exception as error:
        return _Raised(error), repr(error)


def _reset_arguments(kind: Any, row: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """Those of the row's fields that `reset` takes. If it has an argument `seed`, that is the task's."""
    parameters = inspect.signature(kind.reset).parameters
    takes_all = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    given = {name: value for name, value in row.items() if takes_all or name in parameters}
    return ({"seed": seed} if "seed" in parameters else {}) | given


def _as_text(prompt: Any, origin: str) -> str:
    """From text, a list of chat messages, or a list of parts."""
    if prompt is None or isinstance(prompt, str):
        return prompt or ""
    if isinstance(prompt, list):
        return "\n\n".join(filter(None, (_as_text(each, origin) for each in prompt)))
    if isinstance(prompt, dict) and ("content" in prompt or "text" in prompt):
        return _as_text(prompt.get("content", prompt.get("text")), origin)
    raise UserError(f"{origin} must be text or a list of messages, not {str(prompt)[:200]}.")

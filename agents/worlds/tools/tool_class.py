"""A user's class in TRL's convention: its tools, and the processes in which its games run."""

import contextlib
import inspect
import threading
from collections.abc import Mapping
from typing import Any

from agents.errors import UserError
from agents.models.tool_calls import Schema
from agents.worlds.tools.instance import Constructed, Started
from agents.worlds.tools.process import GameProcess, ImportedCode
from agents.worlds.tools.schemas import given_schema, tool_schema

DISPATCH = "_call"
"""The method that runs the tools which a class lists as JSON schemas."""


class ToolClass:
    """`__init__` runs as seldom as it can, as in TRL, and `reset` begins each game.

    An instance that can be forked is made once, and each task gets a copy. One whose `__init__` has opened a
    connection is reset for another game when its game has ended. Any other is made anew, as is one whose `__init__`
    draws random numbers, which then come from the task's seed.
    """

    def __init__(self, code: ImportedCode, kind: type) -> None:
        self.code, self.name, self.kind = code, code.name, kind
        self.listed = [given_schema(self.name, each) for each in _listed_tools(self.name, kind)]
        """The tools that are given as schemas, and not as methods."""
        self.schemas = [*_method_schemas(kind), *self.listed]
        if not self.schemas:
            raise UserError(f"{self.name} has no tools. Each public method besides `reset` and `get_reward` is one.")
        self.reset_draws = False
        """Whether `reset` has been seen to use random numbers."""
        self.shares_files = False
        """Whether every game's `reset` rewrites the same file, so that only the game that was reset last is valid."""
        self.last_reset: GameProcess | None = None
        """With `shares_files`, the process of that game."""
        self._unused: GameProcess | None = None
        """It has an instance that has never been reset, and that can be forked."""
        self._reusable = False
        self._idle: list[GameProcess] = []
        self._checked_files = False
        self._lock = threading.Lock()

    def start(self, seed: int, arguments: Mapping[str, Any]) -> tuple[GameProcess, Started]:
        """Return a process whose instance has just been reset."""
        process, started = self._reset(seed, arguments)
        self.reset_draws |= started.drew
        if started.written and not self._checked_files:
            self._checked_files = True
            process, again = self.start(seed, arguments)
            self.shares_files = any(again.written.get(file, time) != time for file, time in started.written.items())
            started = again
        if self.shares_files:
            self.last_reset = process
        return process, started

    def release(self, process: GameProcess) -> None:
        """Take back a process whose game is over."""
        if self._reusable and not (self.shares_files or process.failure):
            self._idle.append(process)

    def _reset(self, seed: int, arguments: Mapping[str, Any]) -> tuple[GameProcess, Started]:
        what = f"{self.name}'s reset"
        with contextlib.suppress(IndexError, UserError):  # None is idle, or its connection has been dropped meanwhile.
            process = self._idle.pop()
            return process, process.request(what, "start", seed, dict(arguments))
        process = self._with_instance(seed)
        return process, process.request(what, "start", seed, dict(arguments))

    def _with_instance(self, seed: int) -> GameProcess:
        what = f"{self.name}'s __init__"
        with self._lock:
            if self._unused and (fork := self._unused.fork(what)):
                return fork
        process = self.code.new_process()
        made: Constructed = process.request(what, "construct", seed)
        if made.drew or self.kind.__init__ is object.__init__:  # type: ignore[misc]
            return process
        if fork := process.fork(what):
            self._unused = process
            return fork
        self._reusable = made.opened
        return process


def _listed_tools(name: str, kind: type) -> list[object]:
    tools = getattr(kind, "_tools", ())
    if not hasattr(kind, DISPATCH):
        return []
    if not isinstance(tools, list | tuple):
        raise UserError(f"{name} has `{DISPATCH}`, so its `_tools` must be a list of JSON schemas.")
    return list(tools)


def _method_schemas(kind: type) -> list[Schema]:
    """In the order of their code. A `close` with no argument and no docstring frees the instance, and is no tool."""
    schemas = []
    for member in dict.fromkeys(each for parent in reversed(kind.__mro__) for each in vars(parent)):
        if _is_tool(kind, member):
            schema = tool_schema(member, bound_method(kind, member))
            if member != "close" or schema["description"] or schema["parameters"]["required"]:
                schemas.append(schema)
    return schemas


def _is_tool(kind: type, member: str) -> bool:
    """Return whether a member is a public method, under whatever decorators."""
    if member.startswith("_") or member in ("reset", "get_reward"):
        return False
    method: Any = getattr(kind, member, None)
    if not callable(method) or isinstance(method, type):
        return False
    return inspect.isroutine(inspect.unwrap(method)) and not str(getattr(method, "__module__", "")).startswith(
        "pydantic"
    )


def bound_method(kind: type, member: str) -> Any:
    """Return the method as an instance would have it, so that its signature has no `self` or `cls`."""
    stored = inspect.getattr_static(kind, member)
    return stored.__get__(kind, kind) if hasattr(stored, "__get__") else stored

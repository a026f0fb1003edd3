"""A user's class in TRL's convention: its tools, and the processes in which its games run."""

import inspect
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agents.errors import UserError
from agents.models.tool_calls import Schema
from agents.registry import is_standalone
from agents.worlds.plugins.thread import time_limit
from agents.worlds.tools.instance import Started
from agents.worlds.tools.process import GameProcess
from agents.worlds.tools.schemas import tool_schema

_IMPORT_SECONDS = 120


class ToolClass:
    def __init__(self, name: str, kind: type, module: str, member: str) -> None:
        """`name` is the class's name in messages. `module` and `member` say where a game's process finds `kind`."""
        self.name, self.kind = name, kind
        self.schemas = _schemas(name, kind)
        self.reset_draws = False
        """Whether `reset` has been seen to use random numbers."""
        self.shares_files = False
        """Whether every game's `reset` rewrites the same file, so that only the game that was reset last is valid."""
        self.last_reset: GameProcess | None = None
        """With `shares_files`, the process of that game."""
        # An edit to its file must not change a world in the middle of a run.
        self._source = module, member, Path(module).read_bytes() if is_standalone(module) else None
        self._imported: GameProcess | None = None
        self._checked_files = False
        self._lock = threading.Lock()

    def start(self, seed: int, arguments: Mapping[str, Any]) -> tuple[GameProcess, Started]:
        """Return a process with a new instance that has been reset."""
        process = self._new_process()
        started: Started = process.request(f"{self.name}'s reset", "start", seed, dict(arguments))
        self.reset_draws |= started.drew
        if started.written and not self._checked_files:
            self._checked_files = True
            process, again = self.start(seed, arguments)
            self.shares_files = any(again.written.get(file, time) != time for file, time in started.written.items())
            started = again
        if self.shares_files:
            self.last_reset = process
        return process, started

    def _new_process(self) -> GameProcess:
        """Fork a process that has imported the class. Where that cannot be forked, each game imports it anew."""
        what = f"Importing {self.name}"
        with self._lock:
            imported, self._imported = self._imported, None
            if imported is None:
                imported = GameProcess.start(what)
                imported.request(what, "load", *self._source, seconds=max(_IMPORT_SECONDS, time_limit()))
            fork = imported.fork(what)
            if fork:
                self._imported = imported
        return fork or imported


def _schemas(name: str, kind: type) -> list[Schema]:
    """In the order of their code. A `close` with no argument and no docstring frees the instance, and is no tool."""
    if not callable(getattr(kind, "get_reward", None)):
        raise UserError(f"{name} has `reset`, so it is taken for a class of tools. Give it a method `get_reward`.")
    schemas = []
    for member in dict.fromkeys(each for parent in reversed(kind.__mro__) for each in vars(parent)):
        if _is_tool(kind, member):
            schema = tool_schema(member, bound_method(kind, member))
            if member != "close" or schema["description"] or schema["parameters"]["required"]:
                schemas.append(schema)
    if not schemas:
        raise UserError(f"{name} has no tools. Each public method besides `reset` and `get_reward` is one.")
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

"""A user's tool class or agent, inside the process of its game. Its random numbers come from its task."""

import asyncio
import contextlib
import gc
import inspect
import pickle
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from agents.errors import require
from agents.registry import import_module, run_file
from agents.worlds.plugins.guard import close_world, has_close
from agents.worlds.tools.chance import generators_among, global_positions, reseed
from agents.worlds.tools.model_clients import prepare_for_agents
from agents.worlds.tools.outside import OutsideState
from agents.worlds.tools.sandbox import plain_data
from agents.worlds.tools.schemas import with_hinted_types

_DATA = (type(None), bool, int, float, str, list, dict, set)


@dataclass(frozen=True)
class Constructed:
    """What came of `__init__`."""

    drew: bool
    """Whether it may have used random numbers."""
    opened: bool
    """Whether it opened something outside the process's memory, such as a connection."""


@dataclass(frozen=True)
class Started:
    """What came of `reset`."""

    opening: Any
    drew: bool
    """Whether it may have used random numbers."""
    written: dict[str, int]
    """The files that it opened for writing, each with the time of its last change."""
    can_fork: bool
    user_instruction: Any
    """For a conversation, what the user has come for."""


@dataclass(frozen=True)
class Raised:
    """A tool's exception, as data that any process can read."""

    name: str
    base: type[Exception]
    """The nearest of its classes that the sandbox knows."""
    message: str

    def as_exception(self) -> Exception:
        message = self.message
        kind: type[Exception] = type(self.name, (self.base,), {"__str__": lambda _: message})
        return kind.__new__(kind)


class Instance:
    """The app calls these methods by name, through `GameProcess.request`."""

    def __init__(self, outside: OutsideState) -> None:
        self._outside = outside
        self._inner: Any = None
        self._calls = 0
        self._written_at_first: dict[str, int] = {}
        self._first_data: dict[str, bytes] = {}
        self._has_started = False
        self._runners: list[asyncio.Runner] = []
        """The last runs this process's coroutines. Earlier ones are its ancestors', and must be left as they are."""
        self._has_own_runner = False

    def load(self, module: str, member: str, code: bytes | None) -> None:
        """Import the class or the agent. `code` is that of a standalone file, as it was when the app read it."""
        with self._outside.ignoring(only_files=True):
            self._kind = _imported(module, member, code)
            if not isinstance(self._kind, type):
                prepare_for_agents()
        self._outside.note_child_processes()
        shared = [*vars(sys.modules[self._kind.__module__]).values(), *vars(self._kind).values()]
        self._generators = generators_among(shared)

    def solve(self, seed: int, task: dict[str, Any], base_url: str) -> Any:
        """Run a whole agent, and return what it does."""
        reseed(seed, self._generators)
        return plain_data(self._finished(self._kind(task, base_url)))

    def construct(self, seed: int) -> Constructed:
        """Make the user's object."""
        reseed(seed, self._generators)
        positions, held = (global_positions(), pickle.dumps(self._generators)), self._outside.held()
        with self._outside.watching_reset() as self._written_at_first:
            self._inner = self._kind()
        drew = (global_positions(), pickle.dumps(self._generators)) != positions
        opened = self._outside.held() != held
        if opened:
            self._first_data = _pickled_data(self._inner)
        else:  # It may have drawn from a generator of its own, and costs little to run again.
            drew = drew or bool(generators_among(_reachable(self._inner)))
        return Constructed(drew, opened)

    def start(self, seed: int, arguments: Mapping[str, Any]) -> Started:
        """Reset the user's object. After an earlier game, its data is first put back as `__init__` left it."""
        if self._has_started:
            for name, value in self._first_data.items():
                setattr(self._inner, name, pickle.loads(value))
        self._seed, self._calls, self._has_started = seed, 0, True
        # A fixed seed in `__init__` would give every task the same numbers.
        generators = [*self._generators, *generators_among(_reachable(self._inner))]
        reseed(seed, generators)
        positions = global_positions()
        with self._outside.watching_reset() as written:
            opening = self._finished(self._inner.reset(**arguments))
        drew = bool(generators) or global_positions() != positions
        instruction = plain_data(getattr(self._inner, "user_instruction", None))
        return Started(plain_data(opening), drew, self._written_at_first | written, self.can_fork(), instruction)

    def call_tool(self, name: str, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> Any:
        """Return the tool's result as plain data, or a `Raised`."""
        self._calls += 1
        reseed(f"{self._seed}/{self._calls}", self._generators)
        try:
            return plain_data(self._finished(with_hinted_types(getattr(self._inner, name), arguments, named)()))
        except Exception as error:
            base = next(kind for kind in type(error).__mro__ if kind.__module__ in ("builtins", "json.decoder"))
            return Raised(type(error).__name__, base, str(error))
        except SystemExit as error:
            return Raised("RuntimeError", RuntimeError, str(error))

    def ask(self, method: str) -> Any:
        """Call a method that the agent cannot. What it raises is the user's to mend."""
        reseed(self._seed, self._generators)
        return plain_data(self._finished(getattr(self._inner, method)()))

    def tell(self, method: str, words: str) -> Any:
        """Pass the agent's words to such a method. As with a tool, each call has random numbers of its own."""
        self._calls += 1
        reseed(f"{self._seed}/{self._calls}", self._generators)
        return plain_data(self._finished(getattr(self._inner, method)(words)))

    def load_function(self, module: str, member: str, code: bytes | None) -> None:
        with self._outside.ignoring(only_files=True):
            require(callable(_imported(module, member, code)), f"{member} in {module} is not a function.")

    def score(self, module: str, member: str, code: bytes | None, batch: Mapping[str, Any]) -> Any:
        """Call a reward function in TRL's convention, with this one environment."""
        reseed(self._seed, self._generators)
        function = _imported(module, member, code)
        return plain_data(self._finished(function(**{**batch, "environments": [self._inner]})))

    def can_fork(self) -> bool:
        if _needs_closing(self._inner) or not self._outside.allows_fork():
            return False
        return not (self._runners and any(isinstance(each, asyncio.BaseEventLoop) for each in _reachable(self._inner)))

    def note_fork(self) -> None:
        self._has_own_runner = False

    def close(self) -> None:
        if _needs_closing(self._inner):
            close_world(self._kind.__name__, self._inner, self._finished)
        self._inner = None  # Its temporary folders, for one, are removed as it is dropped.

    def _finished(self, result: Any) -> Any:
        """All of a game's coroutines run in one loop, as its connections need."""
        if not inspect.iscoroutine(result):
            return result
        if not self._has_own_runner:
            self._has_own_runner = True
            self._runners.append(asyncio.Runner())
            with self._outside.ignoring():
                self._runners[-1].get_loop()
        return self._runners[-1].run(result)


def _imported(module: str, member: str, code: bytes | None) -> Any:
    found = import_module(module) if code is None else run_file(module, code)
    require(hasattr(found, member), f"{module} has no {member!r}.")
    return getattr(found, member)


def _pickled_data(inner: Any) -> dict[str, bytes]:
    """Return a copy of each attribute that is plain data, such as a score or a list."""
    copies = {}
    for name, value in getattr(inner, "__dict__", {}).items():
        if type(value) in _DATA:
            with contextlib.suppress(Exception):  # It holds a connection, or the like.
                copies[name] = pickle.dumps(value)
    return copies


def _reachable(root: object) -> Iterator[object]:
    """All that an object holds, without looking inside classes, modules or functions."""
    seen, waiting = {id(root)}, [root]
    while waiting:
        yield (found := waiting.pop())
        for each in () if isinstance(found, type | ModuleType | FunctionType) else gc.get_referents(found):
            if not isinstance(each, str | int | float) and id(each) not in seen:
                seen.add(id(each))
                waiting.append(each)


def _needs_closing(inner: Any) -> bool:
    """A `close` with a docstring is a tool."""
    return has_close(inner) and not inspect.getdoc(inner.close)

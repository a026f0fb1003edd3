"""One instance of a user's tool class. It has a thread of its own, and its random numbers come from its task."""

import asyncio
import contextlib
import copy
import functools
import gc
import inspect
import random
import sys
import time
from collections.abc import Iterator, Mapping
from types import BuiltinMethodType, FunctionType, ModuleType
from typing import Any, Self

from agents.errors import UserError
from agents.worlds.plugins.guard import SLOW_SECONDS, close_world, has_close
from agents.worlds.plugins.thread import PluginThread
from agents.worlds.tools.chance import Usage, generators_among, reseed, seeded
from agents.worlds.tools.schemas import with_hinted_types

_OUTSIDE = frozenset({"socket", "subprocess", "tempfile", "http.client"})


class ToolClass:
    """What has been seen of a class, in any of its instances."""

    def __init__(self, name: str, kind: type) -> None:
        self.name, self.kind = name, kind
        self.generators = generators_among([*vars(sys.modules[kind.__module__]).values(), *vars(kind).values()])
        """Those of its module and of the class itself."""
        self.watched: set[str] = set()
        """The methods whose first call has been watched."""
        self.holds_outside_state = False
        """Whether it has a session, a process or files, which a deep copy would share."""
        self.reset_draws = self.tools_draw = bool(self.generators)
        self.slow_calls = 0
        """How many of the latest calls, in a row, took long."""


class Instance:
    def __init__(self, tools: ToolClass, seed: int) -> None:
        self._tools, self._seed, self._calls = tools, seed, 0
        self._thread, self._runner = PluginThread(), asyncio.Runner()
        self._inner: Any = None

    def start(self, arguments: Mapping[str, Any]) -> Any:
        """Make the user's object, and return what its `reset` does."""
        with seeded(self._seed, self._tools.generators) as usage:
            opening = self._thread.call(f"{self._tools.name}'s reset", self._start, copy.deepcopy(dict(arguments)))
        self._tools.reset_draws |= usage.drew
        return opening

    def _start(self, arguments: dict[str, Any]) -> Any:
        tools = self._tools
        if inspect.iscoroutinefunction(getattr(tools.kind, "reset", None)):
            self._runner.get_loop()  # It has sockets of its own, which must not be taken for the user's.
        with self._watching("reset", _OUTSIDE):
            self._adopt(tools.kind())
            # Each task has a new instance, so a fixed seed in `__init__` would give them all the same numbers.
            reseed(self._seed, [*tools.generators, *(own := generators_among(_reachable(self._inner)))])
            opening = _finished(self._runner, self._inner.reset(**arguments))
        tools.reset_draws |= bool(own)
        tools.holds_outside_state |= _needs_closing(self._inner)
        return opening

    @contextlib.contextmanager
    def _watching(self, method: str, outside: frozenset[str]) -> Iterator[None]:
        """A method's first call shows whether it runs one of the modules `outside`."""
        modules, before = set[str](), sys.getprofile()
        if method not in self._tools.watched:
            sys.setprofile(lambda frame, event, argument: modules.add(frame.f_globals.get("__name__", "")))
        try:
            yield
        finally:
            sys.setprofile(before)
            self._tools.holds_outside_state |= bool(modules & outside)
        self._tools.watched.add(method)

    def _adopt(self, inner: Any) -> None:
        self._inner = inner
        self._thread.call_when_dropped(self, functools.partial(_close, self._tools.name, inner, self._runner))

    def call_tool(self, name: str, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> Any:
        """What the tool raises is raised as it is, and one that hangs gives a TimeoutError."""
        tools = self._tools

        def attempt() -> tuple[Any, BaseException | None]:
            try:
                tool = with_hinted_types(getattr(self._inner, name), arguments, named)
                started = time.perf_counter()
                with self._watching(name, frozenset({"tempfile"})):
                    result = _finished(self._runner, tool())
            except (Exception, SystemExit) as error:
                return None, error.with_traceback(None)
            tools.slow_calls = tools.slow_calls + 1 if time.perf_counter() - started > SLOW_SECONDS else 0
            return result, None

        self._calls += 1
        # Seeded calls take turns at the global generators. Slow ones that do not use those may run side by side.
        unseeded = tools.slow_calls > 1 and name in tools.watched and not tools.tools_draw
        chance = (
            contextlib.nullcontext(Usage()) if unseeded else seeded(f"{self._seed}/{self._calls}", tools.generators)
        )
        try:
            with chance as usage:
                result, error = self._thread.call(name, attempt)
        except UserError as late:
            raise TimeoutError(str(late).partition(". ")[0]) from None
        tools.tools_draw |= usage.drew
        if error:
            raise error if isinstance(error, Exception) and not isinstance(error, UserError) else RuntimeError(error)
        return result

    def ask(self, method: str) -> Any:
        """Call a method that the agent cannot. What it raises is the user's to mend."""
        with seeded(self._seed, self._tools.generators):
            what = f"{self._tools.name}'s {method}"
            return self._thread.call(what, lambda: _finished(self._runner, getattr(self._inner, method)()))

    def copy(self) -> Self | None:
        """None where a deep copy cannot be made, or would not be independent of this one."""
        if self._tools.holds_outside_state or any(map(_spoils_a_copy, held := list(_reachable(self._inner)))):
            return None
        twin = type(self)(self._tools, self._seed)
        stateless = {id(each): each for each in held if type(each) is random.SystemRandom}
        try:
            twin._adopt(self._thread.call("Copying", copy.deepcopy, self._inner, stateless))
        except UserError:
            self._tools.holds_outside_state = True
            return None
        twin._calls = self._calls
        return twin


def _reachable(root: object) -> Iterator[object]:
    """All that an object holds, without looking inside classes, modules or functions."""
    seen, waiting = {id(root)}, [root]
    while waiting:
        yield (found := waiting.pop())
        for each in () if isinstance(found, type | ModuleType | FunctionType) else gc.get_referents(found):
            if not isinstance(each, str | int | float) and id(each) not in seen:
                seen.add(id(each))
                waiting.append(each)


def _spoils_a_copy(held: object) -> bool:
    """A closure or a method such as `items.append` stays tied to the original, and a sentinel loses its identity."""
    if isinstance(held, BuiltinMethodType):
        return not isinstance(held.__self__, ModuleType | type | None)
    return type(held) is object or (isinstance(held, FunctionType) and held.__closure__ is not None)


def _needs_closing(inner: Any) -> bool:
    """A `close` with a docstring is a tool."""
    return has_close(inner) and not inspect.getdoc(inner.close)


def _finished(runner: asyncio.Runner, result: Any) -> Any:
    """All of an instance's coroutines run in one loop, as its connections need."""
    return runner.run(result) if inspect.iscoroutine(result) else result


def _close(name: str, inner: Any, runner: asyncio.Runner) -> None:
    if _needs_closing(inner):
        close_world(name, inner, runner.run)
    runner.close()

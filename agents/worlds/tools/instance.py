"""One instance of a user's tool class. It has a thread of its own, and its random numbers come from its task."""

import asyncio
import contextlib
import copy
import functools
import inspect
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any, Self

import numpy as np

from agents.errors import UserError
from agents.worlds.plugins.guard import close_world, has_close
from agents.worlds.plugins.thread import PluginThread

_OUTSIDE = frozenset({"socket", "subprocess", "tempfile", "http.client", "asyncio.base_events"})
_SLOW_SECONDS = 0.005
_global_random = threading.Lock()


class ToolClass:
    """What the instances of a class share."""

    def __init__(self, name: str, kind: type) -> None:
        self.name, self.kind = name, kind
        self.holds_outside_state: bool | None = None
        """Whether making and resetting it opens a connection, a process or a temporary file. None until it is seen."""
        self.slow_calls = 0
        """How many of the latest calls, in a row, took long."""


class Instance:
    def __init__(self, tools: ToolClass, seed: int) -> None:
        self._tools, self._seed, self._calls = tools, seed, 0
        self._thread, self._runner = PluginThread(), asyncio.Runner()
        self._inner: Any = None

    def start(self, arguments: Mapping[str, Any]) -> Any:
        """Make the user's object, and return what its `reset` does."""
        with _seeded(self._seed):
            return self._thread.call(f"{self._tools.name}'s reset", self._start, copy.deepcopy(dict(arguments)))

    def _start(self, arguments: dict[str, Any]) -> Any:
        tools, modules = self._tools, set[str]()

        def watch(frame: FrameType, event: str, argument: object) -> None:
            modules.add(frame.f_globals.get("__name__", ""))

        first, before = tools.holds_outside_state is None, sys.getprofile()
        sys.setprofile(watch if first else before)
        try:
            self._adopt(tools.kind())
            _seed_own_generators(self._inner, self._seed)
            opening = _finished(self._runner, self._inner.reset(**arguments))
        finally:
            sys.setprofile(before)
        if first:
            tools.holds_outside_state = has_close(self._inner) or bool(modules & _OUTSIDE)
        return opening

    def _adopt(self, inner: Any) -> None:
        self._inner = inner
        self._thread.call_when_dropped(self, functools.partial(_close, self._tools.name, inner, self._runner))

    def call_tool(self, name: str, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> Any:
        """What the tool raises is raised as it is, and one that hangs gives a TimeoutError."""

        def attempt() -> tuple[Any, BaseException | None]:
            started = time.perf_counter()
            try:
                return _finished(self._runner, getattr(self._inner, name)(*arguments, **named)), None
            except (Exception, SystemExit) as error:
                return None, error.with_traceback(None)
            finally:
                slow = time.perf_counter() - started > _SLOW_SECONDS
                self._tools.slow_calls = self._tools.slow_calls + 1 if slow else 0

        self._calls += 1
        # Calls that wait for something outside run side by side, so they cannot share the global generators in turn.
        waits = self._tools.holds_outside_state and self._tools.slow_calls > 1
        try:
            with contextlib.nullcontext() if waits else _seeded(f"{self._seed}/{self._calls}"):
                result, error = self._thread.call(name, attempt)
        except UserError as late:
            raise TimeoutError(str(late).partition(". ")[0]) from None
        if error:
            raise error if isinstance(error, Exception) and not isinstance(error, UserError) else RuntimeError(error)
        return result

    def ask(self, method: str) -> Any:
        """Call a method that the agent cannot. What it raises is the user's to mend."""
        with _seeded(self._seed):
            what = f"{self._tools.name}'s {method}"
            return self._thread.call(what, lambda: _finished(self._runner, getattr(self._inner, method)()))

    def copy(self) -> Self | None:
        """None where a deep copy cannot be made, or might share what is outside Python."""
        if self._tools.holds_outside_state:
            return None
        twin = type(self)(self._tools, self._seed)
        try:
            twin._adopt(self._thread.call("Copying", copy.deepcopy, self._inner))
        except UserError:
            self._tools.holds_outside_state = True
            return None
        twin._calls = self._calls
        return twin


def _finished(runner: asyncio.Runner, result: Any) -> Any:
    """All of an instance's coroutines run in one loop, as its connections need."""
    return runner.run(result) if inspect.iscoroutine(result) else result


def _close(name: str, inner: Any, runner: asyncio.Runner) -> None:
    if has_close(inner):
        close_world(name, inner, runner.run)
    runner.close()


def _seed_own_generators(inner: Any, seed: int) -> None:
    """Each task has a new instance. A generator made in `__init__` would give all the same task, or none twice."""
    for name, value in getattr(inner, "__dict__", {}).items():
        makers: dict[type, Callable[[int], object]] = {
            random.Random: random.Random,
            random.SystemRandom: random.Random,
            np.random.Generator: np.random.default_rng,
            np.random.RandomState: np.random.RandomState,
        }
        if make := makers.get(type(value)):
            vars(inner)[name] = make(random.Random(f"{seed}/{name}").getrandbits(32))


@contextlib.contextmanager
def _seeded(seed: int | str) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and PyTorch, and put their states back afterwards."""
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    with _global_random:
        states = random.getstate(), np.random.get_state(), torch and torch.get_state()
        random.seed(seed)
        np.random.seed(number := random.Random(f"{seed}/others").getrandbits(32))
        if torch:
            torch.manual_seed(number)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
            if torch:
                torch.set_state(states[2])

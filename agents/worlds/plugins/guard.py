"""Calls into a plug-in, so that a hang or an exception there becomes a message and the app lives."""

import ctypes
import functools
import os
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from agents.episode import Task
from agents.errors import UserError
from agents.worlds.protocol import Outcome

T = TypeVar("T")
TIMEOUT_VARIABLE = "AGILE_WORLD_TIMEOUT"
_SECONDS = "30"
# These are called for every line of every prompt, which is too often for a thread each.
_UNTIMED = ("compact", "compact_command", "expand_command", "observe", "hear")


def guarded(what: str, call: Callable[..., T], *arguments: Any) -> T:
    try:
        seconds = float(os.environ.get(TIMEOUT_VARIABLE) or _SECONDS)
    except ValueError as error:
        raise UserError(f"{TIMEOUT_VARIABLE} must be a number of seconds.") from error
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(call(*arguments))
        except BaseException as error:  # Even a plug-in's sys.exit().
            result.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    if not wait([result], seconds).done:
        # This ends a loop in Python code, which would slow every other thread. A blocked call stays blocked.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
        raise UserError(f"{what} did not return within {seconds:g} s. {TIMEOUT_VARIABLE} sets that limit.")
    return _explained(what, result.result)


def _explained(what: str, call: Callable[..., T], *arguments: Any) -> T:
    try:
        return call(*arguments)
    except UserError:
        raise
    except (Exception, SystemExit) as failure:
        place = traceback.extract_tb(failure.__traceback__)[-1]
        raise UserError(f"{what} raised {failure!r} at line {place.lineno} of {place.filename}.") from failure


class _StandIn:
    """Stands for a plug-in's object, with each of its methods guarded."""

    def __init__(self, name: str, inner: Any) -> None:
        self._name = name
        self._inner = inner

    def __getattr__(self, member: str) -> Any:
        if callable(value := getattr(self._inner, member)):
            return functools.partial(_explained if member in _UNTIMED else guarded, f"{self._name}'s {member}", value)
        return value


class GuardedWorld(_StandIn):
    def __init__(self, name: str, world: Any, origin: str) -> None:
        if not isinstance(getattr(world, "task", None), Task):
            raise UserError(f"{name}'s {origin} must return a world whose `begin` has been called, not {world!r}.")
        super().__init__(name, world)

    def expert(self) -> _StandIn:
        return _StandIn(f"{self._name}'s expert", guarded(f"{self._name}'s expert", self._inner.expert))

    def admissible(self) -> tuple[str, ...]:
        commands = guarded(f"{self._name}'s admissible", self._inner.admissible)
        if not (isinstance(commands, list | tuple) and all(isinstance(command, str) for command in commands)):
            raise UserError(f"{self._name}'s admissible must return a list or tuple of commands, not {commands!r}.")
        return tuple(commands)

    def step(self, action: str) -> Outcome:
        outcome = guarded(f"{self._name}'s step", self._inner.step, action)
        if not isinstance(outcome, Outcome):
            raise UserError(f"{self._name}'s step must return an Outcome, not {outcome!r}.")
        return outcome.checked(f"{self._name}'s step")

    def copy(self) -> "GuardedWorld":
        return GuardedWorld(self._name, guarded(f"{self._name}'s copy", self._inner.copy), "copy")

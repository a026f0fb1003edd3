"""Calls into a plug-in, so that a hang or an exception there becomes a message and the app lives."""

import ctypes
import functools
import os
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from agents.errors import UserError
from agents.worlds.protocol import Outcome

T = TypeVar("T")
TIMEOUT_VARIABLE = "AGILE_WORLD_TIMEOUT"
_SECONDS = "30"
# These are called for every line of every prompt, and depend on their text alone.
_UNGUARDED = ("compact", "compact_command", "expand_command")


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
    if (failure := result.exception()) and not isinstance(failure, UserError):
        place = traceback.extract_tb(failure.__traceback__)[-1]
        raise UserError(f"{what} raised {failure!r} at line {place.lineno} of {place.filename}.") from failure
    return result.result()


class GuardedWorld:
    """Stands for a plug-in's world, with each of its methods guarded."""

    def __init__(self, name: str, world: Any) -> None:
        self._name = name
        self._world = world

    def __getattr__(self, member: str) -> Any:
        value = getattr(self._world, member)
        if callable(value) and member not in _UNGUARDED:
            return functools.partial(guarded, f"{self._name}'s {member}", value)
        return value

    def admissible(self) -> tuple[str, ...]:
        commands = guarded(f"{self._name}'s admissible", self._world.admissible)
        if not (isinstance(commands, list | tuple) and all(isinstance(command, str) for command in commands)):
            raise UserError(f"{self._name}'s admissible must return a list or tuple of commands, not {commands!r}.")
        return tuple(commands)

    def step(self, action: str) -> Outcome:
        outcome = guarded(f"{self._name}'s step", self._world.step, action)
        if not isinstance(outcome, Outcome):
            raise UserError(f"{self._name}'s step must return an Outcome, not {outcome!r}.")
        return outcome.checked(f"{self._name}'s step")

    def copy(self) -> "GuardedWorld":
        return GuardedWorld(self._name, guarded(f"{self._name}'s copy", self._world.copy))

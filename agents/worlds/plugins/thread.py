"""A thread that takes a plug-in's calls one at a time, so that a hang there becomes a message and the app lives."""

import atexit
import contextlib
import ctypes
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

from agents.errors import GameFailed, UserError
from agents.registry import call_plugin

T = TypeVar("T")
TIMEOUT_VARIABLE = "AGILE_WORLD_TIMEOUT"
_SECONDS = "30"
_Jobs = queue.SimpleQueue[Callable[[], object] | None]
_last_calls: dict[threading.Event, Callable[[], object]] = {}
"""For each call that waits for its owner's end: what says that it is done, and what makes it now."""


class PluginThread:
    """It ends when nothing refers to it any more."""

    def __init__(self) -> None:
        self._jobs, self._turn = _Jobs(), threading.Lock()
        self._failure = ""
        """Names the call that has overrun its time, for as long as it holds the thread."""
        self._thread = threading.Thread(target=_serve, args=(self._jobs,), daemon=True)
        self._thread.start()
        weakref.finalize(self, self._jobs.put, None).atexit = False

    def call(self, what: str, function: Callable[..., T], *arguments: Any) -> T:
        """Wait for the result. `what` begins the message if the call raises or takes too long."""
        seconds, abandoned = time_limit(), threading.Event()
        replies = queue.SimpleQueue[tuple[Any, UserError | None]]()

        def job() -> None:
            try:
                replies.put((None if abandoned.is_set() else call_plugin(what, function, *arguments), None))
            except UserError as error:
                replies.put((None, error))

        with self._turn:
            if self._failure:
                raise GameFailed(self._failure)
            self._jobs.put(job)
            try:
                result, error = replies.get(timeout=seconds)
            except queue.Empty:
                abandoned.set()
                # This ends a loop in Python code, which would slow every other thread. A blocked call stays blocked.
                ident = ctypes.c_ulong(self._thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(SystemExit))
                self._failure = failure = too_slow(what, seconds)
                self._jobs.put(lambda: setattr(self, "_failure", ""))
                raise GameFailed(failure) from None
        try:
            if error:
                raise error
            return cast(T, result)
        finally:
            del error  # It would form a cycle with this frame, and keep the game open until the next collection.

    def call_when_dropped(self, owner: object, function: Callable[[], None]) -> None:
        """Call it once nothing refers to `owner`, or when Python exits."""
        done = threading.Event()

        def job() -> None:
            try:
                function()
            finally:
                done.set()
                del _last_calls[done]

        # The finalizer holds this object, so that the thread outlives the owner.
        _last_calls[done] = weakref.finalize(owner, lambda: self._jobs.put(job))


def _serve(jobs: _Jobs) -> None:
    while True:
        with contextlib.suppress(SystemExit):  # One that was meant for a call may arrive just after its end.
            if (job := jobs.get()) is None:
                return
            job()
            del job


def too_slow(what: str, seconds: float) -> str:
    return f"{what} did not return within {seconds:g} s. {TIMEOUT_VARIABLE} sets that limit."


def time_limit() -> float:
    """Return the seconds that one call of a user's world may take."""
    try:
        return float(os.environ.get(TIMEOUT_VARIABLE) or _SECONDS)
    except ValueError as error:
        raise UserError(f"{TIMEOUT_VARIABLE} must be a number of seconds.") from error


@atexit.register
def _finish() -> None:
    waiting, deadline = _last_calls.copy(), time.monotonic() + time_limit()
    for start in waiting.values():
        start()
    for done in waiting:
        done.wait(deadline - time.monotonic())

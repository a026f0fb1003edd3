"""Waits for a server in a way that can be shown and cancelled."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Watcher = Callable[[str, float], None]
"""Told a few times a second what is being waited for, and for how many seconds. It may raise, to cancel the wait."""
INDEXING = logging.getLogger("agents.indexing")
"""Is told how the building of an index goes. With no handler, that goes to standard error."""
_POLL_SECONDS = 0.2
_watchers: ContextVar[tuple[tuple[Watcher, Callable[[], None]], ...]] = ContextVar("watchers", default=())
_thread = threading.local()


class Cancelled(Exception):
    """The person has stopped the work."""


@contextlib.contextmanager
def watched(watcher: Watcher, on_end: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Have `watcher` hear of every `wait_for` inside the block. `on_end` is called when one of them is over."""
    token = _watchers.set((*_watchers.get(), (watcher, on_end)))
    try:
        yield
    finally:
        _watchers.reset(token)


def in_background(work: Callable[[], T]) -> "Future[T]":
    """Do `work` in a thread that does not keep the program from ending."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result


def wait_for(work: Callable[[], T], what: str, timeout: float | None = None) -> T:
    """Do `work` in a thread, which is abandoned if a watcher raises, or with TimeoutError after `timeout` seconds."""
    abandoned, started = threading.Event(), time.monotonic()

    def run() -> T:
        _thread.abandoned = abandoned
        return work()

    result = in_background(run)
    try:
        while not wait([result], _POLL_SECONDS).done:
            seconds = time.monotonic() - started
            if timeout and seconds > timeout:
                raise TimeoutError(f"no reply within {timeout:g} s")
            for watcher, _ in _watchers.get():
                watcher(what, seconds)
    finally:
        abandoned.set()
        for _, on_end in _watchers.get():
            on_end()
    return result.result()


def stop_if_abandoned() -> None:
    """For the work of `wait_for` to call before it tries again."""
    if (abandoned := getattr(_thread, "abandoned", None)) and abandoned.is_set():
        raise Cancelled

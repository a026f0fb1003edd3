"""What the page shows while work waits for a server, and the way to cancel that wait."""

import contextlib
import threading
import time
from collections.abc import Iterator

from agents.waiting import Cancelled, watched

_WORTH_SAYING_SECONDS = 2
_STILL_WAITING_SECONDS = 1


class ServerWait:
    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self._heard = (0.0, "")

    @property
    def note(self) -> str:
        """Empty unless a server has kept the work waiting for a while, and still does."""
        moment, note = self._heard
        return note if time.monotonic() < moment + _STILL_WAITING_SECONDS else ""

    def cancel(self) -> None:
        self._cancelled.set()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """After `cancel`, a wait inside the block raises Cancelled."""

        def hear(what: str, seconds: float) -> None:
            if self._cancelled.is_set():
                raise Cancelled
            if seconds >= _WORTH_SAYING_SECONDS:
                self._heard = time.monotonic(), f"Waiting for {what}: {seconds:.0f} s."

        self._cancelled.clear()
        try:
            with watched(hear):
                yield
        finally:
            self._heard = (0.0, "")

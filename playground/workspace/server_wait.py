"""What the page shows while work waits for a server, and the way to cancel that wait."""

import contextlib
import threading
from collections.abc import Iterator

from agents.waiting import Cancelled, watched

_WORTH_SAYING_SECONDS = 2


class ServerWait:
    def __init__(self) -> None:
        self.note = ""
        """Empty unless a server has kept the work waiting for a while, and still does."""
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """After `cancel`, a wait inside the block raises Cancelled."""
        self._cancelled.clear()
        with watched(self._hear, self._clear_note):
            yield

    def _hear(self, what: str, seconds: float) -> None:
        if self._cancelled.is_set():
            raise Cancelled
        if seconds >= _WORTH_SAYING_SECONDS:
            self.note = f"Waiting for {what}: {seconds:.0f} s."

    def _clear_note(self) -> None:
        self.note = ""

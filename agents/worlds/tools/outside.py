"""Watches what a game's process holds outside its own memory, since a fork would share that and not copy it."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from agents.worlds.tools.model_clients import calling_client, close_idle_connections

_TEMPORARY_FILES = frozenset({"tempfile.mkstemp", "tempfile.mkdtemp"})
_SESSIONS = frozenset({"socket.connect", "subprocess.Popen", "os.system", "os.posix_spawn"})
"""Audit events. In `reset` they may open a session elsewhere. In a tool they are taken for a plain request."""
_DESCRIPTORS = Path("/dev/fd")


class OutsideState:
    """One for each process. It listens to Python's audit events from then on."""

    def __init__(self) -> None:
        self._used = False
        self._model_clients: set[Any] = set()
        """Those that have connected since the last fork. A chat has no session, so a fork can simply reconnect."""
        self._events: frozenset[str] = frozenset()
        self._files: set[Path] | None = None
        self._harmless = _open_descriptors()
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _SESSIONS and (client := calling_client()):
            self._model_clients.add(client)
        elif event in self._events:
            self._used = True
        elif self._files is not None and _may_overwrite(event, arguments):
            self._files.add(Path(os.fsdecode(arguments[0])))

    @contextlib.contextmanager
    def watching_reset(self) -> Iterator[dict[str, int]]:
        """Afterwards, the dictionary has the time of the last change to each file that was opened for writing."""
        written: dict[str, int] = {}
        self._events, self._files = _TEMPORARY_FILES | _SESSIONS, set()
        try:
            yield written
        finally:
            files, self._events, self._files = self._files, _TEMPORARY_FILES, None
        written.update((str(file), file.stat().st_mtime_ns) for file in files if file.is_file())
        self._used |= bool(written)

    @contextlib.contextmanager
    def ignoring(self, only_files: bool = False) -> Iterator[None]:
        """Treat what the block leaves open as safe to share with a fork."""
        before = _open_descriptors()
        yield
        for descriptor in _open_descriptors() - before:
            if not only_files or (_DESCRIPTORS / str(descriptor)).is_file():
                self._harmless.add(descriptor)

    def note_new_connection(self, old: int, new: int) -> None:
        """Record that a fork talks to the app through another descriptor."""
        self._harmless = self._harmless - {old} | {new}

    def held(self) -> object:
        """Return a value that changes whenever the process takes hold of something outside its memory."""
        self._close_model_connections()
        return self._used, _open_descriptors(), _thread_count()

    def allows_fork(self) -> bool:
        """Return whether a fork of this process would work, and be independent of it."""
        self._close_model_connections()
        if not hasattr(os, "fork") or self._used or _open_descriptors() - self._harmless:
            return False
        return _thread_count() == 1

    def _close_model_connections(self) -> None:
        while self._model_clients:
            close_idle_connections(self._model_clients.pop())

    def note_child_processes(self) -> None:
        """Count a process that the user's module has started, and that still runs, as outside state."""
        self._used |= bool(psutil.Process().children())


def _thread_count() -> int:
    """Any progress bar leaves tqdm's monitor running, and nothing waits for it, so that is not counted."""
    return sum(not type(each).__module__.startswith("tqdm") for each in threading.enumerate())


def _may_overwrite(event: str, arguments: tuple[Any, ...]) -> bool:
    """A file that is opened to append is taken for a log."""
    if event not in ("open", "sqlite3.connect") or isinstance(arguments[0], int):
        return False
    return event == "sqlite3.connect" or bool(
        arguments[2] & (os.O_WRONLY | os.O_RDWR) and not arguments[2] & os.O_APPEND
    )


def _open_descriptors() -> set[int]:
    """Empty on Windows, which cannot fork anyway."""
    listed = list(_DESCRIPTORS.iterdir()) if _DESCRIPTORS.is_dir() else []
    return {int(each.name) for each in listed if each.exists()}  # The listing's own descriptor is closed by now.

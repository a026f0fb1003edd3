"""The process in which one game of a user's tool class or agent runs, as the app sees it.

Games share nothing, not even the variables of the user's module, and one that hangs or crashes ends alone.
"""

import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any, Self

import psutil

from agents.errors import GameFailed, UserError
from agents.registry import is_standalone
from agents.worlds.plugins.thread import time_limit, too_slow

_START_SECONDS = 120
_MAIN = """
import multiprocessing, pickle, sys
sys.path[:], multiprocessing.current_process().authkey = pickle.load(sys.stdin.buffer)
connection = pickle.load(sys.stdin.buffer)
from agents.worlds.tools.worker import Worker
Worker(connection).serve()
"""
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",  # OpenMP's threads do not survive a fork, and many games run at once.
    "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
    "PYTHONUNBUFFERED": "1",
}


class GameProcess:
    """The process closes its instance and ends when nothing refers to this any more."""

    def __init__(self, connection: Connection, what: str) -> None:
        self._connection, self._turn = connection, threading.Lock()
        self._process: psutil.Process | None = None
        self.failure = ""
        """Why the process has been ended. Empty while it lives."""
        self._process = psutil.Process(self._receive(what, _START_SECONDS))

    @classmethod
    def start(cls, what: str) -> Self:
        """Start a new Python. What it prints goes to standard error, so that it cannot get into a command's result."""
        ours, theirs = multiprocessing.Pipe()
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", _MAIN],
            stdin=subprocess.PIPE,
            stdout=2,
            env=os.environ | _ENVIRONMENT,
            start_new_session=True,
        )
        with theirs:
            setup = pickle.dumps((sys.path, bytes(multiprocessing.current_process().authkey)))
            setup += ForkingPickler.dumps(theirs)
        threading.Thread(target=child.communicate, args=(setup,), daemon=True).start()
        return cls(ours, what)

    def fork(self, what: str) -> Self | None:
        """Return an independent copy of the process, or None if it holds something that a copy would share."""
        if not self.request(what, "can_fork", seconds=_START_SECONDS):
            return None
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            self.request(what, "fork", theirs, seconds=_START_SECONDS)
        return type(self)(ours, what)

    def request(self, what: str, method: str, *arguments: Any, seconds: float | None = None) -> Any:
        """Call a method of the process's `Instance`, and return its result.

        Args:
            what: Names the user's code in a message, as in "Shop's add".
            seconds: The time limit, if not the usual one.

        Raises:
            GameFailed: The call hung, or ended the process.
            UserError: The user's code raised.
        """
        seconds = seconds or time_limit()
        with self._turn:
            if self.failure:
                raise GameFailed(self.failure)
            with contextlib.suppress(ConnectionError):  # Receiving reports it.
                self._connection.send((what, seconds, method, arguments))
            reply = self._receive(what, seconds)
        if isinstance(reply, UserError):
            raise reply
        return reply

    def _receive(self, what: str, seconds: float) -> Any:
        try:
            if self._connection.poll(seconds):
                return self._connection.recv()
            failure = too_slow(what, seconds)
        except (EOFError, ConnectionError):
            failure = f"{what} ended its process, by exiting or crashing."
        except KeyboardInterrupt:
            self.kill(f"{what} was interrupted.")
            raise
        self.kill(failure)
        raise GameFailed(failure)

    def kill(self, failure: str) -> None:
        """End the process, and those that its game has started."""
        self.failure = failure
        if self._process is None:
            return
        doomed = [self._process]
        with contextlib.suppress(psutil.Error):
            doomed += self._process.children(recursive=True)
        for process in doomed:
            with contextlib.suppress(psutil.Error):
                process.kill()
        if hasattr(os, "killpg"):  # This reaches those whose parent has exited.
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)


class ImportedCode:
    """A user's class or function, and the processes that have imported it.

    Args:
        name: What messages call it.
        module: Its file, or the dotted name of its module.
        member: Its name there.
    """

    def __init__(self, name: str, module: str, member: str) -> None:
        self.name = name
        # An edit to its file must not change a world in the middle of a run.
        self._source = module, member, Path(module).read_bytes() if is_standalone(module) else None
        self._functions: list[tuple[str, str, bytes | None]] = []
        self._imported: GameProcess | None = None
        self._lock = threading.Lock()

    def also_import(self, module: str, member: str, code: bytes | None) -> None:
        """Have a function imported once with the code, and not by each game. A mistake in it raises a UserError now."""
        function = module, member, code
        with self._lock:
            if function not in self._functions:
                self._imported = self._imported or self._import()
                self._load(self._imported, "load_function", function)
                self._functions.append(function)

    def _import(self) -> GameProcess:
        process = GameProcess.start(f"Importing {self.name}")
        self._load(process, "load", self._source)
        for function in self._functions:
            self._load(process, "load_function", function)
        return process

    def _load(self, process: GameProcess, method: str, source: tuple[str, str, bytes | None]) -> None:
        process.request(f"Importing {source[1]}", method, *source, seconds=max(_START_SECONDS, time_limit()))

    def new_process(self) -> GameProcess:
        """Fork a process that has imported the code. Where that cannot be forked, each game imports it anew."""
        what = f"Importing {self.name}"
        with self._lock:
            imported, self._imported = self._imported or self._import(), None
            fork = imported.fork(what)
            if fork:
                self._imported = imported
        return fork or imported

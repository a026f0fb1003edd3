"""The main loop of a game's process. It answers the requests of a `GameProcess` until the app drops the game."""

import contextlib
import gc
import math
import os
import signal
import threading
from multiprocessing.connection import Connection

from agents.errors import UserError
from agents.registry import call_plugin
from agents.worlds.tools.instance import Instance
from agents.worlds.tools.outside import OutsideState

_REAP_SECONDS = 1.0
_GRACE_SECONDS = 5


class Worker:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._outside = OutsideState()
        self._instance = Instance(self._outside)
        self._forks: list[int] = []
        self._is_fork = False
        self._seconds = 0.0

    def serve(self) -> None:
        self._greet()
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                self._answer_one()
        _end_after(self._seconds + _GRACE_SECONDS)
        self._instance.close()
        self._reap()
        if self._is_fork:  # Exit handlers belong to the process that imported the user's module.
            gc.collect()
            os._exit(0)

    def _answer_one(self) -> None:
        while self._forks and not self._connection.poll(_REAP_SECONDS):
            self._reap()
        what, self._seconds, method, arguments = self._connection.recv()
        if method == "fork":
            self._fork(*arguments)
            return
        if method == "solve":
            threading.Thread(target=self._end_with_the_app, daemon=True).start()
        _end_after(self._seconds + _GRACE_SECONDS)
        try:
            reply = call_plugin(what, getattr(self._instance, method), *arguments)
        except UserError as error:
            reply = UserError(str(error))
        _end_after(0)
        self._connection.send(reply)

    def _end_with_the_app(self) -> None:
        """An agent has no time limit of its own. The app sends nothing while it runs, so any news is the app's end."""
        with contextlib.suppress(OSError):
            self._connection.poll(None)
        if hasattr(os, "killpg"):
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    def _fork(self, connection: Connection) -> None:
        """The fork goes on in this same loop, but answers on `connection`."""
        self._reap()
        gc.freeze()  # A collection in the fork would otherwise touch, and so copy, all of this memory.
        pid = os.fork()
        if pid == 0:
            self._become_fork(connection)
            return
        gc.unfreeze()
        self._forks.append(pid)
        connection.close()
        self._connection.send(None)

    def _become_fork(self, connection: Connection) -> None:
        os.setsid()  # The processes that this game starts can then be ended with it.
        self._outside.note_new_connection(self._connection.fileno(), connection.fileno())
        self._connection.close()
        self._connection, self._forks, self._is_fork = connection, [], True
        self._instance.note_fork()
        self._greet()

    def _greet(self) -> None:
        if os.name == "posix":  # A program that a tool starts must not keep the connection open after a crash.
            os.set_inheritable(self._connection.fileno(), False)
        self._connection.send(os.getpid())

    def _reap(self) -> None:
        """Let the system forget the forks that have ended."""
        self._forks = [pid for pid in self._forks if os.waitpid(pid, os.WNOHANG)[0] == 0]


def _end_after(seconds: float) -> None:
    """The app ends a call that hangs. This does so if the app has been killed meanwhile. 0 cancels it."""
    if hasattr(signal, "alarm"):
        signal.signal(signal.SIGALRM, lambda *_: os.killpg(0, signal.SIGKILL))
        signal.alarm(math.ceil(min(seconds, 10**8)))

"""One call of a user's agent, which runs in a process of its own, seen as a series of calls to the chat API."""

import queue
import threading
import weakref
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from agents.errors import GameFailed, UserError
from agents.models.chat_calls import ChatCall
from agents.models.chat_replies import ChatReply
from agents.worlds.own_agent.loopback import close_address, open_address
from agents.worlds.plugins.thread import TIMEOUT_VARIABLE, time_limit
from agents.worlds.tools.process import GameProcess

_LONGEST_EPISODE_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class Returned:
    value: Any


@dataclass(frozen=True)
class _Waiting:
    call: ChatCall
    reply: Future[ChatReply]


_Events = queue.SimpleQueue[_Waiting | Returned | GameFailed]


class RunningAgent:
    """It is ended when nothing refers to it any more. Calls that it makes at the same time are taken in turn.

    Args:
        name: The agent's, for messages.
        process: A new process that has imported it.
        task: Its first argument.
        seed: For its random numbers.
    """

    def __init__(self, name: str, process: GameProcess, task: Mapping[str, Any], seed: int) -> None:
        self._name = name
        self._events = events = _Events()
        self._waiting: _Waiting | None = None

        def submit(call: ChatCall) -> Future[ChatReply]:
            waiting = _Waiting(call, Future())
            events.put(waiting)
            return waiting.reply

        def run() -> None:
            try:
                value = process.request(name, "solve", seed, dict(task), url, seconds=_LONGEST_EPISODE_SECONDS)
                events.put(Returned(value))
            except UserError as error:
                events.put(GameFailed(str(error)))

        url = open_address(submit)
        threading.Thread(target=run, daemon=True).start()
        self._end = weakref.finalize(self, _end, process, url)

    def next_event(self) -> ChatCall | Returned | GameFailed:
        """Wait until the agent makes its next call, returns, crashes, or has taken too long."""
        try:
            event = self._events.get(timeout=time_limit())
        except queue.Empty:
            problem = f"{self._name} neither called the model nor returned within {time_limit():g} s."
            event = GameFailed(f"{problem} {TIMEOUT_VARIABLE} sets that limit.")
        if isinstance(event, _Waiting):
            self._waiting = event
            return event.call
        self._end()
        return event

    def answer(self, reply: ChatReply) -> None:
        assert self._waiting
        self._waiting.reply.set_result(reply)

    def refuse(self, reason: str) -> None:
        assert self._waiting
        self._waiting.reply.set_exception(UserError(reason))


def _end(process: GameProcess, url: str) -> None:
    close_address(url)
    process.kill("The rollout is over.")

"""A World around a Gymnasium-style text environment. Those cannot be copied, so a copy replays the moves so far."""

import copy
import inspect
import threading
import weakref
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from agents.episode import Ending
from agents.errors import UserError
from agents.worlds.plugins.base import BaseWorld
from agents.worlds.protocol import Outcome


class GymWorld(BaseWorld):
    """A subclass writes `make`. The info's `admissible_commands`, `won`, `max_score` and `policy_commands` are used."""

    running_score: ClassVar[bool] = False
    """Whether a step returns the score so far, as TextWorld's does, in place of its own reward."""

    @abstractmethod
    def make(self, seed: int) -> Any:
        """A new environment. It is closed when the world is dropped."""

    def text(self, observation: Any, info: Mapping[str, Any]) -> str:
        """What the agent is shown."""
        return str(observation).strip()

    def reset(self, seed: int) -> str:
        self._seed = seed
        self._moves: tuple[tuple[str, str], ...] = ()
        self._first = self._start()
        return self._first

    def step(self, action: str) -> Outcome:
        if self._environment is None:
            replayed = [self._start(), *(self._send(earlier).observation for earlier, _ in self._moves)]
            if replayed != [self._first, *(observation for _, observation in self._moves)]:
                raise UserError(f"{self.task.world} answered the same moves differently, so it cannot be copied.")
        outcome = self._send(action)
        self._moves += ((action, outcome.observation),)
        return outcome

    def admissible(self) -> tuple[str, ...]:
        return tuple(self._info.get("admissible_commands") or ())

    def hint(self) -> str | None:
        return next(iter(self._info.get("policy_commands") or ()), None)

    def copy(self) -> Self:
        """The replay waits for the copy's first step."""
        twin = copy.copy(self)
        twin._environment, twin._unclosed, twin._info = None, [], dict(self._info)
        return twin

    def close(self) -> None:
        _close(vars(self).get("_unclosed", []))

    def _start(self) -> str:
        environment = self.make(self._seed)
        self._environment: Any = environment
        self._score = 0.0
        if hasattr(environment, "close"):
            self._unclosed = [environment]
            # A plug-in's thread is a daemon, and closes its own game at exit.
            weakref.finalize(self, _close, self._unclosed).atexit = not threading.current_thread().daemon
        seeded = {"seed": self._seed} if "seed" in inspect.signature(environment.reset).parameters else {}
        first = environment.reset(**seeded)
        observation, info = first if isinstance(first, tuple) else (first, {})
        self._info: Mapping[str, Any] = info
        return self.text(observation, info)

    def _send(self, action: str) -> Outcome:
        observation, value, terminated, *truncated, self._info = self._environment.step(action)
        reward = float(value) - (self._score if self.running_score else 0.0)
        self._score += reward
        ending: Ending | None = "step limit" if any(truncated) else None
        if terminated:
            ending = "won" if self._info.get("won", reward > 0) else "lost"
        return Outcome(self.text(observation, self._info), reward / (self._info.get("max_score") or 1), ending)


def _close(environments: list[Any]) -> None:
    while environments:
        environments.pop().close()

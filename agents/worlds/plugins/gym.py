"""A user's world around a Gymnasium-style text environment. It has `close`, so it is copied by replaying its moves."""

import inspect
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from agents.episode import Ending
from agents.worlds.outcome import Outcome
from agents.worlds.plugins.base import BaseWorld


class GymWorld(BaseWorld):
    """A subclass writes `make`. The info's `admissible_commands`, `won`, `max_score` and `policy_commands` are used."""

    running_score: ClassVar[bool] = False
    """Whether a step returns the score so far, as TextWorld's does, in place of its own reward."""
    _environment: Any = None

    @abstractmethod
    def make(self, seed: int) -> Any:
        """Return a new environment. It is closed when the world is dropped."""

    def text(self, observation: Any, info: Mapping[str, Any]) -> str:
        """Return what the agent is shown."""
        return str(observation).strip()

    def reset(self, seed: int) -> str:
        self._environment = self.make(seed)
        self._score = 0.0
        if "seed" in inspect.signature(self._environment.reset).parameters:
            first = self._environment.reset(seed=seed)
        else:
            first = self._environment.reset()
        observation, info = first if isinstance(first, tuple) else (first, {})
        self._info: Mapping[str, Any] = info
        return self.text(observation, info)

    def step(self, action: str) -> Outcome:
        observation, value, terminated, *truncated, self._info = self._environment.step(action)
        reward = float(value)
        if self.running_score:
            reward -= self._score
        self._score += reward
        ending: Ending | None = None
        if terminated:
            ending = "won" if self._info.get("won", reward > 0) else "lost"
        elif any(truncated):
            ending = "step limit"
        return Outcome(self.text(observation, self._info), reward / (self._info.get("max_score") or 1), ending)

    def admissible(self) -> tuple[str, ...]:
        return tuple(self._info.get("admissible_commands") or ())

    def hint(self) -> str | None:
        return next(iter(self._info.get("policy_commands") or ()), None)

    def close(self) -> None:
        if hasattr(self._environment, "close"):
            self._environment.close()

"""Stands between the app and a plug-in's game: it keeps the game on one thread, checks it, copies it and closes it."""

import asyncio
import contextlib
import functools
import inspect
import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agents.episode import Task
from agents.errors import UserError
from agents.registry import call_plugin
from agents.worlds.plugins.base import BaseWorld
from agents.worlds.plugins.gym import GymWorld
from agents.worlds.plugins.thread import PluginThread
from agents.worlds.protocol import Outcome

SLOW_SECONDS = 0.005
_PURE = ("compact", "compact_command", "expand_command")
"""These depend on their argument alone, and are called for every line of every prompt."""


@dataclass
class Plugin:
    """What the games of one source of tasks share."""

    name: str
    open: Callable[[str], Any]
    slow_steps: deque[bool] = field(default_factory=lambda: deque(maxlen=8))
    """Whether each of the latest steps, in any of its games, took long."""

    def new_game(self, task_id: str) -> "GuardedWorld":
        thread = PluginThread()
        return GuardedWorld(self, task_id, thread, thread.call(f"{self.name}'s reset", self.open, task_id), "open")

    def timed(self, step: Callable[[str], Any], action: str) -> Any:
        started = time.perf_counter()
        outcome = step(action)
        self.slow_steps.append(time.perf_counter() - started > SLOW_SECONDS)
        return outcome


class _StandIn:
    """Stands for a plug-in's object, and calls its methods in the game's thread."""

    def __init__(self, name: str, inner: Any, thread: PluginThread) -> None:
        self._name, self._inner, self._thread = name, inner, thread

    def __getattr__(self, member: str) -> Any:
        if isinstance(getattr(type(self._inner), member, None), property | functools.cached_property):
            return self._thread.call(f"{self._name}'s {member}", getattr, self._inner, member)
        if not callable(value := getattr(self._inner, member)):
            return value
        method = functools.partial(self._thread.call, f"{self._name}'s {member}", value)
        return vars(self).setdefault(member, functools.cache(method)) if member in _PURE else method

    def _call(self, member: str, *arguments: Any) -> Any:
        return self._thread.call(f"{self._name}'s {member}", getattr(self._inner, member), *arguments)


class GuardedWorld(_StandIn):
    def __init__(self, plugin: Plugin, task_id: str, thread: PluginThread, world: Any, origin: str) -> None:
        if not isinstance(getattr(world, "task", None), Task):
            problem = f"must return a world whose `begin` has been called, not {world!r}"
            raise UserError(f"{plugin.name}'s {origin} {problem}.")
        super().__init__(plugin.name, world, thread)
        self._plugin, self._task_id = plugin, task_id
        self._moves: tuple[tuple[str, str], ...] = ()
        """Each action so far, with its observation."""
        if has_close(world):
            thread.call_when_dropped(self, functools.partial(close_world, plugin.name, world))

    @property
    def steps_slowly(self) -> bool:
        """One slow step may only have met a pause of the whole program."""
        return self._plugin.slow_steps.count(True) > 1

    @functools.cached_property
    def takes_blocks(self) -> bool:
        return bool(self.action_format == "block")

    def expert(self) -> _StandIn:
        return _StandIn(f"{self._name}'s expert", self._call("expert"), self._thread)

    def admissible(self) -> tuple[str, ...]:
        commands = self._call("admissible")
        if not (isinstance(commands, list | tuple) and all(isinstance(command, str) for command in commands)):
            raise UserError(f"{self._name}'s admissible must return a list or tuple of commands, not {commands!r}.")
        return tuple(commands)

    def step(self, action: str) -> Outcome:
        outcome = self._thread.call(f"{self._name}'s step", self._plugin.timed, self._inner.step, action)
        if not isinstance(outcome, Outcome):
            raise UserError(f"{self._name}'s step must return an Outcome, not {outcome!r}.")
        self._moves += ((action, outcome.observation),)
        return outcome.checked(f"{self._name}'s step")

    def copy(self) -> "GuardedWorld":
        """A copy gets a thread of its own, unless the plug-in's own `copy` may have tied it to this one."""
        copier = getattr(type(self._inner), "copy", None)
        if copier is GymWorld.copy:
            return self._copied(PluginThread())
        if copier is None or has_close(self._inner):  # A copy might share what `close` frees.
            return self._replayed()
        if copier is BaseWorld.copy:
            with contextlib.suppress(UserError):  # It holds something that has no deep copy, such as a connection.
                return self._copied(PluginThread())
        elif self._moves:
            return self._copied(self._thread)
        return self._replayed()

    def _copied(self, thread: PluginThread) -> "GuardedWorld":
        twin = GuardedWorld(self._plugin, self._task_id, thread, self._call("copy"), "copy")
        twin._moves = self._moves
        return twin

    def _replayed(self) -> "GuardedWorld":
        twin = self._plugin.new_game(self._task_id)
        if twin.opening != self.opening or any(twin.step(action).observation != seen for action, seen in self._moves):
            raise UserError(
                f"{self._name} is copied by replaying its task, and the same seed and moves gave another game. Draw "
                "all that is random from the seed, and keep clocks and temporary paths out of its text."
            )
        return twin


def has_close(world: Any) -> bool:
    """A `close` that needs an argument is part of the game, as for a door."""
    try:
        inspect.signature(world.close).bind()
    except (AttributeError, TypeError):
        return False
    return True


def close_world(name: str, world: Any, finish: Callable[[Any], object] = asyncio.run) -> None:
    """`finish` runs a `close` that is a coroutine."""
    try:
        if inspect.iscoroutine(closing := call_plugin(f"{name}'s close", world.close)):
            call_plugin(f"{name}'s close", finish, closing)
    except UserError as error:  # Nobody is waiting for it.
        logging.getLogger(__name__).warning("%s", error)

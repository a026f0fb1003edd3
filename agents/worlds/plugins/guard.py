"""Makes a World of a user's game: it keeps the game on one thread, checks what it returns, copies it and closes it."""

import asyncio
import contextlib
import functools
import inspect
import logging
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from random import Random
from typing import Any

from agents.episode import Task
from agents.errors import UserError
from agents.registry import call_plugin
from agents.worlds.hints import HintAdvising, HintFollower
from agents.worlds.plugins.base import BaseWorld
from agents.worlds.plugins.thread import PluginThread
from agents.worlds.protocol import Outcome, Pace, World
from agents.worlds.teaching import Teaching
from agents.worlds.wording import Wording

SLOW_SECONDS = 0.005
_LIKELY_LABELS = ("answer:", "search:", "use:")


@dataclass
class Plugin:
    """What the games of one source of tasks share."""

    name: str
    open: Callable[[str], Any]
    slow_steps: deque[bool] = field(default_factory=lambda: deque(maxlen=8))
    """Whether each of the latest steps, in any of its games, took long."""

    def new_game(self, task_id: str) -> "PluginWorld":
        thread = PluginThread()
        game = thread.call(f"{self.name}'s reset", self.open, task_id)
        return PluginWorld(self, task_id, thread, game, "open")

    def timed(self, step: Callable[[str], Any], action: str) -> Any:
        started = time.perf_counter()
        outcome = step(action)
        self.slow_steps.append(time.perf_counter() - started > SLOW_SECONDS)
        return outcome


class PluginWorld(World):
    """Any member that a World lacks, such as `hint`, is looked up on the user's game."""

    def __init__(self, plugin: Plugin, task_id: str, thread: PluginThread, game: Any, made_by: str) -> None:
        """`made_by` names the user's method that returned `game`, for the message if that is not a game."""
        if not isinstance(getattr(game, "task", None), Task):
            problem = f"must return a world whose `begin` has been called, not {game!r}"
            raise UserError(f"{plugin.name}'s {made_by} {problem}.")
        self._plugin, self._task_id, self._thread, self._game = plugin, task_id, thread, game
        self._moves: tuple[tuple[str, str], ...] = ()
        """Each action so far, with its observation."""
        if has_close(game):
            thread.call_when_dropped(self, functools.partial(close_world, plugin.name, game))
        self.task, self.opening, self.patterns = game.task, game.opening, self._member("patterns")
        self._wording = _PluginWording(
            briefing=self._member("briefing"),
            takes_blocks=self._member("action_format") == "block",
            labels=_LIKELY_LABELS,
            shorten=functools.cache(self._member("compact")),  # It is called for every line of every prompt.
        )

    def _member(self, name: str) -> Any:
        """Return a member of the user's game. Its properties and methods run in the game's thread."""
        what = f"{self._plugin.name}'s {name}"
        if isinstance(getattr(type(self._game), name, None), property | functools.cached_property):
            return self._thread.call(what, getattr, self._game, name)
        value = getattr(self._game, name)
        if callable(value):
            return functools.partial(self._thread.call, what, value)
        return value

    def __getattr__(self, name: str) -> Any:
        return self._member(name)

    def step(self, action: str) -> Outcome:
        what = f"{self._plugin.name}'s step"
        outcome = self._thread.call(what, self._plugin.timed, self._game.step, action)
        if not isinstance(outcome, Outcome):
            raise UserError(f"{what} must return an Outcome, not {outcome!r}.")
        self._moves += ((action, outcome.observation),)
        return outcome.checked(what)

    def admissible(self) -> tuple[str, ...]:
        commands = self._member("admissible")()
        if not (isinstance(commands, list | tuple) and all(isinstance(command, str) for command in commands)):
            name = self._plugin.name
            raise UserError(f"{name}'s admissible must return a list or tuple of commands, not {commands!r}.")
        return tuple(commands)

    def out_of_turns(self) -> Outcome | None:
        outcome: Outcome | None = self._member("out_of_turns")()
        return outcome.checked(f"{self._plugin.name}'s out_of_turns") if outcome else None

    def state_key(self) -> Hashable:
        key: Hashable = self._member("state_key")()
        return key

    def copy(self) -> "PluginWorld":
        """A copy gets a thread of its own, unless the user's own `copy` may have tied it to this one."""
        if has_close(self._game):  # A copy might share what `close` frees.
            return self._replayed()
        if type(self._game).copy is BaseWorld.copy:
            with contextlib.suppress(UserError):  # It holds something that has no deep copy, such as a connection.
                return self._copied(PluginThread())
        elif self._moves:
            return self._copied(self._thread)
        return self._replayed()

    def _copied(self, thread: PluginThread) -> "PluginWorld":
        twin = PluginWorld(self._plugin, self._task_id, thread, self._member("copy")(), "copy")
        twin._moves = self._moves
        return twin

    def _replayed(self) -> "PluginWorld":
        twin = self._plugin.new_game(self._task_id)
        if twin.opening != self.opening or any(twin.step(action).observation != seen for action, seen in self._moves):
            raise UserError(
                f"{self._plugin.name} is copied by replaying its task, and the same seed and moves gave another game. "
                "Draw all that is random from the seed, and keep clocks and temporary paths out of its text."
            )
        return twin

    @property
    def pace(self) -> Pace:
        """One slow step does not make a world slow: it may only have met a pause of the whole program."""
        return "slow" if self._plugin.slow_steps.count(True) > 1 else "quick"

    @property
    def wording(self) -> Wording:
        return self._wording

    @property
    def advising(self) -> "_PluginAdvising":
        return _PluginAdvising(self)

    @property
    def teaching(self) -> "_PluginTeaching":
        return _PluginTeaching(self)


@dataclass(frozen=True, kw_only=True)
class _PluginWording(Wording):
    shorten: Callable[[str], str]

    def compact(self, observation: str) -> str:
        return self.shorten(observation)


class _PluginAdvising(HintAdvising):
    def __init__(self, world: PluginWorld) -> None:
        super().__init__(world.task, world.hint)
        self._world = world

    def advise(self, question: str, rng: Random) -> str:
        answer: str = self._world.advise(question, rng)
        return answer


class _PluginTeaching(Teaching):
    def __init__(self, world: PluginWorld) -> None:
        super().__init__(world.task)
        self._world = world

    def expert(self) -> HintFollower:
        return HintFollower(self._task.world, self._world.hint)


def has_close(world: Any) -> bool:
    """Return whether a game has a `close` that frees it. One that needs an argument is a move, as for a door."""
    try:
        inspect.signature(world.close).bind()
    except (AttributeError, TypeError):
        return False
    return True


def close_world(name: str, world: Any, finish: Callable[[Any], object] = asyncio.run) -> None:
    """Call a game's `close`, and log what it raises. If that is a coroutine, `finish` runs it."""
    try:
        closing = call_plugin(f"{name}'s close", world.close)
        if inspect.iscoroutine(closing):
            call_plugin(f"{name}'s close", finish, closing)
    except UserError as error:  # Nobody is waiting for it.
        logging.getLogger(__name__).warning("%s", error)

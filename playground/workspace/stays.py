"""Stays in the app: a stream of tasks in one home, with one memory, played behind the page.

Each task is an ordinary stored episode. The same agent also plays each task without advice, for the never-ask line.
"""

import itertools
import threading
import time
from dataclasses import dataclass, field, replace

from agents.agile.executor import Executor
from agents.agile.players import Player, play_out
from agents.agile.remembering import store_lesson
from agents.episode import Episode
from agents.errors import UserError, require
from agents.memory.bank import MemoryBank, scratch_bank
from agents.microscope.reruns import Progress
from playground.workspace.experiments import Job, new_name, wait_for_player
from playground.workspace.session import Session, Sessions
from playground.workspace.setup import Setup

STAY = "stay"
TASKS = 16
STEPS = 7
_SECONDS_A_TURN = 0.45  # Slow enough to follow.
_SECONDS_BETWEEN_TASKS = 0.8


@dataclass(frozen=True)
class Alone:
    """How a task went for the agent that never asks."""

    score: float
    lessons: tuple[str, ...]
    """What it wrote down, from which its memory is built again after a pause."""


@dataclass(frozen=True)
class Stay:
    setup: Setup
    """Of the tasks that are still to begin. Its cost of advice and its adviser can change on the way."""
    tasks: list[str]
    episodes: list[int] = field(default_factory=list)
    """The ids of those that have begun."""
    alone: list[Alone] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        return len(self.alone) == len(self.tasks)


class Stays:
    def __init__(self, sessions: Sessions) -> None:
        self.sessions = sessions
        self._workspace, self._experiments = sessions.workspace, sessions.workspace.experiments
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        """Return the stays' names, newest first."""
        return sorted(self._experiments.names(STAY), reverse=True)

    def get(self, name: str) -> Stay:
        if stay := self._experiments.finding(_key(name), Stay):
            return stay
        raise UserError(f"There is no stay {name[:40]} in this workspace.")

    def job(self, name: str) -> Job | None:
        return self._experiments.job(_key(name))

    def start(self, setup: Setup) -> str:
        """Begin a stay with a new and empty memory bank, pause any other, and return its name."""
        tasks = setup.tasks.pick(setup.source(), TASKS)
        setup.advisers()  # A mistake in them should show now, not at the first request.
        name = new_name()
        with self._lock:
            bank = self._unused_bank()
            self._workspace.bank(bank)
            self._experiments.keep(_key(name), Stay(replace(setup, bank=bank), tasks))
        self.go_on(name)
        return name

    def _unused_bank(self) -> str:
        taken = {name.lower() for name in self._workspace.bank_names()}
        taken |= {self.get(name).setup.bank for name in self.names()}  # A deleted one's stay must not find a new one.
        return next(f"stay {number}" for number in itertools.count(1) if f"stay {number}" not in taken)

    def _require_bank(self, stay: Stay) -> None:
        bank = stay.setup.bank
        require(bank in self._workspace.bank_names(), f"This stay's memory bank, “{bank}”, has been deleted.")

    def go_on(self, name: str) -> None:
        self._require_bank(self.get(name))
        for other in set(self.names()) - {name}:
            self.pause(other)
        self._experiments.start(_key(name), lambda progress: self._play(name, progress))

    def pause(self, name: str) -> None:
        self._experiments.cancel(_key(name))

    def change_advice(self, name: str, adviser: str, cost: float) -> None:
        """Set who answers and what that costs, from the next task on."""
        with self._lock:
            stay = self.get(name)
            setup = stay.setup.with_agent(advice=adviser, advice_cost=cost)
            setup.advisers()
            self._experiments.keep(_key(name), replace(stay, setup=setup))

    def episodes(self, stay: Stay) -> list[Episode]:
        return [self._workspace.episodes.get(id).episode for id in stay.episodes]

    def _play(self, name: str, progress: Progress) -> None:
        stay = self.get(name)
        player = wait_for_player(self.sessions.models, stay.setup.agent.player(stay.setup.world))
        self.sessions.models.load_aids(self._workspace.embedder)
        source = stay.setup.source()
        with scratch_bank(self._workspace.embedder) as own_memory:
            for task, alone in zip(stay.tasks, stay.alone, strict=False):
                for lesson in alone.lessons:
                    store_lesson(own_memory, source.open(task), lesson, None)
            for number in range(len(stay.alone), len(stay.tasks)):
                session = self._session(name, number)
                while session.executor.phase != "done":
                    progress(number / len(stay.tasks))
                    due = time.monotonic() + _SECONDS_A_TURN
                    if not _waits_for_the_person(session):
                        session.advance()
                    _sleep_until(due)
                due = time.monotonic() + _SECONDS_BETWEEN_TASKS
                alone = _never_asking(session.setup, player, own_memory)
                with self._lock:
                    stay = self.get(name)
                    self._experiments.keep(_key(name), replace(stay, alone=[*stay.alone, alone]))
                _sleep_until(due)

    def _session(self, name: str, number: int) -> Session:
        """Return the episode of a task, which is begun if need be."""
        with self._lock:
            stay = self.get(name)
            self._require_bank(stay)
            if number < len(stay.episodes):
                return self.sessions.get(stay.episodes[number])
            session = self.sessions.start(replace(stay.setup, task=stay.tasks[number]))
            self._experiments.keep(_key(name), replace(stay, episodes=[*stay.episodes, session.id]))
            return session


def _waits_for_the_person(session: Session) -> bool:
    return bool(session.executor.unanswered) and session.setup.agent.advice == "person"


def _never_asking(setup: Setup, player: Player, memory: MemoryBank) -> Alone:
    executor = Executor.start(setup.open_world(), replace(setup.settings(), advice_limit=0), memory=memory)
    play_out([executor], player)
    debrief = executor.episode.debrief
    return Alone(executor.episode.score, debrief.lessons if debrief else ())


def _sleep_until(due: float) -> None:
    time.sleep(max(0.0, due - time.monotonic()))


def _key(name: str) -> str:
    return f"{STAY}/{name}"

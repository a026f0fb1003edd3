"""What an episode or a stream in the app is started from: its tasks, its agent, and where it keeps its memory."""

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from agents.agile.advisers import Adviser
from agents.agile.players import Script
from agents.episode import AgentSettings
from agents.errors import require
from agents.microscope.transcripts.draft import IMPORTED
from agents.specs import AgentSpec, TaskSpec
from agents.training.settings import Settings
from agents.worlds import WORLDS, listing_of, task_source
from agents.worlds.listing import Listing
from agents.worlds.protocol import TaskSource, World

DEFAULT_BANK = "default"
APP_AGENT = AgentSpec(mode="choose", memory=True, advice="person")
"""In the app the person advises, and a script has a memory too."""


@dataclass(frozen=True)
class StreamOptions:
    name: str = ""
    """Empty for the first of the default split."""
    may_wait: int = 1
    """A stream goes on until this many of its requests are waiting for the person."""
    never_ask: bool = True
    """Whether each question is also played without advice, for the never-ask line."""

    def __post_init__(self) -> None:
        require(self.may_wait >= 1, "The number of requests that may wait must be 1 or more.")


@dataclass(frozen=True)
class Setup:
    tasks: TaskSpec = field(default_factory=TaskSpec)
    agent: AgentSpec = APP_AGENT
    task: str | None = None
    """The id of the task. With None, it is found by its `number`."""
    number: int = 0
    seed: int | None = None
    """Of the sampling. None is a new one for each episode."""
    bank: str = DEFAULT_BANK
    stream: StreamOptions = field(default_factory=StreamOptions)
    bank_deleted: bool = False
    """It had a memory until then, and goes on without."""

    def __post_init__(self) -> None:
        require(0 <= self.number < 10**6, "The task number must be from 0 to 999999.")
        require(self.seed is None or self.seed >= 0, "The seed cannot be negative.")

    @property
    def world(self) -> str:
        return self.tasks.world

    @property
    def listing(self) -> Listing:
        return listing_of(self.world)

    @property
    def is_typed_question(self) -> bool:
        return "question" in self.tasks.where

    @property
    def script(self) -> Script:
        """The script that plays an episode which has no model."""
        return "expert" if self.agent.policy == "model" else self.agent.policy

    def with_agent(self, **changes: object) -> Self:
        return replace(self, agent=replace(self.agent, **changes))  # type: ignore[arg-type]

    def without_its_bank(self) -> Self:
        return replace(self.with_agent(memory=False), bank_deleted=True) if self.agent.memory else self

    def settings(self) -> AgentSettings:
        return self.agent.settings(self.world)

    def advisers(self) -> list[Adviser]:
        return self.agent.advisers(self.world)

    def source(self) -> TaskSource:
        require(self.world != IMPORTED, "An imported transcript has no world behind it, so it cannot be played again.")
        if not self.listing.slow_to_load or self.is_typed_question:
            return self.tasks.source()
        data = self.tasks.data
        changed = Path(data).stat().st_mtime_ns if data and Path(data).exists() else 0
        return _kept_source(self.world, data, tuple(self.tasks.where.items()), changed)

    def open_world(self) -> World:
        source = self.source()
        return source.open(self.task or source.numbered_task(self.number))

    def task_list(self) -> list[str]:
        """The ids from which Play offers a choice. Empty where tasks go by number, or no files are named yet."""
        listed, data = self.listing.task_list, self.tasks.data
        return list(listed(Path(data).expanduser())) if listed and data else []

    def next_task(self) -> Self:
        if not (tasks := self.task_list()):
            return replace(self, task=None, number=self.number + 1)
        return replace(self, task=tasks[(tasks.index(self.task) + 1) % len(tasks) if self.task in tasks else 0])

    def after_training(self, adapter: str, settings: Settings) -> Self:
        """Play with a run's adapter where it was trained. Memory is off, so that what shows is what it learnt."""
        played = self.with_agent(
            policy="model",
            style="agile",
            model=None,
            endpoint=None,
            adapter=adapter,
            quantization="none" if settings.quantization == "both" else settings.quantization,
            mode=settings.agent.mode,
            advice_limit=settings.agent.advice_limit,
            memory=False,
        )
        trained, listing = settings.task_spec(held_out=True), listing_of(settings.world)
        if listing.streaming:
            return played
        where = {key: picker.value for key, picker in listing.pickers(trained.where).items()}
        if trained.world not in WORLDS:  # A plug-in has no controls, and its filters may say how it is scored.
            where = trained.where
        task = self.task if trained.world == self.world else None
        return replace(played, tasks=TaskSpec(trained.world, trained.data, where), task=task)


@functools.lru_cache(maxsize=4)
def _kept_source(world: str, data: str | None, where: tuple[tuple[str, str], ...], changed: int) -> TaskSource:
    """`changed` is the time of the data's last change, so that a replaced benchmark is read anew."""
    return task_source(world, data, dict(where))

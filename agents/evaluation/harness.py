"""Plays lists of tasks. Unless a bank is named, a result depends on the player and the tasks alone."""

import base64
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from agents.agile.advisers import Adviser
from agents.agile.executor import Executor
from agents.agile.players import Player, play_out
from agents.agile.remembering import Memory
from agents.agile.replay import ReplayDiffers
from agents.agile.scripts import ExpertPlayer
from agents.agile.streams import in_rounds
from agents.episode import AgentSettings, Episode
from agents.errors import NoExpert, require
from agents.evaluation.resuming import Played
from agents.evaluation.scores import Result
from agents.memory.bank import scratch_bank
from agents.models.embedder import Embedder
from agents.worlds.protocol import TaskSource, World

REFLEXION_ATTEMPTS = 3


@dataclass(frozen=True)
class Agent:
    """An agent that is ready to play: its model is loaded. `AgentSpec.load` makes one."""

    player: Player
    settings: AgentSettings
    advisers: Sequence[Adviser] = field(default_factory=list)
    """By default, the world's expert."""
    embedder: Embedder | None = None
    """With one, the tasks are played as streams over a memory that starts empty."""
    seed: int = 0
    spare_steps: int | None = None
    side_by_side: int = 32
    bank: Memory | None = None
    """A lasting memory, which is read and written in place of an empty one."""

    def for_try(self, number: int) -> Self:
        """Return the agent with the random draws of this try at its tasks, counting from 0."""
        return replace(self, seed=self.seed + number * REFLEXION_ATTEMPTS)  # Each attempt has a seed of its own.


def with_spare_steps(settings: AgentSettings, world: World, spare_steps: int | None) -> AgentSettings:
    """Tighten the step limit to what the expert needs when it is told where everything is, plus some to spare.

    A world with no expert keeps the limit that it has.
    """
    if spare_steps is None or not world.teaching.plan.many_moves:
        return settings
    guided = Executor.start(world.copy(), AgentSettings(advice_limit=4))
    try:
        play_out([guided], ExpertPlayer())
    except NoExpert:
        return settings
    return replace(settings, max_steps=min(settings.max_steps, len(guided.episode.moves) + spare_steps))


def notes_after(episode: Episode) -> tuple[str, ...]:
    """Return the latest notes, which Reflexion takes from one attempt into the next."""
    new = (episode.debrief.text,) if episode.debrief and episode.debrief.kept else ("none",)
    return (*episode.notes, *new)[-REFLEXION_ATTEMPTS:]


def play_tasks(
    source: TaskSource,
    task_ids: Sequence[str],
    agent: Agent,
    progress: Callable[[int], None] = lambda finished: None,
    keep: Callable[[Episode], None] = lambda episode: None,
    played: Played | None = None,
) -> list[Result]:
    """Return one result for each task, in order.

    Args:
        progress: Is told between turns how many episodes have ended.
        keep: Is given each finished episode.
        played: Is filled in along the way. If an earlier call was interrupted, this one goes on from its `played`.
    """
    played = played or Played()
    results = played.results
    same_tasks = [result.task.id for result in results] == list(task_ids[: len(results)])
    require(not results or same_tasks, "The tasks have changed since this evaluation began, so it must begin anew.")
    with _memory(source, task_ids[0], agent, played) as memory:
        overlap = 1 if memory else agent.side_by_side
        for worlds in in_rounds(source, task_ids[len(results) :], agent.side_by_side, overlap):
            _play(worlds, agent, memory, played.under_way, lambda ended: progress(len(results) + ended))
            _finish_round(played, keep)
    return results


def _finish_round(played: Played, keep: Callable[[Episode], None]) -> None:
    episodes, played.under_way = played.under_way, []
    played.results.extend(map(Result.of, episodes))
    for episode in episodes:
        keep(episode)


@contextlib.contextmanager
def _memory(source: TaskSource, first_task: str, agent: Agent, played: Played) -> Iterator[Memory | None]:
    """Give the agent's bank, or else a memory for these tasks alone, which `played` keeps if they are interrupted."""
    if agent.bank or not (agent.embedder and source.open(first_task).advising.memory_plan):
        yield agent.bank
        return
    with scratch_bank(agent.embedder, base64.b64decode(played.memory)) as bank:
        try:
            yield bank
        except BaseException:
            played.memory = base64.b64encode(bank.file.read_bytes()).decode()
            raise


def _play(
    worlds: Sequence[World],
    agent: Agent,
    memory: Memory | None,
    episodes: list[Episode],
    progress: Callable[[int], None],
) -> None:
    """Play a game of each world. `episodes` always holds the latest attempt at each; those in it already go on."""

    def attempt(world: World, notes: tuple[str, ...] = ()) -> Executor:
        settings = with_spare_steps(agent.settings, world, agent.spare_steps)
        executor = Executor.start(world.copy(), settings, agent.seed + len(notes), agent.player.spec, memory)
        executor.episode.notes = notes
        return executor

    def take_up(world: World, episode: Episode) -> Executor:
        try:
            return Executor(world.copy(), episode, memory)
        except ReplayDiffers:
            return attempt(world, episode.notes)

    def may_retry(episode: Episode) -> bool:
        return (
            agent.settings.style == "reflexion" and not episode.success and len(episode.notes) + 1 < REFLEXION_ATTEMPTS
        )

    executors = [*map(take_up, worlds, episodes), *map(attempt, worlds[len(episodes) :])]
    while True:
        episodes[:] = [executor.episode for executor in executors]
        play_out(executors, agent.player, agent.advisers, lambda: progress(sum(bool(each.ending) for each in episodes)))
        if not any(map(may_retry, episodes)):
            return
        executors = [
            attempt(world, notes_after(executor.episode)) if may_retry(executor.episode) else executor
            for world, executor in zip(worlds, executors, strict=True)
        ]

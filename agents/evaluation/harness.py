"""Plays lists of tasks. Unless a bank is named, a result depends on the player and the tasks alone."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from agents.agile.advisers import Adviser
from agents.agile.executor import Executor, Memory
from agents.agile.players import ExpertPlayer, Player, play_out
from agents.episode import AgentSettings, Episode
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
    """With one, each stream of questions has a memory, which starts empty."""
    seed: int = 0
    spare_steps: int | None = None
    side_by_side: int = 32
    bank: Memory | None = None
    """A lasting memory, which is read and written in place of an empty one."""


def with_spare_steps(settings: AgentSettings, world: World, spare_steps: int | None) -> AgentSettings:
    """Tighten the step limit to what the expert needs when it is told where everything is, plus some to spare."""
    if spare_steps is None or not world.teaching_plan.many_moves:
        return settings
    guided = Executor.start(world.copy(), AgentSettings(advice_limit=4))
    play_out([guided], ExpertPlayer())
    return replace(settings, max_steps=min(settings.max_steps, len(guided.episode.moves) + spare_steps))


def notes_after(episode: Episode) -> tuple[str, ...]:
    """What Reflexion takes from an attempt into the next one: its latest notes."""
    new = (episode.debrief.text,) if episode.debrief and episode.debrief.kept else ("none",)
    return (*episode.notes, *new)[-REFLEXION_ATTEMPTS:]


def play_tasks(
    source: TaskSource,
    task_ids: Sequence[str],
    agent: Agent,
    progress: Callable[[int], None] = lambda finished: None,
    keep: Callable[[Episode], None] = lambda episode: None,
) -> list[Result]:
    """One result for each task, in order. `progress` is told between turns how many have ended."""
    results: list[Result] = []

    def play(batch: Sequence[World]) -> None:
        for episode in _play(batch, agent, memory, report):
            results.append(Result.of(episode))
            keep(episode)

    def report(ended: int) -> None:
        progress(len(results) + ended)

    remembers = source.stream_of(task_ids[0]) and source.open(task_ids[0]).memory_plan is not None
    scratch = scratch_bank(agent.embedder) if remembers and agent.embedder and not agent.bank else None
    with scratch or contextlib.nullcontext(agent.bank) as memory:
        batch: list[World] = []
        for world in map(source.open, task_ids):
            # With memory, a question must wait for the one before it in its stream.
            if len(batch) == agent.side_by_side or (
                memory and any(each.task.scope == world.task.scope for each in batch)
            ):
                play(batch)
                batch = []
            batch.append(world)
        play(batch)
    return results


def _play(
    worlds: Sequence[World], agent: Agent, memory: Memory | None, progress: Callable[[int], None]
) -> list[Episode]:
    def attempt(world: World, notes: tuple[str, ...] = ()) -> Executor:
        settings = with_spare_steps(agent.settings, world, agent.spare_steps)
        executor = Executor.start(world.copy(), settings, agent.seed + len(notes), agent.player.spec, memory)
        executor.episode.notes = notes
        return executor

    def report() -> None:
        progress(sum(executor.episode.ending is not None for executor in executors))

    executors = list(map(attempt, worlds))
    play_out(executors, agent.player, agent.advisers, report)
    for _ in range(REFLEXION_ATTEMPTS - 1 if agent.settings.style == "reflexion" else 0):
        executors = [
            executor if executor.episode.success else attempt(world, notes_after(executor.episode))
            for world, executor in zip(worlds, executors, strict=True)
        ]
        play_out(executors, agent.player, agent.advisers, report)
    return [executor.episode for executor in executors]

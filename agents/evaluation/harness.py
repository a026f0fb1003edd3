"""Plays a list of tasks. No memory is read or written, so a result depends on the player and the tasks alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from agents.agile.executor import Executor
from agents.agile.players import ExpertPlayer, Player, play_out
from agents.episode import AgentSettings, Episode
from agents.worlds.protocol import TaskSource, World

_SIDE_BY_SIDE = 32


def with_spare_steps(settings: AgentSettings, world: World, spare_steps: int | None) -> AgentSettings:
    """Tighten the step limit to what the expert needs when it is told where everything is, plus some to spare."""
    if spare_steps is None:
        return settings
    guided = Executor.start(world.copy(), AgentSettings(advice_limit=4))
    play_out([guided], ExpertPlayer())
    return replace(settings, max_steps=min(settings.max_steps, len(guided.episode.moves) + spare_steps))


def play_tasks(
    source: TaskSource,
    task_ids: Sequence[str],
    player: Player,
    settings: AgentSettings,
    *,
    seed: int = 0,
    spare_steps: int | None = None,
    progress: Callable[[int], None] = lambda finished: None,
) -> list[Episode]:
    """One episode for each task. `progress` is told between turns how many have ended."""
    episodes: list[Episode] = []

    def report() -> None:
        progress(sum(episode.ending is not None for episode in episodes))

    for start in range(0, len(task_ids), _SIDE_BY_SIDE):
        executors = [
            Executor.start(world, with_spare_steps(settings, world, spare_steps), seed, player.spec)
            for world in map(source.open, task_ids[start : start + _SIDE_BY_SIDE])
        ]
        episodes += [executor.episode for executor in executors]
        play_out(executors, player, report)
    return episodes

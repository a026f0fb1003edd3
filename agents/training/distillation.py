"""Moves what a memory knows into the weights. It takes no expert and no reward.

The model plays at temperature 0 with the memory's entries in its context. It is then taught to make the same moves in
a context without them.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agents.agile.executor import Executor
from agents.agile.players import ModelPlayer, play_out
from agents.episode import Episode
from agents.errors import require
from agents.memory.bank import Snapshot, scratch_bank
from agents.memory.transfer import import_entries
from agents.models.embedder import Embedder
from agents.training.demonstrations import Demonstration
from agents.training.learner import Learner, batches
from agents.training.own_play import own_play
from agents.worlds.protocol import World


def taught_by_memory(learner: Learner, worlds: Sequence[World], embedder: Embedder) -> list[Demonstration]:
    """Return a demonstration for each of these new games for which the run's file of memories has something."""
    settings = learner.settings
    assert settings.memories
    teacher = replace(settings.agent, temperature=0, advice_limit=0, reflection=False)
    with scratch_bank(embedder) as bank:
        import_entries(bank.entries, Path(settings.memories))
        started = [Executor.start(world.copy(), teacher, memory=Snapshot(bank)) for world in worlds]
    informed = [executor for executor in started if executor.episode.recalled]
    require(bool(informed), f"The memory has nothing for tasks such as {worlds[0].task.id}, so it cannot teach them.")

    def play() -> list[Episode]:
        executors = [executor.copy() for executor in learner.processes.share(informed)]
        for part in batches(executors, learner.limits.side_by_side):
            play_out(part, ModelPlayer(learner.model, learner.check_stop))
        return [executor.episode for executor in executors]

    games = {world.task.id: world for world in worlds}
    return [
        own_play(games[episode.task.id].copy(), replace(episode, recalled=()), settings.agent, teacher="model")
        for episode in learner.processes.gather(lambda: learner.playing(play))
    ]

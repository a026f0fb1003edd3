"""A run's evaluations, shared out among its processes."""

import functools
from dataclasses import replace

from agents.agile.players import ModelPlayer
from agents.episode import Episode
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.scores import Result, Summary, pass_k, summarise
from agents.models.embedder import Embedder
from agents.training.learner import Learner

_EXAMPLES = 8


def evaluate(
    learner: Learner, split: str, episodes: int, embedder: Embedder | None, tries: int = 1
) -> tuple[Summary, list[Episode]]:
    """Return the scores on a held-out split, and this process's first few episodes, to show how the agent behaves."""
    settings = learner.settings
    source = settings.task_spec(held_out=True).source()
    tasks = source.pick(split, settings.seed, episodes)
    # With a memory, all of a stream's tasks go to one process. Otherwise each task is a unit of its own.
    unit_of = {task: task for task in tasks}
    if embedder and learner.processes.size > 1:
        unit_of = {task: source.open(task).task.scope for task in tasks}
    units = set(learner.processes.share(list(dict.fromkeys(unit_of.values()))))
    mine = [task for task in tasks if unit_of[task] in units]
    examples: dict[str, Episode] = {}

    def keep(episode: Episode) -> None:
        if len(examples) < _EXAMPLES:
            examples.setdefault(episode.task.id, episode)

    def play(number: int) -> list[Result]:
        player = ModelPlayer(learner.model, learner.check_stop)
        at_once = learner.limits.side_by_side
        agent = Agent(player, settings.agent, (), embedder, settings.seed, settings.spare_steps, at_once)
        return play_tasks(source, mine, agent.for_try(number), keep=keep) if mine else []

    def gather_try(number: int) -> list[Result]:
        return learner.processes.gather(lambda: learner.playing(functools.partial(play, number)))

    played = [gather_try(number) for number in range(tries)]
    return replace(summarise(played[0], settings.agent), pass_k=pass_k(played)), list(examples.values())

"""A run's evaluations, shared out among its processes."""

from dataclasses import replace

from agents.agile.players import ModelPlayer
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.scores import Result, Summary, summarise
from agents.models.embedder import Embedder
from agents.models.spec import break_even
from agents.training.learner import Learner


def evaluate(learner: Learner, split: str, episodes: int, embedder: Embedder | None) -> Summary:
    settings = learner.settings
    source = settings.task_spec(held_out=True).source()
    tasks = source.pick(split, settings.seed, episodes)

    played = replace(settings.agent, ask_below=break_even(settings.agent, settings.agent.advice_cost))

    def unit(task: str) -> str:
        """A stream stays in one process, which has its memory."""
        return (source.stream_of(task) if embedder else None) or task

    units = set(learner.processes.share(list(dict.fromkeys(map(unit, tasks)))))
    mine = [task for task in tasks if unit(task) in units]

    def play() -> list[Result]:
        player = ModelPlayer(learner.model, learner.check_stop)
        at_once = learner.limits.side_by_side
        agent = Agent(player, played, (), embedder, settings.seed, settings.spare_steps, at_once)
        return play_tasks(source, mine, agent) if mine else []

    return summarise(learner.processes.gather(lambda: learner.playing(play)), settings.agent)

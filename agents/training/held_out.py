"""A run's evaluations, shared out among its processes."""

from dataclasses import replace

from agents.agile.players import ModelPlayer
from agents.episode import Episode
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.scores import Result, Summary, summarise
from agents.models.embedder import Embedder
from agents.models.spec import break_even
from agents.training.learner import Learner

_EXAMPLES = 8


def evaluate(learner: Learner, split: str, episodes: int, embedder: Embedder | None) -> tuple[Summary, list[Episode]]:
    """Also the episodes of this process's first few tasks, to show how the agent behaves."""
    settings = learner.settings
    source = settings.task_spec(held_out=True).source()
    tasks = source.pick(split, settings.seed, episodes)

    played = replace(settings.agent, ask_below=break_even(settings.agent, settings.agent.advice_cost))

    def unit(task: str) -> str:
        """A stream stays in one process, which has its memory."""
        return (source.stream_of(task) if embedder else None) or task

    units = set(learner.processes.share(list(dict.fromkeys(map(unit, tasks)))))
    mine = [task for task in tasks if unit(task) in units]

    examples: dict[str, Episode] = {}

    def keep(episode: Episode) -> None:
        if len(examples) < _EXAMPLES:
            examples[episode.task.id] = episode

    def play() -> list[Result]:
        player = ModelPlayer(learner.model, learner.check_stop)
        at_once = learner.limits.side_by_side
        agent = Agent(player, played, (), embedder, settings.seed, settings.spare_steps, at_once)
        return play_tasks(source, mine, agent, keep=keep) if mine else []

    results = learner.processes.gather(lambda: learner.playing(play))
    return summarise(results, settings.agent), list(examples.values())

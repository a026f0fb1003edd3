"""A run's evaluations, shared out among its processes."""

from agents.agile.players import ModelPlayer
from agents.episode import Episode
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.scores import Result, Summary, summarise
from agents.models.embedder import Embedder
from agents.training.learner import Learner

_EXAMPLES = 8


def evaluate(learner: Learner, split: str, episodes: int, embedder: Embedder | None) -> tuple[Summary, list[Episode]]:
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
            examples[episode.task.id] = episode

    def play() -> list[Result]:
        player = ModelPlayer(learner.model, learner.check_stop)
        at_once = learner.limits.side_by_side
        agent = Agent(player, settings.agent, (), embedder, settings.seed, settings.spare_steps, at_once)
        return play_tasks(source, mine, agent, keep=keep) if mine else []

    results = learner.processes.gather(lambda: learner.playing(play))
    return summarise(results, settings.agent), list(examples.values())

"""AGILE's ablation: the same tasks with everything on, then with each part off in turn, the language model too."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from agents.agile.asking import usual_threshold
from agents.agile.players import CHECKS, SCRIPTED
from agents.errors import UserError
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.resuming import Progress
from agents.evaluation.scores import Summary, summarise
from agents.worlds import listing_of
from agents.worlds.protocol import TaskSource


def ablate(
    source: TaskSource,
    task_ids: Sequence[str],
    agent: Agent,
    progress: Callable[[str, int], None],
    kept: Progress | None = None,
) -> Iterator[tuple[str, Summary]]:
    """Yield each variant's name and scores as soon as it has been played. Parts that a world lacks are left out."""
    if not (agent.settings.advice_limit and agent.settings.reflection and agent.embedder):
        raise UserError("The ablation starts from the whole agent. Switch on memory, reflection and advice.")
    first, bare = source.open(task_ids[0]), source.without_tools()
    variants = {"all on": (source, agent)}
    if first.advising.memory_plan:
        variants["no reflection"] = source, replace(agent, settings=replace(agent.settings, reflection=False))
        variants["no memory"] = source, replace(agent, embedder=None)
    variants["no advice"] = source, never_asking(agent)
    if bare.open(task_ids[0]).admissible() != first.admissible():
        variants["no tools"] = bare, agent
    if listing_of(first.task.world).has_sources and agent.settings.pointing:
        settings = replace(agent.settings, briefing=False, reflection=False)
        threshold = settings.ask_below or usual_threshold(listing_of(first.task.world), settings, settings.advice_cost)
        script = replace(agent, player=SCRIPTED[CHECKS], settings=replace(settings, ask_below=threshold))
        variants["checks alone"] = source, script
    for name, (tasks, variant) in variants.items():
        results = play_tasks(
            tasks, task_ids, variant, partial(progress, name), played=kept.part(name) if kept else None
        )
        yield name, summarise(results, variant.settings)


def never_asking(agent: Agent) -> Agent:
    """Return the agent without advice. Unless it takes notes, it has no memory either, having nothing to store."""
    settings = replace(agent.settings, advice_limit=0)
    return replace(agent, settings=settings, embedder=agent.embedder if settings.can_learn else None)

"""A comparison of two agents in the app. The episodes on which they differ go into the library."""

from dataclasses import dataclass, replace
from typing import Literal

from agents.agile.advisers import usual_cost
from agents.agile.players import MICROSCOPE_SCRIPTS
from agents.errors import require
from agents.evaluation.harness import Agent, pick_tasks
from agents.evaluation.intervals import Estimate
from agents.microscope.comparison import Side, compare
from agents.microscope.reruns import Progress
from agents.models.spec import STARTER, resolve, usual_settings
from agents.worlds import task_source
from agents.worlds.filters import parse_filters
from playground.workspace.episodes import Origin
from playground.workspace.microscope_jobs import MicroscopeJobs, Who
from playground.workspace.setup import Setup, Weights, chosen_weights

MOST_TASKS = 2000
_KEPT_PAIRS = 50


@dataclass(frozen=True)
class Contender:
    player: str = STARTER
    """An adapter or a script."""
    model: str = ""
    quantization: Weights = "auto"
    mode: Literal["choose", "write"] = "choose"
    temperature: float = 0.0
    advice_limit: int = 0

    def who(self) -> Who:
        if self.player in MICROSCOPE_SCRIPTS:
            return Who(self.player)
        return Who(spec=resolve(self.model.strip() or None, self.player, chosen_weights(self.quantization)))


@dataclass(frozen=True)
class Plan:
    first: Contender
    second: Contender
    world: str = "household"
    where: str = ""
    """Filters, as in "size=large kind=heat"."""
    tasks: int = 20
    max_steps: int = 30

    def __post_init__(self) -> None:
        require(2 <= self.tasks <= MOST_TASKS, f"The number of tasks must be from 2 to {MOST_TASKS}.")

    def filters(self) -> dict[str, str]:
        return parse_filters(self.where.split())


@dataclass(frozen=True)
class Compared:
    plan: Plan
    split: str
    sides: tuple[Side, ...]
    success: Estimate
    total_score: Estimate
    differing: int
    pairs: list[tuple[int, ...]]
    """The stored episodes of the tasks with the largest differences."""


def start_comparison(microscope_jobs: MicroscopeJobs, key: str, plan: Plan) -> None:
    workspace, contenders = microscope_jobs.workspace, (plan.first, plan.second)
    setup = workspace.allowed.setup(Setup(plan.world, data=workspace.data(plan.world, ""), where=plan.filters()))
    for contender in contenders:
        workspace.allowed.model(
            contender.model.strip(), None if contender.player in MICROSCOPE_SCRIPTS else contender.player
        )
    whos = [contender.who() for contender in contenders]

    def agent(contender: Contender, who: Who) -> Agent:
        settings = replace(
            usual_settings(who.spec),
            mode=contender.mode,
            temperature=contender.temperature,
            max_steps=plan.max_steps,
            advice_limit=contender.advice_limit,
            advice_cost=usual_cost(plan.world),
        )
        return Agent(
            who.load(microscope_jobs.models), settings, embedder=workspace.embedder if contender.advice_limit else None
        )

    def work(progress: Progress) -> Compared:
        source = task_source(setup.world, setup.data, setup.where)
        tasks = pick_tasks(source, source.default_split, 0, plan.tasks)
        first, second = map(agent, contenders, whos)
        found = compare(source, tasks, first, second, progress=progress)
        kept = [
            (
                replace(setup, task=episode.task.id, player=who.player),
                episode,
                Origin("comparison", f"side {name} of a comparison", player=who.script),
            )
            for pair in found.differing[:_KEPT_PAIRS]
            for episode, who, name in zip(pair, whos, "AB", strict=True)
        ]
        ids = workspace.episodes.add_all(kept)
        pairs: list[tuple[int, ...]] = list(zip(ids[::2], ids[1::2], strict=True))
        sides, differing = (found.first, found.second), len(found.differing)
        return Compared(plan, source.default_split, sides, found.success, found.total_score, differing, pairs)

    workspace.experiments.start(key, work)

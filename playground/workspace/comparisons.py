"""A comparison of two agents in the app. The episodes on which they differ go into the library."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agents.errors import require
from agents.evaluation.intervals import Estimate
from agents.microscope.comparison import Side, compare
from agents.microscope.reruns import Progress
from agents.specs import AgentSpec, TaskSpec
from playground.workspace.episodes import Origin
from playground.workspace.microscope_jobs import MicroscopeJobs
from playground.workspace.setup import Setup

COMPARISON = "comparison"
MOST_TASKS = 2000
_KEPT_PAIRS = 50


@dataclass(frozen=True)
class Compared:
    tasks: TaskSpec
    limit: int
    agents: tuple[AgentSpec, ...]
    sides: tuple[Side, ...]
    success: Estimate
    total_score: Estimate
    differing: int
    pairs: list[tuple[int, ...]]
    """The stored episodes of the tasks with the largest differences."""


def comparison_key(name: str) -> str:
    return f"{COMPARISON}/{name}"


def start_comparison(jobs: MicroscopeJobs, key: str, tasks: TaskSpec, limit: int, agents: Sequence[AgentSpec]) -> None:
    require(2 <= limit <= MOST_TASKS, f"The number of tasks must be from 2 to {MOST_TASKS}.")
    workspace = jobs.workspace
    workspace.allowed.worlds([tasks.world])
    setups = [workspace.allowed.setup(Setup(workspace.datasets.with_data(tasks), agent)) for agent in agents]
    for setup in setups:
        setup.settings()  # A mistake should show before the work starts.

    def work(progress: Progress) -> Compared:
        source = setups[0].tasks.source()
        first, second = (agent.load(tasks, jobs.loaded, workspace.embedder) for agent in agents)
        found = compare(source, tasks.pick(source, limit), first, second, progress=progress)
        kept = [
            (replace(setup, task=episode.task.id), episode, Origin("comparison", f"side {name} of a comparison"))
            for pair in found.differing[:_KEPT_PAIRS]
            for episode, setup, name in zip(pair, setups, "AB", strict=True)
        ]
        ids = workspace.episodes.add_all(kept)
        return Compared(
            replace(tasks, split=tasks.split or source.default_split),
            limit,
            tuple(agents),
            (found.first, found.second),
            found.success,
            found.total_score,
            len(found.differing),
            list(zip(ids[::2], ids[1::2], strict=True)),
        )

    workspace.experiments.start(key, work)

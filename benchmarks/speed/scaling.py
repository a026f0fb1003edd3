"""Time and memory at ten times the usual work."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil
import torch

from agents.models.devices import peak_memory
from benchmarks.speed.app import step_seconds
from benchmarks.speed.iterations import household_settings, run_iterations
from benchmarks.speed.measuring import apart, timed
from playground.workspace import Workspace
from playground.workspace.models import Models
from playground.workspace.session import Sessions


def _iteration(changes: list[str]) -> tuple[float, ...]:
    (found,) = run_iterations(household_settings(*changes), 1)
    steps = sum(len(episode.steps) for group in found.groups for episode in group)
    return steps, found.trained_tokens, found.seconds, peak_memory(torch.device("cpu")) / 1e9


def _growth(usual: list[str], larger: list[str]) -> str:
    pairs = zip(
        ("steps", "tokens", "seconds", "peak GB"), apart(_iteration, usual), apart(_iteration, larger), strict=True
    )
    return ", ".join(f"{name} {small:.4g} to {large:.4g} ({large / small:.1f} times)" for name, small, large in pairs)


def longer_episodes(*changes: str) -> Iterator[str]:
    """The untuned model does not win, so its episodes last to the limit."""
    endless = ["adapter=none", "spare_steps=null", "tasks=2", "where.kind=two", *changes]
    yield _growth([*endless, "agent.max_steps=10"], [*endless, "agent.max_steps=100"])


def longer_bounded() -> Iterator[str]:
    return longer_episodes("agent.max_context=512")


def more_groups() -> Iterator[str]:
    yield _growth(["tasks=8"], ["tasks=80"])


def _with_stored(count: int) -> tuple[float, ...]:
    with tempfile.TemporaryDirectory() as home:
        workspace = Workspace(Path(home))
        sessions, episodes = Sessions(workspace, Models(workspace.jobs.busy)), workspace.episodes
        step_seconds(sessions, 3)
        stored = episodes.get(1)
        for _ in range(count):
            episodes.add(stored.setup, stored.episode, "other")
        opening = median(
            timed(lambda: (episodes.requests(), episodes.get(episodes.latest("tab") or 0))) for _ in range(50)
        )
        return 1000 * median(step_seconds(sessions, 3)), 1000 * opening, psutil.Process().memory_info().rss / 1e9


def stored_episodes() -> Iterator[str]:
    names = ("a step, ms", "reopening, ms", "resident GB")
    pairs = zip(names, apart(_with_stored, 1000), apart(_with_stored, 10_000), strict=True)
    yield "1,000 to 10,000: " + "; ".join(f"{name} {small:.3g} to {large:.3g}" for name, small, large in pairs)

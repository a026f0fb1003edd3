"""The plain path, which any architecture can take, against the packed one, on the default model."""

import os
from collections.abc import Callable, Iterator
from unittest import mock

from agents.models.loading import BACKEND_VARIABLE
from benchmarks.speed.iterations import household_settings, run_iterations
from benchmarks.speed.measuring import against, apart
from benchmarks.speed.sampling import timed_steps


def _iterations() -> list[float]:
    return [each.seconds for each in run_iterations(household_settings("tasks=2", "device=cpu"), 3)]


def _steps() -> list[float]:
    return [seconds for seconds, _ in timed_steps()]


def _on_plain(work: Callable[[], list[float]]) -> list[float]:
    with mock.patch.dict(os.environ, {BACKEND_VARIABLE: "plain"}):
        return work()


def plain_path() -> Iterator[str]:
    for name, work in (("A step", _steps), ("An iteration", _iterations)):
        yield f"{name}: {against(apart(work), {'the plain path': apart(_on_plain, work)})}"

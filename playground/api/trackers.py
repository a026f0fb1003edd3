"""Callbacks that send a run's metrics to an experiment tracker. Each tracker is an optional package."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from agents.errors import UserError
from agents.training.card import public_settings
from agents.training.exports import scalars
from playground.api.runs import Row, TrainingRun

Logging = contextlib.AbstractContextManager[Callable[[Row], None]]


def log_to_trackio(run: TrainingRun, project: str = "agile-playground", **options: Any) -> Logging:
    """A context that gives a callback for `run.wait`. `options` go to `trackio.init`."""
    return _logging("trackio", run, {"project": project, **options})


def log_to_wandb(run: TrainingRun, project: str = "agile-playground", **options: Any) -> Logging:
    """A context that gives a callback for `run.wait`. `options` go to `wandb.init`."""
    return _logging("wandb", run, {"project": project, **options})


@contextlib.contextmanager
def _logging(package: str, run: TrainingRun, options: dict[str, Any]) -> Iterator[Callable[[Row], None]]:
    try:
        tracker = importlib.import_module(package)
    except ImportError as error:
        raise UserError(f"This needs {package}. Install it into the app's environment with pip.") from error
    tracked = tracker.init(**{"name": run.name, "config": asdict(public_settings(run.settings))} | options)

    def log(row: Row) -> None:
        numbers = {name: value for name, value in scalars(row).items() if not isinstance(value, str)}
        tracked.log(numbers, step=row["iteration"])

    try:
        yield log
    finally:
        tracked.finish()

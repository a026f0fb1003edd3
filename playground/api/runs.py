"""Starts, follows and loads training runs. Each is a process of its own, whose folder is all that is read here."""

import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from agents.episode import Episode
from agents.errors import UserError, require
from agents.evaluation.scores import Summary
from agents.training.no_learning import no_learning
from agents.training.presets import load_settings, quick_preset
from agents.training.run import Run, State
from playground.workspace import Workspace, home_folder
from playground.workspace.jobs import launch_run

Row = dict[str, Any]
_POLL_SECONDS = 0.3


class TrainingRun:
    """A run, whether it is going or has ended. Every member reads its folder anew."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.name, self.folder, self.settings = run.name, run.folder, run.settings

    def __repr__(self) -> str:
        if unchanged := no_learning(self._run):
            return f"<TrainingRun {self.name}: {self.state}. {unchanged}>"
        return f"<TrainingRun {self.name}: {self.state}>"

    @property
    def state(self) -> State:
        return self._run.status().state

    @property
    def metrics(self) -> list[Row]:
        """A row for each finished iteration."""
        return self._run.metrics()

    @property
    def before(self) -> Summary | None:
        """The held-out evaluation before training, once it has been played."""
        return self._run.evaluation("before")

    @property
    def after(self) -> Summary | None:
        return self._run.evaluation("after")

    @property
    def learnt_nothing(self) -> str | None:
        """The reason, if no iteration of LOOP has changed the weights so far. Otherwise None."""
        unchanged = no_learning(self._run)
        return str(unchanged) if unchanged else None

    @property
    def adapter(self) -> Path | None:
        """The folder of the newest adapter."""
        return self._run.adapter()

    @property
    def best_adapter(self) -> Path | None:
        """That of the best in the evaluations during training."""
        return self._run.best_adapter()

    def rollouts(self, iteration: int) -> list[list[Episode]]:
        """The episodes of an iteration of LOOP, counted from 1, by group."""
        require(
            self._run.file("rollouts", iteration).exists(), f"{self.name} has no rollouts of iteration {iteration}."
        )
        return self._run.rollouts(iteration)

    def follow(self) -> Iterator[Row]:
        """Each iteration's metrics, from the first, as they come. It ends when the run does.

        Raises:
            UserError: With the cause, if the run has crashed.
        """
        seen = 0
        while True:
            status = self._run.status()  # Read first, so that no last row is missed.
            for row in self.metrics:
                if row["iteration"] > seen:
                    seen = row["iteration"]
                    yield row
            if status.state == "crashed":
                raise UserError(f"The run {self.name} crashed. {status.detail}")
            if not status.active:
                return
            time.sleep(_POLL_SECONDS)

    def wait(self, *callbacks: Callable[[Row], object]) -> Self:
        """Follow the run to its end, and call each callback with each row."""
        for row in self.follow():
            for callback in callbacks:
                callback(row)
        return self

    def stop(self) -> Self:
        """Stop it, if it is going, and wait until it has. The last whole iteration is kept."""
        if self._run.status().active:
            self._run.request_stop()
            self.wait()
        return self

    def resume(self) -> Self:
        """Go on with a stopped or crashed run, and return at once."""
        self._run.reopen()
        launch_run(self._run)
        return self


def start_run(
    preset: str | None = None, settings: Mapping[str, object] | None = None, *, home: Path | str | None = None
) -> TrainingRun:
    """Start a run, and return at once. It goes on if this program ends, and shows in the app, under Runs.

    Args:
        preset: A preset of LOOP or of imitation. Default: cpu-quick, or gpu-quick with a GPU.
        settings: Changes to it, by the names that `--set` takes, as in `{"loop.rollouts": 4}`.
        home: The workspace. Default: the app's.
    """
    require(isinstance(preset, str | None), "The first argument is a preset's name. Give changes as settings={...}.")
    require(isinstance(settings, Mapping | None), f"settings must be a dict, as in {{'seed': 1}}, not {settings!r}.")
    for name, value in (settings or {}).items():
        require(not callable(value), f"A run is another process, so name {name} as text, as in 'mine.py:rule'.")
    chosen = load_settings(preset or quick_preset(), changes=settings)
    launch_run(run := Workspace(Path(home) if home else None).jobs.create(chosen))
    return TrainingRun(run)


def load_run(run: Path | str, *, home: Path | str | None = None) -> TrainingRun:
    """A run, by its folder or by its name in the workspace `home`."""
    if ((folder := Path(run).expanduser()) / "settings.json").is_file():
        return TrainingRun(Run(folder.resolve()))
    workspace = home_folder(Path(home) if home else None)
    require(workspace.is_dir(), f"{run} is not a run's folder, and there is no workspace {workspace}.")
    return TrainingRun(Workspace(workspace).jobs.get(str(run)))

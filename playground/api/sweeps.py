"""Starts, follows and loads sweeps."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from agents.errors import UserError, require
from agents.sweeps import exports, tables
from agents.sweeps.plan import plan_variants
from agents.sweeps.results import Axis, Measure, Results, summarise
from agents.sweeps.sweep import Sweep
from agents.training.presets import load_settings, quick_preset
from agents.training.run import State
from playground.api.runs import TrainingRun
from playground.workspace import Workspace
from playground.workspace.sweeps import launch_sweep

_POLL_SECONDS = 0.5


class TrainingSweep:
    """A sweep, whether it is going or has ended. Printed, it is its table."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self.name = sweep, sweep.name

    def __str__(self) -> str:
        return tables.as_text(self.results())

    @property
    def state(self) -> State:
        return self._sweep.state()

    @property
    def runs(self) -> dict[str, list[TrainingRun]]:
        """By the name of their variant."""
        return {
            variant.name: [TrainingRun(run) for run in map(self._sweep.run, variant.members) if run]
            for variant in self._sweep.record.variants
        }

    def results(self, baseline: str | None = None, measure: Measure = "success", against: Axis = "rollouts") -> Results:
        """Of the runs that have finished."""
        return summarise(self._sweep, baseline, measure, against)

    def export(
        self,
        file: Path | str,
        baseline: str | None = None,
        measure: Measure = "success",
        against: Axis = "rollouts",
        *,
        by_seed: bool = False,
    ) -> Path:
        """Write the table as .csv, .md or .tex, or the curves as .pdf, .svg or .png.

        With `by_seed`, the table is a CSV that has a row for each run.
        """
        return exports.export(self.results(baseline, measure, against), Path(file).expanduser(), by_seed)

    def label(self, *labels: str) -> Self:
        """Name the variants for tables and figures: one label for each, in order."""
        self._sweep.relabel(labels)
        return self

    def wait(self) -> Self:
        """Wait for its end. If a run has crashed, that raises a UserError with the cause."""
        while self._sweep.active():
            time.sleep(_POLL_SECONDS)
        if self.state == "crashed":
            raise UserError(f"The sweep {self.name} crashed. {' '.join(self._sweep.problems())}")
        return self

    def stop(self) -> Self:
        if self._sweep.active():
            self._sweep.request_stop()
            self.wait()
        return self

    def resume(self, seeds: int | None = None) -> Self:
        """Go on with a stopped sweep. With `seeds`, each variant first gets more runs, up to that many."""
        if seeds is not None:
            Workspace(self._sweep.runs_folder.parent).sweeps.add_seeds(self._sweep, seeds)
        launch_sweep(self._sweep)
        return self


def start_sweep(
    preset: str | None = None,
    vary: Mapping[str, Sequence[object]] | None = None,
    seeds: int = 3,
    settings: Mapping[str, object] | None = None,
    *,
    at_once: int = 0,
    home: Path | str | None = None,
) -> TrainingSweep:
    """Start a sweep, and return at once. It goes on if this program ends.

    Args:
        vary: The values of each varied setting, as in `{"credit": ["loop", "loop+efca"]}`. The first is the baseline.
        seeds: How many each variant is trained with.
        settings: Changes to the preset, for all runs.
        at_once: Runs side by side. Default: one for each GPU, or else for each core.
    """
    for name, values in (vary or {}).items():
        require(isinstance(values, list | tuple | range), f"Give the values of {name} as a list, not {values!r}.")
    variants = plan_variants(
        lambda changes: load_settings(preset or quick_preset(), changes={**(settings or {}), **changes}),
        vary or {},
        seeds,
    )
    launch_sweep(sweep := Workspace(Path(home) if home else None).sweeps.create(variants, None, at_once))
    return TrainingSweep(sweep)


def load_sweep(name: str, *, home: Path | str | None = None) -> TrainingSweep:
    return TrainingSweep(Workspace(Path(home) if home else None).sweeps.get(name))

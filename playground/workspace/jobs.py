"""The workspace's training runs, and the processes that carry them out."""

import itertools
import os
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from agents.errors import UserError, unknown
from agents.training.run import Run
from agents.training.settings import Settings
from playground.workspace.datasets import Datasets


class Jobs:
    def __init__(self, folder: Path, datasets: Datasets) -> None:
        self._datasets = datasets
        folder.mkdir(exist_ok=True)
        self._folder = folder

    def runs(self) -> list[Run]:
        """Newest first."""
        return [Run(file.parent) for file in sorted(self._folder.glob("*/settings.json"), reverse=True)]

    def get(self, name: str) -> Run:
        runs = {run.name: run for run in self.runs()}
        if name not in runs:
            raise unknown("run", name, runs) if runs else UserError(f"There are no runs in {self._folder}.")
        return runs[name]

    def active(self) -> Run | None:
        return next((run for run in self.runs() if run.status().active), None)

    def create(self, settings: Settings) -> Run:
        if not settings.data and (folder := self._datasets.folder(settings.world)):
            settings = replace(settings, data=str(folder))
        with self._turn():
            self._refuse_if_busy()
            stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{settings.method}"
            names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
            return Run.create(
                next(self._folder / name for name in names if not (self._folder / name).exists()), settings
            )

    def reopen(self, run: Run) -> None:
        with self._turn():
            self._refuse_if_busy()
            run.reopen()

    def launch(self, run: Run) -> None:
        """Carry out a run in a process of its own, which outlives the app."""
        # Threads that spin while they wait make two PyTorch processes on the same cores ten times slower.
        environment = {"OMP_WAIT_POLICY": "passive"} | dict(os.environ)
        with run.log.open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "agents.training", str(run.folder)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
                creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
            )
        threading.Thread(target=process.wait, daemon=True).start()

    def _turn(self) -> FileLock:
        return FileLock(self._folder / "lock")

    def _refuse_if_busy(self) -> None:
        if run := self.active():
            raise UserError(f"The run {run.name} is still going. Stop it, or wait for it to finish.")

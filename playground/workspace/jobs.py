"""The workspace's training runs, and the processes that carry them out."""

import contextlib
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from agents.credit.plugins import source_file
from agents.errors import UserError, require, unknown
from agents.files import writing
from agents.registry import Kind
from agents.sweeps.sweep import sweeps_in
from agents.training.exports import export
from agents.training.launcher import ENVIRONMENT, start_trainer
from agents.training.names import run_name
from agents.training.new_run import validate
from agents.training.preflight import Preflight
from agents.training.process import device_lock
from agents.training.run import Run, active_runs, runs_in
from agents.training.settings import OWN_FILES, Settings
from agents.validation import parse
from playground.workspace.datasets import Datasets
from playground.workspace.recording import RECORDING, recording

_TRAINER = ("-m", "agents.training")


class Jobs:
    def __init__(self, folder: Path, datasets: Datasets) -> None:
        with contextlib.suppress(OSError):  # A read-only workspace can still be read.
            folder.mkdir(exist_ok=True)
        self._folder = folder
        self._datasets = datasets
        self._probing = False

    def runs(self) -> list[Run]:
        return runs_in(self._folder)

    def get(self, name: str) -> Run:
        if name == RECORDING:
            return recording()
        runs = {run.name: run for run in self.runs()}
        if found := next((run for run in runs.values() if run.folder.name == name), None):
            return found
        if name not in runs:
            raise unknown("run", name, runs) if runs else UserError(f"There are no runs in {self._folder}.")
        return runs[name]

    def active(self) -> list[Run]:
        return [run for run in self.runs() if run.status().active]

    def busy(self) -> bool:
        return self._probing or bool(active_runs(self._folder.parent))

    def create(self, settings: Settings) -> Run:
        """Make a run. One with the settings of a run that is still going is refused as a double click."""
        settings = validate(self._with_data(settings))
        sources = {kind: source_file(name, kind) for kind, name in settings.functions.items()}
        with self._turn():
            for run in self.active():
                if identity(run.settings, run.saved_functions()) == identity(settings, sources):
                    raise UserError(f"The run {run.name} has these settings, and is still going.")
            return Run.create(new_folder(self._folder, run_name(settings)), settings)

    def prepare(self, settings: Settings, detail: str) -> Run:
        """Make a run that a sweep will start. `detail` goes into its name."""
        with self._turn():
            run = Run.create(new_folder(self._folder, run_name(settings, detail)), self._with_data(settings))
            run.set_status("stopped", "Its sweep has not started it")
            return run

    def prepare_like(self, model: Run, seed: int) -> Run:
        """Make a run that a sweep will start, and that differs from `model` only in its seed."""
        about = re.sub(r"^\d+-\d+-|-seed\d+(-\d+)?$", "", model.folder.name)
        with self._turn():
            return model.with_seed(new_folder(self._folder, f"{about}-seed{seed}"), seed)

    def rename(self, run: Run, name: str) -> None:
        name = " ".join(name.split())
        fits = re.fullmatch(r"[^/\\]{1,80}", name) and name.isprintable()
        require(bool(fits), "A run's name has 1 to 80 characters, and no slash.")
        with self._turn():
            self._check_own(run)
            others = [each for each in self.runs() if each.folder != run.folder]
            taken = {RECORDING, *(each.name for each in others), *(each.folder.name for each in others)}
            require(name not in taken, f"Another run is called {name}.")
            run.rename(name)

    def delete(self, run: Run) -> None:
        """Delete a run and its adapters. Runs that began from those have copies, and a sweep keeps its figures."""
        with self._turn(), writing(run.folder):
            self._check_own(run)
            require(not run.status().active, f"The run {run.name} is still going. Stop it first.")
            for sweep in sweeps_in(self._folder.parent / "sweeps"):
                if sweep.has(run):
                    sweep.keep_results(run)
            (run.folder / "settings.json").unlink()  # From here on it is no run, even if the rest cannot be removed.
            shutil.rmtree(run.folder)

    def _check_own(self, run: Run) -> None:
        require(run.folder.parent == self._folder, f"{run.name} is not one of the workspace's own runs.")

    def reopen(self, run: Run) -> None:
        with self._turn():
            run.reopen()

    def probe(self, settings: Settings) -> Preflight:
        """Try a run briefly, in a process of its own, so that its memory is measured alone and is given back."""
        if settings.method != "loop":
            raise UserError("Imitation always has something to learn from. This check is for LOOP.")
        with tempfile.TemporaryDirectory() as scratch:
            run = Run.create(Path(scratch) / "probe", self._with_data(settings))
            try:
                held = device_lock(self._folder).acquire(timeout=0)
            except Timeout as error:
                raise UserError("A run or another check is using the device. Try again when it has ended.") from error
            with held:
                self._probing = True
                try:
                    printed = _apart(*_TRAINER, str(run.folder), "--probe")
                finally:
                    self._probing = False
        return parse(Preflight, json.loads(printed.splitlines()[-1]))

    def export(self, run: Run, kind: str, target: Path, best: bool) -> Path:
        """Export a run. A model is merged in a process of its own, so that it cannot take the app's memory."""
        if kind != "merged":
            return export(run, kind, target, best)
        _apart("-m", "playground", "export", kind, str(run.folder), str(target), *(["--best"] if best else []))
        return target

    def _with_data(self, settings: Settings) -> Settings:
        others = [replace(each, data=self._datasets.with_data(each.task_spec()).data) for each in settings.rehearse]
        return replace(settings, data=self._datasets.with_data(settings.task_spec()).data, rehearse=tuple(others))

    def _turn(self) -> FileLock:
        return FileLock(self._folder / "lock")


def new_folder(parent: Path, about: str) -> Path:
    """Return a path that does not exist yet. Its name begins with the time, so that names sort by age."""
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{about}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(parent / name for name in names if not (parent / name).exists())


def launch_run(run: Run) -> "subprocess.Popen[bytes]":
    """Carry out a run in a process of its own, which outlives the app and waits for its turn."""
    process = start_trainer(run, ["--launch"] if run.settings.processes > 1 else [], {})
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def _apart(*arguments: str) -> str:
    """Run Python with these arguments in a process of its own, and return what it prints."""
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=ENVIRONMENT | dict(os.environ)
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2].removeprefix("Error: ")
        raise UserError(cause if done.returncode > 0 else "Its process was killed, perhaps for lack of memory.")
    return done.stdout


def identity(settings: Settings, functions: Mapping[Kind, Path | None]) -> object:
    """Return what makes two runs the same. Files count by their contents, since each run has its own copies."""
    code = {kind: file.read_bytes() for kind, file in functions.items() if file}
    return settings.with_each(OWN_FILES, lambda file: Path(file).read_bytes()), code

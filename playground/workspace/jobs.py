"""The workspace's training runs, and the processes that carry them out."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from agents.credit.plugins import source_file
from agents.errors import UserError, unknown
from agents.files import writing
from agents.registry import Kind
from agents.training.exports import export
from agents.training.preflight import Preflight
from agents.training.process import device_lock
from agents.training.run import Run, runs_in, validate
from agents.training.settings import OWN_FILES, Settings
from agents.validation import parse
from playground.workspace.datasets import Datasets
from playground.workspace.recording import RECORDING, recording

_TRAINER = ("-m", "agents.training")
_NICENESS = 10
_ENVIRONMENT = {"PYTHONSAFEPATH": "1"}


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
        if name not in runs:
            raise unknown("run", name, runs) if runs else UserError(f"There are no runs in {self._folder}.")
        return runs[name]

    def active(self) -> list[Run]:
        return [run for run in self.runs() if run.status().active]

    def busy(self) -> bool:
        return self._probing or bool(self.active())

    def create(self, settings: Settings) -> Run:
        """A second run with the settings of one that is still going is refused: that is a double click."""
        settings = validate(self._with_data(settings))
        sources = {kind: source_file(name, kind) for kind, name in settings.functions.items()}
        with self._turn():
            for run in self.active():
                if _identity(run.settings, run.saved_functions()) == _identity(settings, sources):
                    raise UserError(f"The run {run.name} has these settings, and is still going.")
            stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{settings.method}"
            names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
            return Run.create(
                next(self._folder / name for name in names if not (self._folder / name).exists()), settings
            )

    def reopen(self, run: Run) -> None:
        with self._turn():
            run.reopen()

    def probe(self, settings: Settings) -> Preflight:
        """In a process of its own, so that its memory is measured alone and is given back."""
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
        """A model is merged in a process of its own, so that it cannot take the app's memory."""
        if kind != "merged":
            return export(run, kind, target, best)
        _apart("-m", "playground", "export", kind, str(run.folder), str(target), *(["--best"] if best else []))
        return target

    def _with_data(self, settings: Settings) -> Settings:
        others = [replace(each, data=self._datasets.with_data(each.task_spec()).data) for each in settings.rehearse]
        return replace(settings, data=self._datasets.with_data(settings.task_spec()).data, rehearse=tuple(others))

    def _turn(self) -> FileLock:
        return FileLock(self._folder / "lock")


def launch_run(run: Run) -> "subprocess.Popen[bytes]":
    """Carry out a run in a process of its own, which outlives the app and waits for its turn."""
    several = ["--launch"] if run.settings.processes > 1 else []
    if run.log.exists():  # So that an old error is not taken for the cause of a new crash.
        with writing(run.log), run.log.with_name("earlier-log.txt").open("ab") as earlier:
            earlier.write(run.log.read_bytes())
    with writing(run.log), run.log.open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, *_TRAINER, str(run.folder), *several],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=_ENVIRONMENT | dict(os.environ),
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    with contextlib.suppress(psutil.Error):  # A person who is stepping through an episode comes first.
        psutil.Process(process.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", _NICENESS))
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def _apart(*arguments: str) -> str:
    """What Python prints with these arguments."""
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=_ENVIRONMENT | dict(os.environ)
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2].removeprefix("Error: ")
        raise UserError(cause if done.returncode > 0 else "Its process was killed, perhaps for lack of memory.")
    return done.stdout


def _identity(settings: Settings, functions: Mapping[Kind, Path | None]) -> object:
    """With the contents of its files in place of their names, since each run has copies of its own."""
    code = {kind: file.read_bytes() for kind, file in functions.items() if file}
    return settings.with_each(OWN_FILES, lambda file: Path(file).read_bytes()), code

"""A sweep's folder. It names the sweep's runs, which lie with all others, and holds the starts that they share."""

import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from agents.errors import UserError, require
from agents.files import check_format, newest_first, read_json, write_atomically, writing
from agents.sweeps.plan import checked_labels
from agents.training.run import Run, State, Status, active_runs, runs_in
from agents.validation import parse

SWEEP_FORMAT = 1
SWEEP_FILE = "sweep.json"
_START_SECONDS = 30
_RESULT_FILES = ("status.json", "metrics.jsonl", "before.json", "after.json", "versions.json", "name", "settings.json")
"""A folder is a run once it has settings.json, so that is copied last."""


@dataclass(frozen=True)
class Member:
    """One run of a sweep."""

    folder: str
    seed: int
    start: int
    """The number of the start that it shares."""


@dataclass(frozen=True)
class StoredVariant:
    name: str
    changes: dict[str, Any]
    members: list[Member]


@dataclass(frozen=True)
class _Record:
    variants: list[StoredVariant]
    baseline: str
    at_once: int
    """How many runs train side by side. 0 is one for each GPU, or else for each core."""


class Sweep:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name
        self.runs_folder = folder.parent.parent / "runs"
        self.log, self._stop, self._launched = folder / "log.txt", folder / "stop", folder / "launched"
        self._queued = folder / "queued"
        if not (folder / SWEEP_FILE).is_file():
            raise UserError(f"{folder} is not a sweep: it has no {SWEEP_FILE}.")

    @classmethod
    def create(cls, folder: Path, variants: Sequence[StoredVariant], baseline: str, at_once: int) -> Self:
        """Make the folder of a sweep whose runs have been made."""
        with writing(folder):
            folder.mkdir(parents=True)
        _save(folder, _Record(list(variants), baseline, at_once))
        return cls(folder)

    def relabel(self, labels: Sequence[str]) -> None:
        """Give the variants these names, in their order."""
        record = self.record
        names = checked_labels(labels, len(record.variants))
        baseline = names[[variant.name for variant in record.variants].index(record.baseline)]
        variants = [replace(variant, name=name) for variant, name in zip(record.variants, names, strict=True)]
        self._replace_record(replace(record, variants=variants, baseline=baseline))

    def add_members(self, members: Sequence[Sequence[Member]]) -> None:
        """Take in runs that have been made. `members` has a list for each variant."""
        variants = []
        for variant, added in zip(self.record.variants, members, strict=True):
            variants.append(replace(variant, members=[*variant.members, *added]))
        self._replace_record(replace(self.record, variants=variants))

    def _replace_record(self, record: _Record) -> None:
        _save(self.folder, record)
        del self.record  # It is read again when it is next needed.

    @cached_property
    def record(self) -> _Record:
        stored = read_json(self.folder / SWEEP_FILE)
        check_format(stored.pop("format", None), SWEEP_FORMAT, self.folder)
        return parse(_Record, stored)

    def run(self, member: Member) -> Run | None:
        """None if it has been deleted."""
        folder = self.runs_folder / member.folder
        return Run(folder) if (folder / "settings.json").is_file() else None

    def recorded_run(self, member: Member) -> Run | None:
        """Return the run, or else what `keep_results` kept of it. None if nothing is left."""
        if run := self.run(member):
            return run
        kept = self.folder / "deleted" / member.folder
        return Run(kept) if (kept / "settings.json").is_file() else None

    def has(self, run: Run) -> bool:
        """Return whether the run is one of this sweep's. A sweep that cannot be read has none."""
        try:
            return any(member.folder == run.folder.name for member in self.members())
        except UserError:
            return False

    def keep_results(self, run: Run) -> None:
        """Copy the figures of a run that is about to be deleted, so that the sweep's results stay as they are."""
        kept = self.folder / "deleted" / run.folder.name
        with writing(kept):
            kept.mkdir(parents=True, exist_ok=True)
            for name in _RESULT_FILES:
                if (run.folder / name).exists():
                    shutil.copyfile(run.folder / name, kept / name)

    def start(self, member: Member) -> Run:
        return Run(self.folder / "starts" / str(member.start))

    def members(self) -> list[Member]:
        """Seed by seed, so that a sweep which is stopped early has whole pairs."""
        return sorted((each for variant in self.record.variants for each in variant.members), key=lambda m: m.seed)

    def runs(self) -> list[tuple[Member, Run]]:
        """Return the runs that have not been deleted."""
        return [(member, run) for member in self.members() if (run := self.run(member))]

    def recorded_runs(self) -> list[tuple[Member, Run]]:
        """Return the runs that the results are read from, which include deleted ones."""
        return [(member, run) for member in self.members() if (run := self.recorded_run(member))]

    def count_finished(self) -> int:
        return sum(bool(run.evaluation("after")) for _, run in self.recorded_runs())

    def lock(self) -> FileLock:
        """Held by the process that starts its runs."""
        return FileLock(self.folder / "lock")

    def state(self) -> State:
        going = self._is_locked() or (
            self._launched.exists() and time.time() < self._launched.stat().st_mtime + _START_SECONDS
        )
        states = {run.status().state for run in self._runs_and_starts()}
        if states & {"starting", "running"} or (going and not self._queued.exists()):
            return "running"
        if going or "queued" in states:
            return "queued"
        if all(run.status().state == "finished" for _, run in self.runs()):
            return "finished"
        return "crashed" if self.problems() else "stopped"

    def active(self) -> bool:
        """Return whether it is queued or running."""
        return Status(self.state()).active

    def _runs_and_starts(self) -> list[Run]:
        return [*runs_in(self.folder / "starts"), *(run for _, run in self.runs())]

    def _is_locked(self) -> bool:
        try:
            with FileLock(self.folder / "lock-readers"), self.lock().acquire(timeout=0):
                return False
        except Timeout:
            return True
        except OSError:  # The folder is read-only.
            return False

    def problems(self) -> list[str]:
        """Why runs have crashed, each cause once."""
        statuses = [run.status() for run in self._runs_and_starts()]
        return list(dict.fromkeys(status.detail for status in statuses if status.state == "crashed"))

    def reopen(self) -> None:
        """Get it ready to be started. It counts as active from now on."""
        require(not self.active(), f"The sweep {self.name} is still going.")
        require(self.state() != "finished", f"The sweep {self.name} is finished.")
        with writing(self.folder):
            self._stop.unlink(missing_ok=True)
            self.note_queued(bool(active_runs(self.runs_folder.parent)))
            self._launched.touch()

    def note_started(self) -> None:
        self._launched.unlink(missing_ok=True)

    def note_queued(self, queued: bool) -> None:
        """Record whether it is waiting for its turn at the device."""
        if queued:
            self._queued.touch()
        else:
            self._queued.unlink(missing_ok=True)

    def signal_stop(self) -> None:
        """The process that starts its runs passes this on. It takes no lock, so a signal's handler may call it."""
        with writing(self._stop):
            self._stop.touch()

    def request_stop(self) -> None:
        """Also of runs that have outlived that process."""
        self.signal_stop()
        for run in self._runs_and_starts():
            if run.status().active:
                run.request_stop()

    def stop_requested(self) -> bool:
        return self._stop.exists()


def _save(folder: Path, record: _Record) -> None:
    """Write a sweep's record, and make the starts that it lacks. Each is a copy of the first run that has it."""
    with writing(folder):
        for variant in record.variants:
            for member in variant.members:
                start = folder / "starts" / str(member.start)
                if not start.exists():
                    shutil.copytree(folder.parent.parent / "runs" / member.folder, start)
        stored = {"format": SWEEP_FORMAT} | asdict(record)
        write_atomically(folder / SWEEP_FILE, json.dumps(stored, indent=2, default=str))


def sweeps_in(folder: Path) -> list[Sweep]:
    """Return the sweeps of a folder, newest first."""
    return [Sweep(each) for each in newest_first(folder, SWEEP_FILE)]

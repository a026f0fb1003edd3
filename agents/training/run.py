"""A run's folder, which is the whole truth about it. The trainer writes it; the app reads it and asks for a stop."""

import itertools
import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock, Timeout

from agents.episode import Episode
from agents.errors import UserError
from agents.evaluation.scores import Summary
from agents.files import check_format, newest_first, read_json, write_atomically, writing
from agents.moved import with_moved_paths, workspace_of
from agents.registry import Kind
from agents.tables.records import read_records
from agents.training.new_run import FIRST_ADAPTER, copy_files, validate
from agents.training.settings import OWN_FILES, Settings
from agents.validation import parse

RUN_FORMAT = 3
State = Literal["starting", "queued", "running", "finished", "stopped", "crashed"]
Moment = Literal["before", "warmed", "start", "after"]
"""When an evaluation was made. A run has `before` and `after` training.

The start that a sweep's runs share has `before`, then `warmed` for the test tasks after any warm start, and `start`
for the validation tasks.
"""
_START_SECONDS = 60
_RESERVE_BYTES = 64 * 1024
_EXCEPTION_LINE = re.compile(r"(\[rank\d+\]: )?[\w.]*(Error|Exception)\b")


class StopRequested(Exception):
    """Raised in the trainer when the user has asked the run to stop."""


@dataclass(frozen=True)
class GroupRecord:
    """The numbers that an update used for the rollouts of one task. Each list has an item for each rollout."""

    task: str
    goal: str
    scores: list[float]
    returns: list[float]
    baselines: list[float]
    advantages: list[list[float]]
    actions: list[list[str]]
    ratios: list[list[float]]
    """The ratio of each chosen token, in the last optimiser step that used the rollout. Empty if none did."""
    training_scores: list[float] | None = None
    """The total scores by the run's own reward function, or None if it has none."""
    tree_values: list[list[float]] = field(default_factory=list)
    """With measured credit, the value of each step."""


@dataclass(frozen=True)
class Status:
    """A run's state, with a few words of detail and the time at which it was written."""

    state: State
    detail: str = ""
    time: float = 0.0

    @property
    def active(self) -> bool:
        return self.state in ("starting", "queued", "running")


class Run:
    """Reads and writes the files of one run. docs/architecture.md lists the main ones."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoints = folder / "checkpoints"
        self.adapters = folder / "adapters"
        self.log = folder / "log.txt"
        self._reserve = folder / "reserve"
        self._stop = folder / "stop"
        self._metrics = folder / "metrics.jsonl"
        if not (folder / "settings.json").is_file():
            raise UserError(f"{folder} is not a run: it has no settings.json.")

    @classmethod
    def create(cls, folder: Path, settings: Settings) -> Self:
        """Make a new run's folder. It gets copies of the files that the settings name, so edits cannot reach it."""
        settings = validate(settings)
        with writing(folder):
            folder.mkdir(parents=True)
            try:
                record = {"format": RUN_FORMAT, "settings": asdict(copy_files(folder, settings))}
                _write_status(folder, "starting")
                write_atomically(folder / "settings.json", json.dumps(record, indent=2))
            except OSError:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        return cls(folder)

    def with_seed(self, folder: Path, seed: int) -> Self:
        """Make a run that has not begun, and that has this one's settings, copies of files and model, but this seed."""
        record = self._checked_record()
        record["settings"]["seed"] = seed
        with writing(folder):
            folder.mkdir(parents=True)
            if (self.folder / "files").exists():
                shutil.copytree(self.folder / "files", folder / "files")
            if (self.folder / "revision").exists():
                shutil.copyfile(self.folder / "revision", folder / "revision")
            _write_status(folder, "stopped", "It has not been started")
            write_atomically(folder / "settings.json", json.dumps(record, indent=2))
        return type(self)(folder)

    @property
    def name(self) -> str:
        """The name that the user gave the run, or else the name of its folder."""
        file = self.folder / "name"
        return file.read_text(encoding="utf-8") if file.is_file() else self.folder.name

    def rename(self, name: str) -> None:
        """Change the run's name. Its folder stays where it is, since episodes name the adapters in it."""
        with writing(self.folder):
            write_atomically(self.folder / "name", name)

    @cached_property
    def settings(self) -> Settings:
        record = self._checked_record()
        stored = parse(Settings, with_moved_paths(record.get("settings"), workspace_of(self.folder)))
        if record["format"] < 3:  # Such a run did not store the threshold with which it was evaluated.
            stored = stored.with_usual_threshold()
        return stored.with_each(OWN_FILES, self.folder.resolve().joinpath)

    def _checked_record(self) -> dict[str, Any]:
        """Return the contents of settings.json. Raise a UserError if a later release wrote it."""
        record = read_json(self.folder / "settings.json")
        check_format(record.get("format"), RUN_FORMAT, self.folder)
        return record

    def pinned_settings(self) -> Settings:
        """Return the settings with the run's own copy of its first adapter, and the base model's pinned commit.

        A run of format 1 has no copy of the starter. An adapter that it has written has the same shape, and the
        checkpoint then supplies the weights.
        """
        settings = self.settings
        adapter = self.folder / FIRST_ADAPTER
        if not adapter.exists() and settings.adapter != "none" and self.checkpoint():
            adapter = self.adapter() or adapter
        if adapter.exists():
            settings = replace(settings, adapter=str(adapter))
        revision = self.folder / "revision"
        if revision.exists():
            settings = replace(settings, revision=revision.read_text())
        return settings

    def saved_functions(self) -> dict[Kind, Path]:
        """Return the run's copies of the files of its own estimator and reward function, by kind."""
        copies = {}
        for kind in self.settings.functions:
            for file in self.folder.glob(f"files/{kind}/*.py"):
                copies[kind] = file
        return copies

    def pin_revision(self, revision: str) -> None:
        """Record the base model's commit, so that the run resumes with the same weights."""
        write_atomically(self.folder / "revision", revision)

    def versions(self) -> list[dict[str, str]]:
        """Return what the run has trained with. There are several records if it went on after something changed."""
        file = self.folder / "versions.json"
        return list(read_json(file)["versions"]) if file.exists() else []

    def record_versions(self, versions: dict[str, str]) -> None:
        earlier = self.versions()
        if versions not in earlier:
            write_atomically(self.folder / "versions.json", json.dumps({"versions": [*earlier, versions]}, indent=2))

    def lock(self) -> FileLock:
        """Return the lock that the trainer holds while it lives. The system releases it however the trainer dies."""
        return FileLock(self.folder / "lock")

    def status(self) -> Status:
        """Return the run's status. A run that says it is active, but has no live trainer, counts as crashed."""
        try:
            self._checked_record()  # Taking a lock would touch a later release's folder.
        except UserError as error:
            return Status("crashed", str(error))
        try:
            # Readers take turns, or one would mistake another for the trainer.
            with FileLock(self.folder / "lock-readers"), self.lock().acquire(timeout=0):
                status = self._written_status()
        except Timeout:  # The trainer is alive.
            return self._written_status()
        except OSError:  # The folder is read-only, so no trainer can be at work in it.
            status = self._written_status()

        if not status.active:
            return status
        if status.state != "starting":
            cause = f"The trainer was killed, perhaps for lack of memory, at “{status.detail}”."
        elif time.time() < status.time + _START_SECONDS:
            return status
        else:
            cause = "The trainer could not start."
        return Status("crashed", f"{cause} {self._logged_error()}".strip(), status.time)

    def _logged_error(self) -> str:
        """Return the first exception near the end of the log, and the log's path. Return "" if nothing was logged."""
        if not self.log.exists():
            return ""
        lines = self.log.read_text(errors="replace").splitlines()
        if not lines:
            return ""
        error = next((line for line in lines[-200:] if _EXCEPTION_LINE.match(line)), "")
        return f"{error} See {self.log}."

    def _written_status(self) -> Status:
        try:
            return parse(Status, read_json(self.folder / "status.json"))
        except UserError as error:  # One damaged run must not block the others.
            return Status("crashed", str(error))

    def set_status(self, state: State, detail: str = "") -> None:
        """Write the run's status.

        An active run keeps a reserve file, which it deletes at its end. So even on a full disk it can say why it ended.
        """
        if not Status(state).active:
            self._reserve.unlink(missing_ok=True)
        elif not self._reserve.exists():
            self._reserve.write_bytes(bytes(_RESERVE_BYTES))
        _write_status(self.folder, state, detail)

    def request_stop(self) -> None:
        with writing(self._stop):
            self._stop.touch()

    def stop_requested(self) -> bool:
        return self._stop.exists()

    def check_stop(self) -> None:
        """Raise StopRequested if the user has asked the run to stop."""
        if self.stop_requested():
            raise StopRequested

    def reopen(self) -> None:
        """Get a stopped or crashed run ready to go on."""
        self._checked_record()
        if self.status().active:
            raise UserError(f"The run {self.name} is still going.")
        with writing(self.folder):
            self._stop.unlink(missing_ok=True)
            self.set_status("starting")

    def metrics(self) -> list[dict[str, Any]]:
        """Return a row of metrics for each iteration. A last line that is still being written is left out."""
        self._checked_record()
        if not self._metrics.exists():
            return []
        complete_lines = self._metrics.read_bytes().split(b"\n")[:-1]
        rows = []
        for number, line in enumerate(complete_lines, 1):
            try:
                rows.append(json.loads(line))
            except ValueError as error:
                raise UserError(f"{self._metrics}, line {number}, is damaged. Delete that line.") from error
        return rows

    def add_metrics(self, row: dict[str, Any]) -> None:
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
            file.flush()
            os.fsync(file.fileno())

    def drop_metrics_after(self, iteration: int) -> None:
        """Drop the rows of later iterations, which a run that resumes from this one's checkpoint will play again."""
        rows = [row for row in self.metrics() if row["iteration"] <= iteration]
        write_atomically(self._metrics, "".join(json.dumps(row) + "\n" for row in rows))

    def save_iteration(self, iteration: int, episodes: Sequence[Episode], groups: Sequence[GroupRecord]) -> None:
        for kind, records in (("rollouts", episodes), ("groups", groups)):
            (self.folder / kind).mkdir(exist_ok=True)
            write_atomically(self.file(kind, iteration), _json_lines(records))

    def file(self, kind: str, iteration: int) -> Path:
        """Return the path of an iteration's "rollouts" or "groups" file."""
        return self.folder / kind / f"{iteration:05}.jsonl"

    def groups(self, iteration: int) -> list[GroupRecord]:
        return [parse(GroupRecord, record) for _, record in read_records(self.file("groups", iteration))]

    def rollouts(self, iteration: int) -> list[list[Episode]]:
        """Return the episodes of an iteration, as a list for each group."""
        episodes = self._episodes_in(self.file("rollouts", iteration))
        return [list(itertools.islice(episodes, len(group.scores))) for group in self.groups(iteration)]

    def evaluation(self, moment: Moment) -> Summary | None:
        """Return the result of an evaluation, or None if it has not been made."""
        file = self.folder / f"{moment}.json"
        return parse(Summary, read_json(file)) if file.exists() else None

    def save_evaluation(self, moment: Moment, summary: Summary, examples: Sequence[Episode]) -> None:
        write_atomically(self.folder / f"{moment}-episodes.jsonl", _json_lines(examples))
        write_atomically(self.folder / f"{moment}.json", json.dumps(asdict(summary), indent=2))

    def examples(self, moment: Moment) -> list[Episode]:
        """Return the first few episodes of an evaluation. A run of format 1 has none."""
        file = self.folder / f"{moment}-episodes.jsonl"
        if not file.exists() or file.stat().st_size == 0:
            return []
        return list(self._episodes_in(file))

    def _episodes_in(self, file: Path) -> Iterator[Episode]:
        home = workspace_of(self.folder)
        return (parse(Episode, with_moved_paths(record, home)) for _, record in read_records(file))

    def checkpoint(self) -> Path | None:
        """Return the folder of the newest checkpoint, or None if there is none yet."""
        return max(self.checkpoints.glob("[0-9]*"), default=None)

    def adapter(self) -> Path | None:
        """Return the folder of the newest adapter. One is written at the end, at each stop and at each new best."""
        return max(self.adapters.glob("[0-9]*"), default=None)

    def best_iteration(self) -> int | None:
        """Return the first iteration that has the highest total score in the evaluations during training."""
        rows = [row for row in self.metrics() if "held_out" in row]
        if not rows:
            return None
        best = max(rows, key=lambda row: row["held_out"]["total_score"])
        return int(best["iteration"])

    def best_adapter(self) -> Path | None:
        """Return the folder of the best iteration's adapter, or None if there is none."""
        iteration = self.best_iteration()
        if iteration is None:
            return None
        folder = self.adapters / f"{iteration:05}"
        return folder if folder.exists() else None


def runs_in(folder: Path) -> list[Run]:
    """Return the runs in a folder, newest first."""
    return [Run(each) for each in newest_first(folder, "settings.json")]


def active_runs(workspace: Path) -> list[Run]:
    """Return a workspace's runs that are starting, queued or training, including the shared starts of sweeps."""
    runs = runs_in(workspace / "runs")
    for folder in workspace.glob("sweeps/*/starts"):
        runs += runs_in(folder)
    return [run for run in runs if run.status().active]


def _json_lines(records: Sequence[Episode | GroupRecord]) -> str:
    return "".join(json.dumps(each, default=vars) + "\n" for each in records)  # `asdict` takes many times as long.


def _write_status(folder: Path, state: State, detail: str = "") -> None:
    write_atomically(folder / "status.json", json.dumps(asdict(Status(state, detail, time.time()))))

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

from agents.credit.plugins import source_file
from agents.episode import Episode
from agents.errors import UserError
from agents.evaluation.scores import Summary
from agents.files import check_format, read_json, write_atomically, writing
from agents.models.spec import ADAPTER_CONFIG, ADAPTER_NOTE, ADAPTER_WEIGHTS, adapter_folder
from agents.moved import with_moved_paths, workspace_of
from agents.registry import Kind, absolute_name
from agents.tables.records import read_records
from agents.training.credit import CreditRule
from agents.training.own_play import read_demonstrations
from agents.training.settings import OWN_FILES, Settings, WarmStart
from agents.validation import parse

RUN_FORMAT = 3
State = Literal["starting", "queued", "running", "finished", "stopped", "crashed"]
Moment = Literal["before", "warmed", "start", "after"]
"""Only a sweep's shared start has `warmed` and `start`: the test and the validation tasks, after any warm start."""
_FIRST_ADAPTER = "files/adapter"
_START_SECONDS = 60
_RESERVE_BYTES = 64 * 1024


class StopRequested(Exception):
    pass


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
    """Of each chosen token, in the last step that used the rollout. Empty if none did."""
    training_scores: list[float] | None = None
    """`scores` by the run's own reward function, if it has one."""
    tree_values: list[list[float]] = field(default_factory=list)
    """With measured credit, the value of each step."""


@dataclass(frozen=True)
class Status:
    state: State
    detail: str = ""
    time: float = 0.0

    @property
    def active(self) -> bool:
        return self.state in ("starting", "queued", "running")


def validate(settings: Settings) -> Settings:
    """Checked, and with nothing left that depends on the current directory."""
    spec, check = settings.weights(), settings.eval
    next(settings.task_spec().source().task_ids("train"))
    held_out = settings.task_spec(held_out=True).source()
    tested = next(held_out.task_ids(check.split))
    if check.every and next(held_out.task_ids(check.during_split)) == tested:
        raise UserError(
            f"eval.split and eval.during_split are the same tasks of {settings.world}, so the best adapter would be "
            "picked on those that it is tested on. Name another split, or set eval.every to 0."
        )
    settings = settings.with_each(("data", *OWN_FILES), lambda path: Path(path).expanduser().resolve())
    others = (
        replace(each, data=each.data and str(Path(each.data).expanduser().resolve())) for each in settings.rehearse
    )
    settings = replace(settings, rehearse=tuple(others)).with_function_names(absolute_name)
    for other in settings.rehearse:
        next(other.task_spec().source().task_ids("train"))
    CreditRule(settings)  # It loads the patterns, the estimator and the reward, so a mistake in one shows now.
    if settings.demonstrations:
        read_demonstrations(Path(settings.demonstrations))
    elif not (settings.tasks or settings.rehearse):
        raise UserError("With tasks = 0 there is nothing to imitate. Choose episodes of your own.")
    if spec.adapter and settings.ask_at_random is None and not settings.warm_start.always:
        settings = replace(settings, warm_start=WarmStart())
    return replace(settings, model=spec.model, adapter=spec.adapter or "none", world=absolute_name(settings.world))


class Run:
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
        """The files that the settings name are copied in, so that a change to them cannot reach the run."""
        settings = validate(settings)
        with writing(folder):
            folder.mkdir(parents=True)
            try:
                _fill(folder, settings)
            except OSError:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        return cls(folder)

    @property
    def name(self) -> str:
        """Its folder's, until it is renamed. The folder never moves, since episodes name the adapters in it."""
        file = self.folder / "name"
        return file.read_text(encoding="utf-8") if file.is_file() else self.folder.name

    def rename(self, name: str) -> None:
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
        record = read_json(self.folder / "settings.json")
        check_format(record.get("format"), RUN_FORMAT, self.folder)
        return record

    def pinned_settings(self) -> Settings:
        """With the run's own copy of its first adapter, and the commit of the base model that it began with.

        A run of format 1 has no copy of the starter. An adapter that it has written has the same shape, and the
        checkpoint then supplies the weights.
        """
        settings, adapter, revision = self.settings, self.folder / _FIRST_ADAPTER, self.folder / "revision"
        if not adapter.exists() and settings.adapter != "none" and any(self.checkpoints.glob("[0-9]*")):
            adapter = self.adapter() or adapter
        settings = replace(settings, adapter=str(adapter)) if adapter.exists() else settings
        return replace(settings, revision=revision.read_text()) if revision.exists() else settings

    def saved_functions(self) -> dict[Kind, Path]:
        """The run's copies of the files of its own estimator and reward function."""
        return {kind: file for kind in self.settings.functions for file in self.folder.glob(f"files/{kind}/*.py")}

    def pin_revision(self, revision: str) -> None:
        write_atomically(self.folder / "revision", revision)

    def lock(self) -> FileLock:
        """The trainer holds this while it lives, and the system releases it however the trainer dies."""
        return FileLock(self.folder / "lock")

    def status(self) -> Status:
        try:
            self._checked_record()  # Taking a lock would touch a later release's folder.
        except UserError as error:
            return Status("crashed", str(error))
        try:
            # Readers take turns, or one would mistake another for the trainer.
            with FileLock(self.folder / "lock-readers"), self.lock().acquire(timeout=0):
                status = self._written_status()
        except Timeout:
            return self._written_status()
        except OSError:  # The folder is read-only, so no trainer can be at work in it.
            status = self._written_status()
        if not status.active or (status.state == "starting" and time.time() < status.time + _START_SECONDS):
            return status
        cause = "The trainer could not start."
        if status.state != "starting":
            cause = f"The trainer was killed, perhaps for lack of memory, at “{status.detail}”."
        return Status("crashed", f"{cause} {self._last_error()}".strip(), status.time)

    def _last_error(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines()[-200:] if self.log.exists() else []
        error = next((line for line in lines if re.match(r"(\[rank\d+\]: )?[\w.]*(Error|Exception)\b", line)), "")
        return f"{error} See {self.log}." if lines else ""

    def _written_status(self) -> Status:
        try:
            return parse(Status, read_json(self.folder / "status.json"))
        except UserError as error:  # One damaged run must not block the others.
            return Status("crashed", str(error))

    def set_status(self, state: State, detail: str = "") -> None:
        """A live run keeps some room on the disk, which it gives up at its end, so that it can say why that came."""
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
        """A row for each iteration. A last line that is still being written is left out."""
        self._checked_record()
        rows: list[dict[str, Any]] = []
        try:
            for line in self._metrics.read_bytes().split(b"\n")[:-1] if self._metrics.exists() else ():
                rows.append(json.loads(line))
        except ValueError as error:
            raise UserError(f"{self._metrics}, line {len(rows) + 1}, is damaged. Delete that line.") from error
        return rows

    def add_metrics(self, row: dict[str, Any]) -> None:
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
            file.flush()
            os.fsync(file.fileno())

    def keep_metrics(self, iterations: int) -> None:
        """Drop the rows that are newer than the checkpoint from which a run resumes."""
        rows = [row for row in self.metrics() if row["iteration"] <= iterations]
        write_atomically(self._metrics, "".join(json.dumps(row) + "\n" for row in rows))

    def save_iteration(self, iteration: int, episodes: Sequence[Episode], groups: Sequence[GroupRecord]) -> None:
        for kind, records in (("rollouts", episodes), ("groups", groups)):
            (self.folder / kind).mkdir(exist_ok=True)
            write_atomically(self.file(kind, iteration), _json_lines(records))

    def file(self, kind: str, iteration: int) -> Path:
        return self.folder / kind / f"{iteration:05}.jsonl"

    def groups(self, iteration: int) -> list[GroupRecord]:
        return [parse(GroupRecord, record) for _, record in read_records(self.file("groups", iteration))]

    def rollouts(self, iteration: int) -> list[list[Episode]]:
        """By group."""
        episodes = self._episodes_in(self.file("rollouts", iteration))
        return [list(itertools.islice(episodes, len(group.scores))) for group in self.groups(iteration)]

    def evaluation(self, moment: Moment) -> Summary | None:
        file = self.folder / f"{moment}.json"
        return parse(Summary, read_json(file)) if file.exists() else None

    def save_evaluation(self, moment: Moment, summary: Summary, examples: Sequence[Episode]) -> None:
        write_atomically(self.folder / f"{moment}-episodes.jsonl", _json_lines(examples))
        write_atomically(self.folder / f"{moment}.json", json.dumps(asdict(summary), indent=2))

    def examples(self, moment: Moment) -> list[Episode]:
        """The first few episodes of an evaluation. A run of format 1 has none."""
        file = self.folder / f"{moment}-episodes.jsonl"
        return list(self._episodes_in(file)) if file.exists() and file.stat().st_size else []

    def _episodes_in(self, file: Path) -> Iterator[Episode]:
        home = workspace_of(self.folder)
        return (parse(Episode, with_moved_paths(record, home)) for _, record in read_records(file))

    def adapter(self) -> Path | None:
        """The newest adapter. One is written whenever the run ends, stops or does its best, and never changes."""
        return max(self.adapters.glob("[0-9]*"), default=None)

    def best_iteration(self) -> int | None:
        """The first that has the highest total score in the evaluations during training."""
        rows = [row for row in self.metrics() if "held_out" in row]
        return int(max(rows, key=lambda row: row["held_out"]["total_score"])["iteration"]) if rows else None

    def best_adapter(self) -> Path | None:
        folder = self.adapters / f"{self.best_iteration() or 0:05}"
        return folder if folder.exists() else None


def runs_in(folder: Path) -> list[Run]:
    """Newest first, if their names begin with their time."""
    return list(map(Run, sorted((file.parent for file in folder.glob("*/settings.json")), reverse=True)))


def active_runs(workspace: Path) -> list[Run]:
    """Those that are queued or training, with the shared starts of sweeps."""
    folders = (workspace / "runs", *workspace.glob("sweeps/*/starts"))
    return [run for folder in folders for run in runs_in(folder) if run.status().active]


def _json_lines(records: Sequence[Episode | GroupRecord]) -> str:
    return "".join(json.dumps(asdict(each)) + "\n" for each in records)


def _fill(folder: Path, settings: Settings) -> None:
    def keep(path: str) -> str:
        """By a name inside the folder, so that a run can be moved."""
        (folder / "files").mkdir(exist_ok=True)
        shutil.copyfile(path, folder / (name := f"files/{Path(path).name}"))
        return name

    if settings.adapter and settings.adapter != "none":
        (copy := folder / _FIRST_ADAPTER).mkdir(parents=True)
        for file in (
            adapter_folder(settings.adapter) / name for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS, ADAPTER_NOTE)
        ):
            if file.exists():
                shutil.copyfile(file, copy / file.name)
    for kind, name in settings.functions.items():
        if source := source_file(name, kind):
            (folder / "files" / kind).mkdir(parents=True)
            shutil.copyfile(source, folder / "files" / kind / source.name)
    record = {"format": RUN_FORMAT, "settings": asdict(settings.with_each(OWN_FILES, keep))}
    _write_status(folder, "starting")
    write_atomically(folder / "settings.json", json.dumps(record, indent=2))


def _write_status(folder: Path, state: State, detail: str = "") -> None:
    write_atomically(folder / "status.json", json.dumps(asdict(Status(state, detail, time.time()))))

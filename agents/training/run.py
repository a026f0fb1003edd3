"""A run's folder, which is the whole truth about it. The trainer writes it; the app reads it and asks for a stop."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock, Timeout

from agents.episode import Episode
from agents.errors import UserError
from agents.evaluation.scores import Summary
from agents.files import check_format, read_json, write_atomically
from agents.policy.spec import resolve
from agents.records import build
from agents.tables import read_records
from agents.training.settings import Settings
from agents.worlds import task_source
from agents.worlds.plugins.loading import pinned

RUN_FORMAT = 1
State = Literal["starting", "running", "finished", "stopped", "crashed"]
Moment = Literal["before", "after"]
_START_SECONDS = 30


@dataclass(frozen=True)
class Status:
    state: State
    detail: str = ""
    time: float = 0.0

    @property
    def active(self) -> bool:
        return self.state in ("starting", "running")


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.name
        self.checkpoints = folder / "checkpoints"
        self.adapters = folder / "adapters"
        self.log = folder / "log.txt"
        self._stop = folder / "stop"
        self._metrics = folder / "metrics.jsonl"
        if not (folder / "settings.json").is_file():
            raise UserError(f"{folder} is not a run: it has no settings.json.")

    @classmethod
    def create(cls, folder: Path, settings: Settings) -> Self:
        """Check the settings, and write them with nothing left that depends on the current directory."""
        spec = resolve(settings.model, settings.adapter)
        for held_out, split in ((False, "train"), (True, settings.eval.split)):
            next(task_source(settings.world, settings.data, settings.filters(held_out)).task_ids(split))
        data = settings.data and str(Path(settings.data).expanduser().resolve())
        settings = replace(settings, model=spec.model, adapter=spec.adapter or "none", data=data)
        settings = replace(settings, world=pinned(settings.world))
        folder.mkdir(parents=True)
        _write_status(folder, "starting")
        record = {"format": RUN_FORMAT, "settings": asdict(settings)}
        write_atomically(folder / "settings.json", json.dumps(record, indent=2))
        return cls(folder)

    @cached_property
    def settings(self) -> Settings:
        record = read_json(self.folder / "settings.json")
        check_format(record.get("format"), RUN_FORMAT, self.folder)
        return build(Settings, record.get("settings"))

    def lock(self) -> FileLock:
        """The trainer holds this while it lives, and the system releases it however the trainer dies."""
        return FileLock(self.folder / "lock")

    def status(self) -> Status:
        try:
            # Readers take turns, or one would mistake another for the trainer.
            with FileLock(self.folder / "lock-readers"), self.lock().acquire(timeout=0):
                status = self._written_status()
        except Timeout:
            return self._written_status()
        if status.state == "running" or (status.state == "starting" and time.time() > status.time + _START_SECONDS):
            return Status("crashed", f"The trainer was killed or could not start. See {self.log}.", status.time)
        return status

    def _written_status(self) -> Status:
        try:
            return build(Status, read_json(self.folder / "status.json"))
        except UserError as error:  # One damaged run must not block the others.
            return Status("crashed", str(error))

    def set_status(self, state: State, detail: str = "") -> None:
        _write_status(self.folder, state, detail)

    def request_stop(self) -> None:
        self._stop.touch()

    def stop_requested(self) -> bool:
        return self._stop.exists()

    def reopen(self) -> None:
        """Get a stopped or crashed run ready to go on."""
        if self.status().active:
            raise UserError(f"The run {self.name} is still going.")
        self._stop.unlink(missing_ok=True)
        self.set_status("starting")

    def metrics(self) -> list[dict[str, Any]]:
        """A row for each iteration. A last line that is still being written is left out."""
        text = self._metrics.read_text(encoding="utf-8") if self._metrics.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def add_metrics(self, row: dict[str, Any]) -> None:
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def keep_metrics(self, iterations: int) -> None:
        """Drop the rows that are newer than the checkpoint from which a run resumes."""
        rows = [row for row in self.metrics() if row["iteration"] <= iterations]
        write_atomically(self._metrics, "".join(json.dumps(row) + "\n" for row in rows))

    def save_rollouts(self, iteration: int, episodes: Sequence[Episode]) -> None:
        (self.folder / "rollouts").mkdir(exist_ok=True)
        lines = "".join(json.dumps(asdict(episode)) + "\n" for episode in episodes)
        write_atomically(self.folder / "rollouts" / f"{iteration:05}.jsonl", lines)

    def rollouts(self, iteration: int) -> list[Episode]:
        return [
            build(Episode, record) for _, record in read_records(self.folder / "rollouts" / f"{iteration:05}.jsonl")
        ]

    def evaluation(self, moment: Moment) -> Summary | None:
        file = self.folder / f"{moment}.json"
        return build(Summary, read_json(file)) if file.exists() else None

    def save_evaluation(self, moment: Moment, summary: Summary) -> None:
        write_atomically(self.folder / f"{moment}.json", json.dumps(asdict(summary), indent=2))

    def adapter(self) -> Path | None:
        """The newest adapter. One is written whenever the run finishes or is stopped, and is never changed."""
        return max(self.adapters.glob("[0-9]*"), default=None)


def _write_status(folder: Path, state: State, detail: str = "") -> None:
    write_atomically(folder / "status.json", json.dumps(asdict(Status(state, detail, time.time()))))

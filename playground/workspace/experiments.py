"""Work that runs behind the page, and what it found. Both go by a key, so a refresh finds them again."""

import json
import logging
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from agents.agile.players import Player, PlayerName
from agents.errors import UserError
from agents.microscope.reruns import Progress
from agents.waiting import Cancelled, wait_for, watched
from playground.workspace.episodes import EpisodeStore
from playground.workspace.models import Models

T = TypeVar("T")
_TELLING_SHARE = 0.03


@dataclass
class Job:
    share: float = 0.0
    running: bool = True
    cancelled: bool = False
    problem: str = ""
    started: float | None = None
    """When it first reported, which is after its model has loaded."""
    seconds: float = 0.0

    def stop_if_cancelled(self) -> None:
        if self.cancelled:
            raise Cancelled

    def report(self, share: float) -> None:
        self.stop_if_cancelled()
        self.started = self.started or time.monotonic()
        self.share, self.seconds = share, time.monotonic() - self.started

    @property
    def seconds_left(self) -> float | None:
        return self.seconds * (1 - self.share) / self.share if self.share > _TELLING_SHARE else None


class Experiments:
    def __init__(self, episodes: EpisodeStore) -> None:
        self._database, self._load = episodes.database, episodes.load
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()

    def start(self, key: str, work: Callable[[Progress], Any]) -> None:
        """`work` returns a dataclass, which replaces the key's earlier finding. Cancelled or failed, it leaves that."""
        with self._lock:
            if (job := self._jobs.get(key)) and job.running:
                return  # A double click.
            job = self._jobs[key] = Job()
        threading.Thread(target=self._carry_out, args=(key, job, work), daemon=True).start()

    def _carry_out(self, key: str, job: Job, work: Callable[[Progress], Any]) -> None:
        try:
            with watched(lambda what, seconds: job.stop_if_cancelled()):
                found = work(job.report)
            if found is not None:
                self.keep(key, found)
            job.cancelled = False
        except Cancelled:
            pass
        except UserError as error:
            job.problem = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("The experiment %s failed", key)
            job.problem = f"That failed: {error!r}"
        finally:
            job.running = False

    def job(self, key: str) -> Job | None:
        return self._jobs.get(key)

    def cancel(self, key: str) -> None:
        if (job := self._jobs.get(key)) and job.running:
            job.cancelled = True

    def keep(self, key: str, finding: Any) -> None:
        self._database.write("INSERT OR REPLACE INTO findings VALUES (?, ?)", (key, json.dumps(asdict(finding))))

    def finding(self, key: str, kind: type[T]) -> T | None:
        rows = self._database.read("SELECT value FROM findings WHERE key = ?", (key,))
        return self._load(kind, rows[0][0]) if rows else None

    def names(self, kind: str) -> list[str]:
        """What follows "KIND/" in the keys of the jobs that are running, and then of the findings. Newest first."""
        rows = self._database.read("SELECT key FROM findings WHERE key GLOB ? ORDER BY rowid DESC", (f"{kind}/*",))
        running = [key for key, job in reversed(self._jobs.copy().items()) if job.running]
        keys = dict.fromkeys([*running, *(key for (key,) in rows)])
        return [key.removeprefix(f"{kind}/") for key in keys if key.startswith(f"{kind}/")]


def wait_for_player(models: Models, name: PlayerName) -> Player:
    """Return the player once it has loaded. Cancelling the experiment ends the wait, and the loading goes on."""
    return wait_for(models.player(name).result, "the player")


def new_name() -> str:
    """For an experiment that stands beside the earlier ones of its kind, and replaces none."""
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"

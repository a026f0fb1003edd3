"""What a user has stored, in one folder: episodes, memory banks, benchmarks, uploaded questions and training runs."""

import hashlib
import os
import shutil
import threading
from pathlib import Path

import platformdirs
import regex

from agents.errors import UserError, require, unknown
from agents.files import writing
from agents.knowledge.documents import document_files
from agents.memory.bank import MemoryBank
from agents.models.embedder import Embedder, SentenceEmbedder
from agents.models.endpoint import check_url
from agents.moved import WORKSPACE_FILE
from playground.workspace.allowed_paths import AllowedPaths
from playground.workspace.datasets import Datasets
from playground.workspace.episodes import EpisodeStore
from playground.workspace.experiments import Experiments
from playground.workspace.jobs import Jobs
from playground.workspace.library import Library
from playground.workspace.patterns import PatternFiles
from playground.workspace.running_app import RunningApp
from playground.workspace.setup import DEFAULT_BANK
from playground.workspace.sweeps import Sweeps

_OPEN_BANKS = 4


def home_folder(home: Path | None) -> Path:
    return (home or platformdirs.user_data_path("agile-playground", appauthor=False)).expanduser().resolve()


def datasets_in(home: Path | None) -> Datasets:
    """Without making the workspace, which a command that only reads has no need of."""
    return Datasets(home_folder(home) / "data")


class Workspace:
    def __init__(self, home: Path | None = None, embedder: Embedder | None = None, chroma: str | None = None) -> None:
        """`chroma` is the URL of a Chroma server that holds the banks' indexes in place of the embedded store."""
        self.home = home_folder(home)
        self.datasets = datasets_in(home)
        self.uploads = self.home / "uploads"
        self.allowed = AllowedPaths()
        self.app = RunningApp(self.home)
        self.embedder = embedder or SentenceEmbedder()
        self._chroma = check_url(chroma) if chroma else None
        self._banks: dict[str, MemoryBank] = {}
        self._lock = threading.Lock()
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            self.episodes = EpisodeStore(self.home / WORKSPACE_FILE)
            self.library = Library(self.episodes)
            self.patterns = PatternFiles(self.home / "patterns")
            self.experiments = Experiments(self.episodes)
            self.jobs = Jobs(self.home / "runs", self.datasets)
            self.sweeps = Sweeps(self.home / "sweeps", self.jobs)
        except OSError as error:
            raise UserError(f"Cannot use {self.home} as the workspace: {error.strerror}.") from error

    def bank_names(self) -> list[str]:
        found = sorted(file.parent.name for file in (self.home / "memory").glob("*/entries.sqlite"))
        return list(dict.fromkeys([DEFAULT_BANK, *found]))

    def last_written_bank(self) -> str:
        files = (self.home / "memory").glob("*/entries.sqlite")
        return max(((file.stat().st_mtime, file.parent.name) for file in files), default=(0, DEFAULT_BANK))[1]

    def check_bank(self, name: str) -> None:
        if name not in self.bank_names():
            raise unknown("memory bank", name, self.bank_names())

    def bank(self, name: str = DEFAULT_BANK, create: bool = True) -> MemoryBank:
        if not regex.fullmatch(r"\w(?:[\w -]{0,62}\w)?", name):
            raise UserError(f"A memory bank's name is up to 64 letters, digits, spaces and hyphens, not {name!r}.")
        if not create:
            self.check_bank(name)
        with self._lock:
            bank = self._banks.pop(name, None) or MemoryBank(self.home / "memory" / name, self.embedder, self._chroma)
            self._banks[name] = bank
            for idle in list(self._banks.values())[:-_OPEN_BANKS]:
                idle.rest()
            return bank

    def delete_bank(self, name: str) -> None:
        """With all of its entries. It is refused while an answer that would go into it is awaited."""
        bank = self.bank(name, create=False)
        waiting = (self.episodes.get(request.episode) for request in self.episodes.requests())
        setups = (stored.setup for stored in waiting if not stored.origin)  # A fork writes to no bank.
        require(
            not any(setup.agent.memory and setup.bank == name for setup in setups),
            f"A request of the bank “{name}” is waiting. Answer or decline it in the Inbox first.",
        )
        with self._lock, writing(folder := self.home / "memory" / name):
            bank.forget_index()
            bank.rest()
            shutil.rmtree(folder)
            self._banks.pop(name, None)
        self.episodes.forget_bank(name)

    def keep_upload(self, path: Path) -> Path:
        """Copy a file or a folder's documents in, under a hash of the content, so that no edit breaks an episode."""
        path = Path(os.path.normpath(path.expanduser().absolute()))
        files = {file.relative_to(path.parent): file for file in (document_files(path) if path.is_dir() else [path])}
        try:
            digest = hashlib.sha256()
            for name, file in files.items():
                digest.update((os.fsencode(name) if path.is_dir() else b"") + file.read_bytes())
            folder = self.uploads / digest.hexdigest()[:16]
            for name, file in files.items():
                if not (copy := folder / name).exists():
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    Path(shutil.copyfile(file, copy.with_name(".partial"))).replace(copy)
        except OSError as error:
            raise UserError(f"Cannot copy {path.name} into the workspace: {error.strerror}.") from error
        return folder / path.name

    def check_not_in_use(self, episode: int) -> None:
        """Refuse a command's change to a game or a stream that the running app holds, since the app would undo it."""
        if not self.episodes.get(episode).setup.is_typed_question and self.app.is_running():
            raise UserError(f"Episode {episode} belongs to the app, which is running. Use its Inbox.")

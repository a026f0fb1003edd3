"""What a user has stored, in one folder: episodes, the memory bank and training runs."""

from pathlib import Path

import platformdirs

from agents.agile.index import Embedder, SentenceEmbedder
from agents.agile.memory import MemoryBank
from agents.errors import UserError
from playground.workspace.episodes import EpisodeStore
from playground.workspace.jobs import Jobs


class Workspace:
    def __init__(self, home: Path | None = None, embedder: Embedder | None = None) -> None:
        self.home = (home or platformdirs.user_data_path("agile-playground", appauthor=False)).expanduser().resolve()
        self.embedder = embedder or SentenceEmbedder()
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            self.episodes = EpisodeStore(self.home / "episodes.sqlite")
            self.memory = MemoryBank(self.home / "memory" / "default", self.embedder)
            self.jobs = Jobs(self.home / "runs")
        except OSError as error:
            raise UserError(f"Cannot use {self.home} as the workspace: {error.strerror}.") from error

"""Episodes played in the app. Each is saved after every change, so a refresh or a restart loses nothing."""

import json
import time
from dataclasses import asdict
from pathlib import Path

from agents.database import Database
from agents.episode import Episode
from agents.records import build
from playground.workspace.setup import Setup

_MIGRATIONS = (
    """CREATE TABLE episodes (
        id INTEGER PRIMARY KEY AUTOINCREMENT, tab TEXT NOT NULL, setup TEXT NOT NULL, episode TEXT NOT NULL,
        created REAL NOT NULL
    );
    CREATE INDEX episodes_by_tab ON episodes (tab);""",
)


class EpisodeStore:
    def __init__(self, file: Path) -> None:
        self._database = Database(file, _MIGRATIONS)

    def add(self, tab: str, setup: Setup, episode: Episode) -> int:
        return self._database.write(
            "INSERT INTO episodes (tab, setup, episode, created) VALUES (?, ?, ?, ?)",
            (tab, json.dumps(asdict(setup)), json.dumps(asdict(episode)), time.time()),
        )

    def update(self, id: int, episode: Episode) -> None:
        self._database.write("UPDATE episodes SET episode = ? WHERE id = ?", (json.dumps(asdict(episode)), id))

    def remove(self, id: int) -> None:
        self._database.write("DELETE FROM episodes WHERE id = ?", (id,))

    def latest(self, tab: str) -> tuple[int, Setup, Episode] | None:
        """The episode that a browser tab was last playing."""
        query = "SELECT id, setup, episode FROM episodes WHERE tab = ? ORDER BY id DESC LIMIT 1"
        for id, setup, episode in self._database.read(query, (tab,)):
            return id, build(Setup, json.loads(setup)), build(Episode, json.loads(episode))
        return None

"""A memory bank: advice and lessons in SQLite, found again through a vector index that can be rebuilt from them."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path

from agents.agile.index import Embedder, VectorIndex
from agents.database import Database
from agents.episode import Actor, Recalled, Task

RECALL_COUNT = 2
MIN_SIMILARITY = 0.3
_MIGRATIONS = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, task TEXT NOT NULL, question TEXT NOT NULL,
        answer TEXT NOT NULL, adviser TEXT NOT NULL, lesson TEXT, created REAL NOT NULL
    );
    CREATE INDEX entries_by_scope ON entries (scope, question);""",
)


def as_remembered(question: str, answer: str, lesson: str | None) -> str:
    """What the agent reads of an entry: its lesson, or failing that the advice itself."""
    return lesson or f"{question} {answer}"


@dataclass(frozen=True)
class Entry:
    id: int
    scope: str
    task: str
    question: str
    answer: str
    adviser: str
    lesson: str | None
    created: float


class MemoryBank:
    """Entries are embedded by their question: a lesson names a place, and would match tasks that deliver there."""

    def __init__(self, folder: Path, embedder: Embedder) -> None:
        self._database = Database(folder / "entries.sqlite", _MIGRATIONS)
        self._index = VectorIndex(folder / "index", embedder)
        self._index_lock = threading.Lock()

    def store(self, task: Task, question: str, answer: str, adviser: Actor) -> int:
        """The text is safe once this returns. It needs no model, so it works while one is still downloading."""
        return self._database.write(
            "INSERT INTO entries (scope, task, question, answer, adviser, created) VALUES (?, ?, ?, ?, ?, ?)",
            (task.scope, task.id, question, answer, adviser, time.time()),
        )

    def add_lesson(self, entry: int, lesson: str) -> None:
        self._database.write("UPDATE entries SET lesson = ? WHERE id = ?", (lesson, entry))

    def entries(self, scope: str | None = None) -> list[Entry]:
        """Newest first."""
        where, values = ("", ()) if scope is None else ("WHERE scope = ?", (scope,))
        return [Entry(*row) for row in self._database.read(f"SELECT * FROM entries {where} ORDER BY id DESC", values)]

    def recall(self, task: Task) -> tuple[Recalled, ...]:
        """The entries of the task's scope that are nearest to its goal.

        A lesson supersedes the earlier answers to its question. A later answer that gave no lesson may be a
        correction or a shrug, so it is recalled beside the lesson.
        """
        newest: dict[tuple[str, bool], Entry] = {}
        for entry in self.entries(task.scope):
            if (entry.question, True) not in newest:
                newest.setdefault((entry.question, entry.lesson is not None), entry)
        current = {entry.id: entry for entry in newest.values()}
        if not current:
            return ()
        with self._index_lock:
            self._index.update(task.scope, {id: entry.question or entry.answer for id, entry in current.items()})
            nearest = self._index.nearest(task.scope, task.goal, RECALL_COUNT)
        return tuple(
            Recalled(id, as_remembered(current[id].question, current[id].answer, current[id].lesson), similarity)
            for id, similarity in sorted(nearest, key=lambda found: (round(found[1], 4), found[0]), reverse=True)
            if similarity >= MIN_SIMILARITY
        )

"""A memory bank as the agent uses it: RetrieveMemory and UpdateMemory."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from agents.episode import Actor, Recalled
from agents.memory.embedder import Embedder
from agents.memory.entries import Entries, Entry, Source, advice_entry
from agents.memory.index import VectorIndex
from agents.worlds.protocol import MemoryPlan

SIMILAR = 0.46
"""The cosine above which AGILE calls two questions similar."""
_COUNTED = 10


class MemoryBank:
    def __init__(self, folder: Path, embedder: Embedder, server: str | None = None, scratch: bool = False) -> None:
        """`server` is the URL of a Chroma server to hold the index. A `scratch` bank keeps its index in memory."""
        self.entries = Entries(folder / "entries.sqlite")
        self.embedder = embedder
        self._index = VectorIndex(self.entries.identity, embedder, server or (None if scratch else folder / "index"))
        self._index_lock = threading.Lock()

    def store_advice(self, scope: str, task: str, question: str, answer: str, adviser: Actor) -> int:
        with self.entries.writing() as writer:
            return writer.add(advice_entry(scope, question, answer, adviser), [Source(task)])

    def store_lesson(self, scope: str, task: str, key: str, lesson: str, advice: int | None) -> int:
        with self.entries.writing() as writer:
            return writer.add(Entry(0, "lesson", scope, lesson, key), [Source(task, advice)])

    def recall(self, text: str, plan: MemoryPlan) -> tuple[tuple[Recalled, ...], int]:
        """The nearest entries of each of the plan's scopes, and how many are similar, counting up to 10 a scope."""
        found = self._nearest(text, list(dict.fromkeys((plan.advice_scope, plan.lesson_scope))), _COUNTED)
        recalled = tuple(
            Recalled(entry.id, entry.text, similarity)
            for near in found
            for entry, similarity in near[: plan.count]
            if similarity >= plan.min_similarity
        )
        return recalled, sum(similarity > SIMILAR for near in found for _, similarity in near)

    def search(self, text: str, scope: str | None = None, count: int = 20) -> list[tuple[Entry, float]]:
        """The entries that are on, nearest first, with their cosine similarity."""
        found = self._nearest(text, [scope] if scope else list(self.entries.scopes()), count)
        return sorted((pair for near in found for pair in near), key=_rank, reverse=True)[:count]

    def forget_index(self) -> None:
        with self._index_lock:
            self._index.drop()

    def rest(self) -> None:
        """Close the index until it is next needed, unless it is in use."""
        if self._index_lock.acquire(blocking=False):
            try:
                self._index.close()
            finally:
                self._index_lock.release()

    def _nearest(self, text: str, scopes: Sequence[str], count: int) -> list[list[tuple[Entry, float]]]:
        """For each scope that has ever had an entry. With none, no model is needed."""
        found = []
        with self._index_lock:
            changes = {scope: latest for scope in scopes if (latest := self.entries.last_change(scope))}
            (vector,) = self.embedder.embed([text]) if changes else [[]]
            for scope, latest in changes.items():
                self._catch_up(scope, latest, vector)
                near = dict(self._index.nearest(scope, vector, count))
                pairs = [(entry, near[id]) for id, entry in self.entries.get(*near).items() if entry.state == "on"]
                found.append(sorted(pairs, key=_rank, reverse=True))
        return found

    def _catch_up(self, scope: str, latest: int, vector: Sequence[float]) -> None:
        indexed = self._index.last_change(scope)
        from_a_backup = indexed > latest
        if from_a_backup or (indexed and self._index.has_lost(scope, vector)):
            self._index.drop(scope)
            indexed = 0
        if indexed < latest:
            self._index.apply(scope, self.entries.keys_changed(scope, indexed), latest)


def _rank(found: tuple[Entry, float]) -> tuple[float, int]:
    return round(found[1], 4), found[0].id


@contextlib.contextmanager
def scratch_bank(embedder: Embedder) -> Iterator[MemoryBank]:
    """An empty bank that is gone afterwards. Evaluation and training use one, and so never touch a user's."""
    with tempfile.TemporaryDirectory(prefix="agile-memory-") as folder:
        bank = MemoryBank(Path(folder), embedder, scratch=True)
        try:
            yield bank
        finally:
            bank.forget_index()


class Snapshot:
    """A bank for reading only: what an episode stores in it is dropped."""

    def __init__(self, bank: MemoryBank) -> None:
        self.recall = bank.recall

    def store_advice(self, scope: str, task: str, question: str, answer: str, adviser: Actor) -> None:
        return None

    def store_lesson(self, scope: str, task: str, key: str, lesson: str, advice: int | None) -> None:
        return None

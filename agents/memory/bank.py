"""A memory bank as the agent uses it: RetrieveMemory and UpdateMemory."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from agents.episode import Actor, Recalled
from agents.errors import require_whole_characters
from agents.memory.candidates import OF_EACH_KIND, Found, matching_advice, with_others
from agents.memory.corrections import RELATED, SAME_MATTER, corrects, is_typed, may_correct
from agents.memory.entries import Entries
from agents.memory.entry import Entry, Source, advice_entry
from agents.memory.index import DamagedIndex, VectorIndex
from agents.memory.keywords import KeywordIndex
from agents.models.embedder import Embedder, unit_vectors
from agents.words import gist, is_non_answer
from agents.worlds.advising import MemoryPlan

SIMILAR = 0.46
"""The cosine above which AGILE calls two questions similar."""
NEIGHBOURS = 10
_ENTRIES = "entries.sqlite"


class MemoryBank:
    def __init__(self, folder: Path, embedder: Embedder, server: str | None = None, scratch: bool = False) -> None:
        """`server` is the URL of a Chroma server to hold the index. A `scratch` bank keeps its index in memory."""
        self.file = folder / _ENTRIES
        self.entries = Entries(self.file)
        self.embedder = embedder
        self._index = VectorIndex(self.entries.identity, embedder, server or (None if scratch else folder / "index"))
        self._index_lock = threading.Lock()
        self._keywords = KeywordIndex(self.entries)

    def store_advice(self, scope: str, task: str, question: str, answer: str, adviser: Actor) -> int:
        """Keep advice and return its id. A mere "I don't know" is switched off, so that it replaces nothing."""
        entry = advice_entry(scope, question, answer, adviser)
        useless = adviser != "expert" and is_non_answer(answer)
        with self.entries.writing() as writer:
            return writer.add(replace(entry, state="off") if useless else entry, [Source(task)])

    def store_lesson(self, scope: str, task: str, key: str, lesson: str, advice: int | None) -> int:
        with self.entries.writing() as writer:
            return writer.add(Entry(0, "lesson", scope, lesson, key), [Source(task, advice)])

    def add_lesson(self, scope: str, lesson: str) -> int:
        """Keep a lesson that a person has typed. If it is there already but switched off, switch it on."""
        with self.entries.writing() as writer:
            id = writer.add(Entry(0, "lesson", scope.strip(), lesson.strip(), lesson.strip()), [Source("")])
            writer.switch_on(id)
        return id

    def is_off(self, entry: int) -> bool:
        return any(each.state == "off" for each in self.entries.get(entry).values())

    def holds_answer(self, scope: str, question: str, answer: str) -> bool:
        """Return whether this very answer to the question is on."""
        on = (entry for entry in self.entries.newest(scope) if entry.state == "on")
        return any((entry.question, entry.current_answer) == (question, answer) for entry in on)

    def mark_advice(self, entry: int, right: bool) -> None:
        with self.entries.writing() as writer:
            writer.mark(entry, right)

    def other_wordings(self, scope: str, question: str) -> list[Entry]:
        """Return the advice that is on, and whose question is near this one without being it. The nearest is first."""
        found = [entry for near in self._nearest(question, [scope], NEIGHBOURS) for entry, _ in near]
        return [entry for entry in found if entry.question and gist(entry.key) != gist(question)]

    def recall(self, text: str, plan: MemoryPlan) -> tuple[tuple[Recalled, ...], int]:
        """Return the nearest entries of each of the plan's scopes, and how many are similar, up to 10 a scope.

        An entry that a newer one clearly corrects gives its place to that one. If a lesson that a person has typed
        since may or may not be a correction, it is recalled as well, and marked as newer.
        """
        if plan.best_answer:
            return self._recall_best_answer(text, plan)
        found = self._nearest(text, list(dict.fromkeys((plan.advice_scope, plan.lesson_scope))), NEIGHBOURS)
        everything = [pair for near in found for pair in near]
        chosen = [pair for near in found for pair in near[: plan.count] if pair[1] >= plan.min_similarity]
        latest = dict.fromkeys(self._latest_word(text, pair, everything) for pair in chosen)
        typed = [each for each in everything if is_typed(each[0]) and each not in latest]
        doubtful = [each for pair in latest for each in self._later(text, pair[0], typed) if each[1] >= RELATED]
        recalled = tuple(entry.recalled(similarity) for entry, similarity in latest)
        for (entry, similarity), _ in sorted(doubtful, key=lambda each: -each[0][1])[:1]:
            recalled += (entry.recalled(similarity, newer=True),)
        return recalled, sum(similarity > SIMILAR for _, similarity in everything)

    def _recall_best_answer(self, text: str, plan: MemoryPlan) -> tuple[tuple[Recalled, ...], int]:
        """Return the advice that matches best, and then the candidates for the other checks, nearest lesson first.

        A lesson that a person has typed since may overrule the advice.
        """
        scopes = list(dict.fromkeys(filter(None, (plan.advice_scope, plan.general_scope, plan.lesson_scope))))
        found = sorted((pair for near in self._nearest(text, scopes, NEIGHBOURS) for pair in near), key=_rank)[::-1]
        advice, lessons = [each for each in found if each[0].question], [each for each in found if not each[0].question]
        repeats = (
            entry.recalled(similarity, match=1.0)
            for entry, similarity in advice
            if entry.scope == plan.advice_scope and gist(entry.key).strip(" ?") == gist(text).strip(" ?")
        )
        repeat = max(repeats, key=lambda each: each.given, default=None)
        best = repeat or matching_advice(text, advice, self.embedder, plan.subject)

        typed = [each for each in lessons if is_typed(each[0])]
        candidates = [*lessons[:OF_EACH_KIND], *advice[:OF_EACH_KIND], *self._found_by_words(text, scopes)]
        others = [self._latest_word(text, each, typed if each[0].question else lessons) for each in candidates]
        for pair in (each for each in advice if best and each[0].id == best.id):
            if (latest := self._latest_word(text, pair, typed)) != pair:
                best, others = None, [latest]
        return with_others(best, others), sum(similarity > SIMILAR for _, similarity in found)

    def _found_by_words(self, text: str, scopes: Sequence[str]) -> list[Found]:
        if not (entries := self.by_words(text, scopes, OF_EACH_KIND)):
            return []
        vectors = unit_vectors(self.embedder, [text, *(entry.key for entry in entries)])
        return list(zip(entries, (vectors[1:] @ vectors[0]).tolist(), strict=True))

    def search(self, text: str, scope: str | None = None, count: int = 20) -> list[Found]:
        """Return the entries that are on, nearest first. A correction of the nearest comes before it."""
        require_whole_characters(text, "The search")
        found = self._nearest(text, [scope] if scope else list(self.entries.scopes()), count)
        ranked = sorted((pair for near in found for pair in near), key=_rank, reverse=True)[:count]
        first = [
            self._latest_word(text, top, [each for each in ranked if each[0].scope == top[0].scope])
            for top in ranked[:1]
        ]
        return list(dict.fromkeys(first + ranked))

    def _latest_word(self, text: str, found: Found, candidates: Sequence[Found]) -> Found:
        """Return the newest of the candidates that corrects an entry, or else the entry itself."""
        old, similarity = found
        corrections = [
            new
            for new, closeness in self._later(text, old, candidates)
            if new[0].key == old.key or (closeness >= SAME_MATTER and corrects(new[0], old, text, similarity - new[1]))
        ]
        return max(corrections, key=lambda each: each[0].updated, default=found)

    def _later(self, text: str, old: Entry, candidates: Sequence[Found]) -> list[tuple[Found, float]]:
        """Return the candidates that may correct an entry, each with the cosine between the two keys."""
        if not (newer := [each for each in candidates if may_correct(each[0], old, text)]):
            return []
        vectors = unit_vectors(self.embedder, [old.key, *(entry.key for entry, _ in newer)])
        return list(zip(newer, (vectors[1:] @ vectors[0]).tolist(), strict=True))

    def by_words(self, text: str, scopes: Sequence[str], count: int) -> list[Entry]:
        """Return up to `count` entries that are on and share words with a text, those with the rarest words first.

        An entry's question and answer are both searched. No model is loaded.
        """
        ids = self._keywords.best(text, scopes, count)
        found = self.entries.get(*ids)
        return [found[id] for id in ids if id in found and found[id].state == "on"]

    def forget_index(self) -> None:
        self._keywords.forget()
        with self._index_lock:
            self._index.drop()

    def rest(self) -> None:
        """Close the index until it is next needed, unless it is in use."""
        self._keywords.forget()
        if self._index_lock.acquire(blocking=False):
            try:
                self._index.close()
            finally:
                self._index_lock.release()

    def _nearest(self, text: str, scopes: Sequence[str], count: int) -> list[list[Found]]:
        """Return the nearest entries of each scope that has ever had one. If none has, no model is loaded."""
        with self._index_lock:
            changes = {scope: latest for scope in scopes if (latest := self.entries.last_change(scope))}
            (vector,) = unit_vectors(self.embedder, [text]).tolist() if changes else [[]]
            try:
                return [self._look_up(scope, latest, vector, count) for scope, latest in changes.items()]
            except DamagedIndex:
                self._index.discard()
                return [self._look_up(scope, latest, vector, count) for scope, latest in changes.items()]

    def _look_up(self, scope: str, latest: int, vector: Sequence[float], count: int) -> list[Found]:
        self._catch_up(scope, latest, vector)
        near = dict(self._index.nearest(scope, vector, count))
        pairs = [(entry, near[id]) for id, entry in self.entries.get(*near).items() if entry.state == "on"]
        return sorted(pairs, key=_rank, reverse=True)

    def _catch_up(self, scope: str, latest: int, vector: Sequence[float]) -> None:
        indexed = self._index.last_change(scope)
        from_a_backup = indexed > latest
        if from_a_backup or (indexed and self._index.has_lost(scope, vector)):
            self._index.drop(scope)
            indexed = 0
        if indexed < latest:
            self._index.apply(scope, self.entries.keys_changed(scope, indexed), latest)


def _rank(found: Found) -> tuple[float, float, int]:
    return round(found[1], 4), found[0].updated, found[0].id


@contextlib.contextmanager
def scratch_bank(embedder: Embedder, saved: bytes = b"") -> Iterator[MemoryBank]:
    """Give a temporary bank. Evaluation and training use one, and so never touch a user's.

    It begins empty, or with the `saved` contents of another's file.
    """
    with tempfile.TemporaryDirectory(prefix="agile-memory-") as folder:
        (Path(folder) / _ENTRIES).write_bytes(saved)
        bank = MemoryBank(Path(folder), embedder, scratch=True)
        try:
            yield bank
        finally:
            bank.forget_index()


class Snapshot:
    """A bank for reading only: what an episode stores in it is dropped. With no bank, it is an empty memory."""

    def __init__(self, bank: MemoryBank | None) -> None:
        self._bank = bank

    def recall(self, text: str, plan: MemoryPlan) -> tuple[tuple[Recalled, ...], int]:
        return self._bank.recall(text, plan) if self._bank else ((), 0)

    def is_off(self, entry: int) -> bool:
        return False

    def store_advice(self, scope: str, task: str, question: str, answer: str, adviser: Actor) -> None:
        return None

    def store_lesson(self, scope: str, task: str, key: str, lesson: str, advice: int | None) -> None:
        return None

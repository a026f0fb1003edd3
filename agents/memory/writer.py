"""Changes to a memory bank's text: what is stored, and what that replaces."""

import sqlite3
import time
from collections.abc import Sequence
from dataclasses import replace

from agents.errors import UserError
from agents.memory.edits import edited
from agents.memory.entry import COLUMNS, DELETED_ADVICE, Deleted, Entry, Source, State
from agents.memory.known import KnownEntries
from agents.words import gist


def _gist(entry: Entry) -> str:
    """Equal for two lessons that say the same, and for two answers to the same question."""
    return gist(entry.text if entry.kind == "lesson" else entry.key)


def _agree(one: Entry, other: Entry) -> bool:
    """Return whether two answers to one question say the same. The world's expert never changes its mind."""
    by_the_expert = all(each.adviser == "expert" and not each.is_edited for each in (one, other))
    return by_the_expert or gist(one.current_answer) == gist(other.current_answer)


class Writer:
    """Changes that are committed together. Each is logged, which is how an index catches up.

    A lesson follows its advice. Once nothing that it rests on holds, its state is `replaced`, from which it can come
    back. Only a person puts a lesson in the state `off`, and only a person takes it out.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute

    def add(self, entry: Entry, sources: Sequence[Source] = ()) -> int:
        """Store the newest word on a matter, which replaces the older. Advice is always kept as it was given.

        A lesson that is nearly a duplicate joins the one that is there. Their words decide that, not their vectors:
        "shelf 1" and "shelf 2" look alike to an embedder.
        """
        origins = [origin for source in sources for origin in self._select("id = ?", source.advice)]
        if origins:
            entry = replace(entry, adviser=origins[-1].adviser, updated=origins[-1].updated)
        if entry.kind == "lesson" and (same := self._same(entry)):
            id = same[0].id
            if entry.updated >= same[0].updated:
                self._sql(
                    "UPDATE entries SET updated = ?, adviser = ? WHERE id = ?", (entry.updated, entry.adviser, id)
                )
            if same[0].state == "replaced":
                self._set_state(id, entry.state)
        else:
            id = self.insert(replace(entry, id=0))
        self.link(id, sources)
        if (stored := self._get(id)).state == "on":
            self._replace_older(stored, origins)
        return id

    def insert(self, entry: Entry) -> int:
        """Store an entry as it is, and change no other. It keeps its id if the bank has never used one so high."""
        (highest,) = self._sql("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'entries'").fetchone()
        return self._insert(replace(entry, id=max(entry.id, highest + 1)))

    def link(self, id: int, sources: Sequence[Source]) -> None:
        """Record where an entry came from. A lesson goes out of use if none of its advice holds any more."""
        for row in ((id, source.task, source.advice) for source in sources):
            if not self._sql("SELECT 1 FROM sources WHERE entry = ? AND task = ? AND advice IS ?", row).fetchone():
                self._sql("INSERT INTO sources VALUES (?, ?, ?)", row)
        self._retire_if_unfounded(self._get(id))

    def edit(self, id: int, text: str | None = None, question: str | None = None) -> None:
        """Reword an entry. What is left as None stays as it is.

        Args:
            id: The entry's id.
            text: The answer of advice, or the text of a lesson.
            question: The question of advice, by which it is found.
        """
        old = self._get(id)
        new = edited(old, text, question)
        if (new.key, new.text) == (old.key, old.text):
            return
        stood_in = any(lesson.state == "on" and lesson.scope == old.scope for lesson in self._lessons_from(id))
        self._sql(
            "UPDATE entries SET text = ?, key = ?, answer = ?, adviser = ?, gist = ?, updated = ? WHERE id = ?",
            (new.text, new.key, new.answer, new.adviser, _gist(new), time.time(), id),
        )
        self._log(id)
        self._follow(old)
        self._follow(new)
        # In a game, a lesson replaces the advice that it was drawn from. The edited advice takes that place back.
        if (old.state == "replaced" and stood_in) or (old.state == "on" and new.question != old.question):
            self.switch_on(id)

    def set_state(self, id: int, state: State) -> None:
        """Set an entry's state. The lessons of advice follow it."""
        self._set_state(id, state)
        self._follow(self._get(id))

    def switch_on(self, id: int) -> None:
        """Make an entry the newest word on its matter. It replaces the others, and its lessons come back with it.

        A lesson whose advice no longer holds becomes the person's own.
        """
        self._sql("UPDATE entries SET updated = ? WHERE id = ?", (time.time(), id))
        entry = self._get(id)
        if not self._is_founded(entry):
            self.link(id, [Source("")])
        self._reinstate(entry)

    def mark(self, id: int, right: bool, reinstate: bool = True) -> None:
        """Switch an answer off with the lessons that rest on it alone, or on again. The newest one left then holds.

        That covers each time that the question was given this answer. Without `reinstate`, none holds.
        """
        for advice in self._select("id = ? AND (state = 'off') = ?", id, right):
            for each in self._same(advice):
                if gist(each.current_answer) == gist(advice.current_answer):
                    self._set_state(each.id, "replaced" if right else "off")
            self._follow(advice)
            left = [each for each in self._same(advice) if each.state != "off"]
            if reinstate and left:
                self._reinstate(max(left, key=lambda each: each.updated))

    def _reinstate(self, entry: Entry) -> None:
        self._set_state(entry.id, "on")
        self._replace_older(entry, ())
        self._follow(entry)

    def delete(self, id: int) -> Deleted:
        entry = self._get(id)
        sources = [Source(*row) for row in self._sql("SELECT task, advice FROM sources WHERE entry = ?", (id,))]
        lessons = self._sql("SELECT entry, task FROM sources WHERE advice = ?", (id,)).fetchall()
        self._log(id)
        self._sql("DELETE FROM entries WHERE id = ?", (id,))
        self._sql("DELETE FROM sources WHERE entry = ?", (id,))
        self._follow(entry)
        self._sql("UPDATE sources SET advice = ? WHERE advice = ?", (DELETED_ADVICE, id))
        return Deleted(entry, sources, lessons)

    def restore(self, deleted: Deleted) -> int:
        """Undo a deletion, and return the entry's id. Ids are never used again, so it can have its own back.

        If it has been imported or learnt again since, the two become one, with the later wording and all the links.
        """
        known = KnownEntries([deleted.entry])
        later = self._select("scope = ? AND id > ?", deleted.entry.scope, deleted.entry.id)
        versions = [deleted, *(self.delete(each.id) for each in later if known.find(each) is not None)]
        entry = max((version.entry for version in versions), key=lambda each: each.updated)
        if entry.state == "on" and self._select(
            "scope = ? AND key = ? AND state = 'on' AND updated > ?", entry.scope, entry.key, entry.updated
        ):
            entry = replace(entry, state="replaced")
        id = self._insert(entry)
        self.link(id, [source for version in versions for source in version.sources])
        for lesson, task in (link for version in versions for link in version.lessons):
            self._sql(
                "UPDATE sources SET advice = ? WHERE entry = ? AND task = ? AND advice = ?",
                (id, lesson, task, DELETED_ADVICE),
            )
        self._follow(entry)
        return id

    def clear(self) -> None:
        self._sql("INSERT INTO changes (scope, entry) SELECT scope, id FROM entries")
        self._sql("DELETE FROM entries")
        self._sql("DELETE FROM sources")

    def _replace_older(self, entry: Entry, origins: Sequence[Entry]) -> None:
        """In one scope, an entry replaces those with its key, and a lesson the advice that it was drawn from.

        A different answer to a question also replaces the lessons that were drawn from the earlier ones.
        """
        older = self._select("scope = ? AND key = ?", entry.scope, entry.key)
        older += [origin for origin in origins if origin.scope == entry.scope]
        for earlier in self._same(entry) if entry.kind == "advice" else ():
            older += [earlier, *(() if _agree(earlier, entry) else self._lessons_from(earlier.id))]
        confirmed = {lesson.id for lesson in self._lessons_from(entry.id)}
        for id in {each.id for each in older if each.state == "on"} - {entry.id} - confirmed:
            self._set_state(id, "replaced")

    def _follow(self, advice: Entry) -> None:
        """After a change to advice, put its lessons out of use or back in use, with those of its repeats."""
        repeats = [each.id for each in self._same(advice) if _agree(each, advice)]
        holds = self._holds(advice.id)
        for id in {advice.id, *repeats}:
            for lesson in self._lessons_from(id):
                self._retire_if_unfounded(lesson)
                if holds and lesson.state == "replaced" and self._holds(id) and not self._has_rival(lesson, advice):
                    self._set_state(lesson.id, "on")

    def _retire_if_unfounded(self, entry: Entry) -> None:
        if entry.state == "on" and not self._is_founded(entry):
            self._set_state(entry.id, "replaced")

    def _is_founded(self, entry: Entry) -> bool:
        """Return False for a lesson that rests on advice alone, if none of that advice holds."""
        if entry.kind == "advice" or entry.is_edited:
            return True
        rows = self._sql("SELECT advice FROM sources WHERE entry = ? ORDER BY rowid DESC", (entry.id,)).fetchall()
        return not rows or any(advice is None or self._holds(advice) for (advice,) in rows)

    def _holds(self, id: int) -> bool:
        """Return whether advice stands as it was given.

        Replaced advice does if it gave way only to its own lesson, or to a repeat that has not been switched off.
        """
        advice = next(iter(self._select("id = ? AND state != 'off'", id)), None)
        if advice is None or advice.is_edited:
            return False
        if advice.state == "on":
            return True
        answers = (each for each in self._same(advice) if each.state != "off" or _agree(each, advice))
        latest = max(answers, key=lambda each: (each.state == "on", each.updated, each.id), default=advice)
        return latest.state != "off" and _agree(latest, advice)

    def _has_rival(self, lesson: Entry, advice: Entry) -> bool:
        """Return whether an entry other than its advice has taken a lesson's place."""
        where = "scope = ? AND key = ? AND state = 'on' AND id != ?"
        return bool(self._select(where, lesson.scope, lesson.key, advice.id))

    def _set_state(self, id: int, state: State) -> None:
        self._log(self._get(id).id)
        self._sql("UPDATE entries SET state = ? WHERE id = ?", (state, id))

    def _same(self, entry: Entry) -> list[Entry]:
        return self._select("scope = ? AND gist = ? AND kind = ?", entry.scope, _gist(entry), entry.kind)

    def _lessons_from(self, advice: int) -> list[Entry]:
        return self._select("id IN (SELECT entry FROM sources WHERE advice = ?)", advice)

    def _insert(self, entry: Entry) -> int:
        values = (*entry.record().values(), _gist(entry))
        self._sql(f"INSERT INTO entries ({COLUMNS}, gist) VALUES ({', '.join('?' * len(values))})", values)
        self._log(entry.id)
        return entry.id

    def _select(self, where: str, *values: object) -> list[Entry]:
        return [Entry.from_record(*row) for row in self._sql(f"SELECT {COLUMNS} FROM entries WHERE {where}", values)]

    def _get(self, id: int) -> Entry:
        if not (found := self._select("id = ?", id)):
            raise UserError(f"There is no entry {id} in this memory bank.")
        return found[0]

    def _log(self, id: int) -> None:
        self._sql("INSERT INTO changes (scope, entry) SELECT scope, id FROM entries WHERE id = ?", (id,))

"""Changes to a memory bank's text: what is stored, and what that replaces."""

import re
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import astuple, replace
from difflib import SequenceMatcher

from agents.errors import UserError
from agents.memory.entry import COLUMNS, Deleted, Entry, Source, State
from agents.memory.known import KnownEntries
from agents.words import gist
from agents.worlds import key_after_edit

_SMALL_EDIT = 0.7
"""The least share of its words that an edit must keep, for the changed ones to be changed in the key too."""


def _gist(entry: Entry) -> str:
    """Equal for two lessons that say the same, and for two answers to the same question."""
    return gist(entry.text if entry.kind == "lesson" else entry.key)


class Writer:
    """Changes that are committed together. Each is logged, which is how an index catches up."""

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
                self.set_state(id, entry.state)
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
        for row in ((id, source.task, source.advice) for source in sources):
            if not self._sql("SELECT 1 FROM sources WHERE entry = ? AND task = ? AND advice IS ?", row).fetchone():
                self._sql("INSERT INTO sources VALUES (?, ?, ?)", row)

    def edit(self, id: int, text: str) -> None:
        old, text = self._get(id), text.strip()
        if text == old.text:
            return
        new = replace(old, text=text, key=_edited_key(old, text), answer=old.answer or old.text)
        adviser = old.adviser if old.kind == "advice" else ""  # An edited lesson is the person's own word.
        self._sql(
            "UPDATE entries SET text = ?, key = ?, answer = ?, adviser = ?, gist = ?, updated = ? WHERE id = ?",
            (new.text, new.key, new.answer, adviser, _gist(new), time.time(), id),
        )
        self._log(id)

    def set_state(self, id: int, state: State) -> None:
        self._log(self._get(id).id)
        self._sql("UPDATE entries SET state = ? WHERE id = ?", (state, id))

    def switch_on(self, id: int) -> None:
        """Make an entry the newest word on its matter. It replaces the others, and its lessons come back with it."""
        self._sql("UPDATE entries SET state = 'replaced', updated = ? WHERE id = ?", (time.time(), id))
        self._reinstate([self._get(id)])

    def mark(self, id: int, right: bool, reinstate: bool = True) -> None:
        """Switch an answer off with the lessons that rest on it alone, or on again. The newest one left then holds.

        That covers each time that the question was given this answer. Without `reinstate`, none holds.
        """
        for advice in self._select("id = ? AND (state = 'off') = ?", id, right):
            repeats = [each for each in self._same(advice) if gist(each.answer) == gist(advice.answer)]
            for each in repeats:
                self.set_state(each.id, "replaced" if right else "off")
            for lesson in (lesson for each in repeats for lesson in self._lessons_from(each.id)):
                if right and lesson.state == "off":
                    self.set_state(lesson.id, "replaced")
                elif not right and not self._has_live_source(lesson.id):
                    self.set_state(lesson.id, "off")
            self._reinstate([each for each in self._same(advice) if reinstate and each.state != "off"])

    def _reinstate(self, answers: Sequence[Entry]) -> None:
        """Switch on the newest of the answers to one question, and the lessons drawn from that answer."""
        if (newest := max(answers, key=lambda each: each.updated, default=None)) and newest.state == "replaced":
            repeats = (each for each in answers if gist(each.answer) == gist(newest.answer))
            for entry in (newest, *(lesson for each in repeats for lesson in self._lessons_from(each.id))):
                if entry.state == "replaced":
                    self.set_state(entry.id, "on")
            self._replace_older(newest, ())

    def delete(self, id: int) -> Deleted:
        entry = self._get(id)
        sources = [Source(*row) for row in self._sql("SELECT task, advice FROM sources WHERE entry = ?", (id,))]
        lessons = self._sql("SELECT entry, task FROM sources WHERE advice = ?", (id,)).fetchall()
        self._log(id)
        self._sql("DELETE FROM entries WHERE id = ?", (id,))
        self._sql("DELETE FROM sources WHERE entry = ?", (id,))
        self._sql("UPDATE sources SET advice = NULL WHERE advice = ?", (id,))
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
        for version in versions:
            self.link(id, version.sources)
            for lesson, task in version.lessons:
                self._sql(
                    "UPDATE sources SET advice = ? WHERE entry = ? AND task = ? AND advice IS NULL", (id, lesson, task)
                )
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
            changed = gist(earlier.answer) != gist(entry.answer) and {earlier.adviser, entry.adviser} != {"expert"}
            older += [earlier, *(self._lessons_from(earlier.id) if changed else ())]
        confirmed = {lesson.id for lesson in self._lessons_from(entry.id)}
        for id in {each.id for each in older if each.state == "on"} - {entry.id} - confirmed:
            self.set_state(id, "replaced")

    def _has_live_source(self, lesson: int) -> bool:
        query = "SELECT 1 FROM sources LEFT JOIN entries ON id = advice WHERE entry = ? AND state IS NOT 'off'"
        return bool(self._sql(query, (lesson,)).fetchone())

    def _same(self, entry: Entry) -> list[Entry]:
        return self._select("scope = ? AND gist = ? AND kind = ?", entry.scope, _gist(entry), entry.kind)

    def _lessons_from(self, advice: int) -> list[Entry]:
        return self._select("id IN (SELECT entry FROM sources WHERE advice = ?)", advice)

    def _insert(self, entry: Entry) -> int:
        values = (*astuple(entry), _gist(entry))
        self._sql(f"INSERT INTO entries ({COLUMNS}, gist) VALUES ({', '.join('?' * len(values))})", values)
        self._log(entry.id)
        return entry.id

    def _select(self, where: str, *values: object) -> list[Entry]:
        return [Entry(*row) for row in self._sql(f"SELECT {COLUMNS} FROM entries WHERE {where}", values)]

    def _get(self, id: int) -> Entry:
        if not (found := self._select("id = ?", id)):
            raise UserError(f"There is no entry {id} in this memory bank.")
        return found[0]

    def _log(self, id: int) -> None:
        self._sql("INSERT INTO changes (scope, entry) SELECT scope, id FROM entries WHERE id = ?", (id,))


def _edited_key(entry: Entry, text: str) -> str:
    """The key follows an edit: "where is the mug?" becomes "where is the pan?" when the lesson is changed to pans.

    It stays if the edit names no other subject, as "Look in drawer 2" or "No, not any more" does not.
    """
    if entry.key == entry.text:
        return text
    if entry.question and "?" in text and entry.question not in text and entry.question.endswith("?"):
        return text[: text.index("?") + 1]
    if key := key_after_edit(entry.key, text):
        return key
    before, after, key = re.findall(r"\w+", entry.text), re.findall(r"\w+", text), entry.key
    matcher = SequenceMatcher(None, before, after)
    for change, start, end, new_start, new_end in matcher.get_opcodes() if matcher.ratio() > _SMALL_EDIT else ():
        gone = " ".join(before[start:end])
        if change == "replace" and end - start == new_end - new_start and gone not in text:
            key = re.sub(rf"\b{gone}\b", " ".join(after[new_start:new_end]), key)
    return key

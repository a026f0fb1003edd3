"""Recognises an entry that a bank has already, so that neither an import nor an undone deletion adds a copy."""

from collections.abc import Iterable

from agents.memory.entry import Entry
from agents.words import gist

Trait = tuple[object, ...]
"""Something that an entry shares only with its copies."""


class KnownEntries:
    """An entry is recognised even if it has been edited since the copy was made."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._ids: dict[Trait, int] = {}
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        self._ids |= dict.fromkeys([*_traits(entry), *_traits_in_a_table(entry)], entry.id)

    def find(self, entry: Entry) -> int | None:
        """Return the id of the known entry of which this is a copy, if there is one."""
        traits = _traits(entry)
        if not entry.created:  # It comes from a table, which has no times.
            traits += _traits_in_a_table(entry)
        return next((self._ids[trait] for trait in traits if trait in self._ids), None)


def _traits(entry: Entry) -> list[Trait]:
    if entry.kind == "advice":
        return [("advice", entry.scope, entry.first_question or entry.question, entry.answer, entry.created)]
    traits: list[Trait] = [("lesson", entry.scope, gist(text)) for text in (entry.text, entry.answer) if text]
    if entry.created:
        # The first format kept no trace of a lesson's wording before an edit, but its time of creation gives it away.
        traits.append(("lesson", entry.scope, entry.created))
    return traits


def _traits_in_a_table(entry: Entry) -> list[Trait]:
    """Return the words that a row for this entry would have, before and after any edit."""
    if not entry.question:
        return [("row", entry.scope, gist(entry.text))]
    wordings = ((entry.first_question or entry.question, entry.answer), (entry.key, entry.current_answer))
    return [("row", entry.scope, " ".join(question.split()), " ".join(answer.split())) for question, answer in wordings]

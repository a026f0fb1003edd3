"""The notes that an agent writes after a task of a stay, on where the home keeps each sort of thing.

    cabinet 2: mug, cup, bowl, plate; drawer 1: fork, spoon, knife

They go beyond what was seen: a mug and a bowl in one cabinet suggest that the cups are kept there too.
"""

import itertools
from collections.abc import Iterable, Mapping

from agents.worlds.household import talk
from agents.worlds.household.catalogue import GROUP_OF, Group
from agents.worlds.household.scene import type_of
from agents.worlds.household.text import read_view

Sightings = Mapping[str, list[str]]
"""The types of thing that each receptacle held when it was first looked into."""
_MOST_NOTES = 3


def sightings(observations: Iterable[str]) -> Sightings:
    seen: dict[str, list[str]] = {}
    for observation in observations:
        if view := read_view(observation):
            place, things = view
            seen.setdefault(place, list(dict.fromkeys(map(type_of, things))))
    return seen


def scripted_notes(seen: Sightings, sought: str) -> str | None:
    """Return the notes that the scripted expert writes, or None if it has seen nothing worth noting.

    Two types of one group in one place are taken for a habit. A thing by itself may have strayed, so that is noted
    only if it is the sought one and there is nothing else to write.
    """
    habits: dict[Group, str] = {}
    for place, things in seen.items():
        groups = [GROUP_OF[thing] for thing in things if thing in GROUP_OF]
        for group in groups:
            if groups.count(group) >= 2:
                habits.setdefault(group, place)
    notes = [_note(place, group.things) for group, place in habits.items()]
    if notes:
        return "; ".join(notes[-_MOST_NOTES:])
    return next((_note(place, [sought]) for place, things in seen.items() if sought in things), None)


def checked(notes: str, seen: Sightings) -> str:
    """Return the notes that the sightings bear out, each for the place where most of its things were seen.

    A small model often names the wrong one of the places that it has been to, so its own choice only settles a tie.
    A note on several things needs two of them to have been seen together.
    """
    kept = []
    known = {*GROUP_OF, *itertools.chain.from_iterable(seen.values())}
    for note in notes.split(";"):
        named, _, listed = note.strip().partition(":")
        things = talk.things_in(listed, known)
        counts = {place: len(set(things) & set(seen_there)) for place, seen_there in seen.items()}
        most = max(counts.values(), default=0)
        if things and most >= min(2, len(things)):
            likeliest = [place for place, count in counts.items() if count == most]
            kept.append(_note(named if named in likeliest else likeliest[0], things))
    return "; ".join(dict.fromkeys(kept))


def lessons_in(notes: str) -> list[str]:
    """Return a lesson for each thing in notes that have been checked. The first note on a thing holds."""
    places: dict[str, str] = {}
    for note in filter(None, notes.split("; ")):
        place, _, listed = note.partition(": ")
        for thing in listed.split(", "):
            places.setdefault(thing, place)
    return [talk.lesson_about(thing, place) for thing, place in places.items()]


def _note(place: str, things: Iterable[str]) -> str:
    return f"{place}: {', '.join(things)}"

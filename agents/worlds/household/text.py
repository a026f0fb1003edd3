"""Reads the game's text as a player does, and shortens it for a small model."""

import itertools
import re

from agents.worlds.household.scene import number_of, type_of

_NAME = re.compile(r"\ba ([a-z]+ \d+)")
_OPENING = re.compile(r"around you, you see (.*)\.\n\nYour task is to: (.*)", re.DOTALL)
_VIEW = re.compile(r"(?:On the ([a-z]+ \d+)|The ([a-z]+ \d+) is open\. In it), you see (.*)\.$")
_EVENT = re.compile(r"You (pick up|put|move|clean|heat|cool) the ([a-z]+ \d+) \S+ the ([a-z]+ \d+)\.")
_DONE = re.compile(r"You (pick up|put|move|close|clean|heat|cool|turn on|sliced) the ")


def read_opening(observation: str) -> tuple[list[str], str] | None:
    """The receptacles and the instruction, if this is a game's first observation."""
    found = _OPENING.search(observation)
    return (_NAME.findall(found[1]), found[2]) if found else None


def read_view(observation: str) -> tuple[str, list[str]] | None:
    """The receptacle whose contents an observation shows, and those contents."""
    found = _VIEW.search(observation)
    return (found[1] or found[2], _NAME.findall(found[3])) if found else None


def read_event(observation: str) -> tuple[str, str, str] | None:
    """What was done, to which thing, and at which receptacle."""
    found = _EVENT.match(observation)
    return (found[1], found[2], found[3]) if found else None


def compact(observation: str) -> str:
    """Drop the words that only repeat the command. Both grammars come out the same."""
    if opening := read_opening(observation):
        receptacles, instruction = opening
        counts = {kind: max(map(number_of, names)) for kind, names in itertools.groupby(receptacles, type_of)}
        room = ", ".join(kind if count == 1 else f"{kind} 1-{count}" for kind, count in counts.items())
        return f"Room: {room}\nTask: {instruction}"
    if view := read_view(observation):
        return ", ".join(view[1]) or "empty"
    if observation.endswith(" is closed."):
        return "closed"
    return "ok" if _DONE.match(observation) else observation.strip()

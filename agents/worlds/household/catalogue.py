"""Common sense about houses: what rooms hold, and where each sort of thing is usually kept.

The generator furnishes homes from it, and the expert decides from it where to look first.
"""

import tomllib
from dataclasses import dataclass

from agents.files import ASSETS
from agents.validation import parse


@dataclass(frozen=True)
class Group:
    """Things that people keep together."""

    things: tuple[str, ...]
    usual: tuple[str, ...]
    sometimes: tuple[str, ...] = ()

    def likelihood(self, receptacle_type: str) -> float:
        return 1.0 if receptacle_type in self.usual else 0.35 if receptacle_type in self.sometimes else 0.02


@dataclass(frozen=True)
class Room:
    kinds: tuple[str, ...]
    groups: tuple[str, ...]
    always: tuple[str, ...]
    optional: tuple[str, ...]
    most: dict[str, int]
    """The most receptacles of a type in a large room; 1 where none is given."""


@dataclass(frozen=True)
class Catalogue:
    openable: tuple[str, ...]
    traits: dict[str, tuple[str, ...]]
    groups: dict[str, Group]
    rooms: dict[str, Room]
    aliases: dict[str, tuple[str, ...]]


CATALOGUE = parse(Catalogue, tomllib.loads((ASSETS / "household.toml").read_text(encoding="utf-8")))
GROUP_OF = {thing: group for group in CATALOGUE.groups.values() for thing in group.things}
LAMP = "desklamp"
APPLIANCES = {"clean": "sinkbasin", "heat": "microwave", "cool": "fridge"}

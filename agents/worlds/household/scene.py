"""A household game before its first move. Game files and the generator both produce one."""

from dataclasses import dataclass
from typing import Literal, get_args

Kind = Literal["place", "two", "light", "clean", "heat", "cool"]
KINDS: tuple[Kind, ...] = get_args(Kind)


def type_of(name: str) -> str:
    """'drawer' for 'drawer 2'."""
    return name.rpartition(" ")[0]


def number_of(name: str) -> int:
    return int(name.rpartition(" ")[2] or 0)


@dataclass(frozen=True)
class Receptacle:
    name: str
    type: str
    location: str
    """Several receptacles may share one."""
    openable: bool
    accepts: frozenset[str]


@dataclass(frozen=True)
class Thing:
    name: str
    type: str
    traits: frozenset[str]
    """Which of pickupable, cleanable, heatable, coolable, sliceable, toggleable and container it is."""
    inside: frozenset[str]
    """Official games put some things in several receptacles at once."""
    locations: frozenset[str]
    """Where it can be sliced. The official rules track this apart from `inside`, and the two can disagree."""
    states: frozenset[str] = frozenset()
    """Which of clean, hot, cool, sliced and toggled it starts as."""
    contents: tuple[str, ...] = ()


@dataclass(frozen=True)
class Goal:
    kind: Kind
    thing: str
    target: str
    """A type of receptacle or, for `light`, of lamp."""


@dataclass(frozen=True)
class Dialect:
    """What differs between the releases of ALFWorld's grammar and rules."""

    put_command: str = "move {} to {}"
    put_feedback: str = "You move the {} to the {}."
    arrival_names_location: bool = False
    help: str | None = None
    sinks: frozenset[str] = frozenset({"sinkbasin"})


@dataclass(frozen=True)
class Scene:
    """Receptacles and things stand in the order in which the game lists them."""

    receptacles: tuple[Receptacle, ...]
    things: tuple[Thing, ...]
    start: str
    goal: Goal
    instruction: str
    dialect: Dialect
    opened: frozenset[str] = frozenset()

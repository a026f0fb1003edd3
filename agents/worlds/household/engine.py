"""ALFWorld's rules and wording in plain Python, held to the official engine's output by recorded transcripts."""

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from agents.worlds.household.scene import Receptacle, Scene, Thing

NOTHING_HAPPENS = "Nothing happens."


@dataclass(frozen=True)
class Treatment:
    needs: str
    gives: str
    removes: str = ""


TREATMENTS = {
    "clean": Treatment("cleanable", "clean"),
    "heat": Treatment("heatable", "hot", removes="cool"),
    "cool": Treatment("coolable", "cool", removes="hot"),
}
# The first row whose states all hold describes a thing.
_DESCRIPTIONS = (
    ({"clean", "hot", "sliced"}, "hot and clean sliced"),
    ({"clean", "cool", "sliced"}, "cool and clean sliced"),
    ({"clean", "sliced"}, "clean sliced"),
    ({"hot", "sliced"}, "hot sliced"),
    ({"cool", "sliced"}, "cool sliced"),
    ({"clean", "hot"}, "hot and clean"),
    ({"clean", "cool"}, "cool and clean"),
    ({"hot"}, "hot"),
    ({"clean"}, "clean"),
    ({"cool"}, "cold"),
    ({"sliced"}, "sliced"),
)

# What a valid command does: it changes the state and returns the feedback.
Effect = Callable[..., str]


def _listing(names: Iterable[str], article: str = "a ") -> str:
    *most, last = [article + name for name in names] or ["nothing"]
    return f"{', '.join(most)}, and {last}" if most else last


class Engine:
    """The state of one game. Its values are immutable, so a copy is one small dictionary."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.things = {thing.name: thing for thing in scene.things}
        self.location = scene.start
        self.opened = scene.opened
        self.held: str | None = None
        self.taken_from: frozenset[tuple[str, str]] = frozenset()
        self._commands: dict[str, Effect] | None = None
        room = _listing(receptacle.name for receptacle in scene.receptacles)
        self.opening = (
            "-= Welcome to TextWorld, ALFRED! =-\n\n"
            f"You are in the middle of a room. Looking quickly around you, you see {room}.\n\n"
            f"Your task is to: {scene.instruction}"
        )

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.things = dict(self.things)
        twin._commands = None
        return twin

    def state_key(self) -> Hashable:
        return self.location, self.opened, self.held, tuple(self.things.values())

    def commands(self) -> dict[str, Effect]:
        if self._commands is None:
            self._commands = dict(self._valid_commands())
        return self._commands

    def admissible(self) -> tuple[str, ...]:
        return tuple(sorted(self.commands()))

    def apply(self, command: str) -> str:
        """Carry out a command, which must match a valid one exactly after trimming."""
        effect = self.commands().get(command.strip())
        if effect is None:
            return NOTHING_HAPPENS
        self._commands = None
        return effect()

    def won(self) -> bool:
        goal = self.scene.goal
        if goal.kind == "light":
            lit = any(
                thing.type == goal.target and "toggled" in thing.states
                for receptacle in self._here()
                for thing in self._contents(receptacle)
            )
            return lit and self.held is not None and self.things[self.held].type == goal.thing
        wanted = [thing for thing in self.things.values() if thing.type == goal.thing]
        if treatment := TREATMENTS.get(goal.kind):
            wanted = [thing for thing in wanted if treatment.needs in thing.traits and treatment.gives in thing.states]
        return any(
            sum(receptacle.name in thing.inside for thing in wanted) >= (2 if goal.kind == "two" else 1)
            for receptacle in self.scene.receptacles
            if receptacle.type == goal.target
        )

    def _here(self) -> list[Receptacle]:
        return [receptacle for receptacle in self.scene.receptacles if receptacle.location == self.location]

    def _contents(self, receptacle: Receptacle) -> list[Thing]:
        return [thing for thing in self.things.values() if receptacle.name in thing.inside]

    def _closed(self, receptacle: Receptacle) -> bool:
        return receptacle.openable and receptacle.name not in self.opened

    def _valid_commands(self) -> Iterator[tuple[str, Effect]]:
        yield "look", self._look
        yield "inventory", self._inventory
        if self.scene.dialect.help is not None:
            yield "help", partial(str, self.scene.dialect.help)
        held = self.things[self.held] if self.held else None
        for receptacle in self.scene.receptacles:
            if receptacle.location != self.location:
                yield f"go to {receptacle.name}", partial(self._go, receptacle)
            else:
                yield from self._commands_at(receptacle, held)
        if held:  # The official rules seem to allow examining anything in view, but their engine never does.
            yield f"examine {held.name}", partial(self._describe, held)
        if held and held.type in ("knife", "butterknife"):
            for thing in self.things.values():
                if "sliceable" in thing.traits and self.location in thing.locations:
                    yield f"slice {thing.name} with {held.name}", partial(self._slice, thing, held)

    def _commands_at(self, receptacle: Receptacle, held: Thing | None) -> Iterator[tuple[str, Effect]]:
        name, closed = receptacle.name, self._closed(receptacle)
        yield f"examine {name}", partial(self._view, receptacle)
        if closed:
            yield f"open {name}", partial(self._open, receptacle)
        elif receptacle.openable:
            yield f"close {name}", partial(self._close, receptacle)
        for thing in self._contents(receptacle):
            if "toggleable" in thing.traits:
                yield f"use {thing.name}", partial(self._use, thing)
            if not closed and held is None and "pickupable" in thing.traits:
                yield f"take {thing.name} from {name}", partial(self._take, thing, receptacle)
        if held is None:
            return
        if not closed and held.type in receptacle.accepts:
            yield self.scene.dialect.put_command.format(held.name, name), partial(self._put, held, receptacle)
        appliances = {"microwave": "heat", "fridge": "cool"} | dict.fromkeys(self.scene.dialect.sinks, "clean")
        verb = appliances.get(receptacle.type)
        if verb and TREATMENTS[verb].needs in held.traits:
            yield f"{verb} {held.name} with {name}", partial(self._treat, verb, held, receptacle)

    def _look(self) -> str:
        here = self._here()
        if not here:
            return "You are in the middle of a room. Looking quickly around you, you see nothing."
        # The official engine lists a thing once for each receptacle here that it was taken from and is not back in.
        beside = [
            thing.name
            for thing in self.things.values()
            for receptacle in here
            if self.location in thing.locations and (thing.name, receptacle.name) in self.taken_from
        ]
        facing = _listing((receptacle.name for receptacle in here), article="")
        return f"You are facing the {facing}. Next to it, you see {_listing(beside)}."

    def _inventory(self) -> str:
        return f"You are carrying: a {self.held}." if self.held else "You are not carrying anything."

    def _view(self, receptacle: Receptacle) -> str:
        if self._closed(receptacle):
            return f"The {receptacle.name} is closed."
        contents = _listing(thing.name for thing in self._contents(receptacle))
        if receptacle.openable:
            return f"The {receptacle.name} is open. In it, you see {contents}."
        return f"On the {receptacle.name}, you see {contents}."

    def _describe(self, thing: Thing) -> str:
        if "container" in thing.traits:
            return f"This is a normal {thing.name}. In it, you see {_listing(thing.contents)}."
        for states, words in _DESCRIPTIONS:
            if states <= thing.states:
                return f"This is a {words} {thing.name}."
        if "toggled" in thing.states:
            return f"This {thing.name} is on."
        return f"There's nothing special about {thing.name}."

    def _go(self, receptacle: Receptacle) -> str:
        self.location = receptacle.location
        place = receptacle.location if self.scene.dialect.arrival_names_location else receptacle.name
        return f"You arrive at {place}. {self._view(receptacle)}"

    def _open(self, receptacle: Receptacle) -> str:
        self.opened |= {receptacle.name}
        return f"You open the {receptacle.name}. {self._view(receptacle)}"

    def _close(self, receptacle: Receptacle) -> str:
        self.opened -= {receptacle.name}
        return f"You close the {receptacle.name}."

    def _take(self, thing: Thing, receptacle: Receptacle) -> str:
        inside = thing.inside - {receptacle.name}
        self.things[thing.name] = replace(thing, inside=inside, locations=thing.locations - {self.location})
        self.taken_from |= {(thing.name, receptacle.name)}
        self.held = thing.name
        return f"You pick up the {thing.name} from the {receptacle.name}."

    def _put(self, thing: Thing, receptacle: Receptacle) -> str:
        inside = thing.inside | {receptacle.name}
        self.things[thing.name] = replace(thing, inside=inside, locations=thing.locations | {self.location})
        self.taken_from -= {(thing.name, receptacle.name)}
        self.held = None
        return self.scene.dialect.put_feedback.format(thing.name, receptacle.name)

    def _treat(self, verb: str, thing: Thing, receptacle: Receptacle) -> str:
        treatment = TREATMENTS[verb]
        self.things[thing.name] = replace(thing, states=thing.states - {treatment.removes} | {treatment.gives})
        return f"You {verb} the {thing.name} using the {receptacle.name}."

    def _use(self, thing: Thing) -> str:
        # The official rules never clear this state, so a second use says the same as the first.
        self.things[thing.name] = replace(thing, states=thing.states | {"toggled"})
        return f"You turn on the {thing.name}."

    def _slice(self, thing: Thing, knife: Thing) -> str:
        self.things[thing.name] = replace(thing, states=thing.states | {"sliced"})
        return f"You sliced the {thing.name} with the {knife.name}."

"""The household's scripted expert. It reads the game's text and searches as a person would: likely places first."""

import re
from collections import Counter
from collections.abc import Sequence

from agents.errors import UserError
from agents.worlds.household import notes, talk
from agents.worlds.household.catalogue import APPLIANCES, CATALOGUE, GROUP_OF
from agents.worlds.household.scene import Goal, Kind, number_of, type_of
from agents.worlds.household.text import read_event, read_opening, read_view

_INSTRUCTIONS: tuple[tuple[Kind, str], ...] = (
    ("light", r"(?:look at|examine the) (\w+) (?:under|with) the (\w+)"),
    ("two", r"two (\w+) (?:and put them )?in (\w+)"),
    ("clean", r"clean (?:some )?(\w+) (?:and put it )?in (\w+)"),
    ("heat", r"(?:hot|heat some) (\w+) (?:and put it )?in (\w+)"),
    ("cool", r"cool (?:some )?(\w+) (?:and put it )?in (\w+)"),
    ("place", r"put (?:a|some) (\w+) [io]n (\w+)"),
)
# A place that promises less than this share of the best one is left for later.
_WORTH_A_LOOK = 0.3


def _read_goal(instruction: str) -> Goal:
    for kind, pattern in _INSTRUCTIONS:
        if found := re.search(pattern, instruction):
            return Goal(kind, found[1], found[2])
    raise UserError(f"The scripted expert knows ALFWorld's standard instructions only, not {instruction!r}.")


class HouseholdExpert:
    def __init__(self, opening: str, takes_notes: bool = False) -> None:
        """With `takes_notes`, its debrief is notes on all that it has seen, and not one lesson."""
        self._takes_notes = takes_notes
        self._observations: list[str] = []
        receptacles, instruction = read_opening(opening) or ([], opening)
        self._receptacles = sorted(receptacles, key=lambda name: (type_of(name), number_of(name)))
        self._goal = _read_goal(instruction)
        self._seen: dict[str, list[str]] = {}
        self._tips: dict[str, list[str]] = {}
        self._held: str | None = None
        self._treated: set[str] = set()
        self._facing: str | None = None
        self._found_at: str | None = None
        self._only_looked = False

    def observe(self, action: str, observation: str) -> None:
        self._observations.append(observation)
        if observation.startswith("You arrive"):
            self._facing, self._only_looked = action.strip().removeprefix("go to "), True
        if view := read_view(observation):
            self._seen[view[0]] = view[1]
            if self._goal.thing in map(type_of, view[1]):
                self._found_at = self._found_at or view[0]
        elif event := read_event(observation):
            (verb, thing, receptacle), self._only_looked = event, False
            if verb == "pick up":
                self._held = thing
                if type_of(thing) == self._goal.thing:
                    self._found_at = self._found_at or receptacle
                for contents in self._seen.values():
                    contents[:] = [other for other in contents if other != thing]
            elif verb in ("put", "move"):
                self._held = None
                self._seen.setdefault(receptacle, []).append(thing)
            elif verb == self._goal.kind:
                self._treated.add(thing)
            elif verb != "clean" and self._goal.kind != "clean":  # Heating and cooling undo each other.
                self._treated.discard(thing)

    def hear(self, text: str) -> None:
        for thing in talk.things_in(text, (self._goal.thing, self._goal.target))[:1]:
            self._tips[thing] = talk.places_in(text, self._receptacles) + self._tips.get(thing, [])

    def reflect(self, question: str, answer: str) -> str | None:
        things = talk.things_in(question, {*GROUP_OF, self._goal.thing})
        places = talk.places_in(answer, self._receptacles)
        return talk.lesson_about(things[0], places[0]) if things and places else None

    def debrief(self) -> str | None:
        if self._takes_notes:
            return notes.scripted_notes(notes.sightings(self._observations), self._goal.thing)
        return self._found_at and talk.lesson_about(self._goal.thing, self._found_at)

    def question(self) -> str | None:
        wanted = self._wanted()
        if wanted is None or self._known(wanted) or self._tip(wanted):
            return None
        at_closed_door = self._facing is not None and self._facing not in self._seen
        return None if at_closed_door else talk.question_about(wanted)

    def options(self, admissible: Sequence[str]) -> dict[str, float]:
        wanted = self._wanted()
        if wanted is None:
            commands = {self._use_held(admissible): 1.0}
        elif known := self._known(wanted):
            commands = {self._fetch(known, admissible): 1.0}
        else:
            commands = self._search(wanted, admissible)
        commands = {command: weight for command, weight in commands.items() if command in admissible} or {"look": 1.0}
        total = sum(commands.values())
        return {command: weight / total for command, weight in commands.items()}

    def _wanted(self) -> str | None:
        """The type of thing to find next; None when the hands must be dealt with first."""
        if self._held is None:
            return self._goal.thing
        return self._goal.target if self._goal.kind == "light" and type_of(self._held) == self._goal.thing else None

    def _delivery(self) -> str | None:
        """For `two`, the target that holds the first thing already: the second must go into the same one."""
        if self._goal.kind == "two":
            for receptacle, contents in self._seen.items():
                if type_of(receptacle) == self._goal.target and self._goal.thing in map(type_of, contents):
                    return receptacle
        return None

    def _known(self, wanted: str) -> list[tuple[str, str]]:
        """The things of a type that have been seen and are still of use, each with its receptacle."""
        return [
            (thing, receptacle)
            for receptacle, contents in self._seen.items()
            for thing in contents
            if type_of(thing) == wanted and receptacle != self._delivery()
        ]

    def _tip(self, wanted: str) -> str | None:
        return next((place for place in self._tips.get(wanted, ()) if place not in self._seen), None)

    def _fetch(self, known: list[tuple[str, str]], admissible: Sequence[str]) -> str:
        for thing, receptacle in known:
            command = f"use {thing}" if self._held else f"take {thing} from {receptacle}"
            if command in admissible:
                return command
        return _approach(known[0][1], admissible)

    def _use_held(self, admissible: Sequence[str]) -> str:
        held, goal = self._held or "", self._goal
        puts = [command for command in admissible if command.startswith((f"move {held} ", f"put {held} "))]
        if type_of(held) != goal.thing:
            return puts[0] if puts else self._go_to_put_down(held, admissible)
        if goal.kind in APPLIANCES and held not in self._treated:
            commands = [command for command in admissible if command.startswith(f"{goal.kind} {held} ")]
            return commands[0] if commands else _approach(self._nearest(APPLIANCES[goal.kind], admissible), admissible)
        target = self._delivery() or self._nearest(goal.target, admissible)
        return next((command for command in puts if command.endswith(f" {target}")), _approach(target, admissible))

    def _go_to_put_down(self, held: str, admissible: Sequence[str]) -> str:
        places = [name for name in self._receptacles if f"go to {name}" in admissible or f"open {name}" in admissible]
        return _approach(max(places, key=lambda name: _likelihood(type_of(held), name), default=""), admissible)

    def _nearest(self, kind: str, admissible: Sequence[str]) -> str:
        names = [name for name in self._receptacles if type_of(name) == kind]
        return min(names, key=lambda name: f"go to {name}" in admissible, default=kind)

    def _search(self, wanted: str, admissible: Sequence[str]) -> dict[str, float]:
        if tip := self._tip(wanted):
            return {_approach(tip, admissible): 1.0}
        unseen = [name for name in self._receptacles if name not in self._seen]
        if self._facing in unseen and _likelihood(wanted, self._facing) >= _WORTH_A_LOOK:
            return {_approach(self._facing, admissible): 1.0}
        # A type is searched in order and to its end, so that a model that imitates this has little to keep track of.
        counts = Counter(map(type_of, self._receptacles))
        promise, begun = {}, None
        for name in {type_of(name): name for name in reversed(unseen)}.values():
            command = _approach(name, admissible)
            closed, count = type_of(name) in CATALOGUE.openable and command.startswith("go to"), counts[type_of(name)]
            promise[command] = _likelihood(wanted, name) / (2 * count**0.8 if closed else count**0.5)
            if self._only_looked and type_of(name) == type_of(self._facing or "") and name != self._facing:
                begun = command
        least = _WORTH_A_LOOK * max(promise.values(), default=0.0)
        if begun and promise[begun] >= _WORTH_A_LOOK * least:
            return {begun: 1.0}
        return {command: value for command, value in promise.items() if value >= least}


def _likelihood(thing: str, receptacle: str) -> float:
    return GROUP_OF[thing].likelihood(type_of(receptacle)) if thing in GROUP_OF else 1.0


def _approach(receptacle: str, admissible: Sequence[str]) -> str:
    """The next step towards seeing into a receptacle, which may share its location with the one in front."""
    commands = (f"go to {receptacle}", f"open {receptacle}")
    return next((command for command in commands if command in admissible), f"examine {receptacle}")

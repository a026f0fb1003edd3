"""The `household` task source: generated rooms in homes that have habits.

A home, a size and a room fix the furniture and the habits: the receptacle in which each group of things is kept.
A task's own seed then picks which things are about, which of them have strayed, and the goal.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import cast

from agents.episode import Task
from agents.errors import UserError, unknown
from agents.worlds.filters import check_keys, selected, share, whole_number
from agents.worlds.household.catalogue import CATALOGUE, GROUP_OF, LAMP, Group
from agents.worlds.household.engine import TREATMENTS
from agents.worlds.household.scene import KINDS, Dialect, Goal, Kind, Receptacle, Scene, Thing
from agents.worlds.household.world import Household
from agents.worlds.protocol import KnownStream, TaskSource


@dataclass(frozen=True)
class Size:
    optional: int
    """How many of a room's optional types of receptacle it has."""
    most: int
    """The most receptacles of one type."""
    groups: int
    types: int
    """Types of thing in each group."""
    copies: int
    stray: float
    """The chance that a thing is not where the home's habit has it."""
    shared: float
    """The chance that a cabinet or drawer stands at the location of the one before, as some official ones do."""


SIZES = {
    "small": Size(optional=3, most=1, groups=3, types=2, copies=1, stray=0.0, shared=0.0),
    "medium": Size(optional=5, most=3, groups=4, types=3, copies=2, stray=0.2, shared=0.0),
    "large": Size(optional=7, most=16, groups=7, types=5, copies=3, stray=0.6, shared=0.1),
}
SPLITS = ("train", "valid", "test")
# Unless a home is named, each split draws from homes of its own, so a model trained on `train` has seen no test home.
HOMES = {"test": range(1000), "valid": range(1000, 2000), "train": range(2000, 1_000_000)}
_LONGEST_STAY = 1000
_MOST_HOMES = 1000
_INSTRUCTIONS = {
    "place": ("put a {} in {}.", "put some {} on {}."),
    "two": ("put two {} in {}.", "find two {} and put them in {}."),
    "light": ("look at {} under the {}.", "examine the {} with the {}."),
    "clean": ("put a clean {} in {}.", "clean some {} and put it in {}."),
    "heat": ("put a hot {} in {}.", "heat some {} and put it in {}."),
    "cool": ("put a cool {} in {}.", "cool some {} and put it in {}."),
}
_DIALECT = Dialect(
    help="Commands: go to R, open R, close R, take T from R, move T to R, clean T with R, heat T with R, "
    "cool T with R, slice T with T, use T, examine R, examine T, look, inventory. R is a receptacle and T a thing."
)
_SCOPE = re.compile(r"household/home(\d{1,9})/([a-z]+)-([a-z]+)")
_TASK_ID = re.compile(r"([a-z]+)-([a-z]+)-([a-z]+)-home(\d{1,9})-(train|valid|test)(\d{1,18})")


def task_id(size: str, room: str, kind: str, home: int, split: str, number: int) -> str:
    return f"{size}-{room}-{kind}-home{home}-{split}{number}"


def rooms_for(kind: str) -> list[str]:
    return [name for name, room in CATALOGUE.rooms.items() if kind in room.kinds]


def filters_for(scope: str, task_ids: Sequence[str]) -> dict[str, str] | None:
    """Return the filters for a home's scope and for the kinds of these tasks, or None if it is no home's scope."""
    if not (found := _SCOPE.fullmatch(scope)):
        return None
    kinds = {parts[3] for parts in map(_TASK_ID.fullmatch, task_ids) if parts}
    return {"home": found[1], "size": found[2], "room": found[3], "kind": ",".join(sorted(kinds)) or "any"}


class GeneratedTasks(TaskSource):
    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        if data is not None:
            raise UserError("The household world is generated and reads no files. For official games, use alfworld.")
        check_keys(where, ["size", "room", "kind", "home", "stay", "homes", "unreliable"])
        self._sizes = selected(where, "size", list(SIZES), default="small")
        rooms, kinds = selected(where, "room", list(CATALOGUE.rooms)), selected(where, "kind", KINDS)
        self._rooms = {kind: [room for room in rooms if room in rooms_for(kind)] for kind in kinds}
        self._kinds = [kind for kind in kinds if self._rooms[kind]]
        if not self._kinds:
            raise UserError(f"There is no {' or '.join(kinds)} task in a {' or '.join(rooms)}.")
        home = where.get("home", "any")
        if not re.fullmatch(r"any|\d{1,9}", home):
            raise UserError(f"A home is a whole number of up to 9 digits, not {home!r}.")
        self._home = None if home == "any" else int(home)
        self._stay = whole_number(where, "stay", 1, _LONGEST_STAY)
        self._homes = whole_number(where, "homes", 1, _MOST_HOMES)
        if "stay" in where and self._home is not None:
            raise UserError("With `stay`, each stay is in a new home. Leave out `home`, or else `stay`.")
        if self._homes > 1 and self._stay == 1:
            raise UserError("`homes` is how many stays go on side by side. Give their length too, as in stay=16.")
        self._unreliable = share(where, "unreliable")

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        if split not in SPLITS:
            raise unknown("split", split, SPLITS)
        rng = Random(f"{split}/{seed}")
        if self._stay > 1:
            return self._stays_in_turn(split, rng)
        return self._single_tasks(split, rng)

    def _stays_in_turn(self, split: str, rng: Random) -> Iterator[str]:
        """Yield the next task of each of several stays, over and over. A stay that has ended gives way to a new one.

        In training the first stays are cut short by different amounts, so that the later ones are at different stages.
        """

        visited: set[int] = set()

        def new_home() -> int:
            if len(visited) == len(HOMES[split]):
                visited.clear()
            home = rng.choice(HOMES[split])
            while home in visited:
                home = rng.choice(HOMES[split])
            visited.add(home)
            return home

        def stays(skipped: int) -> Iterator[str]:
            while True:
                size, room = rng.choice(self._sizes), rng.choice(self._rooms[rng.choice(self._kinds)])
                first = rng.randrange(10**6) * _LONGEST_STAY
                yield from self._stay_ids(size, room, new_home(), split, first)[skipped:]
                skipped = 0

        staggered = split == "train"
        lanes = [stays(lane * self._stay // self._homes if staggered else 0) for lane in range(self._homes)]
        return map(next, itertools.cycle(lanes))

    def _stay_ids(self, size: str, room: str, home: int, split: str, first: int) -> list[str]:
        """Return the tasks of a stay. Their numbers count up from `first`, so that any one of them tells the rest."""
        kinds = [kind for kind in self._kinds if room in self._rooms[kind]]
        numbers = range(first, first + self._stay)
        return [task_id(size, room, Random(number).choice(kinds), home, split, number) for number in numbers]

    def known_stream(self, task_id: str) -> KnownStream | None:
        parts = _TASK_ID.fullmatch(task_id)
        if self._stay == 1 or not parts:
            return None
        size, room, _, home, split, number = parts.groups()
        ids = self._stay_ids(size, room, int(home), split, int(number) // _LONGEST_STAY * _LONGEST_STAY)
        games = [self.open(each) for each in ids]
        return KnownStream(games[0].task.scope, ids, [game.advising.usual_question for game in games])

    def _single_tasks(self, split: str, rng: Random) -> Iterator[str]:
        for index in itertools.count():
            kind = self._kinds[index % len(self._kinds)]
            home = rng.choice(HOMES[split]) if self._home is None else self._home
            size, room = rng.choice(self._sizes), rng.choice(self._rooms[kind])
            yield task_id(size, room, kind, home, split, rng.randrange(10**6))

    def size(self, split: str) -> None:
        return None

    def numbered_task(self, number: int) -> str:
        kind = self._kinds[0]
        return task_id(self._sizes[0], self._rooms[kind][0], kind, self._home or 0, "test", number)

    def open(self, task_id: str) -> Household:
        parts = _TASK_ID.fullmatch(task_id)
        if not parts:
            raise UserError(f"{task_id!r} is not a household task. They look like small-kitchen-heat-home3-test17.")
        size, room, kind, home = parts.groups()[:4]
        for what, name, known in (("size", size, SIZES), ("room", room, CATALOGUE.rooms)):
            if name not in known:
                raise unknown(what, name, known)
        if kind not in CATALOGUE.rooms[room].kinds:
            raise UserError(f"A {room} has no {kind} task. It has: {', '.join(CATALOGUE.rooms[room].kinds)}.")
        scope = f"household/home{int(home)}/{size}-{room}"
        scene = _Home(SIZES[size], room, Random(scope)).scene(cast(Kind, kind), Random(task_id))
        return Household(scene, Task("household", task_id, scene.instruction, kind, scope), self._unreliable)


class _Home:
    """One room of one home: everything that stays the same from task to task."""

    def __init__(self, size: Size, room_name: str, rng: Random) -> None:
        room = CATALOGUE.rooms[room_name]
        self.size = size
        self.receptacles: list[Receptacle] = []
        for kind in sorted([*room.always, *rng.sample(room.optional, size.optional)]):
            most = min(size.most, room.most.get(kind, 1))
            openable = kind in CATALOGUE.openable
            accepts = frozenset(thing for thing, group in GROUP_OF.items() if kind in group.usual + group.sometimes)
            location = ""
            for number in range(rng.randint((most + 2) // 3, most), 0, -1):
                if not (location and openable and rng.random() < size.shared):
                    location = f"{kind} {number}"
                self.receptacles.append(Receptacle(f"{kind} {number}", kind, location, openable, accepts))
        # A room's first group is always there, since it makes every kind of task possible.
        first, *others = (CATALOGUE.groups[name] for name in room.groups)
        others = [group for group in others if self._places(group.usual) and len(self._plausible(group)) > 1]
        groups = [first, *rng.sample(others, min(size.groups - 1, len(others)))]
        if "light" in room.kinds:
            groups.append(GROUP_OF[LAMP])
        self.habits: dict[Group, Receptacle] = {}
        for group in groups:
            usual = self._places(group.usual)
            self.habits[group] = rng.choice([place for place in usual if place not in self.habits.values()] or usual)

    def scene(self, kind: Kind, rng: Random) -> Scene:
        while True:
            placed = [
                (thing, self._put_away(group, rng))
                for group in self.habits
                for thing in rng.sample(group.things, min(self.size.types, len(group.things)))
                for _ in range(1 if thing == LAMP else rng.randint(1, self.size.copies))
            ]
            if goals := self._goals(kind, placed):
                goal = rng.choice(goals[rng.choice(sorted(goals))])
                break
        if kind == "two" and sum(thing == goal.thing for thing, _ in placed) < 2:
            placed.append((goal.thing, self._put_away(GROUP_OF[goal.thing], rng, avoid=goal.target)))
        instruction = rng.choice(_INSTRUCTIONS[kind]).format(goal.thing, goal.target)
        return Scene(tuple(self.receptacles), _things(placed, rng), "middle", goal, instruction, _DIALECT)

    def _places(self, types: tuple[str, ...]) -> list[Receptacle]:
        return [receptacle for receptacle in self.receptacles if receptacle.type in types]

    def _plausible(self, group: Group) -> list[Receptacle]:
        return self._places(group.usual + group.sometimes)

    def _put_away(self, group: Group, rng: Random, avoid: str = "") -> Receptacle:
        if self.habits[group].type != avoid and rng.random() >= self.size.stray:
            return self.habits[group]
        places = [place for place in self._plausible(group) if place.type != avoid]
        counts = Counter(place.type for place in places)
        return rng.choices(places, [group.likelihood(place.type) / counts[place.type] for place in places])[0]

    def _goals(self, kind: Kind, placed: list[tuple[str, Receptacle]]) -> dict[str, list[Goal]]:
        """For each type of thing, the goals that can be reached and are not met already."""
        goals = {}
        for thing in {thing for thing, _ in placed} - {LAMP}:
            if kind in TREATMENTS and thing not in CATALOGUE.traits[TREATMENTS[kind].needs]:
                continue
            taken = {place.type for other, place in placed if other == thing}
            targets = {LAMP} if kind == "light" else {place.type for place in self._plausible(GROUP_OF[thing])} - taken
            if targets:
                goals[thing] = [Goal(kind, thing, target) for target in sorted(targets)]
        return goals


def _things(placed: list[tuple[str, Receptacle]], rng: Random) -> tuple[Thing, ...]:
    """Number the things and list them as ALFWorld does: by type, the highest number first."""
    rng.shuffle(placed)
    left = Counter(kind for kind, _ in placed)
    things = []
    for kind, place in sorted(placed, key=lambda item: item[0]):
        traits = {trait for trait, kinds in CATALOGUE.traits.items() if kind in kinds}
        traits |= set() if kind == LAMP else {"pickupable"}
        inside, locations = frozenset({place.name}), frozenset({place.location})
        things.append(Thing(f"{kind} {left[kind]}", kind, frozenset(traits), inside, locations))
        left[kind] -= 1
    return tuple(things)

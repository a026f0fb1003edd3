"""Reads an official `game.tw-pddl` file into a Scene."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from agents.errors import UserError
from agents.files import read_json
from agents.worlds.household.dialects import pddl_tokens, read_dialect
from agents.worlds.household.scene import Goal, Kind, Receptacle, Scene, Thing

_TRAITS = {name: name for name in ("pickupable", "cleanable", "heatable", "coolable", "sliceable", "toggleable")} | {
    "isreceptacleobject": "container"
}
_STATES = {"isclean": "clean", "ishot": "hot", "iscool": "cool", "issliced": "sliced", "istoggled": "toggled"}
_PLACED = "objecttype ?o THING, receptacletype ?r TARGET, inreceptacle ?o ?r"
# The conditions that make up each kind of goal.
_GOALS: dict[Kind, str] = {
    "place": _PLACED,
    "clean": _PLACED + ", cleanable ?o, isclean ?o",
    "heat": _PLACED + ", heatable ?o, ishot ?o",
    "cool": _PLACED + ", coolable ?o, iscool ?o",
    "two": "objecttype ?o1 THING, objecttype ?o2 THING, receptacletype ?r TARGET, inreceptacle ?o1 ?r, "
    "inreceptacle ?o2 ?r, differ ?o1 ?o2",
    "light": "objecttype ?o THING, holds ?a ?o, objecttype ?ot TARGET, toggleable ?ot, istoggled ?ot, "
    "inreceptacle ?ot ?r, receptacleatlocation ?r ?l, atlocation ?a ?l",
}
_ATOM = re.compile(r"\( ([^()?][^()]*) \)")

Facts = defaultdict[str, list[list[str]]]


def read_game(path: Path) -> Scene:
    game = read_json(path)
    try:
        for key in ("pddl_domain", "grammar", "pddl_problem"):
            if not isinstance(game.get(key), str):
                raise UserError(f"it has no {key}")
        return _scene(game["pddl_domain"], game["grammar"], game["pddl_problem"])
    except UserError as error:
        raise UserError(f"Cannot play {path}: {error}.") from error
    except (LookupError, ValueError) as error:
        raise UserError(f"Cannot play {path}: its pddl_problem is damaged or incomplete ({error}).") from error


def _scene(domain: str, grammar: str, problem: str) -> Scene:
    dialect, instruction = read_dialect(domain, grammar)
    initial, goal = " ".join(pddl_tokens(problem)).partition("( :init ")[2].split("( :goal ")
    facts: Facts = defaultdict(list)
    for atom in _ATOM.findall(initial):
        predicate, *arguments = atom.split()
        facts[predicate].append(arguments)
    facts.pop("distance", None)
    if facts["holds"] or facts["holdsany"]:
        raise UserError("the agent starts with something in its hands, which no benchmark game does")
    names = _names({entity for rows in facts.values() for row in rows for entity in row})
    return Scene(
        receptacles=_receptacles(facts, names),
        things=_things(facts, names),
        start=names[facts["atlocation"][0][1]],
        goal=_goal(goal),
        instruction=instruction,
        dialect=dialect,
        opened=frozenset(names[entity] for (entity,) in facts["opened"]),
    )


def _names(entities: set[str]) -> dict[str, str]:
    """ALFWorld's numbering: in sorted order, the entities of one sort count down to 1."""
    names = {}
    counts: Counter[str] = Counter()
    for entity in sorted(entities, reverse=True):
        sort, marker, _ = entity.partition("_bar_")
        sort += "basin" if "basin" in entity else ""
        counts[sort] += 1
        names[entity] = f"{sort} {counts[sort]}" if marker else f"{entity} "
    return names


def _type(name: str) -> str:
    return name.removesuffix("type")


def _receptacles(facts: Facts, names: dict[str, str]) -> tuple[Receptacle, ...]:
    types = {row[0]: row[1] for row in facts["receptacletype"]}
    openable = {entity for (entity,) in facts["openable"]}
    accepts = defaultdict(set)
    for receptacle_type, thing_type in facts["cancontain"]:
        accepts[receptacle_type].add(_type(thing_type))
    return tuple(
        Receptacle(
            names[entity], _type(types[entity]), names[location], entity in openable, frozenset(accepts[types[entity]])
        )
        for entity, location in sorted({(entity, location) for entity, location in facts["receptacleatlocation"]})
    )


def _things(facts: Facts, names: dict[str, str]) -> tuple[Thing, ...]:
    def flags(predicates: dict[str, str]) -> defaultdict[str, set[str]]:
        found = defaultdict(set)
        for predicate, flag in predicates.items():
            for (entity,) in facts[predicate]:
                found[entity].add(flag)
        return found

    def related(predicate: str) -> defaultdict[str, set[str]]:
        found = defaultdict(set)
        for entity, other in facts[predicate]:
            found[entity].add(names[other])
        return found

    traits, states = flags(_TRAITS), flags(_STATES)
    inside, locations, containers = map(related, ("inreceptacle", "objectatlocation", "inreceptacleobject"))
    types = {entity: _type(kind) for entity, kind in facts["objecttype"]}
    return tuple(
        Thing(
            name=names[entity],
            type=types.get(entity, ""),
            traits=frozenset(traits[entity]),
            inside=frozenset(inside[entity]),
            locations=frozenset(locations[entity]),
            states=frozenset(states[entity]),
            contents=tuple(names[inner] for inner in sorted(containers) if names[entity] in containers[inner]),
        )
        for entity in sorted({*types, *inside})
    )


def _goal(text: str) -> Goal:
    text = re.sub(r"\( not \( = (\S+ \S+) \) \)", r"( differ \1 )", text)
    atoms = set(_ATOM.findall(text))
    thing = re.search(r"objecttype \?o1? (\w+)", text)
    target = re.search(r"(?:receptacletype \?r|objecttype \?ot) (\w+)", text)
    if thing and target and not re.search(r"\( (not|or|forall|imply) ", text):
        for kind, conditions in _GOALS.items():
            if atoms == set(conditions.replace("THING", thing[1]).replace("TARGET", target[1]).split(", ")):
                return Goal(kind, _type(thing[1]), _type(target[1]))
    raise UserError("its goal is none of the benchmark's six task types")

"""A map of the room, drawn from what the episode has shown and nothing else."""

from dataclasses import dataclass, field

from agents.episode import Episode
from agents.markup import escape
from agents.worlds.household.scene import Goal, number_of, type_of
from agents.worlds.household.text import read_event, read_opening, read_view


@dataclass
class _Known:
    here: str | None = None
    held: str | None = None
    visited: set[str] = field(default_factory=set)
    doors: dict[str, str] = field(default_factory=dict)
    contents: dict[str, list[str]] = field(default_factory=dict)
    done: set[tuple[str, str]] = field(default_factory=set)
    """Each verb with the type of the thing that it was done to."""


def _known(episode: Episode) -> _Known:
    known = _Known()
    for move in episode.moves:
        text, verb = move.observation, move.action.split()[:1]
        if text.startswith("You arrive"):
            known.here = move.action.strip().removeprefix("go to ")
            known.visited.add(known.here)
            if text.endswith(" is closed."):
                known.doors[known.here] = "closed"
        elif text.startswith("You close") and verb == ["close"]:
            known.doors[move.action.strip().removeprefix("close ")] = "closed"
        if view := read_view(text):
            known.contents[view[0]] = view[1]
            if " is open. " in text:
                known.doors[view[0]] = "open"
        elif event := read_event(text):
            what, thing, place = event
            known.done.add((what, type_of(thing)))
            if what == "pick up":
                known.held = thing
                known.contents = {name: [t for t in things if t != thing] for name, things in known.contents.items()}
            elif what in ("put", "move"):
                known.held = None
                known.contents.setdefault(place, []).append(thing)
    return known


def room(episode: Episode, goal: Goal) -> str:
    known, (names, _) = _known(episode), read_opening(episode.observation) or ([], "")
    tiles = "".join(_tile(name, known, goal) for name in sorted(names, key=lambda n: (type_of(n), number_of(n))))
    seen = {type_of(thing) for things in known.contents.values() for thing in things}
    taken = ("pick up", goal.thing) in known.done
    stages = {f"find the {goal.thing}": taken or goal.thing in seen, "take it": taken}
    if goal.kind in ("clean", "heat", "cool"):
        stages[f"{goal.kind} it"] = (goal.kind, goal.thing) in known.done
    last = {"light": f"use the {goal.target}", "two": f"put two in a {goal.target}"}
    stages[last.get(goal.kind, f"put it in a {goal.target}")] = episode.success
    progress = "".join(f'<span class="{"reached" * done}">{escape(name)}</span>' for name, done in stages.items())
    held = f'<p>Holding: <b class="held">{escape(known.held or "nothing")}</b></p>'
    return f'<div class="house"><div class="stages">{progress}</div>{held}<div class="tiles">{tiles}</div></div>'


def _tile(name: str, known: _Known, goal: Goal) -> str:
    things = known.contents.get(name)
    marked = [f"<mark>{escape(t)}</mark>" if type_of(t) == goal.thing else escape(t) for t in things or ()]
    facts = [*filter(None, [known.doors.get(name)]), *(marked or ["empty"] * (things is not None))]
    style = "tile" + " visited" * (name in known.visited) + " here" * (name == known.here)
    pick = escape(f"go to {name}")
    return f'<button class="{style}" data-pick="{pick}"><b>{escape(name)}</b><small>{", ".join(facts)}</small></button>'

"""A picture of the room, drawn from what the episode has shown and nothing else."""

import functools
import tomllib
from dataclasses import dataclass, field

from agents.episode import Episode
from agents.files import ASSETS
from agents.markup import escape
from agents.validation import parse
from agents.worlds.household.scene import Goal, number_of, type_of
from agents.worlds.household.text import read_event, read_opening, read_view

_BANDS = ("wall", "worktop", "floor")
_AGENT = '<svg class="agent" viewBox="0 0 22 26"><path d="M11 1a5 5 0 1 0 .1 0M2 25v-5q0-8 9-8t9 8v5z"/></svg>'
_LARGEST_SCALE, _SMALLEST_SCALE = 1.5, 0.62


@dataclass(frozen=True)
class _Drawing:
    band: str
    size: tuple[int, ...]
    shapes: tuple[str, ...]
    open: tuple[str, ...] = ()


@functools.cache
def _drawings() -> dict[str, _Drawing]:
    return parse(dict[str, _Drawing], tomllib.loads((ASSETS / "furniture.toml").read_text(encoding="utf-8")))


def _drawing(name: str) -> _Drawing:
    return _drawings().get(type_of(name), _drawings()["crate"])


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
    names = sorted(names, key=lambda name: (type_of(name), number_of(name)))
    rows = {band: "".join(_tile(name, known, goal) for name in names if _drawing(name).band == band) for band in _BANDS}
    rows["wall"] += f'<span class="tile visited">{_svg(_drawings()["window"], False)}</span>'
    bands = "".join(f'<div class="band {band}">{row}</div>' for band, row in rows.items() if row)
    scale = min(_LARGEST_SCALE, max(_SMALLEST_SCALE, 4 / max(len(names), 1) ** 0.5))
    seen = {type_of(thing) for things in known.contents.values() for thing in things}
    taken = ("pick up", goal.thing) in known.done
    stages = {f"find the {goal.thing}": taken or goal.thing in seen, "take it": taken}
    if goal.kind in ("clean", "heat", "cool"):
        stages[f"{goal.kind} it"] = (goal.kind, goal.thing) in known.done
    last = {"light": f"use the {goal.target}", "two": f"put two in a {goal.target}"}
    stages[last.get(goal.kind, f"put it in a {goal.target}")] = episode.success
    progress = "".join(f'<span class="{_classes(reached=done)}">{escape(name)}</span>' for name, done in stages.items())
    held = f'<p>Holding: <b class="held">{escape(known.held or "nothing")}</b></p>'
    picture = f'<div class="room" style="--scale:{scale:.2f}">{bands}</div>'
    return f'<div class="house"><div class="stages">{progress}{held}</div>{picture}</div>'


def _tile(name: str, known: _Known, goal: Goal) -> str:
    is_here = name == known.here
    drawn = _svg(_drawing(name), known.doors.get(name) == "open")
    if is_here:
        drawn += _AGENT
    style = _classes(tile=True, visited=name in known.visited, here=is_here)
    pick, facts = escape(f"go to {name}"), _facts(name, known, goal)
    return f'<button class="{style}" data-pick="{pick}">{drawn}<b>{escape(name)}</b><small>{facts}</small></button>'


def _facts(name: str, known: _Known, goal: Goal) -> str:
    """Return what is known to be in a receptacle, with the sought thing marked."""
    if name not in known.contents:
        return "<span>closed</span>" if name in known.doors else ""
    things = []
    for thing in known.contents[name]:
        tag = "mark" if type_of(thing) == goal.thing else "span"
        things.append(f"<{tag}>{escape(thing)}</{tag}>")
    return "".join(things) or "<span>empty</span>"


def _svg(drawing: _Drawing, is_open: bool) -> str:
    shapes = drawing.shapes + drawing.open if is_open else drawing.shapes
    paths = []
    for shape in shapes:
        material, _, path = shape.partition(" ")
        paths.append(f'<path class="{material}" d="{path}"/>')
    width, height = drawing.size
    size = f'viewBox="0 0 {width} {height}" style="--height:{height}px"'
    return f'<svg class="{_classes(open=is_open)}" {size}>{"".join(paths)}</svg>'


def _classes(**applies: bool) -> str:
    return " ".join(name for name, applied in applies.items() if applied)

"""The registry of worlds, and what it takes to write one. `__all__` is a public interface."""

from collections.abc import Mapping
from pathlib import Path

from agents.credit.efca import Patterns
from agents.episode import Task
from agents.errors import unknown
from agents.registry import installed
from agents.worlds.apps.listings import LISTINGS as APPS
from agents.worlds.appworld.listings import LISTINGS as APPWORLD
from agents.worlds.bfcl.listings import LISTINGS as BFCL
from agents.worlds.household.listings import LISTINGS as HOUSEHOLDS
from agents.worlds.listing import Listing
from agents.worlds.plugins.base import BaseWorld
from agents.worlds.plugins.checker import check_world
from agents.worlds.plugins.gym import GymWorld
from agents.worlds.plugins.loading import plugin_listing
from agents.worlds.protocol import Outcome, TaskSource
from agents.worlds.questions.listings import LISTINGS as QUESTIONS
from agents.worlds.questions.listings import OWN_QUESTIONS as OWN_QUESTIONS
from agents.worlds.shop.listings import LISTINGS as SHOPS

__all__ = ["BaseWorld", "GymWorld", "Outcome", "Patterns", "Task", "check_world", "task_source"]

WORLDS: dict[str, Listing] = HOUSEHOLDS | SHOPS | QUESTIONS | APPS | BFCL | APPWORLD
DEFAULT_WORLD = "household"


def listing_of(world: str) -> Listing:
    """Any name that is not built in is taken for a plug-in's. Nothing is imported."""
    return WORLDS.get(world) or plugin_listing(world)


def task_source(world: str, data: Path | str | None = None, where: Mapping[str, str] | None = None) -> TaskSource:
    """The tasks of a world.

    Args:
        world: A built-in name, an entry point, `module:Class` or `file.py:Class`.
        data: The folder or file that it reads, if any.
        where: Filters, such as {"kind": "heat,cool"}.
    """
    if ":" not in world and world not in WORLDS and world not in installed("worlds"):
        raise unknown("world", world, [*WORLDS, *installed("worlds")])
    return listing_of(world).source(Path(data).expanduser() if data else None, where or {})


def key_after_edit(key: str, lesson: str) -> str | None:
    """The new key of a reworded lesson, if one of the worlds knows that kind of key."""
    return next(filter(None, (listing.key_after_edit(key, lesson) for listing in WORLDS.values())), None)

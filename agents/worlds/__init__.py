"""The worlds, by name, and what it takes to write one. `__all__` is a public interface."""

from collections.abc import Callable, Mapping
from pathlib import Path

from agents.credit.efca import Patterns
from agents.episode import Task
from agents.errors import unknown
from agents.registry import installed
from agents.worlds.household.generator import GeneratedTasks
from agents.worlds.household.official import OfficialGames
from agents.worlds.plugins.base import BaseWorld
from agents.worlds.plugins.checker import check_world
from agents.worlds.plugins.gym import GymWorld
from agents.worlds.plugins.loading import load_plugin
from agents.worlds.protocol import Outcome, TaskSource
from agents.worlds.questions.generator import SupportStreams
from agents.worlds.questions.official import HotpotQA, MedMCQA, ProductQA
from agents.worlds.questions.own import OwnQuestions
from agents.worlds.shop.generator import GeneratedShop
from agents.worlds.shop.official import OfficialShop

__all__ = ["BaseWorld", "GymWorld", "Outcome", "Patterns", "Task", "check_world", "task_source"]

WORLDS: dict[str, Callable[[Path | None, Mapping[str, str]], TaskSource]] = {
    "household": GeneratedTasks,
    "alfworld": OfficialGames,
    "shop": GeneratedShop,
    "webshop": OfficialShop,
    "support": SupportStreams,
    "productqa": ProductQA,
    "hotpotqa": HotpotQA,
    "medmcqa": MedMCQA,
    "own": OwnQuestions,
}


def task_source(world: str, data: Path | str | None = None, where: Mapping[str, str] | None = None) -> TaskSource:
    """The tasks of a world or a plug-in, narrowed by `where`, such as {"kind": "heat,cool"}."""
    path = Path(data).expanduser() if data else None
    if world in WORLDS:
        return WORLDS[world](path, where or {})
    if ":" not in world and world not in installed("worlds"):
        raise unknown("world", world, [*WORLDS, *installed("worlds")])
    return load_plugin(world, path, where or {})

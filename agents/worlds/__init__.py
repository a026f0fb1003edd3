"""The worlds, by name."""

from collections.abc import Callable, Mapping
from pathlib import Path

from agents.errors import unknown
from agents.worlds.household.generator import GeneratedTasks
from agents.worlds.household.official import OfficialGames
from agents.worlds.protocol import TaskSource
from agents.worlds.questions.generator import SupportStreams
from agents.worlds.questions.official import HotpotQA, MedMCQA, ProductQA
from agents.worlds.questions.own import OwnQuestions
from agents.worlds.shop.generator import GeneratedShop
from agents.worlds.shop.official import OfficialShop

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
    """The tasks of a world, narrowed by `where`, such as {"kind": "heat,cool"}."""
    if world not in WORLDS:
        raise unknown("world", world, WORLDS)
    return WORLDS[world](Path(data).expanduser() if data else None, where or {})

"""The tasks of a user's tool class: those that its `reset` draws, or one for each row of a file."""

import functools
import inspect
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agents.errors import UserError
from agents.worlds.filters import check_keys
from agents.worlds.protocol import NumberedTasks, TaskSource, World
from agents.worlds.tools.own_world import ToolClassWorld
from agents.worlds.tools.row_tasks import NewGame, Row, RowTasks
from agents.worlds.tools.rows import Fields, read_rows
from agents.worlds.tools.schemas import tool_schema
from agents.worlds.tools.scoring import SCORE, Scoring
from agents.worlds.tools.tool_class import ToolClass, bound_method
from agents.worlds.tools.users import USER_FILTERS, ModelUser, model_user

_ALIKE = 8
_REMEDY = "Draw each task at random in `reset`, or from an argument `seed`."


def tool_class_tasks(tools: ToolClass, data: Path | None, where: Mapping[str, str]) -> TaskSource:
    check_keys(where, (SCORE, *USER_FILTERS))
    scoring, user = Scoring.of(tools, where), model_user(where)

    def new_game(task_id: str, seed: int, row: Fields) -> World:
        return _first_game(tools, scoring, user, task_id, seed, Row(row)).copy()

    arguments = tool_schema("reset", bound_method(tools.kind, "reset"))["parameters"]
    arguments["required"] = [name for name in arguments["required"] if name != "seed"]
    if data:
        return RowTasks(data, read_rows(data, arguments), new_game)
    if needed := " and ".join(arguments["required"]):
        raise UserError(f"{tools.name}'s reset needs {needed}. Name a file with a row for each task: --data.")
    return _DrawnTasks(tools, new_game)


@functools.lru_cache(maxsize=64)
def _first_game(
    tools: ToolClass, scoring: Scoring, user: ModelUser | None, task_id: str, seed: int, row: Row
) -> ToolClassWorld:
    """A task that is opened again is a copy of this, so it starts alike even if its `reset` cannot be seeded."""
    game = ToolClassWorld(tools, scoring, user, task_id, seed, row.fields)
    if not (game.can_fork or _takes_seed(tools.kind)):
        remedy = "If a server draws its task at random, give `reset` a `seed`."
        _warn(f"{tools.name} is reset anew for each rollout. {remedy}")
    return game


def _takes_seed(kind: Any) -> bool:
    return "seed" in inspect.signature(kind.reset).parameters


@functools.cache
def _warn(text: str) -> None:
    logging.getLogger(__name__).warning("%s", text)


class _DrawnTasks(NumberedTasks):
    def __init__(self, tools: ToolClass, new_game: NewGame) -> None:
        self._tools, self._new_game = tools, new_game
        self._openings: dict[str, str] = {}

    def open(self, task_id: str) -> World:
        _, seed = self.split_and_seed(task_id, self._tools.name)
        game = self._new_game(task_id, seed, {})
        if len(self._openings) < _ALIKE:
            self._openings[task_id] = game.opening
            alike = len(self._openings) == _ALIKE and len(set(self._openings.values())) == 1
            if alike and not (_takes_seed(self._tools.kind) or self._tools.reset_draws):
                _warn(f"{self._tools.name}'s tasks seem to be all the same, so none is held out. {_REMEDY}")
        return game

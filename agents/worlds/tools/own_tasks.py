"""The tasks of a user's tool class: those that its `reset` draws, or one for each row of a file."""

import functools
import inspect
import json
import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from random import Random
from typing import Any

from agents.errors import UserError, require, unknown
from agents.worlds.filters import check_keys
from agents.worlds.protocol import SPLITS, NumberedTasks, TaskSource, World
from agents.worlds.tools.own_world import ToolClassWorld
from agents.worlds.tools.rows import Fields, read_rows, required_fields
from agents.worlds.tools.tool_class import ToolClass

_SPLIT_NAMES = {"validation": "valid", "val": "valid", "dev": "valid", "eval": "test", "training": "train"}
_HELD_OUT = 0.1
_ALIKE = 8
_NEW_INSTANCE = "Each task has a new instance: draw it at random in `reset`, or from an argument `seed`."


def tool_class_tasks(tools: ToolClass, data: Path | None, where: Mapping[str, str]) -> TaskSource:
    check_keys(where, ())
    if data:
        return _RowTasks(tools, data)
    if needed := " and ".join(required_fields(tools.kind)):
        raise UserError(f"{tools.name}'s reset needs {needed}. Name a file with a row for each task: --data.")
    return _DrawnTasks(tools)


@functools.lru_cache(maxsize=64)
def _first_game(tools: ToolClass, task_id: str, seed: int, row: "_Row") -> ToolClassWorld:
    """A task that is opened again is a copy of this, so it starts alike even if its `reset` cannot be seeded."""
    game = ToolClassWorld(tools, task_id, seed, row.fields)
    if not (game.can_fork or _takes_seed(tools.kind)):
        remedy = "If a server draws its task at random, give `reset` a `seed`."
        _warn(f"{tools.name} is reset anew for each rollout. {remedy}")
    return game


def _takes_seed(kind: Any) -> bool:
    return "seed" in inspect.signature(kind.reset).parameters


@functools.cache
def _warn(text: str) -> None:
    logging.getLogger(__name__).warning("%s", text)


class _Row:
    """Equal to another with the same fields."""

    def __init__(self, fields: Fields) -> None:
        self.fields, self._text = fields, json.dumps(fields, sort_keys=True, default=str)

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Row) and self._text == other._text


class _DrawnTasks(NumberedTasks):
    def __init__(self, tools: ToolClass) -> None:
        self._tools = tools
        self._openings: dict[str, str] = {}

    def open(self, task_id: str) -> World:
        _, seed = self.split_and_seed(task_id, self._tools.name)
        game = _first_game(self._tools, task_id, seed, _Row({}))
        if len(self._openings) < _ALIKE:
            self._openings[task_id] = game.opening
            alike = len(self._openings) == _ALIKE and len(set(self._openings.values())) == 1
            if alike and not (_takes_seed(self._tools.kind) or self._tools.reset_draws):
                _warn(f"{self._tools.name}'s tasks seem to be all the same, so none is held out. {_NEW_INSTANCE}")
        return game.copy()


class _RowTasks(TaskSource):
    """A task's id is the number of its row, as in `row17`. A column `split` says which rows are held out.

    Without one, a tenth of the distinct rows are `valid` and a tenth `test`, and an evaluation plays `all`.
    """

    def __init__(self, tools: ToolClass, file: Path) -> None:
        self._tools, self._file = tools, file
        found = read_rows(file, tools.kind)
        self._rows = [_Row(fields) for _, fields in found]
        if any("split" in fields for _, fields in found):
            self._splits = [_named_split(place, fields) for place, fields in found]
        else:
            self._splits, self.default_split = _dealt_splits(self._rows), "all"
        if self.default_split not in ("all", *self._splits):
            self.default_split = "all"

    def _numbers(self, split: str) -> list[int]:
        if split not in (*SPLITS, "all"):
            raise unknown("split", split, (*SPLITS, "all"))
        numbers = [number for number, each in enumerate(self._splits, 1) if split in (each, "all")]
        require(bool(numbers), f"{self._file} has no row in the split {split}. Add rows, or a column `split`.")
        return numbers

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        numbers = self._numbers(split)
        order = Random(seed).sample(numbers, len(numbers)) if split == "train" else numbers
        return (f"row{number}" for number in order)

    def size(self, split: str) -> int:
        return len(self._numbers(split))

    def open(self, task_id: str) -> World:
        if not (found := re.fullmatch(r"row([1-9]\d{0,17})", task_id)) or int(found[1]) > len(self._rows):
            raise UserError(f"{task_id!r} is not a task of {self._file}. They go from row1 to row{len(self._rows)}.")
        return _first_game(self._tools, task_id, int(found[1]), self._rows[int(found[1]) - 1]).copy()


def _named_split(place: str, fields: Fields) -> str:
    written = str(fields.get("split") or "").strip().lower()
    if (split := _SPLIT_NAMES.get(written, written)) not in SPLITS:
        raise UserError(f"{place} has the split {written!r}. It can be {', '.join(SPLITS)}. Or rename the column.")
    return split


def _dealt_splits(rows: list[_Row]) -> list[str]:
    """Equal rows stay together, unless nearly all are equal: then it is `reset` that makes the tasks differ."""
    keys: list[object] = [*rows] if len(set(rows)) >= len(SPLITS) else [*range(len(rows))]
    distinct = list(dict.fromkeys(keys))
    Random(0).shuffle(distinct)
    held_out = max(1, round(_HELD_OUT * len(distinct)))
    splits = dict.fromkeys(distinct[1:][:held_out], "test") | dict.fromkeys(
        distinct[1 + held_out :][:held_out], "valid"
    )
    return [splits.get(key, "train") for key in keys]

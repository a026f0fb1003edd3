"""Tasks that are the rows of a user's file, and their splits."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

from agents.errors import UserError, require, unknown
from agents.worlds.protocol import SPLITS, TaskSource, World
from agents.worlds.tools.rows import Fields

NewGame = Callable[[str, int, Fields], World]
_SPLIT_NAMES = {"validation": "valid", "val": "valid", "dev": "valid", "eval": "test", "training": "train"}
_HELD_OUT = 0.1


class Row:
    """Equal to another with the same fields."""

    def __init__(self, fields: Fields) -> None:
        self.fields, self._text = fields, json.dumps(fields, sort_keys=True, default=str)

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Row) and self._text == other._text


class RowTasks(TaskSource):
    """A task's id is the number of its row, as in `row17`. A column `split` says which rows are held out.

    Without one, a tenth of the distinct rows are `valid` and a tenth `test`, and an evaluation plays `all`.

    Args:
        file: Where the rows are from, for messages.
        found: Each row's place in it, and its fields.
        new_game: Makes a game from a task's id, its seed and its row.
    """

    def __init__(self, file: Path, found: list[tuple[str, Fields]], new_game: NewGame) -> None:
        self._file, self._new_game = file, new_game
        self._rows = [Row(fields) for _, fields in found]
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
        return self._new_game(task_id, int(found[1]), self._rows[int(found[1]) - 1].fields)


def _named_split(place: str, fields: Fields) -> str:
    written = str(fields.get("split") or "").strip().lower()
    if (split := _SPLIT_NAMES.get(written, written)) not in SPLITS:
        raise UserError(f"{place} has the split {written!r}. It can be {', '.join(SPLITS)}. Or rename the column.")
    return split


def _dealt_splits(rows: list[Row]) -> list[str]:
    """Equal rows stay together, unless nearly all are equal: then it is `reset` that makes the tasks differ."""
    keys: list[object] = [*rows] if len(set(rows)) >= len(SPLITS) else [*range(len(rows))]
    distinct = list(dict.fromkeys(keys))
    Random(0).shuffle(distinct)
    held_out = max(1, round(_HELD_OUT * len(distinct)))
    splits = dict.fromkeys(distinct[1:][:held_out], "test") | dict.fromkeys(
        distinct[1 + held_out :][:held_out], "valid"
    )
    return [splits.get(key, "train") for key in keys]

"""The `alfworld` task source: official game files in a folder."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from random import Random

from agents.episode import Task
from agents.errors import UserError, unknown
from agents.files import read_json
from agents.worlds.filters import check_keys, selected
from agents.worlds.household.gamefile import read_game
from agents.worlds.household.scene import KINDS
from agents.worlds.household.world import Household
from agents.worlds.protocol import TaskSource

DATA_VARIABLE = "ALFWORLD_DATA"
GAME_FILE = "game.tw-pddl"
SPLITS = ("train", "valid_train", "valid_seen", "valid_unseen")
_SPLIT_ALIASES = {"valid": "valid_seen", "test": "valid_unseen"}
_FOLDER_PREFIXES = {
    "place": "pick_and_place_simple",
    "two": "pick_two_obj",
    "light": "look_at_obj",
    "clean": "pick_clean",
    "heat": "pick_heat",
    "cool": "pick_cool",
}


def _task_id(file: Path, root: Path) -> str:
    """SPLIT/TASK/TRIAL in the official layout, whichever of its folders was named; otherwise the relative path."""
    if len(file.parts) > 4 and file.parts[-4] in SPLITS and file.name == GAME_FILE:
        return "/".join(file.parts[-4:-1])
    return file.relative_to(root).as_posix().removesuffix(f"/{GAME_FILE}")


class OfficialGames(TaskSource):
    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        check_keys(where, ["kind"])
        kinds = selected(where, "kind", KINDS)
        self._prefixes = tuple(_FOLDER_PREFIXES[kind] for kind in kinds) if set(kinds) != set(KINDS) else ("",)
        if data is None and not os.environ.get(DATA_VARIABLE):
            raise UserError("ALFWorld needs its games. Use `data download alfworld`, --data or ALFWORLD_DATA.")
        self._data = (data or Path(os.environ[DATA_VARIABLE])).absolute()
        if not self._data.exists():
            raise UserError(f"{self._data} does not exist.")
        root = self._data if self._data.is_dir() else self._data.parent
        files = sorted(self._data.rglob("*.tw-pddl")) if self._data.is_dir() else [self._data]
        if not files:
            raise UserError(f"There is no {GAME_FILE} file under {self._data}. If they are in an archive, unpack it.")
        self._files = {_task_id(file, root): file for file in files}
        if len(self._files) < len(files):  # Two copies of the benchmark: only whole paths tell their games apart.
            self._files = {file.parent.relative_to(root).as_posix(): file for file in files}
        self._playable: dict[str, list[str]] = {}
        self.splits = [split for split in SPLITS if self._in_split(split)] + ["all"]
        self.default_split = next(split for split in ("valid_unseen", "valid_seen", "all") if split in self.splits)

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        games = self.games(split)
        return iter(Random(seed).sample(games, len(games)))

    def size(self, split: str) -> int:
        return len(self.games(split))

    def games(self, split: str) -> list[str]:
        """The games of a split that the benchmark keeps, in sorted order. A lone file is always kept."""
        split = _SPLIT_ALIASES.get(split, split)
        if split not in (*SPLITS, "all"):
            raise unknown("split", split, (*SPLITS, *_SPLIT_ALIASES, "all"))
        if split not in self._playable:
            self._playable[split] = [game for game in self._in_split(split) if self._data.is_file() or self._kept(game)]
        if not self._playable[split]:
            raise UserError(f"{self._data} has no playable game in {split}. Its splits: {', '.join(self.splits)}.")
        return self._playable[split]

    def open(self, task_id: str) -> Household:
        task_id = self._resolve(task_id)
        file = self._files[task_id]
        scene = read_game(file)
        # A task's folder name ends in the number of its floor plan, which is the nearest thing to a home.
        floor_plan = re.search(r"-(\d+)$", file.parent.parent.name)
        scope = f"alfworld/floorplan{floor_plan[1]}" if floor_plan else f"alfworld/{task_id}"
        return Household(scene, Task("alfworld", task_id, scene.instruction, scene.goal.kind, scope))

    def _in_split(self, split: str) -> list[str]:
        return [game for game in self._files if split == "all" or split in game.split("/")]

    def _kept(self, game: str) -> bool:
        file = self._files[game]
        if "movable" in game or "Sliced" in game or not file.parent.parent.name.startswith(self._prefixes):
            return False
        return bool(read_json(file).get("solvable"))

    def _resolve(self, wanted: str) -> str:
        """The game that an id, a longer path to it, or a part of its id that no other has, names."""
        if wanted in self._files:
            return wanted
        path = wanted.replace("\\", "/").strip("/").removesuffix(f"/{GAME_FILE}")
        found = [game for game in self._files if path.endswith(f"/{game}") or path in game]
        if len(found) != 1:
            detail = f"{len(found)} games match, such as {found[0]}" if found else f"no game in {self._data} matches"
            raise UserError(f"Cannot tell which task {wanted!r} is: {detail}.")
        return found[0]

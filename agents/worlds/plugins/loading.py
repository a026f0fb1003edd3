"""Finds a plug-in by its entry point, as `module:Class`, or as `file.py:Class`."""

import functools
import hashlib
import importlib
import importlib.metadata
import importlib.util
import itertools
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from agents.errors import UserError, unknown
from agents.worlds.filters import check_keys
from agents.worlds.plugins.base import BaseWorld
from agents.worlds.plugins.guard import GuardedWorld, guarded
from agents.worlds.protocol import TaskSource, World

ENTRY_POINTS = "agile_playground.worlds"
_SPLITS = ("train", "valid", "test")


@functools.cache
def installed_worlds() -> dict[str, str]:
    """The `module:Class` of each entry point, by its name. Nothing is imported."""
    return {point.name: point.value for point in importlib.metadata.entry_points(group=ENTRY_POINTS)}


def pinned(world: str) -> str:
    """A world's name in a form that does not depend on the current directory."""
    module, colon, name = world.rpartition(":")
    if not colon:
        return world
    file = Path(module if module.endswith(".py") else module.replace(".", "/") + ".py").expanduser()
    return f"{file.resolve()}:{name}" if module.endswith(".py") or file.is_file() else world


def plugin_class(world: str) -> type:
    module, _, name = (installed_worlds().get(world) or pinned(world)).rpartition(":")
    if not module:
        raise UserError(f"A plug-in is named by its entry point, as module:Class or as file.py:Class, not {world!r}.")
    found = getattr(guarded(f"Importing {module}", _import, module), name, None)
    if not isinstance(found, type):
        raise UserError(f"{module} has no class {name!r}.")
    return found


def load_plugin(world: str, data: Path | None, where: Mapping[str, str]) -> TaskSource:
    found = plugin_class(world)
    label = found.__name__ if ":" in world else world
    if issubclass(found, BaseWorld):
        return _Guarded(label, _SeededTasks(label, found, data, where))
    if not all(hasattr(found, member) for member in ("task_ids", "size", "open")):
        raise UserError(f"{label} is neither a subclass of BaseWorld nor a task source with task_ids, size and open.")
    return _Guarded(label, guarded(f"Making {label}", found, data, where))


@functools.cache
def _import(module: str) -> ModuleType:
    if not module.endswith(".py"):
        if importlib.util.find_spec(module.partition(".")[0]) is None:
            raise UserError(f"There is no module {module}: it is neither installed nor in the current directory.")
        return importlib.import_module(module)
    if not Path(module).is_file():
        raise UserError(f"There is no file {module}.")
    if (Path(module).parent / "__init__.py").is_file():
        return _import_from_package(Path(module))
    spec = importlib.util.spec_from_file_location(f"world_{hashlib.sha256(module.encode()).hexdigest()[:12]}", module)
    assert spec and spec.loader
    sys.path.append(str(Path(module).parent))  # For the modules beside it.
    loaded = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


def _import_from_package(file: Path) -> ModuleType:
    root = next(folder for folder in file.parents if not (folder / "__init__.py").is_file())
    parts = file.with_suffix("").relative_to(root).parts
    sys.path.append(str(root))
    package = importlib.import_module(parts[0])
    if Path(package.__file__ or "").resolve().parent != root / parts[0]:
        raise UserError(f"The package of {file} has the name of an installed one, {parts[0]}. Rename its folder.")
    return importlib.import_module(".".join(parts))


class _SeededTasks:
    """A task's id is its split and a number, as in `test17`."""

    default_split = "test"

    def __init__(self, name: str, kind: type[BaseWorld], data: Path | None, where: Mapping[str, str]) -> None:
        check_keys(where, ())
        if kind.needs_data and not (data and data.exists()):
            raise UserError(f"{data} does not exist." if data else f"{name} needs its files. Name them with --data.")
        self._name, self._kind, self._data = name, kind, data

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        if split not in _SPLITS:
            raise unknown("split", split, _SPLITS)
        return (f"{split}{number}" for number in itertools.count(seed * 1_000_000))

    def size(self, split: str) -> None:
        return None

    def open(self, task_id: str) -> World:
        if not (found := re.fullmatch(rf"({'|'.join(_SPLITS)})(\d{{1,18}})", task_id)):
            raise UserError(f"{task_id!r} is not a task of {self._name}. One is named like test17.")
        world, seed = self._kind(), int(found[2]) * len(_SPLITS) + _SPLITS.index(found[1])
        world.begin(name=self._name, task_id=task_id, split=found[1], seed=seed, data=self._data)
        return world


class _Guarded:
    def __init__(self, name: str, source: Any) -> None:
        self._name = name
        self._source = source
        self.default_split: str = getattr(source, "default_split", "test")

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        what = f"{self._name}'s task_ids"
        ids = guarded(what, lambda: iter(self._source.task_ids(split, seed)))
        if (first := guarded(what, next, ids, None)) is None:
            raise UserError(f"{self._name} has no tasks in the split {split}.")
        return itertools.chain([first], iter(lambda: guarded(what, next, ids, None), None))

    def size(self, split: str) -> int | None:
        return cast(int | None, guarded(f"{self._name}'s size", self._source.size, split))

    def open(self, task_id: str) -> World:
        world = guarded(f"{self._name}'s reset", self._source.open, task_id)
        return cast(World, GuardedWorld(self._name, world, "open"))

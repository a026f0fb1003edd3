"""Makes a source of tasks from a plug-in's class or function."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from agents.errors import UserError
from agents.models.spec import NO_ADAPTER, STARTER
from agents.registry import import_module, split_name
from agents.worlds.filters import check_keys
from agents.worlds.listing import Listing
from agents.worlds.plugins.base import BaseWorld
from agents.worlds.plugins.guard import Plugin, close_world, has_close
from agents.worlds.plugins.thread import PluginThread
from agents.worlds.protocol import NumberedTasks, TaskSource, World
from agents.worlds.tools.own_tasks import tool_class_tasks
from agents.worlds.tools.process import ImportedCode
from agents.worlds.tools.tool_class import ToolClass

_code: Callable[[str, str, str], ImportedCode] = functools.cache(ImportedCode)
_tool_class: Callable[[ImportedCode, type], ToolClass] = functools.cache(ToolClass)


def plugin_class(world: str) -> Any:
    """Return the class that a plug-in's name stands for, or the function that is a whole agent."""
    module, name = split_name(world, "worlds")
    found = getattr(_import_once(module), name, None)
    if not callable(found):
        raise UserError(f"{module} has no class {name!r}, nor such a function, at its top level.")
    return found


def is_agent(world: str) -> bool:
    """Return whether a plug-in's name stands for a whole agent. This imports it."""
    return not isinstance(plugin_class(world), type)


def plugin_listing(world: str) -> Listing:
    """Return a plug-in's listing. An agent or a class of tools gets no starter, since none reads a briefing."""

    def starter() -> str:
        with contextlib.suppress(UserError):  # It is reported when the world is opened.
            if is_agent(world) or is_tool_class(plugin_class(world)):
                return NO_ADAPTER
        return STARTER

    title, source = world.rpartition(":")[2], functools.partial(load_plugin, world)
    return Listing(title, source, starter=starter)


def is_tool_class(found: type) -> bool:
    return not issubclass(found, BaseWorld) and hasattr(found, "reset") and not hasattr(found, "task_ids")


def load_plugin(world: str, data: Path | None, where: Mapping[str, str]) -> TaskSource:
    found = plugin_class(world)
    label = world.rpartition(":")[2]
    if is_agent(world):
        from agents.worlds.own_agent.world import agent_tasks  # Other worlds need no web server.

        return agent_tasks(_code(label, *split_name(world, "worlds")), found, data, where)
    if issubclass(found, BaseWorld):
        return _GuardedSource(label, functools.partial(_SeededTasks, label, found, data, where))
    if is_tool_class(found):
        return tool_class_tasks(_tool_class(_code(label, *split_name(world, "worlds")), found), data, where)
    if not all(hasattr(found, member) for member in ("task_ids", "size", "open")):
        raise UserError(
            f"{label} is neither a subclass of BaseWorld nor a task source with task_ids, size and open, "
            "nor a class of tools with reset and get_reward."
        )
    return _GuardedSource(label, lambda: cast(Any, found)(data, where))


@functools.cache
def _import_once(module: str) -> ModuleType:
    """Import a module only once, so that an edit cannot change a world in the middle of a run."""
    return PluginThread().call(f"Importing {module}", import_module, module)


class _SeededTasks(NumberedTasks):
    def __init__(self, name: str, kind: type[BaseWorld], data: Path | None, where: Mapping[str, str]) -> None:
        check_keys(where, ())
        if kind.needs_data and not (data and data.exists()):
            raise UserError(f"{data} does not exist." if data else f"{name} needs its files. Name them with --data.")
        self._name, self._kind, self._data = name, kind, data

    def open(self, task_id: str) -> Any:
        """Return the user's own game, as their task source would. `_GuardedSource` makes a World of it."""
        split, seed = self.split_and_seed(task_id, self._name)
        world = self._kind()
        try:
            world.begin(name=self._name, task_id=task_id, split=split, seed=seed, data=self._data)
        except BaseException:
            if has_close(world):  # It may have opened something before it failed.
                close_world(self._name, world)
            raise
        return world


class _GuardedSource(TaskSource):
    """The source has a thread, and each game has another, in which it is opened."""

    def __init__(self, name: str, make: Callable[[], Any]) -> None:
        self._name, self._call = name, PluginThread().call
        self._source = self._call(f"Making {name}", make)
        self._plugin = Plugin(name, self._source.open)
        self.default_split = getattr(self._source, "default_split", "test")

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        what = f"{self._name}'s task_ids"
        ids = self._call(what, lambda: iter(self._source.task_ids(split, seed)))
        if (first := self._call(what, next, ids, None)) is None:
            raise UserError(f"{self._name} has no tasks in the split {split}.")
        return itertools.chain([first], iter(lambda: self._call(what, next, ids, None), None))

    def size(self, split: str) -> int | None:
        return cast(int | None, self._call(f"{self._name}'s size", self._source.size, split))

    def open(self, task_id: str) -> World:
        return self._plugin.new_game(task_id)

"""Loads a user's own estimator or reward function by its name, and checks what it returns."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from agents import registry
from agents.credit.advantages import ESTIMATORS, Advantages, Estimator, Group
from agents.credit.rollout import Rollout
from agents.errors import UserError, unknown

Reward = Callable[[Rollout], list[float]]


def load_estimator(name: str, saved_copy: Path | None = None) -> Estimator:
    """Return the built-in or user's estimator that has this name.

    Args:
        name: A key of ESTIMATORS, `file.py:function`, `module:function` or an entry point.
        saved_copy: A run's copy of the function's file, which is used in place of the original.
    """
    if name in ESTIMATORS:
        return ESTIMATORS[name]
    if not _names_a_plugin(name, "estimators"):
        raise unknown("advantage.method value", name, [*ESTIMATORS, *registry.installed("estimators")])
    label = _label("estimator", name, saved_copy)
    return checked_estimator(label, _import_function(name, "estimators", saved_copy))


def checked_estimator(label: str, function: Callable[[Group], Any]) -> Estimator:
    """Wrap a user's function as an estimator that raises a UserError if the result is malformed.

    Args:
        label: How an error message begins, as in "The estimator mine.py:rule".
        function: Returns a list of advantages for each rollout of a group, or a whole `Advantages`.
    """

    def estimate(group: Group) -> Advantages:
        copy = Group(group, group.settings)
        result = registry.call_plugin(label, function, copy)
        if list(map(id, copy)) != list(map(id, group)):
            raise UserError(f"{label} changed the group's order or members. Use sorted(group), which leaves it alone.")
        if not isinstance(result, Advantages):
            result = Advantages(result, [rollout.outcome for rollout in group], [])
        return _checked_advantages(label, result, group)

    return estimate


def load_reward(name: str, saved_copy: Path | None = None) -> Reward:
    """Return a function that gives a reward for each step of a rollout, by calling the user's.

    The user's function returns a reward for each step, or one number, which goes to the last step.

    Args:
        name: `file.py:function`, `module:function` or an entry point.
        saved_copy: A run's copy of the function's file, which is used in place of the original.
    """
    if not _names_a_plugin(name, "rewards"):
        raise UserError(f"Name the reward as file.py:function, as module:function or by an entry point, not {name!r}.")
    label = _label("reward", name, saved_copy)
    function = _import_function(name, "rewards", saved_copy)

    def rewards(rollout: Rollout) -> list[float]:
        count = len(rollout.steps)
        if count == 0:
            return []
        result = registry.call_plugin(label, function, rollout)
        if _as_list(result) is None:
            return [0.0] * (count - 1) + [_checked_number(label, result)]
        return _checked_numbers(label, result, count, "steps")

    return rewards


def source_file(name: str, kind: registry.Kind) -> Path | None:
    """Return the file that defines the named function, or None if its module has no file."""
    module, _ = registry.split_name(name, kind)
    if module.endswith(".py"):
        return Path(module)
    file = registry.import_module(module).__file__
    return Path(file) if file else None


def short_name(name: str) -> str:
    """Return a function's name without its folder: "/home/me/mine.py:rule" gives "mine.py:rule"."""
    return name.replace("\\", "/").rpartition("/")[2]


def _names_a_plugin(name: str, kind: registry.Kind) -> bool:
    """Return whether the name is meant as that of a user's function.

    A file without a function counts, so that the user gets the message that explains the form of a name.
    """
    return ":" in name or name.endswith(".py") or name in registry.installed(kind)


def _label(noun: str, name: str, saved_copy: Path | None) -> str:
    """Return how an error message refers to the function. It names a run's copy, which is then the file to edit."""
    module = name.rpartition(":")[0]
    if saved_copy and registry.is_standalone(module):
        return f"The {noun} {short_name(name)}, run from its copy {saved_copy},"
    return f"The {noun} {short_name(name)}"


def _import_function(name: str, kind: registry.Kind, saved_copy: Path | None) -> Callable[[Any], Any]:
    module, member = registry.split_name(name, kind)
    imported = registry.call_plugin(f"Importing {module}", registry.import_module, module, saved_copy)
    file = Path(imported.__file__ or "")
    if saved_copy and not registry.is_standalone(module) and file.read_bytes() != saved_copy.read_bytes():
        raise UserError(f"{file} has changed since this run began. Put {saved_copy} back, or start a new run.")
    function = getattr(imported, member, None)
    if not callable(function):
        raise UserError(f"{module} has no function {member!r}.")

    def call(argument: Any) -> Any:
        result = function(argument)
        if hasattr(result, "__next__"):  # A generator must run here, where its errors are reported as the user's.
            return list(result)
        return result

    return call


def _checked_advantages(label: str, result: Advantages, group: Group) -> Advantages:
    rows = _as_list(result.steps)
    if rows is None or len(rows) != len(group):
        given = _describe(result.steps)
        raise UserError(f"{label} must return a list for each of the {len(group)} rollouts, not {given}.")
    steps = []
    for number, (row, rollout) in enumerate(zip(rows, group, strict=True), 1):
        steps.append(_checked_numbers(label, row, len(rollout.steps), f"steps of rollout {number}"))
    returns = _checked_numbers(label, result.returns, len(group), "rollouts as its returns")
    baselines = []
    if _as_list(result.baselines):
        baselines = _checked_numbers(label, result.baselines, len(group), "baselines")
    return Advantages(steps, returns, baselines)


def _checked_numbers(label: str, row: Any, count: int, items: str) -> list[float]:
    """Return `row` as `count` finite floats, or raise a UserError. `items` says what was counted, as in "steps"."""
    values = _as_list(row)
    if values is None or len(values) != count:
        given = _describe(row)
        raise UserError(f"{label} must return a list with a number for each of the {count} {items}, not {given}.")
    return [_checked_number(label, value) for value in values]


def _checked_number(label: str, value: Any) -> float:
    is_number = hasattr(value, "__float__") and _as_list(value) is None
    if not (is_number and math.isfinite(value)):
        raise UserError(f"{label} returned {_describe(value)} where a finite number was due.")
    return float(value)


def _as_list(value: Any) -> list[Any] | None:
    """Return a sequence, a NumPy array or a tensor as a list. Return None for a single value or a string."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(value)
    return None


def _describe(value: Any) -> str:
    items = _as_list(value)
    if items is None:
        return repr(value)[:60]
    return f"a list of {len(items)}"

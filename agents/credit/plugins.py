"""A user's own estimator or reward function: found by name, called, and its result checked."""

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
    """A built-in method, or a user's function. `saved_copy` is a run's copy of the file that it is in."""
    if name in ESTIMATORS:
        return ESTIMATORS[name]
    if not _names_a_plugin(name, "estimators"):
        raise unknown("advantage.method value", name, [*ESTIMATORS, *registry.installed("estimators")])
    return checked_estimator(_called("estimator", name, saved_copy), _function(name, "estimators", saved_copy))


def checked_estimator(what: str, function: Callable[[Group], Any]) -> Estimator:
    """`function` returns a list of advantages for each rollout, or a whole `Advantages`."""

    def estimate(group: Group) -> Advantages:
        found = registry.call_plugin(what, function, theirs := Group(group, group.settings))
        if list(map(id, theirs)) != list(map(id, group)):
            raise UserError(f"{what} changed the group's order or members. Use sorted(group), which leaves it alone.")
        whole = found if isinstance(found, Advantages) else Advantages(found, [each.outcome for each in group], [])
        rows = _as_list(whole.steps)
        if rows is None or len(rows) != len(group):
            raise UserError(f"{what} must return a list for each of the {len(group)} rollouts, not {_shown(found)}.")
        steps = [
            _numbers(what, row, len(rollout.steps), f"steps of rollout {number}")
            for number, (row, rollout) in enumerate(zip(rows, group, strict=True), 1)
        ]
        returns = _numbers(what, whole.returns, len(group), "rollouts as its returns")
        baselines = _as_list(whole.baselines)
        return Advantages(steps, returns, _numbers(what, baselines, len(group), "baselines") if baselines else [])

    return estimate


def load_reward(name: str, saved_copy: Path | None = None) -> Reward:
    """The user's function returns a reward for each step, or one number, which goes to the last step."""
    if not _names_a_plugin(name, "rewards"):
        raise UserError(f"Name the reward as file.py:function, as module:function or by an entry point, not {name!r}.")
    what, function = _called("reward", name, saved_copy), _function(name, "rewards", saved_copy)

    def rewards(rollout: Rollout) -> list[float]:
        if not (count := len(rollout.steps)):
            return []
        found = registry.call_plugin(what, function, rollout)
        if (listed := _as_list(found)) is None:
            return [0.0] * (count - 1) + [_number(what, found)]
        return _numbers(what, listed, count, "steps")

    return rewards


def source_file(name: str, kind: registry.Kind) -> Path | None:
    """The file of the module that a name stands for, if it has one."""
    module, _ = registry.split_name(name, kind)
    file = module if module.endswith(".py") else registry.import_module(module).__file__
    return Path(file) if file else None


def short_name(name: str) -> str:
    """Without the folder: "/home/me/mine.py:rule" gives "mine.py:rule"."""
    return name.replace("\\", "/").rpartition("/")[2]


def _names_a_plugin(name: str, kind: registry.Kind) -> bool:
    """A file without its function counts, so that it gets the message that explains the form of a name."""
    return ":" in name or name.endswith(".py") or name in registry.installed(kind)


def _called(noun: str, name: str, saved_copy: Path | None) -> str:
    """How a message begins. It says so if an edit to the user's own file no longer counts."""
    copied = saved_copy and registry.is_standalone(name.rpartition(":")[0])
    return f"The {noun} {short_name(name)}" + (f", run from its copy {saved_copy}," if copied else "")


def _function(name: str, kind: registry.Kind, saved_copy: Path | None) -> Callable[[Any], Any]:
    module, member = registry.split_name(name, kind)
    imported = registry.call_plugin(f"Importing {module}", registry.import_module, module, saved_copy)
    file = Path(imported.__file__ or "")
    if saved_copy and not registry.is_standalone(module) and file.read_bytes() != saved_copy.read_bytes():
        raise UserError(f"{file} has changed since this run began. Put {saved_copy} back, or start a new run.")
    function = getattr(imported, member, None)
    if not callable(function):
        raise UserError(f"{module} has no function {member!r}.")
    return lambda argument: list(found) if hasattr(found := function(argument), "__next__") else found


def _as_list(value: Any) -> list[Any] | None:
    """None for a single value. NumPy's arrays and PyTorch's tensors count as lists."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else None


def _numbers(what: str, row: Any, count: int, of: str) -> list[float]:
    if (values := _as_list(row)) is None or len(values) != count:
        raise UserError(f"{what} must return a list with a number for each of the {count} {of}, not {_shown(row)}.")
    return [_number(what, value) for value in values]


def _number(what: str, value: Any) -> float:
    if not (hasattr(value, "__float__") and _as_list(value) is None and math.isfinite(value)):
        raise UserError(f"{what} returned {_shown(value)} where a finite number was due.")
    return float(value)


def _shown(value: Any) -> str:
    return repr(value)[:60] if (items := _as_list(value)) is None else f"a list of {len(items)}"

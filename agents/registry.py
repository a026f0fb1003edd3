"""Finds a user's world, estimator or reward by its name: an entry point, `module:thing` or `file.py:thing`."""

import functools
import hashlib
import importlib
import importlib.metadata
import importlib.util
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, TypeVar

from agents.errors import UserError

T = TypeVar("T")
Kind = Literal["worlds", "estimators", "rewards"]
"""Its entry points are in the group `agile_playground.KIND`."""


@functools.cache
def installed(kind: Kind) -> dict[str, str]:
    """The `module:thing` of each entry point, by its name. Nothing is imported."""
    return {point.name: point.value for point in importlib.metadata.entry_points(group=f"agile_playground.{kind}")}


def absolute_name(name: str) -> str:
    """The name in a form that does not depend on the current directory."""
    module, colon, member = name.rpartition(":")
    if not colon:
        return name
    file = Path(module if module.endswith(".py") else module.replace(".", "/") + ".py").expanduser()
    return f"{file.resolve()}:{member}" if module.endswith(".py") or file.is_file() else name


def split_name(name: str, kind: Kind) -> tuple[str, str]:
    """The module or file that a name stands for, and the member of it."""
    module, _, member = (installed(kind).get(name) or absolute_name(name)).rpartition(":")
    if not module:
        raise UserError(f"A plug-in is named by its entry point, as module:name or as file.py:name, not {name!r}.")
    return module, member


def is_standalone(module: str) -> bool:
    """Whether it is a file that belongs to no package."""
    return module.endswith(".py") and not (Path(module).parent / "__init__.py").is_file()


def import_module(module: str, saved_copy: Path | None = None) -> ModuleType:
    """Import a module by its dotted name or its file.

    The code of a standalone file is read from `saved_copy`, if that is given. It still finds the files beside `module`.
    """
    if not module.endswith(".py"):
        if importlib.util.find_spec(module.partition(".")[0]) is None:
            raise UserError(f"There is no module {module}: it is neither installed nor in the current directory.")
        return importlib.import_module(module)
    if not (file := saved_copy or Path(module)).is_file():
        raise UserError(f"There is no file {file}.")
    return run_file(module, file.read_bytes()) if is_standalone(module) else _import_from_package(Path(module))


@functools.cache
def run_file(file: str, code: bytes) -> ModuleType:
    """Return the module that `code` makes, as if it had been imported from the standalone `file`."""
    name = f"plugin_{hashlib.sha256(file.encode() + code).hexdigest()[:12]}"
    sys.path.append(str(Path(file).parent))  # For the modules beside it.
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    exec(compile(code, file, "exec"), vars(module))
    return module


def _import_from_package(file: Path) -> ModuleType:
    root = next(folder for folder in file.parents if not (folder / "__init__.py").is_file())
    parts = file.with_suffix("").relative_to(root).parts
    sys.path.append(str(root))
    package = importlib.import_module(parts[0])
    if Path(package.__file__ or "").resolve().parent != root / parts[0]:
        raise UserError(f"The package of {file} has the name of an installed one, {parts[0]}. Rename its folder.")
    return importlib.import_module(".".join(parts))


def call_plugin(what: str, call: Callable[..., T], *arguments: Any) -> T:
    """Call a user's code. What it raises becomes a UserError that says where, and begins with `what`."""
    try:
        return call(*arguments)
    except (UserError, KeyboardInterrupt):
        raise
    except BaseException as failure:  # Even its sys.exit().
        frames = traceback.extract_tb(failure.__traceback__)
        theirs = [each for each in frames if not each.filename.startswith((str(Path(__file__).parent), "<"))]
        places = [f"line {each.lineno} of {each.filename}" for each in theirs if each.filename == theirs[0].filename]
        raise UserError(f"{what} raised {failure!r}{f' at {places[-1]}' if places else ''}.") from failure

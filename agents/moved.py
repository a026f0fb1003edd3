"""Finds the files that stored records name by full path, after their workspace has been moved, copied or restored."""

import os
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

WORKSPACE_FILE = "episodes.sqlite"
"""Every workspace has this at its top."""
_PATH_FIELDS = frozenset({"data", "products", "adapter", "model", "player", "world", "method", "reward"})
_OWN_FOLDERS = frozenset({"data", "runs", "uploads", "memory", "patterns"})


def workspace_of(path: Path) -> Path | None:
    return next((folder for folder in path.absolute().parents if os.path.isfile(folder / WORKSPACE_FILE)), None)  # noqa: PTH113


def with_moved_paths(record: Any, home: Path | None) -> Any:
    """A JSON value, with `moved_path` applied to each field that may name a file."""
    if not (home and isinstance(record, dict)):
        return record
    return {
        name: os.pathsep.join(moved_path(each, home) for each in value.split(os.pathsep))
        if name == "documents" and isinstance(value, str)
        else moved_path(value, home)
        if name in _PATH_FIELDS and isinstance(value, str)
        else with_moved_paths(value, home)
        for name, value in record.items()
    }


def moved_path(name: str, home: Path | None) -> str:
    """Where a file is in the workspace `home`, if `name` is where it was in an earlier copy. Otherwise `name`.

    "/old/place/uploads/ab12/questions.csv" becomes "/new/place/uploads/ab12/questions.csv". A plug-in's name, as in
    "/old/place/game.py:Game", keeps its class.
    """
    file, separator, plugin = name.rpartition(".py:") if ".py:" in name else (name, "", "")
    old = (PurePosixPath if file.startswith("/") else PureWindowsPath)(file + separator[:-1])
    if home is None or not old.is_absolute():
        return name
    if os.path.exists(old):  # noqa: PTH110
        tails = [Path(old).relative_to(other).parts] if (other := workspace_of(Path(old))) else []
    else:
        tails = [
            old.parts[start:] for start in range(1, len(old.parts)) if _may_have_been_home(Path(*old.parts[:start]))
        ]
    places = (home.joinpath(*tail) for tail in tails if tail[1:] or tail[0] not in _OWN_FOLDERS)
    return next((f"{place}{separator[-1:]}{plugin}" for place in places if place.exists()), name)


def _may_have_been_home(folder: Path) -> bool:
    """A folder that is still there, with other things in it and no workspace, was not one."""
    try:
        return (folder / WORKSPACE_FILE).is_file() or not any(folder.iterdir())
    except OSError:
        return True

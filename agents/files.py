"""Where the shipped assets are, and how files are read and safely written."""

import contextlib
import errno
import json
import os
import re
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agents.errors import UserError

_REPLACE_RETRIES = 20
_WESTERN_PRIOR = 0.01
"""Breaks chardet's near ties, in which it reads a British price list's £9 as Ł9. More would misread Czech tables."""
_PACKAGE = Path(__file__).resolve().parent
# A checkout keeps the assets beside the package; a wheel carries them inside it.
ASSETS = _PACKAGE / "_assets" if (_PACKAGE / "_assets").is_dir() else _PACKAGE.parent / "assets"


def cache_folder() -> Path:
    """Return the folder for files that are slow to build and safe to delete."""
    return Path(os.environ.get("AGILE_CACHE") or "~/.cache/agile-playground").expanduser()


def read_text(path: Path) -> str:
    """Return the text of a user's file, in whatever encoding it was saved."""
    import chardet

    try:
        data = path.read_bytes()
        era = chardet.EncodingEra.MODERN_WEB
        guesses = chardet.detect_all(data, ignore_threshold=True, encoding_era=era, max_bytes=len(data) + 1)
        found = max(
            guesses, key=lambda each: each["confidence"] + _WESTERN_PRIOR * (each["encoding"] == "Windows-1252")
        )
        return data.decode(found["encoding"] or "utf-8")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not text (byte {error.start}). Save it as UTF-8.") from error


@contextlib.contextmanager
def within_limits(what: object) -> Iterator[None]:
    """Raise a UserError where one of Python's parsers meets its limit on nesting or on a number's digits."""
    try:
        yield
    except RecursionError as error:
        raise UserError(f"{what} is nested too deeply.") from error
    except ValueError as error:
        if "integer string conversion" not in str(error):
            raise
        raise UserError(f"{what} has a number with thousands of digits.") from error


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        with within_limits(path):
            return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        message = f"{path} is not valid TOML: {error}."
        if re.search(r"= *-?\d+,\d+ *\r?$", text, re.MULTILINE):
            message += " A number needs a decimal point, not a comma."
        raise UserError(message) from error


def read_options(path: Path) -> dict[str, Any]:
    """Return the contents of a user's TOML file, with its names in lower case."""

    def lowered(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(lowered, value))
        if not isinstance(value, dict):
            return value
        table = {}
        for written, item in value.items():
            if (name := written.strip().lower()) in table:
                raise UserError(f"{path} has `{name}` twice, in different letter case.")
            table[name] = lowered(item)
        return table

    with within_limits(path):
        return dict(lowered(read_toml(path)))


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object that a file holds."""
    try:
        with within_limits(path):
            value = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON: {error.msg} at line {error.lineno}.") from error
    if not isinstance(value, dict):
        raise UserError(f"{path} should hold a JSON object.")
    return value


@contextlib.contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Raise a UserError that names `path` if writing it fails."""
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


@contextlib.contextmanager
def file_errors() -> Iterator[None]:
    """Raise a UserError if the system refuses a file, for lack of permission or of space."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC):
            raise
        raise UserError(f"Cannot use {error.filename or 'a file'}: {error.strerror}.") from error


def write_atomically(path: Path, text: str) -> None:
    """Replace a file so that a reader, or a crash, sees the old text or the new and never a part."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with scratch.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        scratch.unlink(missing_ok=True)
        raise
    for _ in range(_REPLACE_RETRIES):
        with contextlib.suppress(PermissionError):  # Windows refuses while a reader has the file open.
            scratch.replace(path)
            return
        time.sleep(0.05)
    scratch.replace(path)


def newest_first(parent: Path, file_name: str) -> list[Path]:
    """Return the folders in `parent` that hold a file of this name, newest first.

    A folder's name begins with the time at which it was made. Those of the same second are ordered by that file's age.
    """
    found = []
    for file in parent.glob(f"*/{file_name}"):
        with contextlib.suppress(FileNotFoundError):  # It has just been deleted.
            second = file.parent.name[: len("YYYYMMDD-HHMMSS")]
            found.append((second, file.stat().st_mtime_ns, file.parent))
    return [folder for _, _, folder in sorted(found, reverse=True)]


def check_format(found: object, supported: int, what: object) -> None:
    """Refuse stored data that a later release wrote."""
    if not isinstance(found, int):
        raise UserError(f"{what} has no format version, so AGILE Playground did not write it.")
    if found > supported:
        raise UserError(f"{what} has format {found}, but this release reads up to {supported}. Upgrade to open it.")

"""Reads a user's documents, FAQs and folders of them as passages."""

import functools
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

from agents import cache, tables
from agents.errors import UserError, require
from agents.knowledge import formats
from agents.knowledge.formats import SUFFIXES as SUFFIXES
from agents.knowledge.formats.faq import ANSWER_COLUMNS as ANSWER_COLUMNS
from agents.knowledge.formats.faq import QUESTION_COLUMNS as QUESTION_COLUMNS
from agents.knowledge.passage_search import Documents as Documents
from agents.knowledge.passages import Passage as Passage

_ENDINGS = f"A document ends in one of {', '.join(SUFFIXES)}."
_NAMED_AT_MOST = 20


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning("%s", message)


def open_documents(paths: Sequence[Path]) -> Documents:
    """Return a search over these files and folders. What is skipped is logged, and listed in its `skipped`."""
    skipped: list[str] = []
    passages = read_documents(paths, skipped.append)
    for message in skipped:
        _warn_once(message)
    return Documents(passages, skipped=skipped)


def read_documents(paths: Sequence[Path], on_skip: Callable[[str], None] = _warn_once) -> list[Passage]:
    """Return the passages of these files and folders.

    A file in `paths` that cannot be read raises a UserError. One inside a folder is skipped, and `on_skip` gets a
    message that names it. So does a scanned page among pages of text.
    """
    passages: list[Passage] = []
    for path in paths:
        require(path.exists(), f"{path} does not exist.")
        if path.is_dir():
            passages += _read_folder(path, on_skip)
        else:
            passages += _read_file(path, path.name, on_skip)
    return passages


def document_files(folder: Path) -> list[Path]:
    """Return the files that are read as documents, in a folder and the folders below it."""
    return [file for file in _visible_files(folder) if file.suffix.lower() in SUFFIXES and not _is_question_list(file)]


def _visible_files(folder: Path) -> list[Path]:
    """Return the files below a folder, except hidden ones and Word's lock files."""
    files = [file for file in sorted(folder.rglob("*")) if file.is_file()]
    return [file for file in files if not any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts)]


def _is_question_list(file: Path) -> bool:
    return file.stem.lower() == "questions" and file.suffix.lower() in tables.SUFFIXES


def _read_folder(folder: Path, on_skip: Callable[[str], None]) -> list[Passage]:
    passages: list[Passage] = []
    skipped: list[str] = []
    other_files = []
    for file in _visible_files(folder):
        name = file.relative_to(folder).as_posix()
        if file.suffix.lower() not in SUFFIXES:
            other_files.append(name)
        elif _is_question_list(file):
            skipped.append(f"Skipped {name}, which may hold gold answers. If it is an FAQ, rename it.")
        else:
            try:
                passages += _read_file(file, name, skipped.append)
            except UserError as error:
                skipped.append(f"Skipped a file: {error}")
    if other_files:
        names = ", ".join(other_files[:_NAMED_AT_MOST])
        if len(other_files) > _NAMED_AT_MOST:
            names += f" and {len(other_files) - _NAMED_AT_MOST:,} more"
        skipped.append(f"Skipped {names}. {_ENDINGS}")
    if not passages:
        raise UserError(f"{folder} has no document that can be read. {' '.join(skipped[:_NAMED_AT_MOST]) or _ENDINGS}")
    for message in skipped:
        on_skip(message)
    return passages


def _read_file(file: Path, name: str, on_skip: Callable[[str], None]) -> list[Passage]:
    """Return a file's passages, with `name` in their places. A file whose content was read before is not parsed."""
    require(file.suffix.lower() in SUFFIXES, f"{name} is not a document. {_ENDINGS}")
    try:
        key = cache.key(_readers_version(), file.suffix.lower(), file.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror}.") from error
    stored = cache.read("passages", [key]).get(key)
    if stored is None:
        try:
            stored = json.dumps(asdict(formats.read(file))).encode()
        except UserError as error:
            raise UserError(str(error).replace(str(file), name)) from error
        cache.write("passages", {key: stored})
    content = json.loads(stored)
    if content["scanned_pages"]:
        pages = ", ".join(map(str, content["scanned_pages"]))
        on_skip(f"Skipped the pages of {name} that are only a scan or a picture: {pages}.")
    passages = [Passage(**fields) for fields in content["passages"]]
    return [replace(passage, place=name + passage.place) for passage in passages]


@functools.cache
def _readers_version() -> bytes:
    """Return a hash of the readers' code and libraries, so that a change to either has every file read again."""
    folders = [Path(formats.__file__).parent, Path(tables.__file__).parent]
    sources = [Path(__file__).with_name("passages.py"), *(file for each in folders for file in each.glob("*.py"))]
    return cache.key(*map(version, formats.LIBRARIES), *(file.read_bytes() for file in sorted(sources)))

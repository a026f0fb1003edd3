"""Notices damage to Chroma's vector files before Chroma reads them. It may crash on one, or silently miss entries."""

import contextlib
import json
import zlib
from pathlib import Path

from agents.files import write_atomically


class Checksums:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = folder / "checksums.json"
        self._known: dict[Path, tuple[tuple[int, int], int]] = {}

    def record(self) -> None:
        """Call it after every change to the index."""
        write_atomically(self._file, json.dumps(self._current()))

    def match(self) -> bool:
        """Whether the files are as they were last recorded."""
        with contextlib.suppress(OSError, ValueError, AttributeError):
            return bool(json.loads(self._file.read_bytes()).items() <= self._current().items())
        return False

    def _current(self) -> dict[str, int]:
        return {file.relative_to(self._folder).as_posix(): self._of(file) for file in self._folder.glob("*/*")}

    def _of(self, file: Path) -> int:
        status = file.stat()
        version = status.st_size, status.st_mtime_ns
        if file not in self._known or self._known[file][0] != version:
            self._known[file] = version, zlib.crc32(file.read_bytes())
        return self._known[file][1]

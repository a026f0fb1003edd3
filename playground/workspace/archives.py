"""Takes the wanted files out of a folder or an archive. No name in it can reach outside the target, and no link."""

import bz2
import contextlib
import functools
import gzip
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

from agents.errors import UserError

MAX_BYTES = 20 * 10**9
MAX_FILES = 100_000
_SPARE_BYTES = 200 * 10**6
_CHUNK = 1 << 20
_COMPRESSED: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error, EOFError, gzip.BadGzipFile, RuntimeError)


@dataclass(frozen=True)
class Member:
    path: PurePath
    open: Callable[[], Any]


def plain_files(files: Iterable[Path]) -> Iterator[Member]:
    return (Member(file, functools.partial(file.open, "rb")) for file in files)


def members(source: Path, wanted: Sequence[str]) -> Iterator[Member]:
    """The files whose names match one of `wanted`. A lone file is taken whatever its name."""

    def matching(found: Iterable[Member]) -> Iterator[Member]:
        named = (member for member in found if not member.path.name.startswith("."))
        named = (member for member in named if member.path.parent.name != "fullwiki")  # HotpotQA's other setting.
        return (member for member in named if any(fnmatch(member.path.name, pattern) for pattern in wanted))

    if source.is_dir():
        yield from matching(plain_files(file for file in sorted(source.rglob("*")) if file.is_file()))
    elif zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as zipped:
            files = (
                each for each in zipped.infolist() if not (each.is_dir() or stat.S_ISLNK(each.external_attr >> 16))
            )
            yield from matching(Member(_inside(each.filename), functools.partial(zipped.open, each)) for each in files)
    elif tarfile.is_tarfile(source):
        with tarfile.open(source) as tar:
            entries = (each for each in tar if each.isfile())
            yield from matching(
                Member(_inside(each.name), functools.partial(tar.extractfile, each)) for each in entries
            )
            _check_end(tar)
    elif source.suffix in (".zip", ".tar", ".tgz") or source.stem.endswith(".tar"):
        raise UserError(f"{source.name} is damaged or cut short.")
    elif source.suffix in _COMPRESSED:
        yield Member(PurePath(source.stem), functools.partial(_COMPRESSED[source.suffix], source))
    else:
        yield from plain_files([source])


def _check_end(tar: tarfile.TarFile) -> None:
    """tarfile takes a broken header for the end, and stops before a compressed file's checksum."""
    assert tar.fileobj
    padded = False
    while chunk := tar.fileobj.read(_CHUNK):
        if not (padded := not chunk.strip(b"\0")):
            break
    if not padded:
        raise tarfile.ReadError("it does not end as a tar file does")


def _inside(name: str) -> PurePath:
    path = PureWindowsPath(name)  # It takes both kinds of slash, and knows drives.
    if path.anchor or ".." in path.parts or ":" in name:
        raise UserError(f"The archive names {name!r}, which is outside its own folder. Nothing was added.")
    return PurePath(*path.parts)


def roughly(size: int) -> int:
    """Megabytes, rounded down to one digit and its zeros, so that a message of progress seldom changes."""
    digits = str(size // 10**6)
    return int(digits[0].ljust(len(digits), "0"))


def unpack(found: Iterable[Member], target: Path, depth: int, progress: Callable[[str], None]) -> int:
    """Write each file under the last `depth` parts of its path, and return how many there were."""
    count = size = 0
    room = min(MAX_BYTES, shutil.disk_usage(target).free - _SPARE_BYTES)
    try:
        for count, member in enumerate(found, 1):
            file = target.joinpath(*member.path.relative_to(member.path.anchor).parts[-depth:])
            if file.exists():
                raise UserError(f"There are two copies of {file.relative_to(target)}. Name the folder of just one.")
            if count > MAX_FILES:
                raise UserError(f"There are more than {MAX_FILES:,} files to unpack.")
            file.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.closing(member.open()) as reading, file.open("wb") as writing:
                while chunk := reading.read(_CHUNK):
                    size += writing.write(chunk)
                    if size > room:
                        raise UserError(
                            f"The files take more than the {max(room, 0) / 1e9:.1f} GB that there is room for."
                        )
                    progress(f"Unpacking: {roughly(size)} MB")
    except _DAMAGE as error:
        raise UserError(f"The archive is damaged, cut short or locked: {error}.") from error
    return count

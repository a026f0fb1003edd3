"""The recorded run that the Train tab shows before a user has one of their own."""

import functools
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from agents.files import ASSETS
from agents.training.run import Run

RECORDING = "recording"
_ARCHIVE = ASSETS / "recording.zip"
_ALWAYS = ("settings.json", "status.json", "metrics.jsonl", "before.json", "after.json")


def record(run: Run, iterations: Sequence[int]) -> None:
    files = [run.folder / name for name in _ALWAYS]
    files += [run.file(kind, iteration) for kind in ("rollouts", "groups") for iteration in iterations]
    with zipfile.ZipFile(_ARCHIVE, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(file, file.relative_to(run.folder))


def recording() -> Run:
    return Run(Path(_unpacked().name) / RECORDING)


@functools.cache
def _unpacked() -> tempfile.TemporaryDirectory[str]:
    """Reading a run takes locks in its folder, which therefore cannot be the package's."""
    scratch = tempfile.TemporaryDirectory(prefix="agile-recording-")
    with zipfile.ZipFile(_ARCHIVE) as archive:
        archive.extractall(Path(scratch.name) / RECORDING)
    return scratch

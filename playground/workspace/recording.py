"""The recorded run that the Runs page shows before a user has one of their own."""

import functools
import tempfile
import zipfile
from pathlib import Path

from agents.files import ASSETS
from agents.training.run import Run

RECORDING = "recording"
ARCHIVE = ASSETS / "recording.zip"


def recording() -> Run:
    return Run(Path(_unpacked().name) / RECORDING)


@functools.cache
def _unpacked() -> tempfile.TemporaryDirectory[str]:
    """Reading a run takes locks in its folder, which therefore cannot be the package's."""
    scratch = tempfile.TemporaryDirectory(prefix="agile-recording-")
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(Path(scratch.name) / RECORDING)
    return scratch

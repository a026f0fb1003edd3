"""Starts the processes of a run on this computer.

They meet through a file. The launchers of PyTorch and Accelerate open a port on every network interface for that.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import psutil

from agents.files import writing
from agents.training.run import Run

MEETING_FILE = "AGILE_MEETING_FILE"
ENVIRONMENT = {"PYTHONSAFEPATH": "1"}
_NICENESS = 10
_POLL_SECONDS = 0.2
_GRACE_SECONDS = 3


def apart_from_us(log: IO[bytes], environment: Mapping[str, str]) -> dict[str, Any]:
    """The arguments of Popen for a process that outlives this one, and takes no Ctrl-C that is meant for this one."""
    return {
        "stdin": subprocess.DEVNULL,
        "stdout": log,
        "stderr": log,
        "env": ENVIRONMENT | dict(os.environ) | dict(environment),
        "start_new_session": True,
        "creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0),
    }


def start_trainer(run: Run, options: Sequence[str], environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    """In the background, with its output in the run's log."""
    if run.log.exists():  # So that an old error is not taken for the cause of a new crash.
        with writing(run.log), run.log.with_name("earlier-log.txt").open("ab") as earlier:
            earlier.write(run.log.read_bytes())
    with writing(run.log), run.log.open("wb") as log:
        command = [sys.executable, "-m", "agents.training", str(run.folder), *options]
        process = subprocess.Popen(command, **apart_from_us(log, environment))
    with contextlib.suppress(psutil.Error):  # A person who is stepping through an episode comes first.
        psutil.Process(process.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", _NICENESS))
    return process


def launch_processes(run: Run) -> int:
    """Run a trainer for each of the run's processes, and return the exit code. If one fails, the others are ended."""
    count, trainers = run.settings.processes, []
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with tempfile.TemporaryDirectory(prefix="agile-meeting-") as scratch:
        shared = {"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // count))} | dict(os.environ)
        shared |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(count))
        shared[MEETING_FILE] = str(Path(scratch) / "meeting")
        try:
            for rank in map(str, range(count)):
                command = [sys.executable, "-m", "agents.training", str(run.folder)]
                trainers.append(subprocess.Popen(command, env=shared | {"RANK": rank, "LOCAL_RANK": rank}))
            while None in (codes := [each.poll() for each in trainers]) and not any(codes):
                time.sleep(_POLL_SECONDS)
            deadline = time.monotonic() + _GRACE_SECONDS  # For the first one to note why the run has ended.
            while trainers[0].poll() is None and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            return next(filter(None, codes), 0)
        finally:
            for trainer in trainers:
                trainer.kill()
                trainer.wait()

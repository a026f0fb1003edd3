"""Starts the processes of a run on this computer.

They find each other through a file. The launchers of PyTorch and Accelerate would open a port on every network
interface for that.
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


def detached_options(log: IO[bytes], environment: Mapping[str, str]) -> dict[str, Any]:
    """Return Popen's keyword arguments for a process that outlives this one, and does not get its Ctrl-C.

    Args:
        log: The file that gets the process's output.
        environment: Variables to set, in addition to this process's own.
    """
    return {
        "stdin": subprocess.DEVNULL,
        "stdout": log,
        "stderr": log,
        "env": ENVIRONMENT | dict(os.environ) | dict(environment),
        "start_new_session": True,
        "creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0),
    }


def start_trainer(run: Run, options: Sequence[str], environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    """Start `python -m agents.training RUN_FOLDER OPTIONS` in the background, with its output in the run's log."""
    if run.log.exists():  # So that an old error is not taken for the cause of a new crash.
        with writing(run.log), run.log.with_name("earlier-log.txt").open("ab") as earlier:
            earlier.write(run.log.read_bytes())
    with writing(run.log), run.log.open("wb") as log:
        command = [sys.executable, "-m", "agents.training", str(run.folder), *options]
        process = subprocess.Popen(command, **detached_options(log, environment))
    with contextlib.suppress(psutil.Error):  # A person who is stepping through an episode comes first.
        psutil.Process(process.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", _NICENESS))
    return process


def launch_processes(run: Run) -> int:
    """Run a trainer for each of the run's processes, and return the exit code. If one fails, the others are ended."""
    count = run.settings.processes
    command = [sys.executable, "-m", "agents.training", str(run.folder)]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with tempfile.TemporaryDirectory(prefix="agile-meeting-") as scratch:
        environment = dict(os.environ)
        environment.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // count)))
        environment["WORLD_SIZE"] = environment["LOCAL_WORLD_SIZE"] = str(count)
        environment[MEETING_FILE] = str(Path(scratch) / "meeting")
        trainers = []
        try:
            for rank in range(count):
                ranks = {"RANK": str(rank), "LOCAL_RANK": str(rank)}
                trainers.append(subprocess.Popen(command, env=environment | ranks))
            exit_code = _wait_for_all_or_a_failure(trainers)
            with contextlib.suppress(subprocess.TimeoutExpired):
                trainers[0].wait(_GRACE_SECONDS)  # The first process notes why the run has ended.
            return exit_code
        finally:
            for trainer in trainers:
                trainer.kill()
                trainer.wait()


def _wait_for_all_or_a_failure(trainers: Sequence["subprocess.Popen[bytes]"]) -> int:
    """Return the exit code of the first trainer that fails, or 0 once all have succeeded."""
    while True:
        exit_codes = [trainer.poll() for trainer in trainers]
        for exit_code in exit_codes:
            if exit_code:
                return exit_code
        if None not in exit_codes:
            return 0
        time.sleep(_POLL_SECONDS)

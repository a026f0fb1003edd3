"""Starts the processes of a run on this computer.

They meet through a file. The launchers of PyTorch and Accelerate open a port on every network interface for that.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agents.training.run import Run

MEETING_FILE = "AGILE_MEETING_FILE"
_POLL_SECONDS = 0.2
_GRACE_SECONDS = 3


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

"""Carries out a sweep's runs, several at once, each in a process of its own with its share of the cores or a GPU."""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable

import psutil
from filelock import Timeout

from agents.errors import UserError
from agents.sweeps.sweep import Sweep
from agents.training.launcher import start_trainer
from agents.training.process import device_lock, try_to_take_device
from agents.training.run import Run, runs_in

_POLL_SECONDS = 0.2
_GIGABYTES_A_RUN = 3
_SHARED = ("checkpoints", "adapters", "revision", "metrics.jsonl")
Environment = dict[str, str]


def run_sweep(sweep: Sweep, report: Callable[[str], None]) -> None:
    """Go on from wherever it was. It takes the workspace's turn at the device, as one run would."""
    try:
        held = sweep.lock().acquire(timeout=5)
    except Timeout as error:
        raise UserError(f"Another process is working on the sweep {sweep.name}.") from error
    with held:
        sweep.note_started()
        turn, since, say_waiting = device_lock(sweep.runs_folder), time.time(), functools.cache(report)
        while not (sweep.stop_requested() or try_to_take_device(turn, runs_in(sweep.runs_folder), since)):
            sweep.note_queued(True)
            say_waiting("Waiting for another run to end")
            time.sleep(_POLL_SECONDS)
        try:
            sweep.note_queued(False)
            _run_all(sweep, report)
        finally:
            turn.release()


def _run_all(sweep: Sweep, report: Callable[[str], None]) -> None:
    waiting = [(sweep.start(member), run) for member, run in sweep.runs() if run.status().state != "finished"]
    free = _places(sweep.record.at_once, [run for _, run in waiting]) if waiting else []
    going: list[tuple[Run, Environment, subprocess.Popen[bytes]]] = []
    tried = set[str]()

    def launch(run: Run, *options: str) -> None:
        run.reopen()
        going.append((run, place := free.pop(), start_trainer(run, options, place)))

    while going or (waiting and not sweep.stop_requested()):
        for run, place, process in going.copy():
            if sweep.stop_requested():
                run.request_stop()
            if process.poll() is not None:
                going.remove((run, place, process))
                free.append(place)
                name = run.name if run.folder.parent == sweep.runs_folder else f"Shared start {run.name}"
                with contextlib.suppress(OSError):  # The terminal may be gone.
                    report(f"{name}: {run.status().state} {run.status().detail}".rstrip())
        for start, run in waiting.copy() if not sweep.stop_requested() else ():
            if not free or start.status().active:
                continue
            if not run.folder.exists() or run.status().active or run.status().state == "finished":
                waiting.remove((start, run))  # It has been deleted, or started by hand.
            elif start.status().state == "finished":
                waiting.remove((start, run))
                _take_start(run, start)
                launch(run, "--in-sweep")
            elif start.name in tried:
                waiting.remove((start, run))
            else:
                tried.add(start.name)
                launch(start, "--start")
        time.sleep(_POLL_SECONDS)


def _take_start(run: Run, start: Run) -> None:
    """The run goes on as if it had made the first evaluation and the warm start itself."""
    if run.evaluation("before") or not (before := start.evaluation("before")):
        return
    for name in _SHARED:
        if (source := start.folder / name).is_dir():
            shutil.copytree(source, run.folder / name, dirs_exist_ok=True)
        elif source.exists():
            shutil.copyfile(source, run.folder / name)
    run.save_evaluation("before", before, start.examples("before"))


def _places(at_once: int, runs: list[Run]) -> list[Environment]:
    """The environment of each run that can train at one time."""
    gpus = _gpus() if all(run.settings.device in ("auto", "cuda") for run in runs) else []
    cores = min(psutil.cpu_count(logical=False) or 1, len(getattr(psutil.Process(), "cpu_affinity", list)()) or 10**6)
    room = int(psutil.virtual_memory().available / 1e9 / _GIGABYTES_A_RUN)
    count = min(at_once or len(gpus) or max(1, min(cores, room)), len(runs))
    threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(max(1, cores // count))}
    return [threads | ({"CUDA_VISIBLE_DEVICES": gpus[each % len(gpus)]} if gpus else {}) for each in range(count)]


def _gpus() -> list[str]:
    """PyTorch is asked in another process, so that this one holds none of a GPU's memory."""
    if not shutil.which("nvidia-smi"):
        return []
    asked = [sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]
    count = int(subprocess.run(asked, capture_output=True, text=True).stdout or 0)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else list(map(str, range(count)))

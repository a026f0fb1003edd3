"""Whether a tiny model learns on each form of weights, and whether its run stops and resumes."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from benchmarks.gpu_check import Finding
from benchmarks.random_models import TINY, TINY_HOME, TINY_LESSON, save_random_model

_LOOP = ["iterations=12", "tasks=12", "eval.episodes=128", "eval.every=0", "learning_rate=0.00015"]
_LOOP += ["minibatch=2", "loop.min_relative_advantage=0"]
_DISAGREEMENT = 0.3


def check(folder: Path, device: str) -> Iterator[Finding]:
    tiny, common = save_random_model(folder / "tiny", "llama", TINY), [*TINY_HOME, f"device={device}"]
    taught = Run.create(folder / "taught", load_settings("starter", None, [f"model={tiny}", *common, *TINY_LESSON]))
    run_training(taught)
    yield _gain("Imitation", taught)
    for quantization in ("nf4", "int8", "none"):
        changes = [f"adapter={taught.adapter()}", f"quantization={quantization}", "unpack=false", *common, *_LOOP]
        changes += ["credit=loop+efca", "loop.sure_above=1"]
        run = Run.create(folder / quantization, load_settings("cpu-quick", None, changes))
        with subprocess.Popen([sys.executable, "-m", "agents.training", run.folder]) as process:
            while not run.metrics() and process.poll() is None:
                time.sleep(0.05)
            run.request_stop()
            asked = time.monotonic()
            while run.status().active and process.poll() is None:
                time.sleep(0.05)
            waited = time.monotonic() - asked
        yield run.status().state == "stopped", f"{quantization}: {run.status().state} {waited:.1f} s after Stop"
        run_training(run)
        yield _gain(f"{quantization}: LOOP, resumed", run)
        error = max(row.get("first_ratio_error", 0) for row in run.metrics())
        yield (
            error < _DISAGREEMENT,
            f"{quantization}: the sampler's and the trainer's ratios are within {error:.1g} of 1",
        )


def _gain(name: str, run: Run) -> Finding:
    before, after = run.evaluation("before"), run.evaluation("after")
    assert before and after
    return after.success > before.interval[1], f"{name}: held-out success from {before} to {after}"

"""Checks a GPU, with no download: learning on each form of weights, stop and resume, and gpu-8gb's memory."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from agents.errors import UserError
from agents.policy.devices import pick_device
from agents.training.presets import load_settings
from agents.training.process import carry_out
from agents.training.run import Run
from benchmarks.preset_memory import measure_8gb
from benchmarks.random_models import TINY, TINY_HOME, TINY_LESSON, save_random_model

_LOOP = ["iterations=12", "tasks=12", "eval.episodes=128", "eval.every=0", "learning_rate=0.00015"]
_DISAGREEMENT = 0.3
_ROOM_GB = 7.5  # The driver takes the rest of 8.
Finding = tuple[bool, str]


def learning(folder: Path, device: str) -> Iterator[Finding]:
    tiny, common = save_random_model(folder / "tiny", "llama", TINY), [*TINY_HOME, f"device={device}"]
    taught = Run.create(folder / "taught", load_settings("starter", None, [f"model={tiny}", *common, *TINY_LESSON]))
    carry_out(taught)
    yield _gain("Imitation", taught)
    for quantization in ("nf4", "int8", "none"):
        changes = [f"adapter={taught.adapter()}", f"quantization={quantization}", *common, *_LOOP]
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
        carry_out(run)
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


def memory(model: str | None, device: str) -> Iterator[Finding]:
    found = measure_8gb(model, device)
    speed = f"its update takes {found['update_tokens_a_second']:.0f} tokens a second"
    yield found["peak_gb"] < _ROOM_GB, f"gpu-8gb peaks at {found['peak_gb']:.1f} GB; {speed}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=("cuda", "mps", "cpu"))
    parser.add_argument("--model", help="For the memory. Without it, random weights in the shape of Qwen2.5-1.5B.")
    parser.add_argument("--only", choices=("learning", "memory"))
    arguments = parser.parse_args()
    try:
        device = pick_device(arguments.device)
    except UserError as error:
        parser.error(str(error))
    print(f"torch {torch.__version__} on {torch.cuda.get_device_name() if device.type == 'cuda' else device}")
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        parts = {"learning": learning(Path(scratch), device.type), "memory": memory(arguments.model, device.type)}
        for name in [arguments.only] if arguments.only else parts:
            for passed, text in parts[name]:
                print(f"{'ok  ' if passed else 'FAIL'} {text}", flush=True)
                failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

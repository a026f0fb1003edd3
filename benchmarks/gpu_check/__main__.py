"""Checks learning, stop and resume, speed and memory on a GPU, with no download, and writes a report in Markdown."""

import argparse
import importlib.metadata
import platform
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch

from agents.errors import UserError
from agents.models.devices import pick_device
from benchmarks.gpu_check import Finding, learning, passes
from benchmarks.preset_memory import measure_8gb
from benchmarks.random_models import QWEN_1_5B, save_random_model
from benchmarks.speed.gpu import iterations
from benchmarks.speed.measuring import apart

_PARTS = ("learning", "passes", "memory", "iteration")
_LIBRARIES = ("torch", "transformers", "peft", "bitsandbytes")
_ROOM_GB = 7.5  # The driver takes the rest of 8.
_MARKS = {True: "ok", False: "**FAIL**", None: ""}


def _findings(part: str, scratch: Path, device: str, model: str | None) -> Iterator[Finding]:
    if part == "learning":
        yield from learning.check(scratch, device)
    elif part == "passes":
        yield from passes.check(scratch, device)
    else:
        if not (model or (scratch / "large").exists()):
            apart(save_random_model, scratch / "large", "qwen2", QWEN_1_5B)
        model = model or str(scratch / "large")
        yield from _memory(model, device) if part == "memory" else iterations(model, device)


def _memory(model: str, device: str) -> Iterator[Finding]:
    found = measure_8gb(model, device)
    rate = f"its update takes {found['update_tokens_a_second']:.0f} tokens a second"
    yield found["peak_gb"] < _ROOM_GB, f"gpu-8gb peaks at {found['peak_gb']:.1f} GB (goal: under {_ROOM_GB}); {rate}"


def _machine(device: torch.device) -> str:
    name = device.type
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        name = f"{card.name}, {card.total_memory / 1e9:.0f} GB, compute capability {card.major}.{card.minor}"
    versions = ", ".join(f"{each} {importlib.metadata.version(each)}" for each in _LIBRARIES)
    return f"{name}; {platform.system()}; Python {platform.python_version()}, {versions}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=("cuda", "mps", "cpu"))
    parser.add_argument("--model", help="For memory and iteration. Default: random weights in Qwen2.5-1.5B's shape.")
    parser.add_argument("--only", choices=_PARTS, action="append")
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"), metavar="FILE")
    arguments = parser.parse_args()
    try:
        device = pick_device(arguments.device)
        report = arguments.report.open("w", encoding="utf-8")
    except (UserError, OSError) as error:
        parser.error(str(error))

    def say(line: str) -> None:
        for file in (report, sys.stdout):
            print(line, file=file, flush=True)

    failed, started = False, time.monotonic()
    with report, tempfile.TemporaryDirectory() as scratch:
        say(f"{_machine(device)}\n\n| Part | Goal | Finding |\n|---|---|---|")
        for part in arguments.only or _PARTS:
            try:
                for passed, text in _findings(part, Path(scratch), device.type, arguments.model):
                    say(f"| {part} | {_MARKS[passed]} | {text} |")
                    failed |= passed is False
            except Exception as error:  # The other parts still tell something.
                traceback.print_exc()
                say(f"| {part} | {_MARKS[False]} | {type(error).__name__}: {' '.join(str(error).split())[:300]} |")
                failed = True
        say(f"\nIt took {time.monotonic() - started:.0f} s.")
    print(f"The report is in {arguments.report}.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

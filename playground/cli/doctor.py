"""`doctor`: what this computer has, and what to do about what it lacks."""

import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from agents.models.checkers import CHECKERS
from agents.models.embedder import SentenceEmbedder
from agents.models.spec import DEFAULT_MODEL, DEFAULT_REVISION
from playground.cli.options import Place, finish, grouped
from playground.workspace import home_folder
from playground.workspace.datasets import DATASETS

_WANTED_MEMORY = 5e9
_WANTED_DISK = 2e9


@dataclass(frozen=True)
class Finding:
    name: str
    found: str
    remedy: str = ""


@grouped
def doctor(place: Place) -> None:
    """Report the device, memory, 4-bit support, cached models and data. It downloads and changes nothing."""
    findings = [*_computer(), *_four_bits(), *_models(), *_workspace(place)]
    lines = [f"{each.name:12} {each.found}" + f"\n{'':12} → {each.remedy}" * bool(each.remedy) for each in findings]
    finish(place.as_json, [asdict(each) for each in findings], "\n".join(lines))


def _computer() -> Iterator[Finding]:
    import torch

    from agents.models.devices import pick_device

    yield Finding("python", f"{sys.version.split()[0]} on {sys.platform}, with torch {torch.__version__}")
    if (device := pick_device()).type == "cuda":
        card = torch.cuda.get_device_properties(device)
        yield Finding("device", f"{card.name}, {card.total_memory / 1e9:.0f} GB")
    else:
        unused = "There is an NVIDIA driver that this PyTorch cannot use. Update it, delete .venv and launch again."
        yield Finding("device", f"{device.type}, {os.cpu_count()} cores", unused * bool(shutil.which("nvidia-smi")))
    memory = psutil.virtual_memory()
    short = f"The app and a run take about {_WANTED_MEMORY / 1e9:.0f} GB. Close other programs, or lower `tasks`."
    found = f"{memory.available / 1e9:.1f} of {memory.total / 1e9:.1f} GB free"
    yield Finding("memory", found, short * (memory.available < _WANTED_MEMORY))


def _four_bits() -> Iterator[Finding]:
    import torch

    from agents.models import libraries
    from agents.models.devices import pick_device

    try:
        with libraries.loading():
            from bitsandbytes.functional import dequantize_4bit, quantize_4bit

        weights = torch.linspace(-1, 1, 256, device=pick_device()).view(4, 64)
        error = (dequantize_4bit(*quantize_4bit(weights, quant_type="nf4")) - weights).abs().max().item()
        problem = "" if error < 0.2 else f"its rounding is off by {error:.2f}"
    except Exception as failure:  # A wrong build fails in many ways.
        problem = repr(failure)
    remedy = "Delete .venv and launch again, or train with quantization=none." * bool(problem)
    yield Finding("4-bit", f"bitsandbytes fails: {problem}" if problem else "NF4 works", remedy)


def _models() -> Iterator[Finding]:
    from agents.models.hub import cached

    embedder = SentenceEmbedder()
    wanted = {"model": (DEFAULT_MODEL, DEFAULT_REVISION), "embedder": (embedder.name, embedder.revision)}
    for role, (name, revision) in wanted.items():
        if Path(name).is_dir() or cached(name, revision):
            yield Finding(role, f"{name} is cached")
        else:
            yield Finding(
                role, f"{name} is not cached", "Start the app once online, or point HF_HOME at a cache with it."
            )
    missing = [checker.name for checker in CHECKERS if not cached(checker.name, checker.revision)]
    if missing:
        remedy = "Ask one question online, or point HF_HOME at a cache with them."
        yield Finding("checks", f"not cached: {', '.join(missing)}", remedy)
    else:
        yield Finding("checks", f"all {len(CHECKERS)} checking models are cached")


def _workspace(place: Place) -> Iterator[Finding]:
    home = home_folder(place.home or place.context.obj)
    nearest = next(folder for folder in (home, *home.parents) if folder.exists())
    free, usable = shutil.disk_usage(nearest).free, nearest.is_dir() and os.access(nearest, os.W_OK)
    remedy = "It cannot be written. " if not usable else "Its disk is nearly full. " if free < _WANTED_DISK else ""
    yield Finding("workspace", f"{home}, {free / 1e9:.0f} GB free", remedy and f"{remedy}Name another with --home.")
    for world, dataset in DATASETS.items():
        folder, command = place.datasets().folder(world), f"download {world}" if dataset.url else f"add {world} FOLDER"
        yield Finding(world, str(folder or "absent"), "" if folder else f"If you want it: data {command}")

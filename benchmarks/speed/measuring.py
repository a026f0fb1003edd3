"""What the rows share."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import Any, TypeVar

T = TypeVar("T")


def dtypes() -> list[str]:
    """A baseline is run in each that we could use here, and the faster one counts."""
    import torch

    from agents.models.packed.matmul import weight_dtype

    return ["float32", *(["bfloat16"] if weight_dtype(10**8) == torch.bfloat16 else [])]


def apart(work: Callable[..., T], *arguments: Any) -> T:
    """In a new process, so that its memory and its caches are its own."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # TRL's trainers report their use.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def timed(work: Callable[..., object], *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def spread(values: Sequence[float]) -> str:
    return f"{median(values):.3g} ({min(values):.3g} to {max(values):.3g}, n = {len(values)})"


def against(ours: Sequence[float], baselines: dict[str, Sequence[float]]) -> str:
    """Seconds, paired in order."""
    name = min(baselines, key=lambda name: sum(baselines[name]))
    ratios = [theirs / own for own, theirs in zip(ours, baselines[name], strict=True)]
    others = ", ".join(f"{each} {median(seconds):.3g} s" for each, seconds in baselines.items())
    return f"{spread(ratios)} times as fast as {name}. Ours {median(ours):.3g} s, {others}"

"""The speed of a decoding pass, and its kernels and syncs, on random weights."""

import functools
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from agents.episode import ModelSpec
from agents.models.loading import load_for_training
from agents.models.request import CacheSlot, NeedTokens
from agents.models.sampler import sample
from benchmarks.gpu_check import Finding
from benchmarks.random_models import SMOL_135M, save_random_model
from benchmarks.speed.measuring import apart, spread, timed

_TOKENS, _REPEATS = 32, 5
_MOST_KERNELS, _MOST_SYNCS = 1000, 2


def check(scratch: Path, device: str) -> Iterator[Finding]:
    yield from apart(_passes, scratch / "default", device)


def _passes(folder: Path, device: Any) -> list[Finding]:
    """Free text from the default model's shape, with an adapter that is being trained."""
    spec = ModelSpec(save_random_model(folder, "llama", SMOL_135M), quantization="nf4")
    model, found = load_for_training(spec, rank=16, unpack=True, device=device), []
    model.end_ids = frozenset()

    def write(episodes: int, tokens: int, each_pass: Callable[[], None] = lambda: None) -> None:
        prompts = (f"{number} <think>" for number in range(episodes))
        requests = [NeedTokens([], each, CacheSlot(), ("<think>",), 1.0, each, tokens) for each in prompts]
        sample(model, requests, each_pass)

    for episodes in (1, 96):
        times = [1000 * timed(write, episodes, _TOKENS) / _TOKENS for _ in range(_REPEATS + 2)][2:]
        text, passed = f"{episodes} at once: a token takes {spread(times)} ms", None
        if device == "cuda":
            short, long = (_cuda_work(functools.partial(write, episodes, tokens)) for tokens in (2, 10))
            kernels, syncs = ((more - less) / 8 for less, more in zip(short, long, strict=True))
            text += (
                f", {kernels:.0f} kernels and copies (goal: {_MOST_KERNELS}), {syncs:.0f} syncs (goal: {_MOST_SYNCS})"
            )
            passed = 0 < kernels <= _MOST_KERNELS and syncs <= _MOST_SYNCS
        found.append((passed, text))
    return found


def _cuda_work(work: Callable[[], None]) -> tuple[int, int]:
    """The kernels and copies that the profiler sees, and the host syncs that PyTorch reports."""
    profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    with warnings.catch_warnings(record=True) as said, profiler:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        work()
        torch.cuda.set_sync_debug_mode("default")
    kernels = sum(event.device_type.name == "CUDA" for event in profiler.events() or ())
    return kernels, sum("called a synchronizing" in str(each.message) for each in said)

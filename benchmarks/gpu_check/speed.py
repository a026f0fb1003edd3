"""The speed of a decoding pass and of a LOOP iteration, on random NF4 weights."""

import functools
import importlib.util
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import torch

from agents.episode import ModelSpec
from agents.policy.devices import compute_dtype, pick_device
from agents.policy.loading import load_for_training
from agents.policy.request import CacheSlot, NeedTokens
from agents.policy.sampler import sample
from agents.training.settings import Settings
from benchmarks.gpu_check import Finding
from benchmarks.random_models import SMOL_135M, save_random_model
from benchmarks.speed import plain
from benchmarks.speed.against_trl import NEEDS_TRL, completion_lengths, question_settings, trl_seconds
from benchmarks.speed.iterations import Iteration, household_settings, run_iterations, usual_recipe
from benchmarks.speed.measuring import against, apart, spread, timed

_TOKENS, _REPEATS = 32, 5
_MOST_KERNELS, _MOST_SYNCS, _TIMES_TRL = 1000, 2, 3
_ROOMY_GB = 40


def passes(scratch: Path, device: str) -> Iterator[Finding]:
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


def _plain_model(settings: Settings) -> Any:
    dtype = str(compute_dtype(pick_device(settings.device))).removeprefix("torch.")
    base = plain.in_nf4(dtype, settings.device, settings.model)
    from peft import LoraConfig, get_peft_model

    return get_peft_model(base, LoraConfig(r=settings.rank, target_modules="all-linear", task_type="CAUSAL_LM"))


def _usual(ours: Sequence[Iteration], settings: Settings) -> list[float]:
    return usual_recipe(_plain_model(settings), ours, settings.minibatch)


def _shares(ours: Sequence[Iteration]) -> str:
    rates = spread([each.trained_tokens / each.updating for each in ours])
    return (
        f"Of ours, {median(each.playing for each in ours):.3g} s is play; the update computes {rates} tokens a second"
    )


def iterations(model: str, device: str) -> Iterator[Finding]:
    """On a large GPU both sides update in large passes, and on a small one both in small ones."""
    roomy = device == "cuda" and torch.cuda.get_device_properties().total_memory > _ROOMY_GB * 1e9
    changes = [f"model={model}", "adapter=none", "quantization=nf4", f"device={device}", "tasks=8"]
    changes += [f"micro_batch_tokens={4096 if roomy else 1024}"]
    ours = apart(run_iterations, settings := household_settings(*changes, "minibatch=4"), 3)
    usual = against([each.seconds for each in ours], {"the usual recipe": apart(_usual, ours, settings)})
    yield None, f"8 household tasks, K = 6: {usual}. {_shares(ours)}"
    if not importlib.util.find_spec("trl"):
        yield None, f"Against TRL: {NEEDS_TRL}"
        return
    ours = apart(run_iterations, settings := question_settings(*changes, "minibatch=8"), 3)
    load = functools.partial(_plain_model, settings)
    theirs, length = apart(trl_seconds, ours, settings, load, "GRPO", 1 if roomy else 48)
    seconds = [each.seconds for each in ours]
    text = f"8 questions, K = 6: {against(seconds, {'GRPO in TRL': theirs})} (goal: {_TIMES_TRL} times)"
    passed = median(other / own for own, other in zip(seconds, theirs, strict=True)) >= _TIMES_TRL
    yield passed, f"{text}. {_shares(ours)}; {completion_lengths(ours, [length])}"

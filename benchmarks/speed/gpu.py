"""A LOOP iteration on a GPU with NF4 weights, against the usual recipe and against TRL."""

import functools
import importlib.util
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import torch

from agents.models.devices import compute_dtype, pick_device
from agents.training.settings import Settings
from benchmarks.gpu_check import Finding
from benchmarks.random_models import QWEN_1_5B, save_random_model
from benchmarks.speed import plain
from benchmarks.speed.against_trl import NEEDS_TRL, completion_lengths, question_settings, trl_seconds
from benchmarks.speed.iterations import Iteration, household_settings, run_iterations, usual_recipe
from benchmarks.speed.measuring import against, apart, spread

_TIMES_TRL = 3
_ROOMY_GB = 40


def _plain_model(settings: Settings) -> Any:
    dtype = str(compute_dtype(pick_device(settings.device))).removeprefix("torch.")
    base = plain.in_nf4(dtype, settings.device, settings.model)
    from peft import LoraConfig, get_peft_model

    return get_peft_model(base, LoraConfig(r=settings.rank, target_modules="all-linear", task_type="CAUSAL_LM"))


def _usual(ours: Sequence[Iteration], settings: Settings) -> list[float]:
    return usual_recipe(_plain_model(settings), ours, settings.minibatch)


def _shares(ours: Sequence[Iteration]) -> str:
    rates = spread([each.trained_tokens / each.updating for each in ours])
    playing, peak = median(each.playing for each in ours), ours[-1].peak_bytes / 1e9
    return f"Of ours, {playing:.3g} s is play; the update computes {rates} tokens a second; the peak is {peak:.1f} GB"


def iterations(model: str, device: str) -> Iterator[Finding]:
    """Ours updates in passes that fit 8 GB. TRL has its whole batch in one pass, if the GPU has room for that."""
    roomy = device == "cuda" and torch.cuda.get_device_properties().total_memory > _ROOMY_GB * 1e9
    changes = [f"model={model}", "adapter=none", "quantization=nf4", f"device={device}", "tasks=8"]
    changes += ["micro_batch_tokens=1024"]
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


def gpu_iteration() -> Iterator[str]:
    if not torch.cuda.is_available():
        yield "skipped: it needs CUDA"
        return
    with tempfile.TemporaryDirectory() as scratch:
        for _, text in iterations(apart(save_random_model, Path(scratch), "qwen2", QWEN_1_5B), "cuda"):
            yield text

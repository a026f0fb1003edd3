"""A LOOP iteration on CUDA against the usual recipe, with random NF4 weights in the shape of Qwen2.5-1.5B."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

import torch

from agents.policy.devices import compute_dtype
from agents.training.settings import Settings
from benchmarks.random_models import QWEN_1_5B, save_random_model
from benchmarks.speed import plain
from benchmarks.speed.iterations import Iteration, household_settings, run_iterations, usual_recipe
from benchmarks.speed.measuring import against, apart, spread


def _usual(iterations: Sequence[Iteration], settings: Settings) -> list[float]:
    dtype = str(compute_dtype(torch.device("cuda"))).removeprefix("torch.")
    base = plain.in_nf4(dtype, "cuda", settings.model)
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(r=settings.rank, target_modules="all-linear", task_type="CAUSAL_LM")
    return usual_recipe(get_peft_model(base, config), iterations, settings.minibatch)


def gpu_iteration() -> Iterator[str]:
    if not torch.cuda.is_available():
        yield "skipped: it needs CUDA"
        return
    with tempfile.TemporaryDirectory() as scratch:
        model = apart(save_random_model, Path(scratch), "qwen2", QWEN_1_5B)
        changes = [f"model={model}", "adapter=none", "quantization=nf4", "device=cuda", "micro_batch_tokens=4096"]
        ours = apart(run_iterations, settings := household_settings(*changes, "minibatch=4"), 3)
        yield against([each.seconds for each in ours], {"the usual recipe": apart(_usual, ours, settings)})
    rates = spread([each.trained_tokens / each.updating for each in ours])
    yield f"{median(each.playing for each in ours):.3g} s is play; the update computes {rates} tokens a second"

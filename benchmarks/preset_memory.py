"""The peak memory of a preset at its worst: every episode at its longest context, then an update on one of them."""

import argparse
import copy
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from random import Random

from agents.episode import Choice, Sample
from agents.models.devices import peak_memory
from agents.models.request import CacheSlot, NeedTokens
from agents.models.sampler import sample
from agents.models.scoring import score
from agents.training.learner import Learner
from agents.training.presets import load_settings
from agents.training.settings import Settings
from benchmarks.random_models import QWEN_1_5B, save_random_model
from benchmarks.speed.measuring import timed

_TURN = 32


def measure(settings: Settings) -> dict[str, float]:
    """A quarter of the context is free text, which takes logits over the whole vocabulary."""
    learner, rng = Learner(settings, lambda: None), Random(0)
    model, choices = learner.model, tuple(Choice(index, 0.0) for index in range(_TURN // 4))

    def turn() -> Sample:
        ids = tuple(rng.randrange(3, 700) for _ in range(_TURN))
        return Sample("", "", ids[len(choices) :], ids[: len(choices)], choices)

    history = [turn() for _ in range(max(settings.agent.max_context, settings.micro_batch_tokens) // _TURN)]
    # One context is read, and its cache copied: reading them all would take a CPU hours, and the same memory.
    first = NeedTokens(history, "", CacheSlot(), max_tokens=1)
    sample(model, [first])
    requests = [
        replace(first, prompt=f"{number} >", cache=copy.copy(first.cache), max_tokens=2)
        for number in range(settings.side_by_side)
    ]
    sample(model, requests)
    playing = peak_memory(model.device)

    def update() -> None:
        score(model, [history], 1.0)[0].logprobs.mean().backward()
        learner.step(settings.learning_rate)

    seconds = [timed(update) for _ in range(1 if model.device.type == "cpu" else 2)][-1]
    found = {"update_tokens_a_second": len(history) * _TURN / seconds, "play_gb": playing / 1e9}
    return found | {"peak_gb": peak_memory(model.device) / 1e9}


def measure_8gb(model: str | None, device: str) -> dict[str, float]:
    """Making the model and measuring it each have a process, so that the peak is the measurement's own."""
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", "1000000")  # Or glibc keeps freed tensors resident.
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        model = model or pool.submit(save_random_model, Path(scratch), "qwen2", QWEN_1_5B).result()
        return pool.submit(measure, load_settings("gpu-8gb", None, [f"model={model}", f"device={device}"])).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="Without it, random weights in the shape of Qwen2.5-1.5B.")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    for name, value in measure_8gb(arguments.model, arguments.device).items():
        print(f"{name}: {value:.2f}")


if __name__ == "__main__":
    main()

"""Counts the default model's device operations and host syncs on an emulated GPU. It needs no GPU and no download."""

import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from agents.episode import ModelSpec
from agents.models.loading import load_for_training
from agents.models.model import LanguageModel
from agents.models.request import CacheSlot, NeedTokens
from agents.models.sampler import sample
from agents.training.learner import Learner
from agents.training.loop import filter_rollouts, roll_out
from agents.training.objective import Objective
from agents.training.presets import load_settings
from agents.training.task_schedule import TaskSchedule
from benchmarks.emulated_gpu import emulated_gpu
from benchmarks.emulated_gpu.tensors import Device
from benchmarks.random_models import SMOL_135M, TINY, save_random_model

EPISODES = (1, 24, 96)
ROLLOUTS = (2, 12)


@dataclass(frozen=True)
class Work:
    operations: int
    syncs: int


def _so_far(gpu: Device) -> tuple[int, int]:
    return gpu.operations, gpu.syncs


def _between(before: tuple[int, int], after: tuple[int, int]) -> Work:
    return Work(*(late - early for early, late in zip(before, after, strict=True)))


def decoding(gpu: Device, model: LanguageModel, episodes: int) -> Work:
    """The median pass of free text, its draw included, when no two episodes have the same context."""
    marks: list[tuple[int, int]] = []
    requests = [
        NeedTokens([], f"{number} <think>", CacheSlot(), ("<think>",), seed=str(number), max_tokens=6)
        for number in range(episodes)
    ]
    sample(model, requests, lambda: marks.append(_so_far(gpu)))
    passes = list(map(_between, marks[-4:], marks[-3:]))
    return sorted(passes, key=lambda each: each.operations)[1]


def updating(gpu: Device, model: str, rollouts: int) -> Work:
    """One micro-batch, forward and backward, with this many rollouts of one task."""
    changes = [f"model={model}", "tasks=1", f"loop.rollouts={rollouts}", "loop.min_advantage=0", "agent.max_steps=3"]
    settings = load_settings(
        "cpu-quick", None, [*changes, "loop.min_relative_advantage=0", "loop.sure_above=1", "micro_batch_tokens=100000"]
    )
    learner = Learner(settings, lambda: None)
    worlds = TaskSchedule(settings.task_spec().source(), 1, 0).worlds(1)
    objective = Objective(learner, groups := roll_out(learner, worlds, 1))
    before = _so_far(gpu)
    objective.accumulate(filter_rollouts(learner, groups)[0])
    return _between(before, _so_far(gpu))


def measure(layers: int = SMOL_135M["num_hidden_layers"]) -> dict[str, dict[str, int]]:
    """The counts depend on a model's layers and not on their widths, so these are narrow, with random weights."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = save_random_model(Path(scratch), "llama", TINY | {"num_hidden_layers": layers})
        with emulated_gpu() as gpu:
            model = load_for_training(ModelSpec(folder, quantization="nf4"), rank=16, unpack=True)
            passes = {str(count): decoding(gpu, model, count) for count in EPISODES}
            updates = {str(count): updating(gpu, folder, count) for count in ROLLOUTS}
    return {
        "operations": {count: each.operations for count, each in passes.items()},
        "syncs": {count: each.syncs for count, each in passes.items()},
        "update_operations": {count: each.operations for count, each in updates.items()},
        "update_syncs": {count: each.syncs for count, each in updates.items()},
    }


def describe(found: dict[str, dict[str, int]]) -> list[str]:
    titles = {
        "operations": ("Operations in a decoding pass", "episodes", "1,000, and alike within a tenth"),
        "syncs": ("Host syncs in a decoding pass", "episodes", "2"),
        "update_operations": ("Operations in a micro-batch of an update", "rollouts", "flat"),
        "update_syncs": ("Host syncs in that", "rollouts", ""),
    }
    return [
        f"{title}, for {', '.join(found[name])} {unit}: {', '.join(map(str, found[name].values()))}"
        + f" (goal: {goal})" * bool(goal)
        for name, (title, unit, goal) in titles.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="Print one JSON document.")
    as_json, found = parser.parse_args().json, measure()
    print(json.dumps(found) if as_json else "\n".join(describe(found)))


if __name__ == "__main__":
    main()

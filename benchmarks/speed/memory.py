"""The peak memory of an update on 8 rollouts of 2,048 tokens, with Qwen's vocabulary on the default model's layers."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

import torch

from agents.episode import Choice, Sample
from agents.models.devices import peak_memory
from agents.models.scoring import score
from agents.training.learner import Learner
from agents.training.presets import load_settings
from agents.training.segments import Segment, micro_batches
from benchmarks.random_models import QWEN_1_5B, SMOL_135M, save_random_model
from benchmarks.speed import plain
from benchmarks.speed.measuring import apart, dtypes

_SHAPE = QWEN_1_5B | SMOL_135M | {"vocab_size": QWEN_1_5B["vocab_size"]}


def _rows(count: int) -> list[plain.Row]:
    """Nothing is shared, and half of each is free text."""
    ids = [Random(number).choices(range(700), k=2048) for number in range(count)]
    return [(row[:1024], row[1024:]) for row in ids]


def _ours(folder: str) -> float:
    settings = load_settings(None, None, [f"model={folder}", "quantization=none", "gradient_checkpointing=true"])
    learner, choices = Learner(settings, lambda: None), tuple(Choice(index, 0.0) for index in range(1024))
    turns = [Sample("", "", tuple(prompt), tuple(line), choices) for prompt, line in _rows(8)]
    for part in micro_batches([Segment((0, 0), [turn], [], 0) for turn in turns], settings.micro_batch_tokens):
        torch.cat([each.logprobs for each in score(learner.model, [each.turns for each in part], 1)]).mean().backward()
    learner.step(settings.learning_rate)
    return peak_memory(torch.device("cpu")) / 1e9


def _theirs(folder: str, rows: int) -> float:
    base = plain.base_model(dtypes()[-1], folder)
    from peft import LoraConfig, get_peft_model

    base.gradient_checkpointing_enable({"use_reentrant": False})
    plain.backward(get_peft_model(base, LoraConfig(r=16, target_modules="all-linear")).train(), _rows(rows))
    return peak_memory(torch.device("cpu")) / 1e9


def update_memory() -> Iterator[str]:
    """The baseline has our dtype, and runs one batch. All 8 rows would take over 20 GB, so it is given fewer."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = apart(save_random_model, Path(scratch), "qwen2", _SHAPE)
        ours = apart(_ours, folder)
        for rows in (4 if "bfloat16" in dtypes() else 2, 1):
            theirs = apart(_theirs, folder, rows)
            yield f"{ours / theirs:.2f} of full logits in batches of {rows}. Ours {ours:.2f} GB, theirs {theirs:.2f} GB"

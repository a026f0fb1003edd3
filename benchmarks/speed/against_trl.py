"""An iteration on single-turn questions, against TRL's trainers."""

import functools
import importlib.util
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from agents.models.devices import pick_device
from agents.models.hub import fetch
from agents.models.spec import resolve
from agents.training.presets import load_settings
from agents.training.settings import Settings
from benchmarks.speed import plain
from benchmarks.speed.iterations import SAME_WORK, Iteration, run_iterations
from benchmarks.speed.measuring import against, apart, dtypes

NEEDS_TRL = "skipped: it needs `pip install trl`"


def question_settings(*changes: str) -> Settings:
    single_turn = ["world=support", "adapter=starter", "where.tools=off", "agent.mode=write", "agent.max_steps=1"]
    return load_settings(None, None, [*SAME_WORK, *single_turn, *changes])


def trl_seconds(
    iterations: Sequence[Iteration], settings: Settings, load: Callable[[], Any], method: str, passes: int = 1
) -> tuple[list[float], float]:
    """The seconds of each step, and the mean length of a completion. A newline ends one, as it ends our lines.

    A step's gradient is accumulated over `passes`.
    """
    from transformers import AutoTokenizer

    spec, model = resolve(settings.model), load()
    tokenizer = AutoTokenizer.from_pretrained(fetch(spec.model, spec.revision))
    model.generation_config.eos_token_id = [tokenizer.eos_token_id, *tokenizer.encode("\n")]
    groups = [group for iteration in (iterations[0], *iterations) for group in iteration.groups]
    rows = {"prompt": [group[0].samples[0].prompt for group in groups]}
    return time_trainer(method, model, tokenizer, rows, settings, {"max_completion_length": 96}, passes)


def time_trainer(
    method: str,
    model: Any,
    tokenizer: Any,
    rows: dict[str, list[Any]],
    settings: Settings,
    limits: dict[str, int],
    passes: int = 1,
    **more: Any,
) -> tuple[list[float], float]:
    """The seconds of each step but the first, and the mean length of a completion. `more` goes to the trainer."""
    import torch
    import trl
    from datasets import Dataset
    from datasets.table import InMemoryTable
    from transformers import PrinterCallback, TrainerCallback

    model.generation_config.update(top_k=0, repetition_penalty=1.0)
    on_cpu, ends = pick_device(settings.device).type == "cpu", []
    lengths: list[int] = []

    class Clock(TrainerCallback):
        def on_step_end(self, *arguments: Any, **options: Any) -> None:
            if not on_cpu:
                torch.accelerator.synchronize()
            ends.append(time.perf_counter())

    def reward(completion_ids: list[list[int]], **more: Any) -> list[float]:
        lengths.extend(map(len, completion_ids))
        return [float(number % 2) for number in range(len(completion_ids))]

    with tempfile.TemporaryDirectory() as scratch:
        options: dict[str, Any] = {"num_generations": settings.loop.rollouts, "beta": 0.0, **limits}
        options |= {"per_device_train_batch_size": settings.tasks * settings.loop.rollouts // passes}
        options |= {"gradient_accumulation_steps": passes, "gradient_checkpointing": False}
        options |= {"learning_rate": 1e-6, "shuffle_dataset": False, "num_train_epochs": 1}
        options |= {"use_cpu": on_cpu, "bf16": model.get_input_embeddings().weight.dtype == torch.bfloat16}
        options |= {"report_to": "none", "save_strategy": "no", "disable_tqdm": True, "logging_strategy": "no"}
        trainer = getattr(trl, f"{method}Trainer")(
            model,
            reward_funcs=reward,
            args=getattr(trl, f"{method}Config")(scratch, **options),
            train_dataset=Dataset(InMemoryTable.from_pydict(rows), fingerprint="prompts"),
            processing_class=tokenizer,
            callbacks=[Clock()],
            **more,
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return [end - start for start, end in itertools.pairwise(ends)], sum(lengths) / len(lengths)


def completion_lengths(ours: Sequence[Iteration], theirs: Sequence[float]) -> str:
    lengths = [len(episode.samples[0].ids) for each in ours for group in each.groups for episode in group]
    others = ", ".join(f"{length:.1f}" for length in theirs)
    return f"tokens in a completion: ours {sum(lengths) / len(lengths):.1f}, TRL's {others}"


def support() -> Iterator[str]:
    if not importlib.util.find_spec("trl"):
        yield NEEDS_TRL
        return
    ours = apart(run_iterations, settings := question_settings("tasks=2", "device=cpu"), 3)
    theirs = {
        f"{name} {dtype}": apart(trl_seconds, ours, settings, functools.partial(plain.with_starter, dtype), name)
        for name in ("RLOO", "GRPO")
        for dtype in dtypes()
    }
    yield against([each.seconds for each in ours], {name: seconds for name, (seconds, _) in theirs.items()})
    yield completion_lengths(ours, [length for _, length in theirs.values()])

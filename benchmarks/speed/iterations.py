"""A LOOP iteration: against the usual recipe and TRL, its arithmetic, and the share that credit takes."""

import importlib.util
import itertools
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import torch

from agents.episode import Episode
from agents.policy.hub import fetch
from agents.policy.products import packed, product
from agents.policy.scoring import context_ids
from agents.policy.spec import resolve
from agents.training.learner import Learner, batches
from agents.training.metrics import rollout_metrics
from agents.training.presets import load_settings
from agents.training.rollouts import judge, roll_out
from agents.training.settings import Settings
from agents.training.supply import Supply
from agents.training.update import update
from agents.worlds import task_source
from benchmarks.speed import plain
from benchmarks.speed.measuring import against, apart, dtypes, spread, timed

_SAME_WORK = ["quantization=none", "loop.epochs=1", "loop.min_advantage=0", "loop.max_ratio=1e9", "learning_rate=1e-6"]
_ROWS_IN_A_BATCH = 8


@dataclass(frozen=True)
class Iteration:
    groups: list[list[Episode]]
    playing: float
    updating: float
    judging: float
    trained_tokens: int
    """Those that the update computed."""

    @property
    def seconds(self) -> float:
        return self.playing + self.updating


def household_settings(*changes: str) -> Settings:
    return load_settings("cpu-quick", None, [*_SAME_WORK, *changes])


def run_iterations(settings: Settings, count: int) -> list[Iteration]:
    """After one more that warms up."""
    learner, found = Learner(settings, lambda: None), []
    supply = Supply(task_source(settings.world, None, settings.filters()), settings.tasks, settings.seed)
    tokens: list[int] = []
    hidden = learner.model.hidden

    def counting(layout: Any) -> torch.Tensor:
        tokens.append(len(layout.ids))
        return hidden(layout)

    learner.model.hidden = counting  # type: ignore[method-assign]
    for number in range(1, count + 2):
        started = time.perf_counter()
        groups = roll_out(learner, worlds := supply.worlds(number), number)
        playing = time.perf_counter() - started
        tokens.clear()
        updating, trained = timed(update, learner, groups, number), sum(tokens)
        episodes = [group.episodes for group in groups]
        judging = timed(rollout_metrics, groups)
        judging += sum(timed(judge, learner, *pair) for pair in zip(worlds, episodes, strict=True))
        found.append(Iteration(episodes, playing, updating, judging, trained))
    return found[1:]


def _rows(episode: Episode) -> list[plain.Row]:
    ids, starts = context_ids(episode.samples)
    return [(ids[:start], list(turn.ids)) for start, turn in zip(starts, episode.samples, strict=True)]


def usual_recipe(model: Any, iterations: Sequence[Iteration], minibatch: int) -> list[float]:
    """It redoes our rollouts, token for token in number. It is spared the pass for the old log-probabilities."""
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 1e-6, fused=True)

    def iterate(groups: Sequence[Sequence[Episode]]) -> None:
        episodes = [_rows(episode) for group in groups for episode in group]
        for step in range(max(map(len, episodes))):
            prompts, lines = zip(*(rows[step] for rows in episodes if step < len(rows)), strict=True)
            plain.generate(model, prompts, max(map(len, lines)))
        for part in batches(groups, minibatch):
            rows = [row for group in part for episode in group for row in _rows(episode)]
            for batch in batches(sorted(rows, key=lambda row: len(row[0])), _ROWS_IN_A_BATCH):
                plain.backward(model, batch)
            optimizer.step()
            optimizer.zero_grad()

    iterate([iterations[0].groups[0][:2]])
    return [timed(iterate, iteration.groups) for iteration in iterations]


def _usual_with_starter(iterations: Sequence[Iteration], minibatch: int, dtype: str) -> list[float]:
    return usual_recipe(plain.with_starter(dtype), iterations, minibatch)


def household() -> Iterator[str]:
    ours = apart(run_iterations, settings := household_settings("tasks=2"), 3)
    theirs = {dtype: apart(_usual_with_starter, ours, settings.minibatch, dtype) for dtype in dtypes()}
    yield against([each.seconds for each in ours], dict(theirs))


def _trl(iterations: Sequence[Iteration], method: str, dtype: str) -> tuple[list[float], float]:
    """The seconds of each step, and the mean length of a completion. A newline ends one, as it ends our lines."""
    import trl
    from datasets import Dataset
    from datasets.table import InMemoryTable
    from transformers import AutoTokenizer, PrinterCallback, TrainerCallback

    spec, model = resolve(), plain.with_starter(dtype)
    tokenizer = AutoTokenizer.from_pretrained(fetch(spec.model, spec.revision))
    model.generation_config.eos_token_id = [tokenizer.eos_token_id, *tokenizer.encode("\n")]
    groups = [group for iteration in (iterations[0], *iterations) for group in iteration.groups]
    ends, size = [], len(groups[0])
    lengths: list[int] = []

    prompts = InMemoryTable.from_pydict({"prompt": [group[0].samples[0].prompt for group in groups]})

    class Clock(TrainerCallback):
        def on_step_end(self, *arguments: Any, **options: Any) -> None:
            ends.append(time.perf_counter())

    def reward(completion_ids: list[list[int]], **more: Any) -> list[float]:
        lengths.extend(map(len, completion_ids))
        return [float(number % 2) for number in range(len(completion_ids))]

    with tempfile.TemporaryDirectory() as scratch:
        options: dict[str, Any] = {"num_generations": size, "max_completion_length": 96, "beta": 0.0}
        options |= {
            "per_device_train_batch_size": len(iterations[0].groups) * size,
            "learning_rate": 1e-6,
            "shuffle_dataset": False,
        }
        options |= {"num_train_epochs": 1}
        options |= {"use_cpu": True, "bf16": dtype == "bfloat16", "gradient_checkpointing": False}
        options |= {"report_to": "none", "save_strategy": "no", "disable_tqdm": True, "logging_strategy": "no"}
        trainer = getattr(trl, f"{method}Trainer")(
            model,
            reward_funcs=reward,
            args=getattr(trl, f"{method}Config")(scratch, **options),
            train_dataset=Dataset(prompts, fingerprint="prompts"),
            processing_class=tokenizer,
            callbacks=[Clock()],
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return [end - start for start, end in itertools.pairwise(ends)], sum(lengths) / len(lengths)


def support() -> Iterator[str]:
    if not importlib.util.find_spec("trl"):
        yield "skipped: it needs `pip install trl`"
        return
    changes = ["world=support", "where.tools=off", "agent.mode=write", "agent.max_steps=1", "tasks=2"]
    ours = apart(run_iterations, load_settings(None, None, [*_SAME_WORK, *changes]), 3)
    theirs = {f"{name} {dtype}": apart(_trl, ours, name, dtype) for name in ("RLOO", "GRPO") for dtype in dtypes()}
    yield against([each.seconds for each in ours], {name: seconds for name, (seconds, _) in theirs.items()})
    lengths = [len(episode.samples[0].ids) for each in ours for group in each.groups for episode in group]
    others = ", ".join(f"{length:.1f}" for _, length in theirs.values())
    yield f"tokens in a completion: ours {sum(lengths) / len(lengths):.1f}, TRL's {others}"


def _peaks() -> tuple[int, str, float, float]:
    """Parameters outside the embedding; our dtype; and the best FLOP/s of any kernel in it, and of torch.mm in fp32."""
    network = plain.base_model("float32")
    model = Learner(household_settings(), lambda: None).model
    assert model.decoder
    square = torch.randn(2048, 2048)
    ours = square.to(model.decoder.dtype)
    tries = ((product, ours, packed(ours)), (torch.mm, ours, ours), (torch.mm, square, square))
    rates = [2 * 2048**3 / min(timed(*each) for _ in range(10)) for each in tries]
    return network.num_parameters(exclude_embeddings=True), str(ours.dtype), max(rates[:2]), rates[2]


def flops() -> Iterator[str]:
    parameters, dtype, peak, usual = apart(_peaks)
    found = apart(run_iterations, household_settings(), 5)
    rates = [4 * parameters * each.trained_tokens / each.updating for each in found]
    shares = spread([100 * rate / peak for rate in rates])
    yield f"{median(rates) / 1e9:.0f} GFLOP/s: {shares} % of the best product in {dtype}, {peak / 1e9:.0f} GFLOP/s"
    yield f"{100 * median(rates) / usual:.0f} % of torch.mm in fp32, {usual / 1e9:.0f} GFLOP/s"


def credit() -> Iterator[str]:
    for method in ("loo", "graphgpo"):
        found = apart(run_iterations, household_settings(f"advantage.method={method}"), 5)
        yield f"{method}: {spread([100 * each.judging / each.seconds for each in found])} % of the iteration"

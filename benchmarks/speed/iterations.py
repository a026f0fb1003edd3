"""A LOOP iteration: against the usual recipe and TRL, its arithmetic, and the share that credit takes."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import torch

from agents.episode import Episode
from agents.models.devices import peak_memory
from agents.models.packed.matmul import in_fp16, packed, product, product_dtype
from agents.models.packed.model import PackedModel
from agents.models.scoring import context_ids
from agents.training.learner import Learner, batches
from agents.training.loop import roll_out, update
from agents.training.metrics import rollout_metrics
from agents.training.presets import load_settings
from agents.training.settings import Settings
from agents.training.task_schedule import TaskSchedule
from benchmarks.speed import plain
from benchmarks.speed.measuring import against, apart, dtypes, spread, timed

SAME_WORK = ["quantization=none", "loop.epochs=1", "loop.min_advantage=0", "loop.max_ratio=1e9", "learning_rate=1e-6"]
SAME_WORK += ["loop.min_relative_advantage=0", "loop.sure_above=1", "minibatch=2"]
_ROWS_IN_A_BATCH = 8


@dataclass(frozen=True)
class Iteration:
    groups: list[list[Episode]]
    playing: float
    updating: float
    judging: float
    trained_tokens: int
    """Those that the update computed."""
    peak_bytes: int
    """The most memory that the device has held so far."""

    @property
    def seconds(self) -> float:
        return self.playing + self.updating


def household_settings(*changes: str) -> Settings:
    return load_settings("cpu-quick", None, [*SAME_WORK, *changes])


def run_iterations(settings: Settings, count: int) -> list[Iteration]:
    """After one more that warms up."""
    learner, found = Learner(settings, lambda: None), []
    schedule = TaskSchedule(settings.task_spec().source(), settings.tasks, settings.seed)
    tokens: list[int] = []
    hidden: Any = getattr(learner.model, "hidden", None)  # The plain path has none, and its tokens are not counted.

    def counting(layout: Any) -> Any:
        tokens.append(len(layout.ids))
        return hidden(layout)

    vars(learner.model)["hidden"] = counting
    for number in range(1, count + 2):
        started = time.perf_counter()
        groups = roll_out(learner, worlds := schedule.worlds(number), number)
        playing = time.perf_counter() - started
        tokens.clear()
        updating, trained = timed(update, learner, groups, number), sum(tokens)
        episodes = [group.episodes for group in groups]
        judging = timed(rollout_metrics, groups)
        judging += sum(timed(learner.credit.score, *pair) for pair in zip(worlds, episodes, strict=True))
        found.append(Iteration(episodes, playing, updating, judging, trained, peak_memory(learner.model.device)))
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
    ours = apart(run_iterations, settings := household_settings("tasks=2", "device=cpu"), 3)
    theirs = {dtype: apart(_usual_with_starter, ours, settings.minibatch, dtype) for dtype in dtypes()}
    yield against([each.seconds for each in ours], dict(theirs))


def _peaks() -> tuple[int, str, float, float]:
    """Parameters outside the embedding; our dtype; and the best FLOP/s of any kernel in it, and of torch.mm in fp32."""
    network = plain.base_model("float32")
    model = Learner(household_settings("device=cpu"), lambda: None).model
    assert isinstance(model, PackedModel) and model.decoder
    square = torch.randn(2048, 2048)
    ours = square.to(product_dtype(model.decoder.stored))
    tries: list[tuple[Any, ...]] = [(torch.mm, square, square), (torch.mm, ours, ours), (product, ours, packed(ours))]
    tries += [(in_fp16(square), square)] if model.decoder.stored == torch.float16 else []
    rates = [2 * 2048**3 / min(timed(*each) for _ in range(10)) for each in tries]
    return network.num_parameters(exclude_embeddings=True), str(ours.dtype), max(rates[1:]), rates[0]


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

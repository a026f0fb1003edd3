"""One episode at a time: a step in play, and free text from 4-bit weights."""

import time
from collections.abc import Iterator, Sequence
from random import Random

import psutil

from agents.agile.executor import Executor
from agents.agile.players import ModelPlayer
from agents.episode import AgentSettings
from agents.models.loading import load_for_play
from agents.models.request import CacheSlot, NeedTokens
from agents.models.sampler import sample
from agents.models.scoring import context_ids
from agents.models.spec import resolve
from agents.worlds import task_source
from benchmarks.speed import plain
from benchmarks.speed.measuring import against, apart, dtypes, timed

_CONTEXT = 1000
_TOKENS = 64
_PROMPT = "<think>\nA long story about a kitchen:"  # A thought may run over several lines.


def timed_steps() -> list[tuple[float, plain.Row]]:
    """In each task the agent wanders until its context is long, takes a step that reads it, and then the timed one."""
    model, source, found = load_for_play(resolve()), task_source("household", None, {"size": "large"}), []
    player = ModelPlayer(model)

    def step(executor: Executor) -> None:
        need = executor.need()
        assert isinstance(need, NeedTokens)
        executor.accept(player.respond([(executor, need)])[0], "model")

    for _, task in zip(range(8), source.task_ids("train"), strict=False):
        executor, rng = Executor.start(source.open(task), AgentSettings(max_steps=999)), Random(task)
        while isinstance(need := executor.need(), NeedTokens) and len(model.encode(need.prompt)) < _CONTEXT:
            executor.act(
                rng.choice([each for each in executor.world.admissible() if each.startswith("go to")]), "random"
            )
        step(executor)
        seconds = timed(step, executor)
        ids, starts = context_ids(executor.episode.samples)
        found.append((seconds, (ids[: starts[-1]], ids[starts[-1] :])))
    return found[1:]


def _their_steps(rows: Sequence[plain.Row], dtype: str) -> list[float]:
    model = plain.with_starter(dtype).merge_and_unload()
    return [timed(plain.generate, model, [prompt], len(line)) for prompt, line in (rows[0], *rows)][1:]


def step() -> Iterator[str]:
    seconds, rows = zip(*apart(timed_steps), strict=True)
    yield against(seconds, {dtype: apart(_their_steps, rows, dtype) for dtype in dtypes()})


def _our_text() -> tuple[list[float], float]:
    model = load_for_play(resolve(adapter="none", quantization="nf4"))
    model.end_ids = frozenset()
    seconds = []
    for seed in range(6):
        started = time.perf_counter()
        options = ("<think>",)
        (line,) = sample(model, [NeedTokens([], _PROMPT, CacheSlot(), options, seed=str(seed), max_tokens=_TOKENS)])
        seconds.append(time.perf_counter() - started)
        assert line and len(line.choices) == _TOKENS
    return seconds[1:], psutil.Process().memory_info().rss / 1e9


def _their_text(dtype: str) -> tuple[list[float], float]:
    model = plain.in_nf4(dtype, "cpu")
    seconds = [timed(plain.generate, model, [list(range(100, 114))], _TOKENS) for _ in range(6)]
    return seconds[1:], psutil.Process().memory_info().rss / 1e9


def free_text() -> Iterator[str]:
    (ours, resident), theirs = apart(_our_text), {dtype: apart(_their_text, dtype) for dtype in dtypes()}
    yield f"{_TOKENS} tokens, " + against(ours, {dtype: seconds for dtype, (seconds, _) in theirs.items()})
    yield f"resident: ours {resident:.2f} GB, " + ", ".join(f"{name} {gb:.2f} GB" for name, (_, gb) in theirs.items())

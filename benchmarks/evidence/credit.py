"""Whether EFCA helps, and whether its weights follow what a step really did."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, stdev

from agents.training.presets import load_settings
from agents.training.run import Run
from benchmarks.evidence.learning import SEEDS, ends
from benchmarks.evidence.notebook import Notebook
from benchmarks.evidence.plots import draw

_VARIANTS = {
    "loop": ("efca.strength=0",),
    "loop-efca": (),
    "gigpo": ("advantage.method=gigpo", "efca.strength=0"),
    "gigpo-efca": ("advantage.method=gigpo",),
    "loop-feedback": ("efca.beta=0",),
    "loop-history": ("efca.alpha=0",),
}
_T_FOR_THREE = 4.303
_AT_AN_END = 2


def _over_seeds(values: Sequence[float]) -> str:
    return f"{fmean(values):.3f} ± {_T_FOR_THREE * stdev(values) / math.sqrt(len(values)):.3f}"


def _first_and_last(runs: Sequence[Run], key: str) -> str:
    first, last = (
        [fmean(row[key] for row in run.metrics()[part]) for run in runs]
        for part in (slice(_AT_AN_END), slice(-_AT_AN_END, None))
    )
    change = [end - start for start, end in zip(first, last, strict=True)]
    return f"{fmean(first):.3f} to {fmean(last):.3f}, a change of {_over_seeds(change)}"


def _start(book: Notebook, seed: int) -> Path | None:
    return book.warm_start(f"seed-{seed}/start", "efca-write", f"seed={seed}", "adapter=none")


def variants(book: Notebook, seed: int) -> dict[str, Run]:
    """All from one start, in one home."""
    runs: dict[str, Run] = {}
    same = (f"seed={seed}", f"adapter={_start(book, seed)}")
    for name, changes in _VARIANTS.items():
        before = runs["loop"].evaluation("before") if runs else None
        runs[name] = book.train(f"seed-{seed}/{name}", "efca-write", *same, *changes, before=before)
    return runs


def efca(book: Notebook) -> Iterator[str]:
    """Intervals are Student's, over the seeds. A seed fixes the home, so differences are paired by it."""
    finals: dict[str, list[float]] = {}
    curves: dict[str, list[tuple[float, float]]] = {name: [] for name in _VARIANTS}
    by_seed = [variants(book, seed) for seed in SEEDS]
    for name in _VARIANTS:
        runs = [each[name] for each in by_seed]
        finals[name] = [ends(run)[1].success for run in runs]
        gains = [ours - theirs for ours, theirs in zip(finals[name], finals[name.partition("-")[0]], strict=True)]
        yield f"{name}: from {fmean(ends(run)[0].success for run in runs):.3f} to {_over_seeds(finals[name])}"
        yield f"{name}: by seed {finals[name]}; less its base method {_over_seeds(gains)}"
        yield f"{name}: gain {_over_seeds([after.success - before.success for before, after in map(ends, runs)])}"
        yield f"{name}: held-out steps {_over_seeds([ends(run)[1].steps for run in runs])}"
        rollouts = 0
        for rows in zip(*(run.metrics() for run in runs), strict=True):
            rollouts += rows[0]["rollouts"]
            if "held_out" in rows[0]:
                held_out = [row["held_out"]["success"] for row in rows]
                curves[name].append((rollouts, fmean(held_out)))
                yield f"{name}: after {rollouts} rollouts {_over_seeds(held_out)}"
        for key in ("valid_actions", "steps", "weight"):
            yield f"{name}: {key}, in the first and last {_AT_AN_END} iterations, {_first_and_last(runs, key)}"
    yield draw(book.folder, curves, "rollouts", "success on valid tasks")


def agreement(book: Notebook) -> Iterator[str]:
    """On the tasks of `efca`'s first seed, played by its start, and by a script for a larger sample."""
    settings = load_settings("efca-write")
    tasks = [*(f"--where={key}={value}" for key, value in settings.task_spec().where.items()), "--json"]
    players = {
        "model": ("--limit=20", "--rollouts=16", "--mode=write", f"--adapter={_start(book, settings.seed)}"),
        "script": ("--limit=200", "--rollouts=32", "--noisy-expert"),
    }
    for name, options in players.items():
        found = book.document("playground", "check-credit", *tasks, f"--spare-steps={settings.spare_steps}", *options)
        played = f"{found['steps']} steps of {found['episodes']} episodes, {found['wins']} won"
        yield f"{name}: {played}; {found['minutes']:.0f} min"
        for method, each in found["methods"].items():
            yield f"{name}, {method}: {each}"

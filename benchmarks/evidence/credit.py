"""Whether EFCA helps, and whether its weights follow what a step really did."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev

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
_AT_AN_END = 4


def _over_seeds(values: Sequence[float]) -> str:
    return f"{fmean(values):.3f} ± {_T_FOR_THREE * stdev(values) / math.sqrt(len(values)):.3f}"


def _first_and_last(runs: Sequence[Run], key: str) -> str:
    parts = (slice(_AT_AN_END), slice(-_AT_AN_END, None))
    return " to ".join(f"{fmean(row[key] for run in runs for row in run.metrics()[part]):.3f}" for part in parts)


def efca(book: Notebook) -> Iterator[str]:
    """Intervals are Student's, over the seeds. A seed fixes the home, so differences are paired by it."""
    finals: dict[str, list[float]] = {}
    curves: dict[str, list[tuple[float, float]]] = {name: [] for name in _VARIANTS}
    for name, changes in _VARIANTS.items():
        runs = [book.train(f"{name}-{seed}", "efca-write", f"seed={seed}", *changes) for seed in SEEDS]
        finals[name] = [ends(run)[1].success for run in runs]
        gains = [ours - theirs for ours, theirs in zip(finals[name], finals[name.partition("-")[0]], strict=True)]
        yield f"{name}: from {fmean(ends(run)[0].success for run in runs):.3f} to {_over_seeds(finals[name])}"
        yield f"{name}: by seed {finals[name]}; less its base method {_over_seeds(gains)}"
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
    options = ("--limit", "24", "--rollouts", "24", "--mode", "write", "--adapter", book.adapter)
    found = book.document("playground", "check-credit", *options, "--json")
    yield f"{found['steps']} steps of {found['episodes']} episodes, {found['wins']} won; {found['minutes']:.0f} min"
    for method, each in found["methods"].items():
        yield f"{method}: {each}"

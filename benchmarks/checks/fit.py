"""Fits the two checks: `python -m benchmarks.checks.fit DATA BANKING77`. It takes about 40 minutes on one core.

DATA holds squad2/articles.jsonl.xz and boolq/questions.jsonl.xz. BANKING77 is that benchmark's folder. It writes the
networks and the error rate at each threshold to assets/checks, and a reliability plot to docs/reliability.png.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from safetensors.numpy import save_file

from agents.evaluation.intervals import wilson
from agents.knowledge.network import ERROR_RATES, FOLDER
from benchmarks.checks import examples
from benchmarks.checks.examples import Example
from benchmarks.checks.fitting import fit

_THRESHOLDS = np.arange(50, 100) / 100
_BINS = 10
_PLOT = Path(__file__).parents[2] / "docs" / "reliability.png"


def fit_checks(sets: Mapping[str, Sequence[Example]]) -> None:
    """Fit a network to each list of examples, and save it under that name."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    wrong = []
    for axes, (name, found) in zip(figure.subplots(1, len(sets)), sets.items(), strict=True):
        network, held_out = fit(found)
        save_file(vars(network), FOLDER / f"{name}.safetensors")
        matches, right = 1 - held_out[:, 0], np.array([each.label > 0 for each in found])
        for source in dict.fromkeys(each.source for each in found):
            own = np.array([each.source == source for each in found])
            rates = ((matches[own, None] >= _THRESHOLDS) & ~right[own, None]).mean(0)
            standard_errors = np.sqrt(rates * (1 - rates) / own.sum())
            wrong.append(100 * (rates + standard_errors))

        bins = np.minimum(_BINS - 1, (matches * _BINS).astype(int))
        said = np.array([matches[bins == each].mean() for each in range(_BINS)])
        hits, counts = np.bincount(bins, right).astype(int), np.bincount(bins)
        bounds = np.array([wilson(hit, count) for hit, count in zip(hits, counts, strict=True)])
        error = np.average(abs(said - hits / counts), weights=counts)
        axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
        axes.errorbar(said, hits / counts, abs(bounds.T - hits / counts), marker="o", capsize=2)
        axes.set(
            title=f"{name}: n = {len(found):,}, mean gap {error:.3f}", xlabel="Match", ylabel="Share that was right"
        )
    figure.savefig(_PLOT, dpi=100)
    worst = np.max(wrong, axis=0)
    by_threshold = {f"{threshold:.2f}": round(rate, 1) for threshold, rate in zip(_THRESHOLDS, worst, strict=True)}
    ERROR_RATES.write_text(json.dumps(by_threshold, indent=0) + "\n", encoding="utf-8")


def main(data: Path, banking: Path) -> None:
    matches = [*examples.written_matches(), *examples.chatty_matches(), *examples.advice_matches()]
    matches += [*examples.helpdesk_matches(), *examples.banking_matches(banking)]
    passages = [*examples.page_checks(), *examples.advice_checks()]
    passages += [*examples.boolq_checks(data), *examples.squad_checks(data)]
    fit_checks({"same-question": matches, "passage": passages})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""Tells from a run's metrics whether LOOP left the weights as they were, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from agents.training.preflight import no_signal_remedy
from agents.training.run import Run
from agents.training.settings import LoopSettings

Row = Mapping[str, Any]


@dataclass(frozen=True)
class NoLearning:
    """The finding that LOOP has not changed a run's weights."""

    reason: str
    """Why not, in whole sentences, with a remedy if one is known."""
    after_warm_start: bool
    """Whether imitation changed the weights before LOOP began."""

    @property
    def headline(self) -> str:
        if self.after_warm_start:
            return "It learnt nothing after its warm start."
        return "It learnt nothing."

    def __str__(self) -> str:
        return f"{self.headline} {self.reason}"


def no_learning(run: Run, up_to: int | None = None) -> NoLearning | None:
    """Return why LOOP has not changed the run's weights. None if it has, or if it has not finished an iteration.

    Args:
        run: The run, which may still be going.
        up_to: The last iteration to count. Default: all so far.
    """
    rows = [row for row in run.metrics() if up_to is None or row["iteration"] <= up_to]
    updates = [row for row in rows if "optimizer_steps" in row]  # An iteration of imitation has no such count.
    if not updates or any(map(_changed_weights, updates)):
        return None
    return NoLearning(_reason(updates, run.settings.loop), after_warm_start=len(updates) < len(rows))


def _changed_weights(row: Row) -> bool:
    """Return whether an iteration stepped on a gradient other than zero. With the filter off, it steps on any."""
    return bool(row["optimizer_steps"]) and row.get("gradient_norm") != 0


def _reason(updates: Sequence[Row], loop: LoopSettings) -> str:
    stepped = any(row["optimizer_steps"] for row in updates)
    fact = "Every gradient was zero" if stepped else "It took no optimiser step"
    faults = sorted({row["ended_early"] for row in updates if "ended_early" in row})
    if faults:
        return f"{fact}, because its updates ended early ({', '.join(faults)})."
    if not any(row["signal"] for row in updates):
        remedy = no_signal_remedy(fmean(row["success"] for row in updates))
        return f"{fact}, because the outcomes within each group were equal. {remedy}"
    if stepped:
        return f"{fact}, although outcomes differed. Check that the estimator gives advantages other than zero."
    threshold = f"loop.min_advantage = {loop.min_advantage:g}"
    if loop.min_relative_advantage:
        threshold += f", loop.min_relative_advantage = {loop.min_relative_advantage:g}"
    remedy = "Lower it, or check the estimator."
    return f"{fact}, because every rollout was under the advantage threshold ({threshold}). {remedy}"

"""A sweep's table and curves, from its finished runs."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Literal, get_args

import numpy as np

from agents.errors import unknown
from agents.sweeps.statistics import NO_LIMITS, Difference, Limits, OverSeeds, over_seeds, paired
from agents.sweeps.sweep import StoredVariant, Sweep
from agents.training.no_learning import NoLearning, no_learning
from agents.training.run import Run
from agents.worlds import WORLDS

Axis = Literal["rollouts", "tokens", "minutes"]
Measure = Literal["success", "score"]
_HELD_OUT, _IN_TRAINING = {"success": "success", "score": "total_score"}, {"success": "success", "score": "reward"}


@dataclass(frozen=True)
class Band:
    """A variant's mean curve, with the 95% interval over its seeds. For one seed, `low` and `high` are empty."""

    x: list[float]
    mean: list[float]
    low: list[float]
    high: list[float]


@dataclass(frozen=True)
class VariantResult:
    name: str
    seeds: int
    """How many of its runs have finished. With none, it has no figures."""
    before: OverSeeds | None = None
    after: OverSeeds | None = None
    """Both are on the held-out tasks. `before` comes after any warm start, as the curve's first point does."""
    area: OverSeeds | None = None
    """The mean height of its curve, as far along the axis as all runs go."""
    after_difference: Difference | None = None
    area_difference: Difference | None = None
    spent: float = 0.0
    """The mean length of its runs, along the axis."""
    curve: Band | None = None
    learnt_nothing: dict[int, str] = field(default_factory=dict)
    """The reason, by seed, for each finished run in which LOOP did not change the weights."""


@dataclass(frozen=True)
class Results:
    baseline: str
    measure: Measure
    against: Axis
    curve_tasks: Literal["validation", "training"]
    same_tasks: bool
    """Whether, for each seed, all variants were tested on the same tasks."""
    variants: list[VariantResult]
    missing_runs: int
    """How many runs were deleted and left no result."""


@dataclass(frozen=True)
class FinishedRun:
    """Its held-out figures, and its curve as `x` and `y`."""

    before: float | None
    """None for a run that made its warm start itself, as one that is started by hand may."""
    after: float
    episodes: int
    spent: float
    x: list[float]
    y: list[float]
    unchanged: NoLearning | None

    def at(self, x: float) -> float:
        """The curve's height, read off between its points."""
        return float(np.interp(x, self.x, self.y))

    def area(self, end: float) -> float:
        x = [*(each for each in self.x if each < end), end]
        return float(np.trapezoid(np.interp(x, self.x, self.y), x)) / end


def summarise(
    sweep: Sweep, baseline: str | None = None, measure: Measure = "success", against: Axis = "rollouts"
) -> Results:
    """The curves are of the validation tasks if all runs play those, and else of the training rollouts."""
    variants, baseline = sweep.record.variants, baseline or sweep.record.baseline
    for what, value, known in (
        ("variant", baseline, [variant.name for variant in variants]),
        ("measure", measure, get_args(Measure)),
        ("axis", against, get_args(Axis)),
    ):
        if value not in known:
            raise unknown(what, value, known)
    all_runs = dict(sweep.recorded_runs())
    ended = {member: run for member, run in all_runs.items() if run.evaluation("after")}
    validated = all(run.settings.eval.every for run in all_runs.values())
    # A run that was finished by hand may lack its start's validation, which is the curve's point at 0.
    validated &= all(sweep.start(member).evaluation("start") for member in ended)
    tested = {repr((run.settings.task_spec(held_out=True), run.settings.eval.episodes)) for run in ended.values()}

    def finished(variant: StoredVariant) -> dict[int, FinishedRun]:
        members = filter(ended.__contains__, variant.members)
        return {each.seed: read_run(ended[each], sweep.start(each), measure, against, validated) for each in members}

    found = {variant.name: finished(variant) for variant in variants}
    end = min((max(run.x, default=0.0) for runs in found.values() for run in runs.values()), default=0.0)
    limits = _limits(list(ended.values()), measure)
    rows = [
        _variant(name, runs, {} if name == baseline else found[baseline], end, limits) for name, runs in found.items()
    ]
    same_tasks = len(tested) <= len({member.seed for member in ended})
    missing = sum(member not in ended and not sweep.run(member) for member in sweep.members())
    return Results(baseline, measure, against, "validation" if validated else "training", same_tasks, rows, missing)


def _limits(runs: Sequence[Run], measure: Measure) -> Limits:
    """Return the range of the measure. A built-in world scores from 0 to 1, but a user's world may use any scale."""
    if measure == "success":
        return 0.0, 1.0
    if any(run.settings.world not in WORLDS for run in runs):
        return NO_LIMITS
    most_paid = max((run.settings.agent.advice_cost * run.settings.agent.advice_limit for run in runs), default=0.0)
    return 0.0 - most_paid, 1.0


def read_run(run: Run, start: Run, measure: Measure, against: Axis, validated: bool) -> FinishedRun:
    rows = run.metrics()[run.settings.warm_start.iterations :]
    spent = [0.0, *itertools.accumulate(_cost(row, against) for row in rows)]
    if validated:
        points = [
            (x, row["held_out"][_HELD_OUT[measure]])
            for x, row in zip(spent[1:], rows, strict=True)
            if "held_out" in row
        ]
        points.insert(0, (0.0, getattr(start.evaluation("start"), _HELD_OUT[measure])))
    else:  # An iteration's rollouts show the policy as it was before that iteration.
        points = [(x, row[_IN_TRAINING[measure]]) for x, row in zip(spent, rows, strict=False) if "success" in row]
    before = start.evaluation("warmed") if run.settings.warm_start.iterations else run.evaluation("before")
    after = run.evaluation("after")
    assert after
    first, last = getattr(before, _HELD_OUT[measure]) if before else None, getattr(after, _HELD_OUT[measure])
    x, y = [x for x, _ in points], [y for _, y in points]
    return FinishedRun(first, last, after.episodes, spent[-1], x, y, no_learning(run))


def _cost(row: Mapping[str, Any], against: Axis) -> float:
    """Of one iteration, without any evaluation."""
    if against == "minutes":
        return float(row["tokens"] / row["tokens_per_second"] / 60 if row["tokens_per_second"] else 0.0)
    return float(row.get("rollouts", 0) if against == "rollouts" else row.get("distinct_tokens", row["tokens"]))


def _variant(
    name: str, runs: Mapping[int, FinishedRun], baseline: Mapping[int, FinishedRun], end: float, limits: Limits
) -> VariantResult:
    if not runs:
        return VariantResult(name, 0)
    pairs = [(runs[seed], baseline[seed]) for seed in runs if seed in baseline]
    resolution = 1 / min(run.episodes for run in runs.values())
    areas = [run.area(end) - other.area(end) for run, other in pairs] if end else []
    afters = [run.after - other.after for run, other in pairs]
    befores = [run.before for run in runs.values() if run.before is not None]

    def difference(differences: Sequence[float]) -> Difference | None:
        if not differences:
            return None
        found = paired(differences, resolution, limits)
        if all(run.unchanged and other.unchanged for run, other in pairs):
            return replace(found, seeds_needed=None)  # More seeds of runs that do not train would show nothing.
        return found

    return VariantResult(
        name,
        len(runs),
        before=over_seeds(befores, resolution, limits) if len(befores) == len(runs) else None,
        after=over_seeds([run.after for run in runs.values()], resolution, limits),
        area=over_seeds([run.area(end) for run in runs.values()], resolution, limits) if end else None,
        after_difference=difference(afters),
        area_difference=difference(areas),
        spent=fmean(run.spent for run in runs.values()),
        curve=_band(list(runs.values()), resolution, limits) if end else None,
        learnt_nothing={seed: str(run.unchanged) for seed, run in runs.items() if run.unchanged},
    )


def _band(runs: Sequence[FinishedRun], resolution: float, limits: Limits) -> Band:
    """Its points are those of the shortest run. The others are read off between their own."""
    x = min((run.x for run in runs), key=max)
    points = [over_seeds([run.at(each) for run in runs], resolution, limits) for each in x]
    low = [each.low for each in points if each.low is not None]
    high = [each.high for each in points if each.high is not None]
    return Band(x, [each.mean for each in points], low, high)

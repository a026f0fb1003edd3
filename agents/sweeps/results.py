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
class SeedResult:
    """The figures of one finished run. They mean what those of `VariantResult` do."""

    seed: int
    run: str
    """The name of its folder."""
    before: float | None
    after: float
    area: float | None
    spent: float
    episodes: int
    """How many held-out tasks it played."""
    pass_k: tuple[float, ...]
    versions: list[dict[str, str]]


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
    pass_k: list[OverSeeds] = field(default_factory=list)
    """pass^1, pass^2 and so on after training, if each held-out task was tried several times."""
    by_seed: list[SeedResult] = field(default_factory=list)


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
    comparisons: int
    """How many variants are compared with the baseline. The intervals of the differences are corrected for that."""
    mixed_versions: list[str]
    """What was not the same throughout the runs of some variant or seed, such as "code" or "torch"."""


@dataclass(frozen=True)
class FinishedRun:
    """Its held-out figures, and its curve as `x` and `y`."""

    run: Run
    before: float | None
    """None for a run that made its warm start itself, as one that is started by hand may."""
    after: float
    episodes: int
    spent: float
    x: list[float]
    y: list[float]
    unchanged: NoLearning | None
    pass_k: tuple[float, ...]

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
    comparisons = max(1, len(variants) - 1)
    rows = []
    for name, runs in found.items():
        rows.append(_variant(name, runs, {} if name == baseline else found[baseline], end, limits, comparisons))
    same_tasks = len(tested) <= len({member.seed for member in ended})
    missing = sum(member not in ended and not sweep.run(member) for member in sweep.members())
    curve_tasks: Literal["validation", "training"] = "validation" if validated else "training"
    return Results(baseline, measure, against, curve_tasks, same_tasks, rows, missing, comparisons, _mixed(rows))


def _mixed(variants: Sequence[VariantResult]) -> list[str]:
    """Return the names of the versions that differ between runs, other than those that the sweep varies."""
    mixed: set[str] = set()
    everywhere = []
    for variant in variants:
        records = [record for each in variant.by_seed for record in each.versions]
        mixed |= _differing(records)
        everywhere += records
    mixed |= _differing(everywhere) - {"model", "adapter", "world", "score", "data"}
    return sorted(mixed - {"commit"})  # The checksum of the code says whether a commit has changed anything.


def _differing(records: Sequence[Mapping[str, str]]) -> set[str]:
    names = {name for record in records for name in record}
    return {name for name in names if len({record.get(name) for record in records}) > 1}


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
    return FinishedRun(run, first, last, after.episodes, spent[-1], x, y, no_learning(run), after.pass_k)


def _cost(row: Mapping[str, Any], against: Axis) -> float:
    """Of one iteration, without any evaluation."""
    if against == "minutes":
        return float(row["tokens"] / row["tokens_per_second"] / 60 if row["tokens_per_second"] else 0.0)
    return float(row.get("rollouts", 0) if against == "rollouts" else row.get("distinct_tokens", row["tokens"]))


def _variant(
    name: str,
    runs: Mapping[int, FinishedRun],
    baseline: Mapping[int, FinishedRun],
    end: float,
    limits: Limits,
    comparisons: int,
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
        found = paired(differences, resolution, limits, comparisons)
        if all(run.unchanged and other.unchanged for run, other in pairs):
            return replace(found, seeds_needed=None)  # More seeds of runs that do not train would show nothing.
        return found

    chances_by_k = zip(*(run.pass_k for run in runs.values()), strict=True)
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
        pass_k=[over_seeds(chances, resolution, (0.0, 1.0)) for chances in chances_by_k],
        by_seed=[_seed_result(seed, run, end) for seed, run in runs.items()],
    )


def _seed_result(seed: int, finished: FinishedRun, end: float) -> SeedResult:
    return SeedResult(
        seed=seed,
        run=finished.run.folder.name,
        before=finished.before,
        after=finished.after,
        area=finished.area(end) if end else None,
        spent=finished.spent,
        episodes=finished.episodes,
        pass_k=finished.pass_k,
        versions=finished.run.versions(),
    )


def _band(runs: Sequence[FinishedRun], resolution: float, limits: Limits) -> Band:
    """Its points are those of the shortest run. The others are read off between their own."""
    x = min((run.x for run in runs), key=max)
    points = [over_seeds([run.at(each) for run in runs], resolution, limits) for each in x]
    low = [each.low for each in points if each.low is not None]
    high = [each.high for each in points if each.high is not None]
    return Band(x, [each.mean for each in points], low, high)

"""Which way of giving credit learns best, and which follows what a step really did."""

import itertools
from collections.abc import Iterator, Sequence
from statistics import fmean

from agents.credit.efca import Efca, overlay
from agents.sweeps import exports, tables
from agents.sweeps.results import read_run, summarise
from agents.sweeps.statistics import over_seeds
from agents.sweeps.sweep import Member, StoredVariant, Sweep
from agents.training.presets import load_settings
from agents.training.run import Run
from agents.worlds.household.world import PATTERNS
from benchmarks import test_bed
from benchmarks.evidence.notebook import Notebook

_VARIANTS = {"credit": ["loop", "loop+efca", "graphgpo", "measured"]}
_SEEDS = 16


def credit(book: Notebook) -> Iterator[str]:
    start = test_bed.make_start(book.folder)
    return report(book.sweep("sweep", test_bed.SETTINGS, f"adapter={start}", vary=_VARIANTS, seeds=_SEEDS))


def report(sweep: Sweep) -> Iterator[str]:
    """Of the runs that have finished."""
    for results in (summarise(sweep), summarise(sweep, against="tokens")):
        yield f"\n{tables.as_markdown(results)}"
        (figure := sweep.folder / f"{results.against}.png").unlink(missing_ok=True)
        yield f"the curves are in {exports.export(results, figure)}"
    yield from at_half_the_tokens(sweep)
    for variant in sweep.record.variants:
        yield from (f"{variant.name}, {line}" for line in _behaviour(list(_finished(sweep, variant).values())))
    yield from _window(list(_finished(sweep, sweep.record.variants[0]).values()))


def _finished(sweep: Sweep, variant: StoredVariant) -> dict[Member, Run]:
    return {member: run for member in variant.members if (run := sweep.run(member)) and run.evaluation("after")}


def at_half_the_tokens(sweep: Sweep) -> Iterator[str]:
    """Each variant's validation success after half of the baseline's tokens, less the baseline's at its end."""
    curves = {
        variant.name: {
            member.seed: read_run(run, sweep.start(member), "success", "tokens", validated=True)
            for member, run in _finished(sweep, variant).items()
        }
        for variant in sweep.record.variants
    }
    baseline = curves[sweep.record.baseline]
    for name, runs in curves.items():
        gaps = [runs[seed].at(whole.spent / 2) - whole.y[-1] for seed, whole in baseline.items() if seed in runs]
        yield f"{name} after half of the baseline's tokens, against the baseline's end: {_in_points(gaps)}"


def _behaviour(runs: Sequence[Run]) -> Iterator[str]:
    """The gain on the test tasks, and how episodes change between the first and the last quarter of training."""
    ends = [(run.evaluation("before"), run.evaluation("after")) for run in runs]
    yield f"gain: {_in_points([after.success - before.success for before, after in ends if before and after])}"
    rows = [run.metrics() for run in runs]
    quarter = max(1, len(rows[0]) // 4)
    for key in ("steps", "valid_actions", "weight"):
        first, last = (
            fmean(row[key] for each in rows for row in each[part]) for part in (slice(quarter), slice(-quarter, None))
        )
        yield f"{key}: {first:.2f} in the first quarter, {last:.2f} in the last"


def _window(runs: Sequence[Run]) -> Iterator[str]:
    """How often EFCA's window acts, in the rollouts of every fourth iteration."""
    groups = (group for run in runs for row in run.metrics()[::4] for group in run.rollouts(row["iteration"]))
    acts: dict[bool, list[bool]] = {True: [], False: []}
    for episode in itertools.chain.from_iterable(groups):
        acts[episode.success].append(any(step.history for step in overlay(episode, PATTERNS, Efca()).credits))
    for name, each in (("won", acts[True]), ("lost", acts[False])):
        yield f"the window acts in {sum(each)} of the baseline's {len(each)} rollouts that were {name}"


def _in_points(differences: Sequence[float]) -> str:
    found = over_seeds(differences)
    margin = "" if found.margin is None else f" ± {100 * found.margin:.1f}"
    return f"{100 * found.mean:+.1f}{margin} points, n = {found.seeds}"


def agreement(book: Notebook) -> Iterator[str]:
    """On the tasks of `efca-write`, played by its warm start, and by a script for a larger sample."""
    settings, start = load_settings("efca-write"), book.warm_start("start", "efca-write", "adapter=none")
    tasks = [*(f"--where={key}={value}" for key, value in settings.task_spec().where.items()), "--json"]
    players = {
        "model": ("--limit=20", "--rollouts=16", "--mode=write", f"--adapter={start}"),
        "script": ("--limit=200", "--rollouts=32", "--noisy-expert"),
    }
    for name, options in players.items():
        found = book.document("playground", "check-credit", *tasks, f"--spare-steps={settings.spare_steps}", *options)
        played = f"{found['steps']} steps of {found['episodes']} episodes, {found['wins']} won"
        yield f"{name}: {played}; {found['minutes']:.0f} min"
        for method, each in found["methods"].items():
            yield f"{name}, {method}: {each}"

"""Which way of giving credit learns best, and which follows what a step really did."""

from collections.abc import Iterator
from statistics import fmean

from agents.credit.efca import Efca, overlay
from agents.sweeps import exports, tables
from agents.sweeps.results import summarise
from agents.sweeps.sweep import Sweep
from agents.training.presets import load_settings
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
    yield from _test_bed(sweep)


def _test_bed(sweep: Sweep) -> Iterator[str]:
    """How long the baseline's episodes are, how often its commands fail, and how often EFCA's window acts."""
    runs = [run for run in map(sweep.run, sweep.record.variants[0].members) if run and run.evaluation("after")]
    rows = [[row for row in run.metrics() if "success" in row] for run in runs]
    for key in ("success", "steps", "valid_actions"):
        first, last = (fmean(each[at][key] for each in rows) for at in (0, -1))
        yield f"{key}: {first:.2f} in the first iteration, {last:.2f} in the last"
    groups = (run.rollouts(row["iteration"]) for run, each in zip(runs, rows, strict=True) for row in each)
    episodes = [episode for iteration in groups for group in iteration for episode in group]
    for name, won in (("won", True), ("lost", False)):
        credits = [overlay(episode, PATTERNS, Efca()).credits for episode in episodes if episode.success == won]
        acts = sum(any(step.history for step in each) for each in credits)
        yield f"the window acts in {acts} of {len(credits)} rollouts that were {name}"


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

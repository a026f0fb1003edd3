"""What LOOP gains on held-out tasks."""

import math
import zipfile
from collections.abc import Iterator
from statistics import fmean, stdev

from agents.evaluation.intervals import difference_of_shares, margin, student_quantile, wilson
from agents.evaluation.scores import Summary
from agents.training.run import Run
from benchmarks.evidence.notebook import Notebook
from benchmarks.evidence.plots import draw
from playground.workspace.recording import ARCHIVE

SEEDS = range(3, 13)


def ends(run: Run) -> tuple[Summary, Summary]:
    before, after = run.evaluation("before"), run.evaluation("after")
    assert before and after
    return before, after


def _spent(run: Run) -> str:
    """From the run's start to its end, which counts any pause between a stop and a resume."""
    minutes = (run.status().time - (run.folder / "settings.json").stat().st_mtime) / 60
    return f"{sum(row.get('rollouts', 0) for row in run.metrics())} rollouts, {minutes:.2f} min"


def _minutes_of_iterations(run: Run) -> str:
    return f"{sum(row['seconds'] for row in run.metrics()) / 60:.0f} min in its iterations"


def _success(run: Run) -> str:
    """The intervals of a gain take before and after as independent, so they err on the wide side."""
    before, after = ends(run)
    low, high = difference_of_shares(
        *((round(each.success * each.episodes), each.episodes) for each in (after, before))
    )
    gain = f"{after.success - before.success:+.0%} ({low:+.0%} to {high:+.0%})"
    return f"{before} to {after}, a gain of {gain}; steps {before.steps:.1f} to {after.steps:.1f}; {_spent(run)}"


def _score(run: Run) -> str:
    before, after = ends(run)
    margin = math.hypot(before.total_margin or 0, after.total_margin or 0)
    totals = " to ".join(f"{each.total_score:.3f} ± {each.total_margin or 0:.3f}" for each in (before, after))
    return f"total {totals}, a gain of {after.total_score - before.total_score:+.3f} ± {margin:.3f}"


def quick(book: Notebook) -> Iterator[str]:
    evaluations = []
    for seed in SEEDS:
        run = book.train(f"seed-{seed}", "cpu-quick", f"seed={seed}")
        evaluations.append(ends(run))
        first = (run.folder / "before.json").stat().st_mtime - (run.folder / "settings.json").stat().st_mtime
        second = first + run.metrics()[0]["seconds"]
        yield f"seed {seed}: {_success(run)}; its first two points came after {first:.0f} and {second:.0f} s"
    for moment, summaries in zip(("before", "after"), zip(*evaluations, strict=True), strict=True):
        shares = [each.success for each in summaries]
        half_width = student_quantile(0.975, len(shares)) * stdev(shares) / math.sqrt(len(shares))
        yield f"mean {moment}: {fmean(shares):.0%} ± {half_width:.0%}"


def recording(book: Notebook) -> Iterator[str]:
    """Replaces the run that the app ships with. It has EFCA on, so that its steps show different credit."""
    run = book.train("run", "cpu-quick", "credit=loop+efca")
    files = [*run.folder.glob("*.json"), *run.folder.glob("*.jsonl")]
    files += [
        run.file(kind, iteration) for kind in ("rollouts", "groups") for iteration in (1, 5, run.settings.iterations)
    ]
    with zipfile.ZipFile(ARCHIVE, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(file, file.relative_to(run.folder))
    yield _success(run)


def shopping(book: Notebook) -> Iterator[str]:
    run = book.train("run", "shop")
    yield f"{_score(run)}; won {_success(run)}"


def webshop_goals(book: Notebook) -> Iterator[str]:
    """The run's own evaluations are on validation goals. The test goals are played once, at the end."""
    data = book.data("webshop")
    run = book.train("run", "webshop", f"data={data}")
    yield f"on validation goals, {_score(run)}; {_minutes_of_iterations(run)}"
    tasks = ("--world", "webshop", "--data", data, "--limit", "200", "--max-steps", "15")
    found = book.document("playground", "eval", *tasks, "--adapter", str(run.adapter()), "--json")
    yield f"on test goals, score {found['score']:.3f} ± {found['total_margin']:.3f}; won {found['success']:.1%}"


def long(book: Notebook) -> Iterator[str]:
    run = book.train("run", "long-episodes")
    yield f"{_success(run)}; {_minutes_of_iterations(run)}"


def cost(book: Notebook) -> Iterator[str]:
    start, curves = book.warm_start("start", "advice-cost"), {}
    changes, prices = (f"adapter={start}", "ask_at_random=null", "eval.every=0"), {"agent.advice_cost": [0.1, 0.3, 0.5]}
    for _, run in book.sweep("costs", "advice-cost", *changes, vary=prices).runs():
        (before, after), price = ends(run), run.settings.agent.advice_cost
        asked = " to ".join(_share(each.advice_rate, each.episodes) for each in (before, after))
        yield f"c = {price}: asked {asked}; {_score(run)}; {_minutes_of_iterations(run)}"
        gains = [each.total_score - before.by_stream[name].total_score for name, each in after.by_stream.items()]
        gain = f"{fmean(gains):+.3f} ± {margin(gains):.3f}"
        yield f"c = {price}: paired over {len(gains)} streams of one question, {gain}"
        curves[f"c = {price}"] = [(row["iteration"], row["advice_rate"]) for row in run.metrics()]
    yield draw(book.folder, curves, "iteration", "advice rate in training")


def _share(share: float, count: int) -> str:
    low, high = wilson(round(share * count), count)
    return f"{share:.0%} of {count} ({low:.0%} to {high:.0%})"


def tools(book: Notebook) -> Iterator[str]:
    run = book.train("run", "tools")
    yield f"{_success(run)}; {_score(run)}"
    before, after = ends(run)
    for name in after.measures:
        counts = [(round(each.measures[name] * each.episodes), each.episodes) for each in (after, before)]
        low, high = difference_of_shares(*counts)
        yield f"{name}: {before.measures[name]:.0%} to {after.measures[name]:.0%} ({low:+.0%} to {high:+.0%})"

"""Stays in new homes: what the agent scores, what LOOP has added, and what carries over to other places."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev
from typing import Any

from agents.evaluation.intervals import student_quantile
from agents.models.spec import STARTER
from benchmarks.evidence.notebook import Notebook
from benchmarks.evidence.starter import wins

HOMES, TASKS = 20, 16
KITCHENS = "--where size=medium --where room=kitchen --where kind=place --max-steps 7"
_ELSEWHERE = {
    "other rooms": "--where size=medium --where room=bathroom,bedroom,lounge --where kind=place --max-steps 7",
    "other kinds": "--where size=medium --where room=kitchen --where kind=clean,heat,cool --max-steps 9",
}
_SEEDS = 3
Found = dict[str, Any]


def _stays(tasks: str = KITCHENS, homes: int = HOMES) -> str:
    return f"{tasks} --where stay={TASKS} --where homes={homes} --limit {homes * TASKS}"


def _interval(values: Sequence[float]) -> str:
    """Return a mean with Student's 95% interval."""
    half = student_quantile(0.975, len(values)) * stdev(values) / math.sqrt(len(values))
    return f"{fmean(values):.3f} ± {half:.3f}"


def _totals(found: Found) -> list[float]:
    return [stream["total_score"] for stream in found["by_stream"].values()]


def _describe(found: Found) -> str:
    """Return the scores, with an interval over homes. Tasks that share no memory are independent, and count singly."""
    rates = f"won {found['success']:.1%}, asked {found['advice_rate']:.1%}"
    thirds = [stream["advice_by_third"] for stream in found["by_stream"].values() if stream["advice_by_third"]]
    if len(thirds) < 2:
        return f"{found['total_score']:.3f} ± {found['total_margin']:.3f} over {found['episodes']} tasks; {rates}"
    by_third = ", ".join(f"{fmean(third):.2f}" for third in zip(*thirds, strict=True))
    return f"{_interval(_totals(found))} over {len(_totals(found))} streams; {rates}, by thirds {by_third}"


def costs(book: Notebook) -> Iterator[str]:
    for cost in (0.3, 0.1, 0.6):
        yield f"c = {cost}: {_describe(book.evaluate(f'{_stays()} --advice expert --advice-cost {cost}'))}"


def ablation(book: Notebook) -> Iterator[str]:
    for name, options in {
        "no advice": "--advice off",
        "no memory": "--advice expert --no-memory",
        "no reflection": "--advice expert --no-reflection",
        "an adviser who is wrong or vague one time in five": "--advice expert --where unreliable=0.2",
    }.items():
        yield f"{name}: {_describe(book.evaluate(f'{_stays()} {options}'))}"


def elsewhere(book: Notebook) -> Iterator[str]:
    for name, tasks in _ELSEWHERE.items():
        yield f"{name}: {_describe(book.evaluate(f'{_stays(tasks, HOMES // 2)} --advice expert'))}"
    single = "--where size=small,medium,large --limit 48 --no-memory --advice expert"
    yield f"single tasks: {_describe(book.evaluate(single))}"
    found = book.document("playground", "eval", *single.split(), "--adapter", STARTER, "--json")
    yield f"single tasks, by the starter for games: {_describe(found)}"
    yield f"shop: {_describe(book.evaluate('--world shop --limit 50 --max-steps 15 --advice expert'))}"
    games = "--world alfworld --split valid_unseen"
    found = book.evaluate(f"{games} --advice expert --max-steps 20", "--data", book.data("alfworld"))
    yield f"ALFWorld by room, 20 steps: {_describe(found)}"
    found = book.evaluate(f"{games} --no-memory", "--data", book.data("alfworld"))
    yield f"ALFWorld with no advice or memory: {wins(found)}"


def learning(book: Notebook) -> Iterator[str]:
    """Runs the whole recipe. A gain is paired by home, and its interval is over homes, and then over seeds."""

    def played(adapter: object) -> Found:
        options = f"{_stays()} --advice expert --advice-cost 0.3".split()
        return book.document("playground", "eval", *options, "--adapter", str(adapter), "--json")

    with_notes = book.sweep("notes", "starter-stays").runs()[0][1].adapter()
    start = book.sweep("costs", "starter-stays-costs", f"adapter={with_notes}").runs()[0][1].adapter()
    before = played(start)
    yield f"imitation alone: {_describe(before)}"
    for credit in ("loop+efca", "loop"):
        sweep = book.sweep(credit, "starter-stays-final", f"adapter={start}", f"credit={credit}", seeds=_SEEDS)
        gains = []
        for _, run in sweep.runs():
            after = played(run.adapter())
            by_home = [late - early for early, late in zip(_totals(before), _totals(after), strict=True)]
            gains.append(fmean(by_home))
            yield f"{credit}, seed {run.settings.seed}: {_describe(after)}; gain {_interval(by_home)}"
        yield f"{credit}: gain {_interval(gains)} over {len(gains)} seeds"

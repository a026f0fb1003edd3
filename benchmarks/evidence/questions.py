"""What an adapter scores on streams of questions, with the default settings."""

from collections.abc import Iterator
from typing import Any

from benchmarks.evidence.notebook import Notebook
from benchmarks.evidence.starter import minutes, wins

_ABLATION = ("", "--no-memory", "--policy checks")
_BESIDE_THE_RULE = ("", "--policy checks", "--policy nearest")


def _total(found: dict[str, Any]) -> str:
    total = f"{found['total_score']:.3f} ± {found['total_margin']:.3f}"
    streams = "".join(
        f"; {name} {each['total_score']:.3f}, asking {' '.join(f'{rate:.0%}' for rate in each['advice_by_third'])}"
        for name, each in found["by_stream"].items()
    )
    return f"total {total}, asked {found['advice_rate']:.1%}, right {wins(found)}{streams}"


def _each(book: Notebook, world: str, tasks: str, *variants: str) -> Iterator[str]:
    data = () if world in ("support", "helpdesk") else ("--data", book.data(world))
    for options in variants:
        found = book.evaluate(f"--world {world} {tasks} {options}", *data)
        yield f"{tasks} {options}: {_total(found)}{minutes(found)}"


def banking77(book: Notebook) -> Iterator[str]:
    yield from _each(book, "banking77", "--where first=1000", *_BESIDE_THE_RULE)
    yield from _each(book, "banking77", "--where kinds=unseen", *_BESIDE_THE_RULE)


def productqa(book: Notebook) -> Iterator[str]:
    return _each(book, "productqa", "--where category=all_pans,camera_cases,leggings --where first=300", *_ABLATION)


def support(book: Notebook) -> Iterator[str]:
    return _each(book, "support", "", "", "--policy checks")


def helpdesk(book: Notebook) -> Iterator[str]:
    return _each(book, "helpdesk", "", *_BESIDE_THE_RULE)


def hotpotqa(book: Notebook) -> Iterator[str]:
    return _each(book, "hotpotqa", "--limit 100", "")


def medmcqa(book: Notebook) -> Iterator[str]:
    return _each(book, "medmcqa", "--limit 100", "")

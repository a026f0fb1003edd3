"""What an adapter scores as it is, at temperature 0."""

from collections.abc import Iterator
from typing import Any

from benchmarks.evidence.notebook import Notebook


def _wins(found: dict[str, Any]) -> str:
    low, high = found["interval"]
    kinds = ", ".join(f"{kind} {each['wins']}/{each['episodes']}" for kind, each in found["by_kind"].items())
    return f"{found['success']:.1%} of {found['episodes']} ({low:.0%} to {high:.0%}); {kinds}"


def _total(found: dict[str, Any]) -> str:
    total = f"{found['total_score']:.3f} ± {found['total_margin']:.3f}"
    streams = "".join(
        f"; {name} {each['total_score']:.3f}, asking {' '.join(f'{rate:.0%}' for rate in each['advice_by_third'])}"
        for name, each in found["by_stream"].items()
    )
    return f"total {total}, asked {found['advice_rate']:.1%}, right {_wins(found)}{streams}"


def _cost(found: dict[str, Any]) -> str:
    return f"; {found['minutes']:.1f} min"


def household(book: Notebook) -> Iterator[str]:
    for options in ("", "--quantization nf4", "--policy random", "--policy expert"):
        found = book.evaluate(f"--world household --limit 50 {options}")
        yield f"{options or 'plain'}: {_wins(found)}{_cost(found)}"


def alfworld(book: Notebook) -> Iterator[str]:
    for options in ("--mode choose", "--mode write", "--policy random", "--policy expert"):
        found = book.evaluate(f"--world alfworld --split valid_unseen {options}", "--data", book.data("alfworld"))
        yield f"{options}: {_wins(found)}; {found['steps']:.1f} steps{_cost(found)}"


def shop(book: Notebook, *options: str) -> Iterator[str]:
    found = book.document("benchmarks.shop_baseline", "--adapter", book.adapter, *options)
    for name, each in found["players"].items():
        score, gain = (f"{each[key]:.3f} ± {each[f'{key}_margin']:.3f}" for key in ("score", "gain"))
        yield f"{name}: score {score}, won {each['wins']} of {found['tasks']}, paired gain {gain}{_cost(found)}"


def webshop(book: Notebook) -> Iterator[str]:
    return shop(book, "--data", book.data("webshop"), "--limit", "200")


def support(book: Notebook) -> Iterator[str]:
    for options in ("", "--no-reflection", "--no-memory", "--advice off", "--no-tools"):
        found = book.evaluate(f"--world support {options}")
        yield f"{options or 'all on'}: {_total(found)}{_cost(found)}"


def _questions(book: Notebook, world: str, options: str) -> Iterator[str]:
    found = book.evaluate(f"--world {world} {options}", "--data", book.data(world))
    yield f"{_total(found)}{_cost(found)}"


def productqa(book: Notebook) -> Iterator[str]:
    """The threshold is 1 - c, which also did best on 200 questions of the training categories."""
    tasks = "--where category=all_pans,camera_cases,leggings --where first=300"
    return _questions(book, "productqa", f"{tasks} --ask-below 0.7")


def hotpotqa(book: Notebook) -> Iterator[str]:
    return _questions(book, "hotpotqa", "--limit 100")


def medmcqa(book: Notebook) -> Iterator[str]:
    return _questions(book, "medmcqa", "--limit 100")

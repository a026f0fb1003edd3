"""What an agent scores in games as it is, at temperature 0."""

from collections.abc import Iterator
from typing import Any

from benchmarks.evidence.notebook import Notebook


def wins(found: dict[str, Any]) -> str:
    low, high = found["interval"]
    kinds = ", ".join(f"{kind} {each['wins']}/{each['episodes']}" for kind, each in found["by_kind"].items())
    return f"{found['success']:.1%} of {found['episodes']} ({low:.0%} to {high:.0%}); {kinds}"


def minutes(found: dict[str, Any]) -> str:
    return f"; {found['minutes']:.1f} min"


def household(book: Notebook) -> Iterator[str]:
    for options in ("", "--quantization nf4", "--policy random", "--policy expert"):
        found = book.evaluate(f"--world household --limit 50 {options}")
        yield f"{options or 'plain'}: {wins(found)}{minutes(found)}"


def alfworld(book: Notebook) -> Iterator[str]:
    for options in ("--mode choose", "--mode write", "--policy random", "--policy expert"):
        found = book.evaluate(f"--world alfworld --split valid_unseen {options}", "--data", book.data("alfworld"))
        yield f"{options}: {wins(found)}; {found['steps']:.1f} steps{minutes(found)}"


def baselines(book: Notebook) -> Iterator[str]:
    """ReAct and Reflexion, with an untuned model."""
    options = "--world alfworld --split valid_unseen --model HuggingFaceTB/SmolLM2-1.7B-Instruct --max-steps 20"
    for agent, games in (("react", 6), ("reflexion", 3)):
        found = book.evaluate(f"{options} --agent {agent} --limit {games}", "--data", book.data("alfworld"))
        yield f"{agent}: {wins(found)}; {found['steps']:.1f} steps{minutes(found)}"


def shop(book: Notebook, *options: str) -> Iterator[str]:
    found = book.document("benchmarks.shop_baseline", "--adapter", book.adapter, *options)
    for name, each in found["players"].items():
        score, gain = (f"{each[key]:.3f} ± {each[f'{key}_margin']:.3f}" for key in ("score", "gain"))
        yield f"{name}: score {score}, won {each['wins']} of {found['tasks']}, paired gain {gain}{minutes(found)}"


def webshop(book: Notebook) -> Iterator[str]:
    return shop(book, "--data", book.data("webshop"), "--limit", "200")

"""A page as a list of elements, in WebShop's two text modes and in few tokens."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

BACK, PREVIOUS, NEXT, BUY = "Back to Search", "< Prev", "Next >", "Buy Now"
DETAILS = ("Description", "Features", "Reviews")
ASIN = re.compile(r"[A-Z0-9]{4,10}")
_SEPARATOR = " [SEP] "
_MARKS = re.compile(r"\s*\[(?:clicked )?button_?\]\s*")
SHOWN_RESULTS = 5
"""How many of a page's ten results the compact form lists."""
_TITLE_WORDS = 12
_DETAIL_WORDS = 80


@dataclass(frozen=True)
class Element:
    text: str
    kind: Literal["text", "button", "product", "option"] = "text"
    clicked: bool = False
    option: str = ""
    """For the value of an option, that option's name."""


def receipt(asin: str, options: Mapping[str, str], reward: float) -> list[Element]:
    """WebShop's last page, with the fields that its text environment leaves empty, and its misspelling."""
    chosen = re.sub(r"[<>&']", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(options, sort_keys=True))
    lines = ["Thank you for shopping with us!", "Your code: ", "None", " (Paste it in your MTurk interface.)"]
    lines += ["Purchased", "asin", asin, "options", chosen]
    lines += [part for name in ("attrs", "category", "query", "product category") for part in (name, "None")]
    lines += ["Target", "asin", "options", "attrs", "price upper", "instuction text", "category", "product category"]
    lines += ["query", "Goal ", "None", "Reward", "Your score (min 0.0, max 1.0)", str(reward)]
    return list(map(Element, (*lines, "Reward Details ", "None")))


def plain_text(page: Sequence[Element]) -> str:
    return _SEPARATOR.join(element.text.strip() for element in page if element.text)


def rich_text(page: Sequence[Element]) -> str:
    lines = [f"You have clicked {each.text}." for each in reversed(page) if each.kind == "option" and each.clicked]
    for element in page:
        if element.kind != "text":
            mark, before = "clicked button" if element.clicked else "button", {"product": "\n", "option": "  "}
            lines.append(f"{before.get(element.kind, '')}[{mark}] {element.text} [{mark}_]")
        elif element.text:
            lines.append(element.text)
    return "".join(f"{line}\n" for line in lines)


def read(observation: str) -> list[str]:
    """The texts of a page's elements, from either mode."""
    parts = observation.split("\n") if observation.endswith("\n") else observation.split(_SEPARATOR)
    return [
        text for part in parts if (text := _MARKS.sub("", part).strip()) and not text.startswith("You have clicked")
    ]


def compact(observation: str) -> str:
    """Without the instruction that every page repeats, and the buttons that never change. Long texts are cut."""
    parts = read(observation)
    if BACK not in parts:
        return f"Task: {parts[-2]}" if parts[-1:] == ["Search"] else "bought"
    parts = [part for part in parts[parts.index(BACK) + 1 :] if part not in (PREVIOUS, NEXT)]
    if parts[-1:] == [BUY]:
        *options, title, price = parts[:-5]
        return f"{_cut(title, 2 * _TITLE_WORDS)} {_dollars(price)}\n{', '.join(options) or 'no options'}"
    if parts and re.fullmatch(r"Page \d+ \(Total results: \d+\)", parts[0]):
        results = listed(parts)[:SHOWN_RESULTS]
        lines = [f"{asin.lower()} {_dollars(price)} {_cut(title, _TITLE_WORDS)}" for asin, title, price in results]
        return "\n".join(lines) or "nothing"
    return _cut(" ".join(parts), _DETAIL_WORDS) or "nothing"


def listed(parts: Sequence[str]) -> list[tuple[str, str, str]]:
    """The id, title and price tag of each product on a page of results."""
    triples = zip(parts, parts[1:], parts[2:], strict=False)
    return [(asin, title, price) for asin, title, price in triples if ASIN.fullmatch(asin) and price.startswith("$")]


def _cut(text: str, words: int) -> str:
    return " ".join(text.lower().split()[:words])


def _dollars(tag: str) -> str:
    """Without the cents: a price limit is a whole number."""
    return "$" + "-".join(re.findall(r"\$(\d+)", tag))

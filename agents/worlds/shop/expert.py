"""The shop's scripted expert. It reads the pages, compares a few products with the instruction, and buys the best."""

import re
from collections.abc import Sequence

from agents.worlds.shop import pages
from agents.worlds.shop.pages import BACK, BUY, PREVIOUS
from agents.worlds.shop.search import terms

SEARCH = "search["
QUESTION = "what should I search for?"
_COMPARED = 4
_POLITE = re.compile(r"^(?:find me|i am looking for|i need|i would like) ")
_LIMIT = re.compile(r", and price lower than ([\d.]+) dollars$")


def lesson_about(advice: str) -> str | None:
    found = re.search(r'"([^"]+)"', advice)
    return found and f'Search for "{" ".join(found[1].split()[:12])}".'


def _click(label: str) -> str:
    return f"click[{label.lower()}]"


class ShopExpert:
    def __init__(self, opening: str) -> None:
        instruction = pages.read(opening)[-2]
        limit = _LIMIT.search(instruction)
        self._limit = float(limit[1]) if limit else float("inf")
        self._wanted = _LIMIT.sub("", instruction).lower()
        self._wanted = _POLITE.sub("", self._wanted)
        self._tip: str | None = None
        self._searched = False
        self._page: list[str] = []
        self._viewing: str | None = None
        self._chosen: set[str] = set()
        self._fit: dict[str, float] = {}
        self._candidates: list[str] = []

    def observe(self, action: str, observation: str) -> None:
        before, self._page = self._page, pages.read(observation)
        argument = action.strip().partition("[")[2].removesuffix("]").lower()
        self._searched |= action.startswith(SEARCH)
        if found := pages.listed(self._page):
            affordable = [asin for asin, _, price in found if float(price.split()[0][1:]) <= self._limit]
            self._candidates = [asin.lower() for asin in affordable or [found[0][0]]][:_COMPARED]
        elif self._page[-1] == BUY and pages.listed(before):
            self._viewing, self._chosen = argument, set()
        elif self._page[-1] == BUY:
            self._chosen.add(argument)
        if self._page[-1] == BUY and self._viewing:
            self._fit[self._viewing] = self._how_well_it_fits()

    def hear(self, text: str) -> None:
        if found := re.search(r'"([^"]+)"', text):
            self._tip = " ".join(found[1].lower().split())

    def reflect(self, question: str, answer: str) -> str | None:
        return lesson_about(answer)

    def debrief(self) -> None:
        return None

    def question(self) -> str | None:
        return QUESTION if not self._searched and self._tip is None else None

    def options(self, admissible: Sequence[str]) -> dict[str, float]:
        return {self._next(admissible): 1.0}

    def _next(self, admissible: Sequence[str]) -> str:
        if SEARCH in admissible:
            return f"{SEARCH}{re.sub(r'[][]', ' ', self._sought())}]"
        unseen = [asin for asin in self._candidates if asin not in self._fit]
        best = unseen[0] if unseen else max(self._candidates, key=self._fit.__getitem__, default=self._viewing)
        if self._page[-1] != BUY:
            return next(each for each in map(_click, (best or "", PREVIOUS, BACK)) if each in admissible)
        if best != self._viewing:
            return _click(PREVIOUS)
        values = [value for value in self._wanted_values(admissible) if value not in self._chosen]
        return _click(values[0] if values else BUY)

    def _sought(self) -> str:
        return f"{self._tip} {self._wanted}" if self._tip else self._wanted

    def _listed_options(self) -> list[str]:
        """The names and values on an item's page, which its text does not tell apart."""
        return self._page[self._page.index(PREVIOUS) + 1 : -7]

    def _wanted_values(self, admissible: Sequence[str]) -> list[str]:
        """For each option, the longest of its values that the instruction names."""
        groups: list[list[str]] = [[]]
        for text in self._listed_options():
            if _click(text) not in admissible:
                groups.append([])
            elif self._names(text):
                groups[-1].append(text)
        return [max(values, key=len) for values in groups if values]

    def _names(self, text: str) -> bool:
        return re.search(rf"(?<![\w-]){re.escape(text)}(?![\w-])", self._wanted) is not None

    def _how_well_it_fits(self) -> float:
        """The share of the instruction's terms that the title has, or an option that the instruction names."""
        shown = " ".join([self._page[-7], *filter(self._names, self._listed_options())])
        wanted = set(terms(self._sought()))
        return len(wanted & set(terms(shown))) / max(len(wanted), 1)

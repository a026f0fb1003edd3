"""The shop's scripted expert. It reads the pages, compares a few products with the instruction, and buys the best."""

import re
from collections.abc import Sequence

from agents.worlds.shop import pages
from agents.worlds.shop.pages import BACK, BUY, PREVIOUS
from agents.worlds.shop.search import terms

SEARCH = "search["
QUESTION = "what should I search for?"
_COMPARED = 3
_TIP_WORDS = 12
_POLITE = re.compile(r"^(?:find me|i am looking for|i need|i would like) ")
_LIMIT = re.compile(r", and price lower than ([\d.]+) dollars$")
_TIP = re.compile(r'"([^"\n]+)"|\b(?:search for|called|call (?:it|them)|listed as) ([^\n.,!?"]+)', re.IGNORECASE)
_LESSON = re.compile(r"For (\S+), ")


def lesson(wanted: str, tip: str) -> str:
    """It names the thing by the last of the customer's words for it, so that a reader can tell whether it applies."""
    return f'For {wanted.split()[-1]}, search for "{tip}".'


def _tip(advice: str) -> str | None:
    found = _TIP.search(advice)
    return found and " ".join((found[1] or found[2]).lower().split()[:_TIP_WORDS])


def _click(label: str) -> str:
    return f"click[{label.lower()}]"


class ShopExpert:
    def __init__(self, opening: str) -> None:
        instruction = pages.read(opening)[-2]
        limit = _LIMIT.search(instruction)
        self._limit = float(limit[1]) if limit else float("inf")
        self._wanted = _POLITE.sub("", _LIMIT.sub("", instruction).lower())
        self._tip: str | None = None
        self._searched = False
        self._page: list[str] = []
        self._viewing: str | None = None
        self._settled = False
        """It buys a product that it has come back to, which gives a model that imitates it a way out of a loop."""
        self._clicked: list[str] = []
        self._fit: dict[str, float] = {}
        self._candidates: list[str] = []

    def observe(self, action: str, observation: str) -> None:
        before, self._page = self._page, pages.read(observation)
        argument = action.strip().partition("[")[2].removesuffix("]").lower()
        if action.strip().startswith(SEARCH):
            found = pages.listed(self._page)[: pages.SHOWN_RESULTS]
            affordable = [asin for asin, _, price in found if float(price.split()[0][1:]) <= self._limit]
            self._candidates = [asin.lower() for asin in affordable or [each[0] for each in found[:1]]][:_COMPARED]
            self._searched = True
        elif self._page[-1] == BUY and pages.listed(before):
            self._viewing, self._clicked, self._settled = argument, [], argument in self._fit
            self._fit[argument] = self._how_well_it_fits()
        elif self._page[-1] == BUY:
            self._clicked.append(argument)

    def hear(self, text: str) -> None:
        about = _LESSON.match(text)
        if not about or self._names(about[1]):
            self._tip = _tip(text.rpartition("?\n")[2]) or self._tip

    def reflect(self, question: str, answer: str) -> str | None:
        return (tip := _tip(answer)) and lesson(self._wanted.partition(" with ")[0].strip() or "this", tip)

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
        best = max(self._candidates, key=lambda asin: self._fit.get(asin, -1), default=self._viewing) or ""
        if unseen and self._fit.get(best, 0) < 1:
            best = unseen[0]
        if self._page[-1] != BUY:
            return next(each for each in map(_click, (best, PREVIOUS, BACK)) if each in admissible)
        return _click(self._next_option(admissible) or BUY if best == self._viewing or self._settled else PREVIOUS)

    def _sought(self) -> str:
        return f"{self._tip} {self._wanted}" if self._tip else self._wanted

    def _listed_options(self) -> list[str]:
        """The names and values on an item's page, which its text does not tell apart."""
        return self._page[self._page.index(PREVIOUS) + 1 : -7]

    def _next_option(self, admissible: Sequence[str]) -> str | None:
        """Of each option it wants the longest value that the instruction names. This is the first not yet chosen."""
        groups: list[list[str]] = [[]]
        for text in self._listed_options():
            if _click(text) in admissible:
                groups[-1].append(text)
            else:
                groups.append([])
        for values in groups:
            wanted = max(filter(self._names, values), key=len, default=None)
            if wanted and [click for click in self._clicked if click in values][-1:] != [wanted]:
                return wanted
        return None

    def _names(self, text: str) -> bool:
        return re.search(rf"(?<![\w-]){re.escape(text)}(?![\w-])", self._wanted) is not None

    def _how_well_it_fits(self) -> float:
        """1 if the page offers each `name: value` of the instruction, which ends the comparison.

        Else it is the share of the instruction's terms that the title has, or an option that the instruction names.
        """
        named = list(filter(self._names, self._listed_options()))
        if 0 < self._wanted.count(": ") <= sum(f": {value}," in f"{self._wanted}," for value in set(named)):
            return 1.0
        wanted = set(terms(self._sought()))
        return len(wanted & set(terms(" ".join([self._page[-7], *named])))) / max(len(wanted), 1)

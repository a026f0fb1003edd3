"""A script that does the apps' tasks. It learns a function's name from the docs, or guesses it, as a model must.

The careful expert always wins. The hasty one has the habits of an untuned model, so that the starter which imitates it
has both ways of working, and LOOP has a choice to learn. A tip from the adviser cures one habit.
"""

import re
from collections.abc import Sequence
from typing import Literal

from agents.worlds.apps.generator import COUNT, Errand
from agents.worlds.apps.phone import ACTIONS, SEARCH_VERBS, Phone

Habit = Literal["docs", "pages", "exact", "errors"]
HASTE: dict[Habit, float] = {"docs": 0.6, "pages": 0.6, "exact": 0.6, "errors": 0.25}
"""How often the hasty expert skips the docs, stops at the first page, takes every match, and gives up at an error."""
TIPS: dict[Habit, tuple[str, ...]] = {
    "docs": ("Read the docs before you call an app.", "Check the docs first.", "Do not guess. Look at the docs."),
    "pages": ("Fetch all pages of a list.", "There is more than one page.", "The first page is not everything."),
    "exact": ("Keep only the exact matches.", "Some names look alike.", "The search also finds similar names."),
    "errors": ("Do not give up after an error.", "Fix the error and try again."),
}
QUESTION = "what should I watch out for?"
_HEARD: dict[Habit, str] = {"docs": "docs", "pages": "page", "exact": "exact|alike|similar", "errors": "error"}
_DONE = "done()"


def habits_in(text: str) -> list[Habit]:
    return [habit for habit, pattern in _HEARD.items() if re.search(pattern, text, re.IGNORECASE)]


class AppsExpert:
    def __init__(self, errand: Errand, phone: Phone, hasty: bool) -> None:
        """Of `phone` it uses the names and the unit only once it has seen the docs, and the changes made so far."""
        self._errand, self._phone, self._hasty = errand, phone, hasty
        self._haste = dict(HASTE) if hasty else dict.fromkeys(HASTE, 0.0)
        self._documented: set[str] = set()
        self._logged_out: set[str] = set()
        self._knows_value = errand.source == "task"
        self._has_rows = self._acted = self._failed = self._advised = self._started = False
        self._may_guess = True

    def observe(self, action: str, observation: str) -> None:
        errand, self._started = self._errand, True
        self._failed = bool(re.search(r"^\w*Error\b", observation, re.MULTILINE))
        self._may_guess = not self._failed or "log in to" in observation
        self._documented |= set(re.findall(r"^([a-z]+)_\w+\(.*\): ", observation, re.MULTILINE))
        self._logged_out |= set(re.findall(r"(?:Not logged|log) in to (\w+)", observation))
        if self._failed:
            return
        self._logged_out -= set(re.findall(r"""login\(["'](\w+)""", action))
        self._knows_value |= errand.value in observation
        if re.search(r"\brows \+?=", action):
            self._has_rows = action in list(self._fetching())[: 2 if self._hasty else 1]
        self._acted |= self._hasty and action.startswith("for row in rows")

    def hear(self, text: str) -> None:
        self._advised = True
        self._haste |= dict.fromkeys(habits_in(text), 0.0)

    def options(self, admissible: Sequence[str]) -> dict[str, float]:
        giving_up = self._haste["errors"] if self._failed else 0.0
        options = {code: share * (1 - giving_up) for code, share in self._next().items()}
        options[_DONE] = options.get(_DONE, 0.0) + giving_up
        return {code: share for code, share in options.items() if share}

    def _next(self) -> dict[str, float]:
        errand = self._errand
        if self._acted or (errand.changes and set(errand.changes) <= set(self._phone.changes)):
            return {_DONE: 1.0}
        if not self._knows_value:
            return self._using(errand.source, {f'print({self._search(errand.source)}("{errand.key}"))': 1.0})
        if not self._has_rows:
            return self._using(errand.table, self._fetching())
        exact = f'row["{errand.field}"] == "{errand.value}"'
        if errand.action == COUNT:
            return self._either("exact", f"done(len([row for row in rows if {exact}]))", "done(len(rows))")
        loop, call = "for row in rows:\n    ", self._call()
        acting = self._either("exact", f"{loop}if {exact}:\n        {call}", f"{loop}{call}")
        return self._using(ACTIONS[errand.action].app, acting)

    def _using(self, app: str, blocks: dict[str, float]) -> dict[str, float]:
        if app in self._logged_out:
            return {f'login("{app}", password("{app}"))': 1.0}
        if app in self._documented:
            return blocks
        guessing = self._haste["docs"] if self._may_guess else 0.0
        return {f'docs("{app}")': 1 - guessing} | {code: share * guessing for code, share in blocks.items()}

    def _either(self, habit: Habit, careful: str, hasty: str) -> dict[str, float]:
        return {careful: 1 - self._haste[habit], hasty: self._haste[habit]}

    def _fetching(self) -> dict[str, float]:
        call = f'{self._search(self._errand.table)}("{self._errand.value}"'
        every_page = f"rows = []\nfor page in range(1, 9):\n    rows += {call}, page)\nlen(rows)"
        return self._either("pages", every_page, f"rows = {call})\nlen(rows)")

    def _search(self, app: str) -> str:
        return self._phone.search_name(app) if app in self._documented else f"{app}_{SEARCH_VERBS[0]}"

    def _call(self) -> str:
        errand, action = self._errand, ACTIONS[self._errand.action]
        known = action.app in self._documented
        name = self._phone.action_name(errand.action) if known else f"{action.app}_{action.verbs[0]}"
        zeros = "00" if known and self._phone.in_cents else ""
        argument = {"": "", "text": f', "{errand.argument}"', "dollars": f", {errand.argument}{zeros}"}[action.argument]
        return f'{name}(row["id"]{argument})'

    def question(self) -> str | None:
        return QUESTION if self._hasty and not self._advised and (self._failed or not self._started) else None

    def reflect(self, question: str, answer: str) -> str | None:
        return answer if habits_in(answer) else None

    def debrief(self) -> None:
        return None

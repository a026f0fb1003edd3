"""Holds a small model's query to the table's own columns and values."""

import difflib
import math
import re
from collections.abc import Callable
from functools import cached_property

from agents.knowledge.products import ProductTable, quoted
from agents.worlds.questions.commands import SEARCH

_TEST = re.compile(r"(`[^`]+`|\w+) = '((?:[^']|'')*)'")
_POWER = 0.3
"""Many queries find the same rows, so the chance that one is right is well above the probability of its exact words."""


class Respelling:
    """A test that no row could pass is mended with a value that the question names.

    For "by Arden, in oak", `brand = 'Ard'` becomes `brand = 'Arden'`, and `brand = 'oak'` becomes `wood = 'oak'`.
    """

    def __init__(self, written: str, table: ProductTable, question: str) -> None:
        self._written, self._table, self._named = written, table, table.values_in(question)
        self.text = _TEST.sub(self._mended, written)

    @cached_property
    def _result(self) -> str:
        return self._table.search(self.text.removeprefix(SEARCH))

    def _mended(self, test: re.Match[str]) -> str:
        column, value = test[1].strip("`").casefold(), test[2].replace("''", "'").strip().casefold()
        if not self._table.has_value(column, value):
            elsewhere = [pair for pair in self._named if pair[1].casefold() == value]
            unused = [
                pair for pair in self._named if pair[0].casefold() == column and not _uses(self._written, pair[1])
            ]
            unused.sort(key=lambda pair: -difflib.SequenceMatcher(None, value, pair[1].casefold()).ratio())
            for name, real in (*elsewhere, *unused):
                return "{} = '{}'".format(quoted(name), real.replace("'", "''"))
        return f"{test[1]} = '{test[2].strip()}'"

    def chance(self, probability: Callable[[int, int], float]) -> float:
        """Return the chance that the query is right, from the probability of the parts that were not corrected.

        A query that leaves out a value which the question names is seldom right.
        """
        if self._result.startswith("Error"):
            return 0.0
        used = {column for column, value in self._named if _uses(self.text, value)}
        if any(column not in used and value.casefold() not in self.text.casefold() for column, value in self._named):
            return 0.0
        mended = [test.span() for test in _TEST.finditer(self._written) if self._mended(test) != test[0]]
        edges = [0, *(edge for span in mended for edge in span), len(self._written)]
        return float(math.prod(map(probability, edges[::2], edges[1::2])) ** _POWER)


def _uses(sql: str, value: str) -> bool:
    return f"'{value.casefold()}'" in sql.casefold().replace("''", "'")

"""WebShop's goals, under its own numbers. The full catalogue has millions, so a synthetic one is made on demand."""

import bisect
import itertools
from array import array
from collections.abc import Callable, Iterable
from random import Random
from typing import Any

from agents.worlds.shop.catalogue import Catalogue
from agents.worlds.shop.records import Goal, Product, price_limit

_OFFICIAL_SHUFFLE = 233


class Goals:
    def __init__(self, count: int, unshuffled: Callable[[int], Goal]) -> None:
        """`unshuffled` numbers them in the order of their products."""
        self._order = array("q", range(count))
        Random(_OFFICIAL_SHUFFLE).shuffle(self._order)
        self._unshuffled = unshuffled

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, number: int) -> Goal:
        return self._unshuffled(self._order[number])


def synthetic_goals(catalogue: Catalogue) -> Goals:
    counts = catalogue.goal_counts()
    starts = [0, *itertools.accumulate(count for _, count in counts)]

    def goal(number: int) -> Goal:
        place = bisect.bisect_right(starts, number) - 1
        return _synthetic_goal(catalogue.product(counts[place][0]), number - starts[place])

    return Goals(starts[-1], goal)


def _synthetic_goal(product: Product, combination: int) -> Goal:
    """The combinations run through the options in the order of their names, the last changing fastest."""
    options: list[tuple[str, str]] = []
    for name, values in sorted(product.options.items(), reverse=True):
        combination, index = divmod(combination, len(values))
        options.insert(0, (name, values[index]))
    limit, words = price_limit(product, product.asin)
    wanted = " with " + ", and ".join(f"{name}: {value}" for name, value in options) if options else ""
    return Goal(product, product.instruction + wanted + words, product.instruction_attributes, tuple(options), limit)


def human_goals(catalogue: Catalogue, written: Iterable[tuple[str, list[dict[str, Any]]]]) -> Goals:
    """`written` has the instructions for each product's id."""
    goals = []
    for asin, instructions in written:
        for index, about in enumerate(instructions):
            if (attributes := tuple(about["instruction_attributes"])) and (product := catalogue.get(asin)):
                limit, words = price_limit(product, f"{asin}/{index}")
                options = tuple(("", value) for value in about["instruction_options"])
                goals.append(Goal(product, about["instruction"].strip(".") + words, attributes, options, limit))
    goals.sort(key=lambda goal: catalogue.number(goal.product.asin) or 0)
    return Goals(len(goals), goals.__getitem__)

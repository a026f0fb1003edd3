"""Products and goals."""

import math
from dataclasses import dataclass
from random import Random

NO_PRICE_LIMIT = 1_000_000.0


@dataclass(frozen=True)
class Product:
    asin: str
    title: str
    description: str
    bullets: tuple[str, ...]
    prices: tuple[float, ...]
    """One price, or the ends of a range."""
    options: dict[str, tuple[str, ...]]
    attributes: tuple[str, ...]
    """No page shows these."""
    categories: str
    """From the widest to the narrowest, with CATEGORY_SEPARATOR between them."""
    query: str
    """The search by which the product was collected."""
    instruction: str = ""
    """What its synthetic goals begin with, if it has any."""
    instruction_attributes: tuple[str, ...] = ()

    @property
    def goal_count(self) -> int:
        """It has a synthetic goal for each combination of its options."""
        return math.prod(map(len, self.options.values())) if self.instruction else 0

    @property
    def price_tag(self) -> str:
        return " to ".join(f"${price}" for price in self.prices)

    @property
    def price(self) -> float:
        """What a purchase costs. WebShop draws it from a range anew in each process; here the id fixes it."""
        return Random(f"price/{self.asin}").uniform(self.prices[0], self.prices[-1])


CATEGORY_SEPARATOR = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"


@dataclass(frozen=True)
class Goal:
    product: Product
    """The one that the instruction was written for. Any other that fits earns as much."""
    instruction: str
    attributes: tuple[str, ...]
    options: tuple[tuple[str, str], ...]
    """Names and values. A goal that a person wrote has no names."""
    price_limit: float
    called: str = ""
    """In a generated goal, the customer's word for the type of product."""
    listed_as: str = ""
    """And the shop's."""


def price_limit(product: Product, seed: str) -> tuple[float, str]:
    """The higher of two among the next four multiples of ten, and its words. Here a seed fixes it."""
    limits = [float(limit) for limit in range(10, 1000, 10) if limit > product.price][:4]
    if len(limits) < 2:
        return NO_PRICE_LIMIT, ""
    limit = max(Random(f"limit/{seed}").sample(limits, 2))
    return limit, f", and price lower than {limit:.2f} dollars"

"""The `shop` task source: one generated catalogue, and endless instructions.

Products of a type are near misses of each other: they differ in attributes, of which a title shows one, in the
values of their options, and in price. Some customers use a word that the shop does not, which advice can fix.
"""

import functools
import itertools
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from random import Random

from agents.episode import Task
from agents.errors import UserError, unknown
from agents.files import ASSETS
from agents.validation import parse
from agents.worlds.filters import check_keys, selected
from agents.worlds.protocol import TaskSource
from agents.worlds.shop import market
from agents.worlds.shop.catalogue import Catalogue, build_catalogue, catalogue_folder
from agents.worlds.shop.expert import lesson
from agents.worlds.shop.nouns import STAND_IN, tagger
from agents.worlds.shop.records import CATEGORY_SEPARATOR, Goal, Product, price_limit
from agents.worlds.shop.world import Shop

SPLITS = ("train", "valid", "test")
_OF_EACH_TYPE = 50
_ALIAS_SHARE = 0.25
_WISHES = ("i am looking for {}", "i need {}", "find me {}", "i would like {}")


@dataclass(frozen=True)
class ProductType:
    noun: str
    alias: str
    prices: tuple[int, ...]


@dataclass(frozen=True)
class Department:
    """Its types share their attributes and options, so only the noun says which type a customer wants."""

    name: str
    types: tuple[ProductType, ...]
    attributes: tuple[str, ...]
    option: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class WordLists:
    brands: tuple[str, ...]
    colours: tuple[str, ...]
    flavours: tuple[str, ...]
    departments: tuple[Department, ...]

    @property
    def types(self) -> list[tuple[Department, ProductType]]:
        return [(department, kind) for department in self.departments for kind in department.types]


@functools.cache
def _words() -> WordLists:
    return parse(WordLists, tomllib.loads((ASSETS / "shop.toml").read_text(encoding="utf-8")))


def generated_product(number: int) -> Product:
    words, rng = _words(), Random(f"product/{number}")
    (department, kind), brand = words.types[number % len(words.types)], rng.choice(words.brands)
    first, *others = rng.sample(department.attributes, 3)
    name, shades = ("flavor", words.flavours) if department.name == "Grocery" else ("color", words.colours)
    values = set(rng.sample(department.values, rng.randint(2, len(department.values) - 1)))
    return Product(
        asin=f"B{1000 + number}",
        title=f"{brand} {first} {kind.noun}".title(),
        description=f"{kind.noun.capitalize()} by {brand}: {first}, {others[0]} and {others[1]}.",
        bullets=tuple(attribute.capitalize() for attribute in (first, *others)),
        prices=(round(rng.randint(*kind.prices) - 0.01, 2),),
        options={
            name: tuple(sorted(rng.sample(shades, 3))),
            department.option: tuple(v for v in department.values if v in values),
        },
        attributes=(first, *others),
        categories=f" {CATEGORY_SEPARATOR} ".join((department.name, kind.noun.title())),
        query=kind.noun,
    )


@functools.cache
def _products(in_market: bool) -> list[Product]:
    products = map(generated_product, range(_OF_EACH_TYPE * len(_words().types)))
    return list(map(market.listed, products) if in_market else products)


@functools.cache
def _catalogue(in_market: bool) -> Catalogue:
    folder = catalogue_folder(_products(in_market))
    build_catalogue(folder, _products(in_market), lambda message: None)
    return Catalogue(folder)


def _goal(split: str, number: int, in_market: bool) -> Goal:
    """Each split asks for products of its own: a tenth each for `valid` and `test`."""
    rng, types = Random(f"goal/{split}/{number}"), _words().types
    place = rng.choice({"test": range(5), "valid": range(5, 10), "train": range(10, _OF_EACH_TYPE)}[split])
    index = rng.randrange(len(types))
    product, kind = _products(in_market)[place * len(types) + index], types[index][1]
    if in_market:
        return market.goal(product, f"{split}/{number}")
    attributes = tuple(rng.sample(product.attributes, rng.randint(1, 2)))
    options = tuple((name, rng.choice(values)) for name, values in product.options.items())
    called = kind.alias if rng.random() < _ALIAS_SHARE else kind.noun
    limit, budget = price_limit(product, f"{split}/{number}")
    wanted = f"{', '.join(attributes)} {called} with " + ", and ".join(f"{name}: {value}" for name, value in options)
    unnamed = tuple(("", value) for _, value in options)
    return Goal(product, rng.choice(_WISHES).format(wanted) + budget, attributes, unnamed, limit, called, kind.noun)


class GeneratedShop(TaskSource):
    """A task's id is its split and a number, as in `test17` or `test17-market`."""

    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        check_keys(where, ("text", "style"))
        if data is not None:
            raise UserError("The shop world is generated and takes no data. WebShop's files are for `webshop`.")
        self._rich = selected(where, "text", ("plain", "rich"), "plain") == ["rich"]
        self._suffix = "-market" if selected(where, "style", ("plain", "market"), "plain") == ["market"] else ""

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        if split not in SPLITS:
            raise unknown("split", split, SPLITS)
        return (f"{split}{number}{self._suffix}" for number in itertools.count(seed * 1_000_000))

    def size(self, split: str) -> None:
        return None

    def open(self, task_id: str) -> Shop:
        if not (found := re.fullmatch(rf"({'|'.join(SPLITS)})(\d{{1,18}})(-market)?", task_id)):
            raise UserError(f"{task_id!r} is not a shop task. One is named like test17.")
        in_market = bool(found[3])
        goal, scope = _goal(found[1], int(found[2]), in_market), "shop/market" if in_market else "shop"
        task = Task("shop", task_id, goal.instruction, goal.product.categories.split()[0].lower(), scope)
        lessons = [lesson(kind.alias, kind.noun) for _, kind in _words().types]
        return Shop(_catalogue(in_market), goal, task, self._rich, tagger(STAND_IN), lessons)

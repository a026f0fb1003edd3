"""Makes small shops and their customers' searches from the model-written wordings in product_questions.toml."""

import itertools
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from agents.knowledge.products import ProductTable

WORDINGS = tomllib.loads(Path(__file__).with_name("product_questions.toml").read_text(encoding="utf-8"))
_TESTS = {"stock": "stock {} 'yes'", "sold": "stock {} 'no'", "waterproof": "waterproof {} 'yes'", "sale": "was > 0"}


@dataclass(frozen=True)
class Search:
    source: str
    table: ProductTable
    text: str
    sql: str | None
    """None for a question that is no search."""
    unmet: str | None = None
    """The words of a wish that the table cannot meet. They are empty if there is one, but they are not known."""
    gold: frozenset[str] | None = None
    """The products that the benchmark accepts, where they are not simply those that the query finds."""


def wordings(text: str, split: str) -> list[str]:
    """Return the wordings of a list that belong to `fit`, `calibrate`, `valid` or `all`."""
    parts = [part.lstrip("\n") for part in text.split("/")]
    splits = itertools.cycle(("fit", "calibrate", "fit", "valid"))
    return [part for part, own in zip(parts, splits, strict=False) if split in (own, "all")]


def shop_searches(split: str, shops: int) -> Iterator[Search]:
    for number in range(shops):
        shop = _Shop(split, Random(f"{split}/{number}"))
        yield from (shop.question() for _ in range(40))


class _Shop:
    def __init__(self, split: str, rng: Random) -> None:
        self._split, self._rng = split, rng
        self._goods = rng.sample(WORDINGS["goods"].replace("\n", "").split("/"), 12)
        self._values = {name: rng.sample(values.split("/"), 4) for name, values in WORDINGS["values"].items()}
        self._values |= {"stock": ["yes", "no"], "waterproof": ["yes", "no"], "size": ["6", "8", "10", "12"]}
        self._values |= {"weight": ["250 g", "600 g", "1.2 kg", "3 kg"], "was": ["200", ""]}
        rows = {f"P{number}": self._row(title) for number, title in enumerate(self._goods[:6] * 5)}
        self._table = ProductTable("products", rows)

    def _row(self, title: str) -> dict[str, str]:
        row = {name: self._rng.choice(values) for name, values in self._values.items()}
        price = f"{self._rng.randint(3, 120)}.{self._rng.choice((25, 50, 99))}"
        return {"title": title, "price": price} | {name: value for name, value in row.items() if value}

    def _say(self, name: str) -> str:
        return self._rng.choice(wordings(WORDINGS.get(name) or WORDINGS["signs"][name], self._split))

    def question(self) -> Search:
        rng = self._rng
        form = rng.choices(("searches", "rankings", "searches_of_all", "others"), (9, 4, 2, 5))[0]
        lack = rng.choices(("", "noun", "wish", "adjective", "ranking"), (14, 2, 2, 1, 1))[0]
        title = rng.choice(self._goods[6:] if lack == "noun" else self._goods[:6]).lower()
        thing = title if rng.random() < 0.2 else title.split()[-1]
        tests, unmet = [f"title LIKE '%{word}%'" for word in thing.split()], None
        if lack == "noun" and form != "searches_of_all" and self._table.search(_select(tests)) == "Found nothing.":
            unmet = thing
        if form == "searches_of_all":
            tests = []
        elif form == "rankings" and not unmet and rng.random() < 0.3:
            thing, tests = self._say("anything"), []
        elif len(thing) > 4 and rng.random() < 0.1:
            thing = thing[:-3] + thing[-2] + thing[-3] + thing[-1]

        filters = [name for name in WORDINGS["signs"] if not name.endswith("SC")]
        count = rng.choice(
            (1, 1, 2) if form == "searches_of_all" else (0, 0, 1) if form == "rankings" else (0, 1, 1, 2)
        )
        names = rng.choices(filters, [3 if name.startswith(("price", "stock =")) else 1 for name in filters], k=count)
        wishes = []
        for name in {name.split()[0].replace("sold", "stock"): name for name in names}.values():
            words, test, value = self._wish(name)
            tests.append(test)
            if value and form != "searches_of_all" and rng.random() < 0.5:
                thing = f"{value} {thing}"
            else:
                wishes.append(words)
        if lack == "wish":
            wishes.insert(rng.randint(0, len(wishes)), unmet := self._say("unmet"))
        elif lack == "adjective" and form != "searches_of_all":
            unmet = self._say("unmet_adjectives")
            thing = f"{unmet} {thing}"

        sql, most = _select(tests), ""
        if form == "rankings":
            order = rng.choices(("price ASC", "price DESC", "weight ASC", "weight DESC"), (6, 3, 1, 1))[0]
            sql, most = f"{sql} ORDER BY {order} LIMIT 1", self._say(order)
            if lack == "ranking":
                most = unmet = self._say("unmet_rankings")
        wish = rng.choice((" ", ", ", " and ")).join(wishes)
        text = self._say(form).format(thing=thing, things=thing.removesuffix("s") + "s", wish=wish, most=most)
        return Search("shops", self._table, self._typed(text), None if form == "others" else sql, unmet)

    def _wish(self, name: str) -> tuple[str, str, str]:
        """Return a wish's words, its test, and the adjective that could stand for it, if there is one."""
        rng, wording = self._rng, self._say(name)
        column, sign = name.split()
        if column == "price":
            low, money = rng.randrange(10, 80, 5), self._say("money")
            test = f"price >= {low} AND price <= {low + 30}" if sign == "between" else f"price {sign} {low}"
            return wording.format(money.format(low), money.format(low + 30)), test, ""
        if column in _TESTS:
            return wording, _TESTS[column].format(sign), column if name == "waterproof =" else ""
        value, other = rng.sample(self._values[column], 2)
        if column in WORDINGS["values"] and rng.random() < 0.15:
            test = f"{column} {'IN' if sign == '=' else 'NOT IN'} ('{value}', '{other}')"
            return wording.format(f"{value} or {other}"), test, ""
        is_adjective = sign == "=" and column != "size"
        return wording.format(value), f"{column} {sign} '{value}'", value if is_adjective else ""

    def _typed(self, text: str) -> str:
        rng = self._rng
        text = re.sub(r" +(?=[ ?,.]|$)", "", text)
        if rng.random() < 0.2:
            text = self._say("openers") + text
        if rng.random() < 0.15:
            text = text.rstrip("?") + self._say("closers")
        return text.rstrip("?") + rng.choice(("", "?"))


def _select(tests: list[str]) -> str:
    return f"SELECT product_id FROM products WHERE {' AND '.join(tests) or 1}"

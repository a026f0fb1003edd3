"""A generated shop's products, and its customers' questions, in few words.

A stream's seed fixes the products, the features that their rows leave out, and the shop's rules on what suits which
use. All three are drawn at random, so they can be learnt from advice and cannot be known beforehand.
"""

import itertools
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from agents.files import ASSETS
from agents.knowledge.products import ProductTable, quoted
from agents.validation import parse
from agents.worlds.questions import lessons
from agents.worlds.questions.stream import Knowledge, Question

T = TypeVar("T")
_PRODUCTS = 10
_COLUMNS = 3
_MIX = {"row": 0.18, "feature": 0.27, "reasoning": 0.37, "search": 0.18}


@dataclass(frozen=True)
class Category:
    split: str
    noun: str
    columns: dict[str, tuple[str, ...]]
    uses: tuple[str, ...]
    """Each is one topic, with "/" between its wordings. So are the features."""
    features: tuple[str, ...]


@dataclass(frozen=True)
class WordLists:
    brands: tuple[str, ...]
    wordings: dict[str, tuple[str, ...]]
    categories: dict[str, Category]


WORDS = parse(WordLists, tomllib.loads((ASSETS / "support.toml").read_text(encoding="utf-8")))


class PlainShop:
    def __init__(self, name: str, category: Category) -> None:
        rng = Random(f"shop/{name}")
        self._noun = category.noun
        self._values = {
            column: rng.sample(values, min(len(values), rng.randint(2, 3)))
            for column, values in rng.sample(sorted(category.columns.items()), _COLUMNS)
        }
        letter, brands = rng.choice("ABKMPRSX"), rng.sample(WORDS.brands, 4)
        self._rows = {
            f"{letter}{number}": {"title": f"{rng.choice(brands)} {category.noun}", "price": str(rng.randint(8, 99))}
            | {column: rng.choice(values) for column, values in self._values.items()}
            for number in rng.sample(range(10, 100), _PRODUCTS)
        }
        self.table = ProductTable(name.rpartition("/")[2].partition("-")[0], self._rows, self._values)
        self._features = rng.sample(category.features, len(category.features))
        self._has = {pair: rng.random() < 0.5 for pair in itertools.product(self._rows, self._features)}
        columns = rng.choices(list(self._values), k=len(category.uses))
        self._rules = [
            (use, column, rng.choice(self._values[column])) for use, column in zip(category.uses, columns, strict=True)
        ]

    def question(self, id: str, rng: Random) -> Question:
        kind = rng.choices(list(_MIX), list(_MIX.values()))[0]
        writers = {"row": self._row, "feature": self._feature, "reasoning": self._reasoning, "search": self._search}
        return writers[kind](id, popular(list(self._rows), rng), rng)

    def _say(self, wording: str, rng: Random, **words: str) -> str:
        it = rng.choice(("it", "this", "this one", f"this {self._noun}", f"the {self._noun}"))
        text = rng.choice(WORDS.wordings[wording]).format(it=it, noun=self._noun, **words)
        return text[0].upper() + text[1:]

    def _row(self, id: str, product: str, rng: Random) -> Question:
        row, column = self._rows[product], rng.choice(list(self._values))
        form = rng.choices(("check", "which", "price"), (6, 3, 1))[0]
        column = "price" if form == "price" else column
        value = rng.choice(self._values.get(column, [""]))
        short = row[column] if form != "check" else "yes" if value == row[column] else "no"
        text, long = self._say(form, rng, column=column, value=value), f"Listed {column}: {row[column]}."
        return Question(id, text, "fact", short, long, product, knowledge=Knowledge(), column=column)

    def _feature(self, id: str, product: str, rng: Random) -> Question:
        """A fact that is not in the row. A feature that begins with an article is had; any other describes."""
        feature = popular(self._features, rng)
        wordings, has = tuple(feature.split("/")), self._has[product, feature]
        phrase, short = rng.choice(wordings), "yes" if has else "no"
        verb = "has" if phrase.startswith(("a ", "an ")) else "is"
        advice = tuple(self._say(f"{verb}_{short}", rng, feature=phrase) for _ in range(3))
        text, long = self._say(verb, rng, feature=phrase), f"I was told {short}."
        return Question(id, text, "fact", short, long, product, knowledge=Knowledge(wordings, None, advice))

    def _reasoning(self, id: str, product: str, rng: Random) -> Question:
        use, column, value = rng.choice(self._rules)
        wordings, own = tuple(use.split("/")), self._rows[product][column]
        phrase, short = rng.choice(wordings), "yes" if own == value else "no"
        words = {"use": phrase, "column": column, "value": value, "own": own}
        advice = tuple(self._say(f"rule_{short}", rng, **words) for _ in range(3))
        knowledge = Knowledge(wordings, lessons.rule(phrase, column, value), advice)
        long = f"The {column} must be {value}. Listed {column}: {own}."
        return Question(
            id,
            self._say("use", rng, use=phrase),
            "reasoning",
            short,
            long,
            product,
            knowledge=knowledge,
            lesson=knowledge.lesson,
        )

    def _search(self, id: str, product: str, rng: Random) -> Question:
        wanted = {column: rng.choice(self._values[column]) for column in rng.sample(list(self._values), 2)}
        wanted = dict(itertools.islice(wanted.items(), rng.randint(1, 2)))
        limit = rng.randrange(15, 90, 5) if rng.random() < 0.5 else None
        phrases = [rng.choice(WORDS.wordings["with"]).format(column=c, value=v) for c, v in wanted.items()]
        budget = f" {rng.choice(WORDS.wordings['under']).format(limit=limit)}" if limit else ""
        tests = [f"{quoted(column)} = '{value}'" for column, value in wanted.items()]
        sql = f"SELECT product_id FROM products WHERE {' AND '.join(tests + ([f'price < {limit}'] if limit else []))}"
        found = tuple(
            other
            for other, row in self._rows.items()
            if wanted.items() <= row.items() and (not limit or int(row["price"]) < limit)
        )
        text = self._say("search", rng, wanted=" and ".join(phrases) + budget)
        long = f"Try {found[0]}." if found else "Nothing fits."
        return Question(id, text, "search", found, long, product, sql, knowledge=Knowledge())


def popular(items: Sequence[T], rng: Random) -> T:
    """The first items are asked about most, as in a real shop."""
    return rng.choices(items, [1 / (rank + 1) for rank in range(len(items))])[0]

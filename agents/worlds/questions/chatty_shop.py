"""A generated shop that reads like a real one: long listings, roundabout questions, and answers in whole sentences.

Some of its questions have a likely answer, and some can only be passed on, so when to ask is a matter of degree.
"""

import operator
import string
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from statistics import fmean

from agents.files import ASSETS
from agents.knowledge.products import ProductTable, quoted
from agents.validation import parse
from agents.worlds.questions import lessons
from agents.worlds.questions.plain_shop import Category, popular
from agents.worlds.questions.stream import Knowledge, Question

_PRODUCTS = 14
_LIKELY = 0.88
_TOPICS = 10
_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_Row = dict[str, str]


@dataclass(frozen=True)
class Measure:
    column: str
    unit: str
    values: tuple[int, ...]
    least: str
    most: str

    @property
    def words(self) -> dict[str, str]:
        return {"name": self.column.replace("_", " "), "unit": self.unit, "least": self.least, "most": self.most}


@dataclass(frozen=True)
class WordLists:
    adjectives: tuple[str, ...]
    endings: tuple[str, ...]
    makers: tuple[str, ...]
    likely: dict[str, tuple[str, ...]]
    unsure: dict[str, tuple[str, ...]]
    asking: dict[str, tuple[str, ...]]
    wordings: dict[str, tuple[str, ...]]
    measures: tuple[Measure, ...]


@dataclass(frozen=True)
class _Wish:
    """One condition of a search."""

    sql: str
    holds: Callable[[_Row], bool]
    words: str
    remark: str = ""
    """The same as a sentence of its own, if it can be one."""


WORDS = parse(WordLists, tomllib.loads((ASSETS / "support-chatty.toml").read_text(encoding="utf-8")))


class ChattyShop:
    def __init__(self, name: str, category: Category) -> None:
        rng = Random(f"shop/{name}")
        self._name, self._noun = name, category.noun
        self._nouns = name.rpartition("/")[2].partition("-")[0]
        measures = [each for each in WORDS.measures if each.column.replace("_", " ") not in category.columns]
        self._measures = rng.sample(measures, rng.randint(1, 2))
        self._values = {
            rng.choice((column.replace(" ", "_"), column.title())): values
            for column, values in rng.sample(sorted(category.columns.items()), 2)
        }
        self._brands = rng.sample(WORDS.makers, 5)
        self._listed = {_heading(feature): feature for feature in rng.sample(category.features, 2)}
        self._rows = {_asin(rng): self._listing(rng) for _ in range(_PRODUCTS)}
        choices = self._values | {"brand": tuple(self._brands)} | dict.fromkeys(self._listed, ("yes", "no"))
        self.table = ProductTable(self._nouns, self._rows, choices)
        self._likely, self._unsure = (
            rng.sample([(verb, topic) for verb, topics in table.items() for topic in topics], _TOPICS)
            for table in (WORDS.likely, WORDS.unsure)
        )
        columns = rng.choices(list(self._values), k=len(category.uses))
        self._rules = [
            (use, column, rng.choice(self._values[column])) for use, column in zip(category.uses, columns, strict=True)
        ]

    def _listing(self, rng: Random) -> _Row:
        brand, model = rng.choice(self._brands), f"{rng.choice(string.ascii_uppercase)}{rng.randint(2, 990)}"
        title = f"{brand} {model} {rng.choice(WORDS.adjectives)} {self._noun.title()}{rng.choice(WORDS.endings)}"
        return (
            {"title": title, "price": f"{rng.randint(6, 120)}.{rng.choice((99, 95, 49, 12))}", "brand": brand}
            | {measure.column: str(rng.choice(measure.values)) for measure in self._measures}
            | {column: rng.choice(values) for column, values in self._values.items()}
            | {heading: rng.choice(("yes", "no")) for heading in self._listed}
        )

    def question(self, id: str, rng: Random) -> Question:
        writers = (self._in_row, self._usual, self._unknown, self._open, self._reasoning, self._search)
        return rng.choices(writers, (7, 20, 22, 11, 10, 30))[0](id, popular(list(self._rows), rng), rng)

    def _say(self, wording: str, rng: Random, *values: object, **words: str) -> str:
        return rng.choice(WORDS.wordings[wording]).format(*values, noun=self._noun, **words)

    def _about(self, template: str, product: str, rng: Random, **words: str) -> str:
        row, noun = self._rows[product], self._noun
        model = row["title"].removeprefix(row["brand"]).split()[0]
        names = (f"this {noun}", f"the {noun}", "this product", f"the {row['brand']} {model}", f"the {model} {noun}")
        text = template.format(it=rng.choice(names), noun=noun, nouns=self._nouns, **words)
        return text[0].upper() + text[1:]

    def _whether(self, verb: str, topic: str, product: str, rng: Random) -> str:
        words = rng.choice(topic.split("/")) + self._say("tail", rng)
        return self._about(rng.choice(WORDS.asking[verb]), product, rng, topic=words)

    def _in_row(self, id: str, product: str, rng: Random) -> Question:
        heading, feature = rng.choice(list(self._listed.items()))
        phrase, short = rng.choice(feature.split("/")), self._rows[product][heading]
        text = self._whether("has" if phrase.startswith(("a ", "an ")) else "is", phrase, product, rng)
        return Question(id, text, "fact", short, f"Listed {heading}: {short}.", product, knowledge=Knowledge())

    def _usual(self, id: str, product: str, rng: Random) -> Question:
        return self._unlisted(id, product, rng, *popular(self._likely, rng), _LIKELY)

    def _unknown(self, id: str, product: str, rng: Random) -> Question:
        return self._unlisted(id, product, rng, *popular(self._unsure, rng), 0.5)

    def _unlisted(self, id: str, product: str, rng: Random, verb: str, topic: str, chance: float) -> Question:
        short = "yes" if Random(f"{self._name}/{product}/{topic}").random() < chance else "no"
        likely = "yes" if chance == _LIKELY else None
        knowledge = Knowledge(tuple(topic.split("/")), None, (self._say(short, rng),), likely)
        text = self._whether(verb, topic, product, rng)
        return Question(id, text, "fact", short, f"I was told {short}.", product, knowledge=knowledge)

    def _open(self, id: str, product: str, rng: Random) -> Question:
        template, *answers = rng.choice(WORDS.wordings["open"]).split("/")
        short = Random(f"{self._name}/{product}/{template}").choice(answers)
        knowledge = Knowledge((template,), None, (self._say("explained", rng, short=short),), hard=True)
        return Question(id, self._about(template, product, rng), "fact", short, "", product, knowledge=knowledge)

    def _reasoning(self, id: str, product: str, rng: Random) -> Question:
        use, column, value = rng.choice(self._rules)
        wordings, own = tuple(use.split("/")), self._rows[product][column]
        phrase, short = rng.choice(wordings), "yes" if own == value else "no"
        advice = self._say(f"rule_{short}", rng, use=phrase, column=column, value=value, own=own)
        knowledge = Knowledge(wordings, lessons.rule(phrase, column, value), (advice,))
        text = self._about(rng.choice(WORDS.wordings["use"]), product, rng, use=phrase)
        long = f"The {column} must be {value}. Listed {column}: {own}."
        return Question(id, text, "reasoning", short, long, product, knowledge=knowledge)

    def _search(self, id: str, product: str, rng: Random) -> Question:
        makers = [self._brand_wish, self._value_wish, self._price_wish, self._measure_wish]
        wishes = [make(rng) for make in rng.sample(makers, rng.choice((1, 2, 2)))]
        wishes.sort(key=lambda wish: not wish.remark)
        spoken = [wish.words for wish in wishes if not wish.remark] or ["that does the job"]
        text = (wishes[0].remark or self._say("hello", rng)) + self._say(
            "want", rng, wanted=self._say("joint", rng).join(spoken)
        )
        found = [id for id, row in self._rows.items() if all(wish.holds(row) for wish in wishes)]
        sql = f"SELECT product_id FROM products WHERE {' AND '.join(wish.sql for wish in wishes)}"
        if rng.random() < 0.5:
            column, direction, words = self._order(rng)
            amounts = {id: float(self._rows[id][column]) for id in found}
            best = (min if direction == "ASC" else max)(amounts.values(), default=None)
            found, text = [id for id in found if amounts[id] == best], text + words
            sql += f" ORDER BY {column} {direction}"
        else:
            text += self._say("bye", rng)
        text = ". ".join(part[0].upper() + part[1:] for part in text.split(". "))
        long, knowledge = "Try this." if found else "Nothing fits.", Knowledge(hard="AVG" in sql, loose=True)
        return Question(id, text, "search", tuple(found), long, product, f"{sql} LIMIT 1", knowledge=knowledge)

    def _order(self, rng: Random) -> tuple[str, str, str]:
        if rng.random() < 0.65:
            direction = "ASC" if rng.random() < 0.9 else "DESC"
            return "price", direction, self._say(f"price {direction}", rng)
        measure, direction = rng.choice(self._measures), "DESC" if rng.random() < 0.7 else "ASC"
        return measure.column, direction, self._say(direction, rng, **measure.words)

    def _brand_wish(self, rng: Random) -> _Wish:
        form, brands = rng.choice(("", "_not", "_in")), rng.sample(self._brands, 2)
        remark = self._say(f"brand{form}_first", rng, *brands) if rng.random() < 0.4 else ""
        return _Wish(*_among("brand", form, brands), self._say(f"brand{form}", rng, *brands), remark)

    def _value_wish(self, rng: Random) -> _Wish:
        column, form = rng.choice(list(self._values)), rng.choice(("", "", "", "_not", "_in"))
        values = rng.sample(self._values[column], 2)
        words = self._say(f"value{form}", rng, *values, column=column.replace("_", " ").lower())
        return _Wish(*_among(column, form, values), words)

    def _price_wish(self, rng: Random) -> _Wish:
        sign, limit = rng.choice(("<", "<", "<=", "<=", ">")), rng.randrange(20, 110, 5)
        words = self._say(f"price {sign}", rng, limit)
        return _Wish(f"price {sign} {limit}", lambda row: _COMPARE[sign](float(row["price"]), limit), words)

    def _measure_wish(self, rng: Random) -> _Wish:
        measure = rng.choice(self._measures)
        column, sign, limit = measure.column, rng.choice((">", ">", ">=", ">=", "<", "<=")), rng.choice(measure.values)
        if rng.random() < 0.15:
            mean = fmean(int(row[column]) for row in self._rows.values())
            sql, words = f"{column} > (SELECT AVG({column}) FROM products)", self._say("average", rng, **measure.words)
            return _Wish(sql, lambda row: int(row[column]) > mean, words)
        words = self._say(sign, rng, limit, **measure.words)
        return _Wish(f"{column} {sign} {limit}", lambda row: _COMPARE[sign](int(row[column]), limit), words)


def _among(column: str, form: str, values: list[str]) -> tuple[str, Callable[[_Row], bool]]:
    if form == "_in":
        return f"{quoted(column)} IN ('{values[0]}', '{values[1]}')", lambda row: row[column] in values
    sign = "!=" if form else "="
    return f"{quoted(column)} {sign} '{values[0]}'", lambda row: (row[column] == values[0]) != bool(form)


def _heading(feature: str) -> str:
    return feature.partition("/")[0].removeprefix("a ").removeprefix("an ").title()


def _asin(rng: Random) -> str:
    return "B00" + "".join(rng.choices(string.ascii_uppercase + string.digits, k=7))

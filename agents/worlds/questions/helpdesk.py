"""The `helpdesk` task source: small businesses whose customers ask the same things in many words, and near misses."""

import functools
import itertools
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import TypeVar

from agents.errors import UserError, unknown
from agents.files import ASSETS
from agents.knowledge.documents import Documents, Passage
from agents.knowledge.products import ProductTable, rows_of
from agents.validation import parse
from agents.worlds.filters import whole_number
from agents.worlds.questions.answers import own_verdict
from agents.worlds.questions.source import QuestionSource
from agents.worlds.questions.stream import Question, Stream

T = TypeVar("T")
_SPLITS = ("train", "valid", "test")
_PRODUCTS = 6
_OPENERS = ("", "", "", "", "", "", "hi, ", "hello! ", "quick one: ", "sorry to bother you, ", "hey ")


@dataclass(frozen=True)
class Matter:
    """Wordings are separated by "/". With `about`, it stands for one matter for each of those, in place of {x}."""

    heading: str
    questions: str
    answers: str
    """One is drawn for each matter. {n} is a number."""
    about: str = ""


@dataclass(frozen=True)
class Column:
    names: str
    values: str
    questions: str = ""
    """For its value."""
    checks: str = ""
    """Whether it has the value {v}, or else whether it is yes."""
    wishes: str = ""
    """A search for the value {v}, or for yes."""


@dataclass(frozen=True)
class Rule:
    """Something that holds for every product of a material."""

    material: str
    questions: str
    advice: str
    lesson: str


@dataclass(frozen=True)
class WordLists:
    goods: str
    unknowable: str
    wanting: str
    matters: tuple[Matter, ...]
    columns: tuple[Column, ...]
    rules: tuple[Rule, ...]


@functools.cache
def _words() -> WordLists:
    return parse(WordLists, tomllib.loads((ASSETS / "helpdesk.toml").read_text(encoding="utf-8")))


def _each(wordings: str) -> list[str]:
    return [part.strip() for part in wordings.split("/") if part.strip()]


def _some(items: list[T], most: int, rng: Random) -> list[T]:
    return rng.sample(items, min(most, len(items)))


class _Business:
    def __init__(self, name: str, split: str) -> None:
        self._rng, words = (rng := Random(f"helpdesk/{name}")), _words()
        # Each split has matters of its own: a tenth each for `valid` and `test`.
        own = [
            each
            for number, each in enumerate(words.matters)
            if {0: "test", 5: "valid"}.get(number % 10, "train") == split
        ]
        self._matters = [
            (matter.heading, [each.format(x=thing) for each in _each(matter.questions)], self._answer(matter, thing))
            for matter in _some(own, rng.randint(3, 9), rng)
            for thing in _some(_each(matter.about) or [""], rng.randint(2, 4), rng)
        ]
        self._columns = {
            rng.choice(_each(each.names)): each for each in rng.sample(words.columns[1:], rng.randint(3, 6))
        }
        self._columns = {"price": words.columns[0]} | self._columns
        self._rules = rng.sample(words.rules, 3)
        self._rows = {self._id(): self._row(title) for title in rng.sample(_each(words.goods), _PRODUCTS)}
        self.table = ProductTable("products", self._rows) if rng.random() < 0.55 else None
        self.documents = Documents(self._passages()) if rng.random() < 0.45 else None

    def _answer(self, matter: Matter, thing: str) -> str:
        text = self._rng.choice(_each(matter.answers)).format(x=thing, n=self._rng.randint(2, 12))
        return text[0].upper() + text[1:]

    def _id(self) -> str:
        return f"{self._rng.choice('ACEHLNRVW')}{self._rng.choice(('', '-', 'X'))}{self._rng.randint(1, 999)}"

    def _row(self, title: str) -> dict[str, str]:
        row = {name: self._rng.choice(_each(column.values)) for name, column in self._columns.items()}
        return {"title": title} | row | {"material": self._rng.choice(self._rules).material}

    def _passages(self) -> list[Passage]:
        """Return the business's document: an FAQ, or a page with a paragraph under each heading."""
        rng = self._rng
        covered = rng.sample(self._matters, (len(self._matters) + 1) // 2)
        if rng.random() < 0.4:
            return [Passage("faq", questions[0], answer) for _, questions, answer in covered]
        paragraphs: dict[str, list[str]] = {}
        for heading, _, answer in covered:
            paragraphs.setdefault(heading, []).append(_statement(answer))
        return [Passage("page", heading, " ".join(sentences)) for heading, sentences in paragraphs.items()]

    def question(self, id: str) -> Question:
        rng = self._rng
        writers = (self._on_a_matter, self._unknowable, self._on_a_cell, self._on_a_rule, self._search)
        return rng.choices(writers, (45, 4, 28, 12, 11) if self.table else (94, 6, 0, 0, 0))[0](id)

    def _typed(self, text: str) -> str:
        """Return text as people type it: often in lower case, with no question mark, or with a slip."""
        rng = self._rng
        if rng.random() < 0.15 and len(words := text.split()) > 3 and len(words[at := rng.randrange(len(words))]) > 5:
            gone = rng.randrange(2, len(words[at]) - 1)
            text = " ".join([*words[:at], words[at][:gone] + words[at][gone + 1 :], *words[at + 1 :]])
        if rng.random() < 0.5:
            return rng.choice(_OPENERS) + text.lower().replace("'", "").rstrip("?.") + rng.choice(("", "", "?", "??"))
        return text[0].upper() + text[1:]

    def _on_a_matter(self, id: str) -> Question:
        _, questions, answer = self._rng.choice(self._matters)
        product = self._rng.choice(list(self._rows)) if self.table and self._rng.random() < 0.1 else None
        short, text = own_verdict(answer) or answer, self._typed(self._rng.choice(questions))
        return Question(id, text, "faq", short, "" if short == answer else answer, product, lesson=_statement(answer))

    def _unknowable(self, id: str) -> Question:
        text, answer = self._rng.choice(_each(_words().unknowable)).split(" = ")
        if own_verdict(answer) or self._rng.random() < 0.4:
            return Question(id, text, "other", answer)
        others = [each.split(" = ")[1] for each in self._rng.sample(_each(_words().unknowable), 3)]
        choices = self._rng.sample([answer, *others], 4)
        return Question(id, text, "other", self._rng.choice("ABCD"), choices=tuple(choices))

    def _about(self, wording: str, product: str, **words: str) -> tuple[str, str | None]:
        """Return a question and its product. Some customers name the product only in their words."""
        if "{it}" in wording and self._rng.random() < 0.25:
            return wording.format(it=f"the {self._rows[product]['title'].lower()}", **words), None
        return self._typed(wording.format(it=self._rng.choice(("it", "this", "this one")), **words)), product

    def _on_a_cell(self, id: str) -> Question:
        """Return a question about a product's row. One in five is about a column that this table lacks."""
        rng, product = self._rng, self._rng.choice(list(self._rows))
        name, column = rng.choice(list(self._columns.items()))
        if rng.random() < 0.2:
            column = rng.choice([each for each in _words().columns if each not in self._columns.values()])
            name = f"no {column.names}"
        value, other = (
            self._rows[product].get(name) or rng.choice(_each(column.values)),
            rng.choice(_each(column.values)),
        )
        if column.questions and (not column.checks or rng.random() < 0.6):
            text, about = self._about(rng.choice(_each(column.questions)), product)
            return Question(id, text, "fact", value, "", about, column=name)
        other = rng.choice((other, value))
        text, about = self._about(rng.choice(_each(column.checks)), product, v=other)
        short = value if value in ("yes", "no") else "yes" if other == value else "no"
        return Question(id, text, "fact", short, "", about, column=name)

    def _on_a_rule(self, id: str) -> Question:
        rng, product = self._rng, self._rng.choice(list(self._rows))
        rules = [each for each in self._rules if each.material == self._rows[product]["material"]]
        if rng.random() < 0.3:  # What is known of one material says nothing of another.
            rule, advice, lesson = rng.choice([each for each in self._rules if each not in rules] or rules), "", None
        else:
            rule = rng.choice(rules)
        if rule in rules:
            advice, lesson = rule.advice, rule.lesson
        else:
            advice = rng.choice(("Yes, this one can take that.", "No, not this model."))
        text, about = self._about(rng.choice(_each(rule.questions)), product)
        return Question(id, text, "reasoning", own_verdict(advice), advice, about, lesson=lesson, column="no column")

    def _search(self, id: str) -> Question:
        rng, tests, wishes = self._rng, [], []
        possible = [(name, column) for name, column in self._columns.items() if column.wishes]
        for name, column in _some(possible, rng.randint(1, 2), rng):
            if name == "price":
                tests.append(f"price < {(value := str(rng.randrange(15, 120, 5)))}")
            else:
                value = (
                    "yes" if column.values.startswith("yes") else rng.choice([row[name] for row in self._rows.values()])
                )
                tests.append(f"{name if name.isidentifier() else f'`{name}`'} = '{value}'")
            wishes.append(rng.choice(_each(column.wishes)).format(v=value))
        noun = ""
        if rng.random() < 0.4:
            noun = rng.choice([row["title"].split()[-1].lower() for row in self._rows.values()])
            tests.insert(0, f"title LIKE '%{noun}%'")
        text = rng.choice(_each(_words().wanting)).format(
            what=f"a {noun}" if noun else "something", wish=", ".join(wishes)
        )
        sql = f"SELECT product_id FROM products WHERE {' AND '.join(tests)}"
        assert self.table
        found = self.table.ids_in(rows_of(self.table.search(sql)))
        return Question(id, self._typed(text), "search", tuple(found), sql=sql)


def _statement(answer: str) -> str:
    text = re.sub(r"^(Yes|No)[,.] ", "", answer)
    return text[0].upper() + text[1:]


@functools.lru_cache(maxsize=24)
def _stream(name: str, length: int) -> Stream:
    if not (found := re.fullmatch(rf"({'|'.join(_SPLITS)})/business-\d+", name)):
        raise UserError(f"A helpdesk stream is named like test/business-0, not {name!r}.")
    business = _Business(name, found[1])
    questions = [business.question(str(number + 1)) for number in range(length)]
    return Stream("helpdesk", name, questions, business.table, documents=business.documents, answers_need_a_source=True)


class HelpdeskStreams(QuestionSource):
    default_streams = 8

    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        super().__init__(where, ("length",))
        if data is not None:
            raise UserError("The helpdesk world is generated and takes no data. For your own questions, use `own`.")
        self._length = whole_number(where, "length", 30, 10_000)

    def stream_names(self, split: str, seed: int = 0) -> Iterator[str]:
        if split not in _SPLITS:
            raise unknown("split", split, _SPLITS)
        return (f"{split}/business-{number}" for number in itertools.count(seed * 1_000_000))

    def stream(self, name: str) -> Stream:
        return _stream(name, self._length)

    def size(self, split: str) -> None:
        return None

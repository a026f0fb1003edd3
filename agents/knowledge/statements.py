"""Puts the cells of a product's row as sentences, for the customer and for the models that check them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from agents.amounts import read_amount
from agents.knowledge.columns import in_stock, label, yes_or_no
from agents.knowledge.products import ProductTable
from agents.words import content_words

Variant = Mapping[str, str]
_ADJECTIVE = re.compile(r"[\w -]*(?:[ai]ble|proof|safe|free|resistant|friendly|less)|\w+ed|vegan|organic")
_SIZES = {"xs": "extra small", "s": "small", "m": "medium", "l": "large", "xl": "extra large"}
_USUAL_QUESTIONS = {
    "brand": ("Who makes it?",),
    "material": ("What is it made of?",),
    "weight": ("How heavy is it?",),
    "capacity": ("How much does it hold?",),
}
"""The embedder does not find these near their column's name."""
_LONGEST_VALUE = 12
"""In words. A longer cell is prose, and is quoted a sentence at a time."""
_MOST_SENTENCES = 20


@dataclass(frozen=True)
class Statement:
    column: str
    value: str
    text: str
    """The sentence for the customer."""
    premise: str
    """The same fact about "it", for a model."""
    topics: tuple[str, ...]
    """Short texts that a question about this cell would resemble."""
    opposite: str = ""
    """The denial of the premise, for a cell that says yes or no."""
    decides: bool = True
    """Whether a model may draw a yes or a no from it. It may not from an amount, or from variants that differ."""


def option_names(value: str) -> list[str]:
    """Return the ways of naming an option's value, such as "M" and "medium"."""
    return [name for name in (value.lower(), _SIZES.get(value.lower(), "")) if name]


class Listing:
    """One product, narrowed to the variants that a question names."""

    def __init__(self, table: ProductTable, product: str, question: str) -> None:
        self.title = table.rows[product].get("title", product)
        self._table, self._all = table, table.variants_of(product)
        options = [column for column in table.rows[product] if column in table.options]
        self._options = options if len(self._all) > 1 else []
        self.named = {column: values for column in self._options if (values := self._named_values(column, question))}
        """The values that the question names, for each option."""
        fitting = [row for row in self._all if all(row.get(name) in values for name, values in self.named.items())]
        self._exists = bool(fitting)
        self._variants = fitting or self._all

    def _named_values(self, column: str, question: str) -> set[str]:
        """A value outranks one that is a part of it, as "extra large" does "large"."""
        words = set(re.findall(r"\w+", re.sub(r"['’]\w+", "", question.lower())))
        values = {row[column] for row in self._all if column in row}
        names = [(value, set(re.findall(r"\w+", name))) for value in values for name in option_names(value)]
        found = [(value, name) for value, name in names if name and name <= words]
        return {value for value, name in found if not any(name < other for _, other in found)}

    def statements(self) -> list[Statement]:
        found = [self._price(), self._stock()]
        for column in self._table.meanings.attributes:
            if column in self._options:
                found.append(self._option(column))
            elif len(self._variants[0].get(column, "").split()) > _LONGEST_VALUE:
                found += self._prose(column)
            else:
                found.append(self._attribute(column))
        return [statement for statement in found if statement]

    def _by_variant(self, phrases: Sequence[str]) -> str:
        """Join a phrase for each variant, as in "12.00 (Half) and 21.00 (Full)". An empty phrase is left out."""
        if not self._options or (len(set(phrases)) == 1 and not self.named):
            return _listed([phrase for phrase in dict.fromkeys(phrases) if phrase])
        names: dict[str, list[str]] = {}
        for row, phrase in zip(self._variants, phrases, strict=True):
            if phrase:
                names.setdefault(phrase, []).append(" / ".join(row[name] for name in self._options if name in row))
        return _listed([f"{phrase} ({', '.join(variants)})" for phrase, variants in names.items()])

    def _cells(self, columns: Sequence[str]) -> list[tuple[str, str]]:
        """Return, for each variant, the first of these columns that it has and the value, or two empty strings."""
        return [next(((name, row[name]) for name in columns if name in row), ("", "")) for row in self._variants]

    def _price(self) -> Statement | None:
        meanings = self._table.meanings
        cells = self._cells(meanings.prices)
        if not any(value for _, value in cells):
            return None
        phrases = []
        for (column, value), (_, former) in zip(
            cells, self._cells(meanings.former_prices + meanings.prices[1:]), strict=True
        ):
            now, before = (read_amount(each, self._table.marks.get(column, ".")) for each in (value, former))
            is_reduced = now and before and before.number > now.number
            phrases.append(f"{value}, reduced from {former}" if is_reduced else value)
        prices = self._by_variant(phrases)
        topics = ("price", "How much is it?", "What does it cost?", "Is it on sale?")
        text = f"The price of {self.title} is {prices}."
        return Statement(*_joined(cells), text, f"Its price is {prices}.", topics, decides=False)

    def _stock(self) -> Statement | None:
        cells = self._cells(self._table.meanings.stocks)
        if not any(value for _, value in cells):
            return None
        states = {in_stock(*cell) for cell in cells}
        text = f"{self.title} is {self._by_variant([_stock_phrase(*cell) for cell in cells])}."
        topics = ("Is it in stock?", "Is it sold out?", "Is it available?", "Do you have it?", "How many are left?")
        premise, opposite = "It is in stock and available now.", "It is out of stock and not available now."
        if states == {False}:
            premise, opposite = opposite, premise
        decides = self._exists and states in ({True}, {False})
        return Statement(*_joined(cells), text, premise, topics, opposite, decides)

    def _option(self, column: str) -> Statement:
        """A customer who asks for a variant is also told its stock, and gets no "yes" for one that is sold out."""
        values = list(dict.fromkeys(row[column] for row in self._all if column in row))
        name, spelt = label(column), _listed([_SIZES.get(value.lower(), value) for value in values])
        text, decides = f"{self.title} comes in {name} {_listed(values)}.", self._exists
        if self.named and (stock := self._stock()):
            text += f" {stock.text}"
            decides &= all(in_stock(*cell) for cell in self._cells(self._table.meanings.stocks))
        topics = (name, f"What {name} does it come in?", f"Does it come in {spelt}?")
        return Statement(column, " / ".join(values), text, f"It comes in {name} {spelt}.", topics, decides=decides)

    def _attribute(self, column: str) -> Statement | None:
        cells = self._cells([column])
        _, value = _joined(cells)
        if not value:
            return None
        name, values = label(column), value
        if len({row.get(column) for row in self._all}) > 1:
            values = self._by_variant([each for _, each in cells])
        if unit := re.search(r"\((\w{1,3})\)", column):
            name += f" in {unit[1]}"
        if (holds := yes_or_no(value)) is None:
            text, topics = (
                f"The {name} of {self.title} is {values}.",
                (name, f"What is its {name}?", f"{name}: {value}", *_USUAL_QUESTIONS.get(name.split()[0], ())),
            )
            decides = not any(character.isdigit() for character in value) and len(set(cells)) == 1
            return Statement(column, value, text, f"Its {name} is {value}.", topics, decides=decides)
        true, false = (f"is {name}", f"is not {name}") if holds else (f"is not {name}", f"is {name}")
        text = f"{self.title} is listed with {name}: {values}."
        if _ADJECTIVE.fullmatch(name) and values == value:
            text = f"{self.title} {true}."
        return Statement(column, value, text, f"It {true}.", (name, f"Is it {name}?"), f"It {false}.")

    def _prose(self, column: str) -> Iterator[Statement]:
        value = self._variants[0][column]
        for sentence in re.split(r"(?<=[.!?]) (?=[A-Z])", value)[:_MOST_SENTENCES]:
            if content_words(sentence):
                yield Statement(column, sentence, f"{self.title}: {sentence}", sentence, (sentence,), decides=False)


def _stock_phrase(column: str, value: str) -> str:
    state = in_stock(column, value)
    if state is None:
        return value and f"listed as {value}"
    if state and value.isdecimal() and label(column) != "in stock":
        return f"in stock, with {value} left"
    return "in stock" if state else "out of stock"


def _joined(cells: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """Return the column and the distinct values of some variants' cells."""
    column = next((name for name, _ in cells if name), "")
    return column, " / ".join(dict.fromkeys(value for _, value in cells if value))


def _listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)

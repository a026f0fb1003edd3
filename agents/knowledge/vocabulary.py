"""Indexes what a search can ask of a product table: its values, the words of its titles, and its amounts."""

import re
import weakref
from collections.abc import Iterable, Sequence

import regex

from agents.amounts import read_amount
from agents.knowledge.columns import in_stock, label, yes_or_no
from agents.knowledge.conditions import Target, value_test
from agents.knowledge.numeric_sql import AmountColumn
from agents.knowledge.products import ProductTable, quoted
from agents.knowledge.statements import option_names
from agents.words import content_words

Cells = dict[str, set[str]]
"""Some values of each of some columns."""
LONGEST_PHRASE = 6
_MOST_PARAPHRASED = 20
"""A column with more values than this holds names, which have no synonyms."""
_TOKEN = regex.compile(r"\d+(?:[.,]\d+)*|'(?:m|ve|d|ll|re)\b|[\p{L}\p{M}]+|[\p{Sc}.,;?!%\"]")
_indexed: "weakref.WeakKeyDictionary[ProductTable, Vocabulary]" = weakref.WeakKeyDictionary()


def tokens(text: str) -> list[str]:
    """Return a text's words, numbers and punctuation in lower case, with "not" for each "n't"."""
    text = text.lower().replace("’", "'").replace("&", " and ").replace("<", " under ").replace(">", " over ")
    text = re.sub(r"n't\b|(?:(?<=\b(?:do|ca|is|ai|wo))|(?<=\bdoes)|(?<=\bare))nt\b", " not", text)
    return list(_TOKEN.findall(text.replace("'s", "s").replace("cannot", "can not")))


def stems(words: Sequence[str]) -> list[str]:
    import Stemmer

    singular = [word[:-1] if len(word) > 3 and word.endswith("as") else word for word in words]  # It keeps "bras".
    return list(Stemmer.Stemmer("english", 0).stemWords(singular))


def key(text: str) -> str:
    """Return what "T-Shirts" and "tshirt" have in common."""
    return key_of(tokens(text))


def key_of(words: Iterable[str]) -> str:
    return stems(["".join(word for word in words if word[0].isalnum() and word != "and")])[0]


def vocabulary_of(table: ProductTable) -> "Vocabulary":
    if table not in _indexed:
        _indexed[table] = Vocabulary(table)
    return _indexed[table]


class Vocabulary:
    def __init__(self, table: ProductTable) -> None:
        meanings = table.meanings
        self.values = {name: [*values, *table.choices.get(name, ())] for name, values in meanings.values.items()}
        self.category = set() if table.name == "products" else set(stems(tokens(table.name)))
        """The stems of what every product is, in a table of one category."""
        self.amounts: list[tuple[Target, AmountColumn]] = []
        self.price: Target | None = None
        self.states: dict[str, Target] = {}
        """Stock, sales and the columns that say yes or no, by the key of a phrase for them."""
        self.whole: dict[str, Cells] = {}
        """The cells that are, or list, a phrase, by its key."""
        self.partial: dict[str, Cells] = {}
        """The cells that have a word among others, by its key."""
        self.kinds: dict[str, set[str]] = {}
        """The titles that have a head noun, by its key."""
        self.paraphrased: list[tuple[str, Target]] = []
        """The values that a customer may put in other words."""
        self.spellings: set[str] = set()
        self.labels = {stem for column in self.values for stem in stems(tokens(label(column)))}
        """The stems of the columns' names."""

        self._add_price(table)
        self._add_stock(meanings.stocks)
        for column in meanings.attributes:
            if meanings.is_yes_or_no(column):
                self._add_yes_or_no(column)
            elif not self._add_amounts(table, column):
                self._add_values(column)
        if not self.category:
            self._add_titles(table)

    def target(self, cells: Cells, word: str, column: str) -> Target:
        """Return the test for some cells. Targets of one `column` are alternatives, unless it is empty."""
        sql = " OR ".join(value_test(name, values, self.values[name], word) for name, values in cells.items())
        return Target(column, sql, word if "title" in cells else f"{label(next(iter(cells)))} {word}", cells)

    def _add_price(self, table: ProductTable) -> None:
        prices = table.meanings.prices
        values = [value for column in prices for value in self.values[column]]
        if not values:
            return
        sql = f"coalesce({', '.join(map(quoted, prices))})" if prices[1:] else quoted(prices[0])
        self.price = Target(prices[-1], sql, "price")
        self.amounts.append((self.price, AmountColumn("price", values, table.marks.get(prices[-1], "."))))
        for former in [column for column in (*table.meanings.former_prices, *prices[1:]) if column != prices[0]][:1]:
            on_sale = Target(former, f"coalesce({sql} < {quoted(former)}, 0)", "on sale", {former: ()})
            self.states |= {key(phrase): on_sale for phrase in ("sale", "on offer", "reduced", "discounted")}

    def _add_stock(self, columns: Sequence[str]) -> None:
        for column in columns[:1]:
            values = set(self.values[column])
            for state, phrases in ((True, ("in stock", "available")), (False, ("out of stock", "sold out"))):
                passing = {value for value in values if in_stock(column, value) is state}
                sql = value_test(column, passing, values, "")
                if len(values) > 2 and all(re.fullmatch(r"-?\d+", value) for value in values):
                    sql = f"{quoted(column)} {'>' if in_stock(column, '1') is state else '<='} 0"
                target = Target(column, sql, phrases[0], {column: passing})
                self.states |= {key(phrase): target for phrase in phrases}

    def _add_yes_or_no(self, column: str) -> None:
        passing = {value for value in self.values[column] if yes_or_no(value)}
        target = Target(column, value_test(column, passing, (), ""), label(column), {column: passing})
        self.states.setdefault(key(label(column)), target)
        self.paraphrased.append((label(column), target))
        self.spellings.update(tokens(label(column)))

    def _add_amounts(self, table: ProductTable, column: str) -> bool:
        """Return whether the column holds amounts that can be compared."""
        amounts = AmountColumn(column, self.values[column], table.marks.get(column, "."))
        try:
            amounts.check_comparable()
        except ValueError:
            return False
        if len(amounts.numbers) < 0.8 * len(set(self.values[column])):
            return False
        self.amounts.append((Target(column, quoted(column), label(column)), amounts))
        return True

    def _add_values(self, column: str) -> None:
        """A cell such as "Clothing > Hats, Sale" lists three phrases."""
        phrases: Cells = {}
        for value in dict.fromkeys(self.values[column]):
            parts = [value, *re.split(r"[,>;|()]| / ", value)] if len(value.split()) <= 2 * LONGEST_PHRASE else []
            for name in (name for part in parts for name in option_names(part.strip())):
                if len(name.split()) <= LONGEST_PHRASE and yes_or_no(name) is None and content_words(name):
                    phrases.setdefault(name, set()).add(value)
        for phrase, values in phrases.items():
            self.whole.setdefault(key(phrase), {}).setdefault(column, set()).update(values)
            self._add_words(phrase, column, values)
            if len(phrases) <= _MOST_PARAPHRASED and not read_amount(phrase):
                self.paraphrased.append((phrase, self.target({column: values}, phrase, column)))

    def _add_titles(self, table: ProductTable) -> None:
        for id, row in table.rows.items():
            if title := row.get("title"):
                self._add_words(title, "title", {title})
                self.kinds.setdefault(key(table.titles.heads[id]), set()).add(title)

    def _add_words(self, text: str, column: str, values: set[str]) -> None:
        words = [word for word in tokens(text) if word.isalpha() and len(word) > 2]
        self.spellings.update(words, [f"{word}s" for word in words if not word.endswith("s")])
        joined = [word.replace("-", "") for word in text.lower().split() if "-" in word]
        for stem in stems(words + joined):
            self.partial.setdefault(stem, {}).setdefault(column, set()).update(values)

"""Tells what a product table's columns mean: which is today's price, which is the stock, and which say yes or no."""

import re
from collections.abc import Mapping, Sequence

from agents.amounts import read_amount

PRICE = re.compile("price|cost|preis|prix|precio|prezzo|preço|prijs|pris|cena", re.IGNORECASE)
_SALE_PRICE = re.compile(r"(sale|offer|special|discount(ed)?|reduced|promo|current) price|price now|now")
_FORMER_PRICE = re.compile(r"(compare.at|was|old|original|previous|list) price|was|rrp|msrp")
_OTHER_PRICE = re.compile(r"ship|deliver|postage|per |range")
_TRADE_SECRET = re.compile(r"(unit |our )?cost( price| per item)?|(wholesale|trade|purchase|buy) (price|cost)|margin")
_STOCK = re.compile(
    r"((units|qty|quantity) )?(in ?stock|stock(ed)?|inventory|availab(le|ility)|on hand|sold out|out of stock)"
    r"( (qty|quantity|level|count|status|now|left))?|qty|quantity"
)
_IN_STOCK = re.compile(r"in ?stock|available|low( stock)?|limited( stock)?")
_OUT_OF_STOCK = re.compile(r"out( ?of ?stock)?|sold( out)?|unavailable|not (available|in stock)|discontinued|none")
_IDENTIFIER = re.compile(r"sku|id|asin|handle|barcode|ean|upc|url|image.*")
_VERDICTS = dict.fromkeys(("yes", "y", "true", "✓", "✔"), True) | dict.fromkeys(("no", "n", "false", "✗"), False)


def label(column: str) -> str:
    """Return a column's name as words in a sentence: "price" for "Variant Price"."""
    words = re.sub(r"\(.*\)|\?|^variant[ _]", "", column.lower()).replace("_", " ").split()
    name = " ".join(words) or column
    return {"grams": "weight in grams", "weight value": "weight in grams", "vendor": "brand"}.get(name, name)


def yes_or_no(value: str) -> bool | None:
    """Return what a cell such as "Yes" or "FALSE" says, or None for any other cell."""
    return _VERDICTS.get(value.lower())


def in_stock(column: str, value: str) -> bool | None:
    """Read a quantity, a yes or no, or a status. Return None for a status such as "due in March"."""
    status = re.sub("[_-]", " ", value.lower())
    if _IN_STOCK.fullmatch(status):
        return True
    if _OUT_OF_STOCK.fullmatch(status):
        return False
    amount = read_amount(value.removesuffix("+"))
    holds = amount.number > 0 if amount and not amount.unit else yes_or_no(value)
    if holds is not None and _OUT_OF_STOCK.fullmatch(label(column)):
        return not holds
    return holds


class Columns:
    def __init__(self, rows: Sequence[Mapping[str, str]]) -> None:
        """`rows` has every variant of every product."""
        self.values: dict[str, dict[str, None]] = {}
        """Each column's distinct values, in order."""
        for row in rows:
            for column, value in row.items():
                self.values.setdefault(column, {})[value] = None
        labels = {column: label(column) for column in self.values if column != "title"}
        sale = [column for column, name in labels.items() if _SALE_PRICE.fullmatch(name)]
        self.former_prices = [column for column, name in labels.items() if _FORMER_PRICE.fullmatch(name)]
        usual = [column for column, name in labels.items() if PRICE.search(name) and not _OTHER_PRICE.search(name)]
        usual = [column for column in usual if column not in sale and column not in self.former_prices]
        secret = [column for column, name in labels.items() if _TRADE_SECRET.fullmatch(name)]
        usual = [column for column in usual if column not in secret] or self.former_prices or usual
        self.prices = sale[:1] + usual[:1]
        """A row's price today is in the first of these that it has."""
        self.stocks = [column for column in labels if self._is_stock(column)]
        """Likewise for its stock."""
        taken = {*self.prices, *self.former_prices, *self.stocks, *secret}
        self.attributes = [
            column for column, name in labels.items() if column not in taken and not _IDENTIFIER.fullmatch(name)
        ]
        """The other columns that a customer may ask about."""

    def _is_stock(self, column: str) -> bool:
        if label(column) == "status":
            return any(re.search("stock|sold", value, re.IGNORECASE) for value in self.values[column])
        return bool(_STOCK.fullmatch(label(column)))

    def is_yes_or_no(self, column: str) -> bool:
        return all(yes_or_no(value) is not None for value in self.values[column])

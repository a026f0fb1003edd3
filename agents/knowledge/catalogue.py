"""Reads a user's table of products: their own spreadsheet, or an export from Shopify or WooCommerce."""

import re
from collections.abc import Sequence
from pathlib import Path

from agents.amounts import DecimalMark, decimal_marks, read_amount
from agents.errors import UserError
from agents.knowledge import exports
from agents.knowledge.columns import PRICE
from agents.knowledge.products import ProductTable
from agents.tables import read_table
from agents.tables.rows import Row, plain_name

_IDS = ("product_id", "asin", "sku", "id")
_HANDLES = ("handle", "url_handle")
_TITLES = ("title", "name", "product_name", "product")
_TOTALS = ("total", "totals", "grand total", "sum")
_OPTION = re.compile(r"((?:option|attribute)_?\d+)_name")
_DESCRIPTION = re.compile("html|description|body", re.IGNORECASE)
_BLOCK_TAG = re.compile(r"</?(?:p|br|div|ul|ol|li|h\d|table|tr|td)\b[^<>]*>|\\n", re.IGNORECASE)
_OF_ONE_VARIANT = re.compile("^variant|price|inventory|sku|barcode", re.IGNORECASE)


def read_products(path: Path, foreign: tuple[str, ...] = ()) -> ProductTable:
    """`foreign` names columns that mark a sheet as something else, such as the questions."""
    rows = read_table(path, (*_IDS, *_HANDLES, "product", "product_name"), foreign)
    full = [row for row in rows if len(row.values) > 1]
    key = _key(full or rows)
    numbered = all(re.search(r"\d", row.get(key)) for row in full)
    rows = [row for row in rows if not (full and _is_note(row, key, numbered))]
    variants: dict[str, list[dict[str, str]]] = {}
    firsts: dict[str, Row] = {}
    spellings: dict[str, str] = {}
    shown = []
    for row in rows:
        id = row.need(key)
        first = firsts.setdefault(id, row)
        values = {spellings.setdefault(name.lower(), name): value for name, value in _shown(row, first, key).items()}
        shown.append(Row(row.place, values, row.sheet, row.usual_mark, row.numbers))
        if row is rows[-1] and values.get("title", id) == id and id.lower().rstrip(":") in _TOTALS:
            raise UserError(f"{row.place} looks like a row of totals. Delete it, or give that product a title.")
        if first is row:
            variants[id] = [values]
        elif key in _HANDLES:  # A later row has only what is its own. One with no option or price is just a picture.
            if any(re.search("option|price", name, re.IGNORECASE) for name in row.values):
                shared = {name: each for name, each in variants[id][0].items() if not _OF_ONE_VARIANT.search(name)}
                variants[id].append(shared | values)
        elif first.sheet != row.sheet and all(variants[id][0].get(name, each) == each for name, each in values.items()):
            variants[id][0] |= values
        else:
            hint = " If one sheet is out of date, hide it." * (first.sheet != row.sheet)
            raise UserError(f"{row.place} repeats the product {id!r}, which {first.place} has already.{hint}")
    if exports.is_export(rows):
        variants = exports.for_customers(variants)
    table = ProductTable.of_variants(variants, column_marks(shown))
    table.options = {spellings.get(name.lower(), name) for row in rows for name in _option_names(row)} - {"title"}
    return table


def _option_names(row: Row) -> list[str]:
    return [name for column, name in row.values.items() if _OPTION.fullmatch(plain_name(column))]


def _key(rows: Sequence[Row]) -> str:
    """The column that names a product. Shopify's rows share a handle, and WooCommerce's may lack a SKU."""
    present = [name for name in (*_IDS, *_HANDLES) if any(row.get(name) for row in rows)]
    if any(row.get("option1_name", "variant_price") for row in rows):
        present.sort(key=lambda name: name not in _HANDLES)
    present = present or [name for name in ("product", "product_name") if any(row.get(name) for row in rows)]
    return next((name for name in present if all(row.get(name) for row in rows)), (*present, _IDS[0])[0])


def _is_note(row: Row, key: str, numbered: bool) -> bool:
    """Whether a cell that is alone in its row is a heading or a note. `numbered`: every other id has a digit."""
    if len(row.values) > 1:
        return False
    if not (id := row.get(key)):
        return row.apart or not row.get(*_TITLES)
    if key in _TITLES:
        return row.apart and len(id.split()) > 2
    return " " in id or (numbered and not re.search(r"\d", id))


def _shown(row: Row, first: Row, key: str) -> dict[str, str]:
    """The title, then the attributes. `first` is the product's first row, which names the options of all its rows."""
    values, title = dict(row.values), row.column(*_TITLES)
    for column, name in (first.values | row.values).items():
        if (option := _OPTION.fullmatch(plain_name(column))) and (
            holder := row.column(f"{option[1]}_value", f"{option[1]}_value(s)")
        ):
            values.pop(column, None)
            if (value := values.pop(holder)) != "Default Title":
                values[holder if row.column(name) else name] = value
    rest = {name: value for name, value in values.items() if name not in (row.column(key), title)}
    named = ({"title": row.values[title]} if title else {}) | rest
    return {name: " ".join(_without_tags(name, value).split()) for name, value in named.items()}


def _without_tags(column: str, value: str) -> str:
    if not (_DESCRIPTION.search(column) and re.search(r"</[a-z]|<br|&#?\w+;", value, re.IGNORECASE)):
        return value
    from bs4 import BeautifulSoup

    return BeautifulSoup(_BLOCK_TAG.sub(" ", value), "html.parser").get_text()


def column_marks(rows: Sequence[Row]) -> dict[str, DecimalMark]:
    """The decimal mark of each column that has a number such as 1.250, which could be read either way.

    The column's other numbers decide, then those of the other columns, and then the form of the file.
    """
    clear: dict[str, set[DecimalMark]] = {}
    telling: dict[DecimalMark, str] = {}
    unclear: dict[str, Row] = {}
    for row in rows:
        for column, value in row.values.items():
            marks = decimal_marks(value) if "." in value or "," in value else set()
            if marks and column in row.numbers:
                marks = {"."}
            if len(marks) == 2:
                unclear.setdefault(column, row)
            elif marks:
                clear.setdefault(column, set()).update(marks)
                if column not in row.numbers and not _may_be_a_list(row, column):
                    telling.setdefault(min(marks), column)
    found: dict[str, DecimalMark] = {column: min(marks) for column, marks in clear.items() if len(marks) == 1}
    for column, row in unclear.items():
        if column not in clear and len(telling) == 2:
            raise UserError(
                f"{row.place} has {row.values[column]} under {column}, which could be thousands or a fraction: "
                f"{telling[',']} has decimal commas, and {telling['.']} has points. Use one."
            )
        if column not in found:
            found[column] = _likely_mark(row, column, min(telling) if len(telling) == 1 else None)
    return found


def _may_be_a_list(row: Row, column: str) -> bool:
    """As the sizes "8,9" are."""
    pair = re.fullmatch(r"([1-9]\d{0,3}),([1-9]\d{0,3})", row.values[column])
    return bool(pair and int(pair[1]) < int(pair[2]) and row.usual_mark == "." and not PRICE.search(column))


def _likely_mark(row: Row, column: str, of_the_table: DecimalMark | None) -> DecimalMark:
    """Money seldom has three decimals: ¥3,980 and 1.299 € are thousands, whatever else the table has."""
    value = row.values[column]
    amount = read_amount(value)
    is_money = bool(amount and amount.is_money)
    if "," in value and (is_money or (PRICE.search(column) and not of_the_table)):
        return "."
    return "," if is_money and amount and amount.unit == "€" else of_the_table or row.usual_mark

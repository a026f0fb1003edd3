"""The `own` task source: a user's list of questions, with or without a table of products."""

import difflib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from agents.errors import UserError, unknown
from agents.tables import SUFFIXES, Row, read_table
from agents.worlds.questions.answers import read_answer, verdict
from agents.worlds.questions.products import ProductTable
from agents.worlds.questions.stream import Question, QuestionSource, Short, Stream

_WITH_COMMA, _WITH_POINT = (
    re.compile(rf"[$€£]? ?-?(?:[1-9]\d{{0,2}}(?:[{thousands} ]\d{{3}})+|\d+)(?:[{decimal}]\d+)? ?[$€£]?")
    for thousands, decimal in (".,", ",.")
)
_PRODUCT_ID = ("product_id", "asin", "sku", "id")
_TITLE = ("title", "name", "product_name", "product")
_QUESTION = ("question", "questions", "query")
_SHORT = ("short_answer", "answer", "answers", "gold", "gold_answer")


class OwnQuestions(QuestionSource):
    """`data` is the list of questions, or a folder with files named `questions` and `products`. It is one stream."""

    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        super().__init__(where, ("products",))
        if data is None:
            raise UserError("Name your list of questions: --questions FILE, and --products FILE if there is a table.")
        if data.is_dir() and not _named(data, "questions"):
            below = [each for each in data.iterdir() if each.is_dir() and _named(each, "questions")]
            if len(below) > 1:
                raise UserError(f"Several folders in {data} have questions. Name one, such as {min(below)}.")
            data = below[0] if below else data
        questions = _named(data, "questions") if data.is_dir() else data
        if questions is None:
            raise UserError(f"{data} has no file named questions with one of the endings {', '.join(SUFFIXES)}.")
        products = Path(where["products"]).expanduser() if "products" in where else _named(data, "products")
        table = read_products(products) if products else None
        rows = read_table(questions, _QUESTION)
        _check_gold_column(rows)
        read = [_question(str(number), row, table) for number, row in enumerate(rows, 1)]
        self._stream = Stream("own", "questions", read, table)

    def stream_names(self, split: str, seed: int = 0) -> Iterator[str]:
        if split not in ("test", "all"):
            raise UserError(f"Your own questions are one stream, the split `test`. There is no {split!r}.")
        yield self._stream.name

    def stream(self, name: str) -> Stream:
        if name != self._stream.name:
            raise unknown("stream", name, [self._stream.name])
        return self._stream


def read_products(path: Path) -> ProductTable:
    rows: dict[str, dict[str, str]] = {}
    spellings: dict[str, str] = {}
    table = read_table(path, _PRODUCT_ID)
    key = next((name for name in _PRODUCT_ID if any(row.get(name) for row in table)), _PRODUCT_ID[0])
    for row in table:
        id, title = row.need(key), row.column(*_TITLE)
        if id in rows:
            raise UserError(f"{row.place} repeats the product {id!r}.")
        if row is table[-1] and not title and id.lower().rstrip(":") in ("total", "totals", "grand total", "sum"):
            raise UserError(f"{row.place} looks like a row of totals. Delete it, or give that product a title.")
        rest = {name: value for name, value in row.values.items() if name not in (row.column(key), title)}
        named = ({"title": row.values[title]} if title else {}) | rest
        rows[id] = {spellings.setdefault(name.lower(), name): " ".join(value.split()) for name, value in named.items()}
    for column in _decimal_comma_columns(list(rows.values()), [row.place for row in table]):
        for values in rows.values():
            if _WITH_COMMA.fullmatch(values.get(column, "")):
                values[column] = values[column].replace(".", "").replace(",", ".")
    return ProductTable("products", rows)


def _decimal_comma_columns(rows: list[dict[str, str]], places: list[str]) -> set[str]:
    """A column of numbers such as 1.200 could be read either way, so it follows the table's other columns."""
    rows = [{column: value for column, value in row.items() if re.search(r"\d", value)} for row in rows]  # Not "n/a".
    columns = {column for row in rows for column in row}
    commas, points = (
        {column for column in columns if all(form.fullmatch(row[column]) for row in rows if column in row)}
        for form in (_WITH_COMMA, _WITH_POINT)
    )
    if commas - points and points - commas:
        for row, place in zip(rows, places, strict=True):
            for column in row:
                if column in commas & points and re.search("[.,]", row[column]):
                    raise UserError(
                        f"{place} has {row[column]} under {column}, which could be thousands or a fraction: "
                        f"{min(commas - points)} has decimal commas, and {min(points - commas)} has points. Use one."
                    )
    return commas if commas - points else set()


def _check_gold_column(rows: list[Row]) -> None:
    """A misspelt name would leave every question ungraded without a word."""
    if any(row.get(*_SHORT) for row in rows):
        return
    for row in rows:
        for column in row.values:
            if column != row.column("long_answer") and difflib.get_close_matches(column.lower(), _SHORT, cutoff=0.75):
                raise UserError(f"{row.place} has a column {column!r}. For gold answers, name it `answer`.")


def _question(number: str, row: Row, table: ProductTable | None) -> Question:
    product = row.get("product_id", "asin", "sku", "product") or None
    if product and table is None:
        raise UserError(f"{row.place} is about the product {product!r}, but no table of products was given.")
    gold = _gold(row, table)
    for id in (*([product] if product else []), *(gold if isinstance(gold, tuple) else ())):
        if table and id not in table.rows:
            raise UserError(f"{row.place} names the product {id!r}, which is not in the table of products.")
    kind = row.get("type", "kind") or ("search" if isinstance(gold, tuple) else "question")
    long = row.get("long_answer", "explanation") or (row.get(*_SHORT) if isinstance(gold, str) else "")
    return Question(
        row.get("id") or number,
        row.need(*_QUESTION),
        kind,
        gold,
        "" if long.lower() == str(gold).lower() else long,
        product,
    )


def _gold(row: Row, table: ProductTable | None) -> Short | None:
    """As written, unless it is a list of ids, or the column is `answer` and it is a yes or no with its reason."""
    text = row.get(*_SHORT)
    listed = read_answer(text, table.rows).short if table and "|" not in text else None
    if isinstance(listed, tuple) and not _WITH_COMMA.fullmatch(text):  # A bare 2 or 1,5 is a number.
        return listed
    return (verdict(text) if text == row.get("answer", "answers") else None) or text or None


def _named(folder: Path, stem: str) -> Path | None:
    found = [file for file in folder.glob("*") if file.stem.lower() == stem and file.suffix.lower() in SUFFIXES]
    if len(found) > 1:
        raise UserError(f"{folder} has several files named {stem}: {', '.join(sorted(file.name for file in found))}.")
    return found[0] if found else None

"""The `own` task source: a user's list of questions, with or without a table of products."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from agents.amounts import DecimalMark, read_amount
from agents.errors import UserError, unknown
from agents.tables import SUFFIXES, read_table
from agents.tables.rows import Row, plain_name
from agents.worlds.questions.answers import own_verdict, read_answer
from agents.worlds.questions.catalogue import column_marks, read_products
from agents.worlds.questions.products import ProductTable
from agents.worlds.questions.source import QuestionSource
from agents.worlds.questions.stream import Question, Short, Stream

_QUESTION = ("question", "questions", "query")
_PRODUCT_ID = ("product_id", "asin", "sku", "handle")
_PRODUCT_NAME = ("product", "product_name", "product_title")
_ANSWER = ("answer", "answers", "correct_answer", "expected_answer")
_SHORT = ("short_answer", *_ANSWER, "gold", "gold_answer")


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
        table = read_products(products, _QUESTION) if products else None
        rows = read_table(questions, _QUESTION)
        _check_gold_column(rows)
        read = [_question(str(number), row, table) for number, row in enumerate(rows, 1)]
        self._stream = Stream("own", "questions", read, table, _gold_mark(rows, table))

    def stream_names(self, split: str, seed: int = 0) -> Iterator[str]:
        if split not in ("test", "all"):
            raise UserError(f"Your own questions are one stream, the split `test`. There is no {split!r}.")
        yield self._stream.name

    def stream(self, name: str) -> Stream:
        if name != self._stream.name:
            raise unknown("stream", name, [self._stream.name])
        return self._stream


def _check_gold_column(rows: list[Row]) -> None:
    """A misspelt name would leave every question ungraded without a word."""
    from rapidfuzz.distance import OSA

    if any(row.get(*_SHORT) for row in rows):
        return
    for row in rows:
        for column in row.values:
            if any(OSA.distance(plain_name(column), name) == 1 for name in _SHORT if name != "gold"):
                raise UserError(f"{row.place} has a column {column!r}. For gold answers, name it `answer`.")


def _question(number: str, row: Row, table: ProductTable | None) -> Question:
    if (id := row.get(*_PRODUCT_ID[:-1])) and table is None:
        raise UserError(f"{row.place} is about the product {id!r}, but no table of products was given.")
    product, gold = row.get(*_PRODUCT_ID, *_PRODUCT_NAME) if table else row.get(*_PRODUCT_NAME), _gold(row, table)
    if table:
        product = product and _product_id(product, row, table)
        gold = tuple(_product_id(name, row, table) for name in gold) if isinstance(gold, tuple) else gold
    kind = row.get("type", "kind") or ("search" if isinstance(gold, tuple) else "question")
    long = row.get("long_answer", "explanation") or (row.get(*_SHORT) if isinstance(gold, str) else "")
    long = "" if long.lower() == str(gold).lower() else long
    return Question(row.get("id") or number, row.need(*_QUESTION), kind, gold, long, product or None)


def _product_id(name: str, row: Row, table: ProductTable) -> str:
    if not (ids := table.named(name)):
        raise UserError(f"{row.place} names the product {name!r}, which is not in the table of products.")
    if len(ids) > 1:
        raise UserError(f"{row.place} names the product {name!r}, which could be {' or '.join(ids[:5])}. Give its id.")
    return ids[0]


def _gold(row: Row, table: ProductTable | None) -> Short | None:
    """As written, unless it is a list of ids, or the column is `answer` and it is a yes or no with its reason."""
    text = row.get(*_SHORT)
    listed = read_answer(text, table.rows).short if table and "|" not in text else None
    amount = read_amount(text)
    if isinstance(listed, tuple) and not (amount and not amount.unit):  # A bare 2 or 1,5 is a number.
        return listed
    return (own_verdict(text) if text == row.get(*_ANSWER) else None) or text or None


def _gold_mark(rows: list[Row], table: ProductTable | None) -> DecimalMark:
    """How a gold answer such as 1.250 is read: as the other answers are written, or else the products' numbers."""
    marks = set(table.marks.values()) if table else set()
    golds = [
        replace(
            row,
            values={"gold": row.get(*_SHORT)},
            usual_mark=min(marks) if len(marks) == 1 else row.usual_mark,
            numbers=frozenset({"gold"} if row.column(*_SHORT) in row.numbers else ()),
        )
        for row in rows
    ]
    return column_marks(golds).get("gold", ".")


def _named(folder: Path, stem: str) -> Path | None:
    found = [file for file in folder.glob("*") if file.stem.lower() == stem and file.suffix.lower() in SUFFIXES]
    if len(found) > 1:
        raise UserError(f"{folder} has several files named {stem}: {', '.join(sorted(file.name for file in found))}.")
    return found[0] if found else None

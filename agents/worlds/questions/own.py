"""The `own` task source: a user's list of questions, with or without a table of products."""

import functools
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from agents.amounts import DecimalMark, read_amount
from agents.errors import UserError, unknown
from agents.knowledge.catalogue import column_marks, read_products
from agents.knowledge.documents import ANSWER_COLUMNS, QUESTION_COLUMNS, Documents, open_documents
from agents.knowledge.products import ProductTable
from agents.tables import SUFFIXES, read_table
from agents.tables.rows import Row, plain_name
from agents.words import gist
from agents.worlds.filters import paths, selected
from agents.worlds.questions.advising import GENERAL as GENERAL
from agents.worlds.questions.answers import own_verdict, read_answer
from agents.worlds.questions.source import QuestionSource
from agents.worlds.questions.stream import Question, Short, Stream

WORLD = "own"
WHOLE_LIST = "questions"
EXACT = "exact"
"""The stream, and so the memory, of a typed question that has the filter `exact=on`."""
ADVICE_SCOPES = f"{WORLD}/{WHOLE_LIST}/"
"""What the scope of each piece of advice begins with. The rest is a product's id, or GENERAL."""
_PARTS = ("train",) * 7 + ("valid",) + ("test",) * 2
_PRODUCT_ID = ("product_id", "asin", "sku", "handle")
_PRODUCT_NAME = ("product", "product_name", "product_title")
_SHORT = ("short_answer", *ANSWER_COLUMNS, "gold", "gold_answer")


class OwnQuestions(QuestionSource):
    """`data` is the list of questions, or a folder with files named `questions` and `products`.

    The whole list is one stream. With `parts=on`, as in a run, the splits are parts of it that share no question.
    The filters `question` and `product` give one typed question in place of a list.
    """

    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        super().__init__(where, ("products", "documents", "parts", "question", "product", "exact"))
        self._in_parts = selected(where, "parts", ("on", "off"), "off") == ["on"]
        if "question" in where:
            typed = replace(_typed_question(where), name=EXACT if "exact" in where else WHOLE_LIST)
            self._streams = {WHOLE_LIST: typed, typed.name: typed}
            return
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
        table = read_products(products, QUESTION_COLUMNS) if products else None
        rows = read_table(questions, QUESTION_COLUMNS)
        _check_gold_column(rows)
        read = [_question(str(number), row, table) for number, row in enumerate(rows, 1)]
        whole = Stream(
            WORLD, WHOLE_LIST, read, table, _gold_mark(rows, table), documents_of(where), answers_need_a_source=True
        )
        self._streams = {WHOLE_LIST: whole}
        for part in dict.fromkeys(_PARTS):
            # A part goes by the words, so a repeat stays with its first, and adding questions moves none.
            kept = [each for each in read if _PARTS[zlib.crc32(gist(each.text).encode()) % len(_PARTS)] == part]
            self._streams[part] = replace(whole, name=part, questions=[each for each in kept if each.short is not None])

    def stream_names(self, split: str, seed: int = 0) -> Iterator[str]:
        if split not in ("all", *_PARTS):
            raise unknown("split", split, ("all", *dict.fromkeys(_PARTS)))
        yield WHOLE_LIST if split == "all" or (split == "test" and not self._in_parts) else split

    def stream(self, name: str) -> Stream:
        if name not in self._streams:
            raise unknown("stream", name, self._streams)
        if not self._streams[name].questions:
            raise UserError(f"Your list is too short: no question with an answer falls into its part `{name}`.")
        return self._streams[name]


def _typed_question(where: Mapping[str, str]) -> Stream:
    table, product = products_of(where), where.get("product")
    if table:
        product = _product_id(product, "The question", table) if product else table.mentioned_in(where["question"])
    question = Question("1", where["question"], "question", None, product=product)
    return Stream(WORLD, WHOLE_LIST, [question], table, documents=documents_of(where), answers_need_a_source=True)


def products_of(where: Mapping[str, str]) -> ProductTable | None:
    path = Path(where["products"]).expanduser() if "products" in where else None
    return _kept_products(path, _version([path])) if path else None


def documents_of(where: Mapping[str, str]) -> Documents | None:
    named = tuple(Path(path).expanduser() for path in paths(where, "documents"))
    return _kept_documents(named, _version(named)) if named else None


def _version(named: Sequence[Path]) -> tuple[tuple[Path, int], ...]:
    files = (file for path in named for file in (path, *path.rglob("*")) if file.is_file())
    return tuple((file.absolute(), file.stat().st_mtime_ns) for file in files)


@functools.lru_cache(maxsize=4)
def _kept_products(path: Path, version: object) -> ProductTable:
    return read_products(path, QUESTION_COLUMNS)


@functools.lru_cache(maxsize=4)
def _kept_documents(named: tuple[Path, ...], version: object) -> Documents:
    return open_documents(named)


def _check_gold_column(rows: list[Row]) -> None:
    """Refuse a misspelt column of gold answers, which would silently leave every question ungraded."""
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
        named = None if product else table.mentioned_in(row.need(*QUESTION_COLUMNS))
        product = _product_id(product, row.place, table) if product else named or ""
        gold = tuple(_product_id(name, row.place, table) for name in gold) if isinstance(gold, tuple) else gold
    kind = row.get("type", "kind") or ("search" if isinstance(gold, tuple) else "question")
    long = row.get("long_answer", "explanation") or (row.get(*_SHORT) if isinstance(gold, str) else "")
    long = "" if long.lower() == str(gold).lower() else long
    return Question(row.get("id") or number, row.need(*QUESTION_COLUMNS), kind, gold, long, product or None)


def _product_id(name: str, place: str, table: ProductTable) -> str:
    if not (ids := table.named(name)):
        raise UserError(f"{place} names the product {name!r}, which is not in the table of products.")
    if len(ids) > 1:
        raise UserError(f"{place} names the product {name!r}, which could be {' or '.join(ids[:5])}. Give its id.")
    return ids[0]


def _gold(row: Row, table: ProductTable | None) -> Short | None:
    """Return a row's gold answer: a list of ids, the leading yes or no of an `answer`, or the text as written."""
    text = row.get(*_SHORT)
    listed = read_answer(text, table.rows).short if table and "|" not in text else None
    amount = read_amount(text)
    if isinstance(listed, tuple) and not (amount and not amount.unit):  # A bare 2 or 1,5 is a number.
        return listed
    return (own_verdict(text) if text == row.get(*ANSWER_COLUMNS) else None) or text or None


def _gold_mark(rows: list[Row], table: ProductTable | None) -> DecimalMark:
    """Return the decimal mark of the gold answers: that of the other answers, or else of the products' numbers."""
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

"""The official files of ProductQA, HotpotQA and MedMCQA. Questions come in the order of their file."""

import contextlib
import html
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from agents.errors import UserError, unknown
from agents.files import read_json
from agents.knowledge.products import ProductTable
from agents.tables.records import Records, read_records
from agents.worlds.filters import selected
from agents.worlds.questions.answers import LETTERS
from agents.worlds.questions.source import QuestionSource
from agents.worlds.questions.stream import Question, Stream

_VALID = ("train/everyday_bras", "train/grips", "train/handheld_flashlights", "train/space_heaters")
"""ProductQA has no validation split. These training categories serve as one, and the starter is not trained on them."""
_SHARD = re.compile(r"-\d+-of-\d+")


def _existing(data: Path | None, what: str) -> Path:
    if data is None:
        raise UserError(f"Name the {what} with --data, or get it with `data download`.")
    if not data.exists():
        raise UserError(f"{data} does not exist.")
    return data.resolve()


@contextlib.contextmanager
def _reading(place: object, layout: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UserError(f"{place} is not in {layout}'s layout: it has no {error}.") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{place} is not in {layout}'s layout: {error}.") from error


class ProductQA(QuestionSource):
    """A stream is a folder SPLIT/CATEGORY. `data` is that folder, or one up to three levels above it."""

    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        super().__init__(where, ("category", "parts"))
        self._valid_apart = selected(where, "parts", ("on", "off"), "off") == ["on"]
        root = _existing(data, "folder of ProductQA, which holds train/ and test/,")
        root = root.parent if root.is_file() else root
        files = [file for depth in range(4) for file in sorted(root.glob("*/" * depth + "qa.jsonl"))]
        self._folders = {f"{file.parent.parent.name}/{file.parent.name}": file.parent for file in files}
        if not self._folders:
            raise UserError(f"{root} has no SPLIT/CATEGORY/qa.jsonl in it, so it is not ProductQA's data.")
        self.splits = sorted({name.partition("/")[0] for name in self._folders})
        self.default_split = "test" if "test" in self.splits else self.splits[0]
        self._where = where
        self._streams: dict[str, Stream] = {}

    def stream_names(self, split: str, seed: int = 0) -> Iterator[str]:
        if split == "valid" and (held_out := [name for name in _VALID if name in self._folders]):
            return iter(held_out)
        if split not in self.splits:
            raise unknown("split", split, self.splits)
        categories = [name.partition("/")[2] for name in self._folders if name.startswith(f"{split}/")]
        names = [f"{split}/{category}" for category in dict.fromkeys(selected(self._where, "category", categories))]
        return iter([name for name in names if not (self._valid_apart and name in _VALID)] or names)

    def offered_streams(self) -> list[str]:
        splits = dict.fromkeys([self.default_split, *self.splits])
        return [name for split in splits for name in self.stream_names(split)]

    def stream(self, name: str) -> Stream:
        if name not in self._folders:
            raise unknown("stream", name, self._folders)
        if name not in self._streams:
            table = _product_table(self._folders[name])
            file = self._folders[name] / "qa.jsonl"
            questions = [_product_question(place, record, table) for place, record in read_records(file)]
            if not questions:
                raise UserError(f"{file} has no questions.")
            self._streams[name] = Stream("productqa", name, questions, table)
        return self._streams[name]


def _product_table(folder: Path) -> ProductTable:
    with _reading(folder, "ProductQA"):
        rows = {
            asin: {column: html.unescape(str(value)) for column, value in row.items() if value is not None}
            for asin, row in read_json(folder / "metadata.json").items()
        }
        schema = read_json(folder / "schema.json")
        choices = {column: list(map(str, about["choices"])) for column, about in schema.items() if "choices" in about}
        return ProductTable(folder.name, rows, choices)


def _product_question(place: str, record: dict[str, Any], table: ProductTable) -> Question:
    with _reading(place, "ProductQA"):
        kind, short = record["type"].removesuffix("_qa"), record["short_answer"]
        if record["asin"] not in table.rows:
            raise UserError(f"{place} names the product {record['asin']!r}, which is not in metadata.json.")
        gold = tuple(item["asin"] for item in short) if kind == "search" else short.strip()
        extra = record.get("extra_data") or {}
        sql, column = extra.get("sql") and _plain_sql(extra["sql"]), extra.get("feature_name")
        text, long = record["question"].strip(), record["long_answer"].strip()
        feature = table.rows[record["asin"]].get(column or "", "")
        feature = column or "" if feature.lower() in ("yes", "no") else feature
        lesson = _general_sentence(long, feature) if 0 < len(feature.split()) <= 6 else None
        return Question(
            str(record["id"]), text, kind, gold, long, record["asin"], sql, column=column, lesson=lesson, guessable=True
        )


def _plain_sql(sql: str) -> str:
    """On one line, on the table `products`, and with text in single quotation marks."""
    sql = re.sub(r"FROM `\w+`", "FROM products", " ".join(sql.split()).rstrip("; "))
    return re.sub(r'"([^"]*)"', lambda found: "'{}'".format(found[1].replace("'", "''")), sql)


def _general_sentence(answer: str, feature: str) -> str | None:
    """The first sentence that explains, without its verdict, under the feature that it is about."""
    sentences = re.split(r"(?<=[.!]) ", re.sub(r"^\w+[,!.] ", "", answer))
    text = next((each for each in sentences if len(each.split()) >= 8), "")
    return f"{feature}: {text}" if 0 < len(text.split()) <= 30 else None


class _FileOfQuestions(QuestionSource):
    """Each file is a split and a stream. Test files have no public answers, so `test` means `dev`, as in AGILE."""

    world: str
    default_split = "dev"

    def __init__(self, data: Path | None, where: Mapping[str, str], filters: Sequence[str] = ()) -> None:
        super().__init__(where, filters)
        root = _existing(data, f"file of {type(self).__name__}, or its folder,")
        files = [root] if root.is_file() else _data_files(root, "*") or _data_files(root, "*/*")
        self._files: dict[str, list[Path]] = {}
        for file in files:
            if "fullwiki" not in str(file.relative_to(root)):
                self._files.setdefault("train" if "train" in file.name else "dev", []).append(file)
        if not self._files:
            raise UserError(f"{root} has no JSON or parquet file in it. Unpack the download first.")
        self.default_split = "dev" if "dev" in self._files else "train"
        self._streams: dict[str, Stream] = {}

    def stream_names(self, split: str, seed: int = 0) -> Iterator[str]:
        name = "dev" if split in ("test", "valid") else split
        if name not in self._files:
            raise unknown("split", split, self._files)
        yield name

    def stream(self, name: str) -> Stream:
        if name not in self._streams:
            files = self._files[next(self.stream_names(name))]
            files = [
                file for file in files if re.search("train" if name == "train" else "dev|valid", file.name)
            ] or files
            if len({_SHARD.sub("", str(file)) for file in files}) > 1:
                raise UserError(f"Name one of these files with --data: {', '.join(map(str, files))}.")
            if not (records := [record for file in files for record in read_records(file)]):
                raise UserError(f"{files[0]} has no questions.")
            self._streams[name] = Stream(self.world, name, self._questions(records, files[0]))
        return self._streams[name]

    def _questions(self, records: Records, file: Path) -> list[Question]:
        raise NotImplementedError


def _data_files(folder: Path, pattern: str) -> list[Path]:
    return sorted(file for suffix in ("json", "jsonl", "parquet") for file in folder.glob(f"{pattern}.{suffix}"))


class HotpotQA(_FileOfQuestions):
    world = "hotpotqa"

    def _questions(self, records: Records, file: Path) -> list[Question]:
        questions = []
        for number, (place, record) in enumerate(records, 1):
            with _reading(place, "HotpotQA"):
                if isinstance(context := record["context"], dict):  # The Hub's layout.
                    context = zip(context["title"], context["sentences"], strict=True)
                paragraphs = tuple((title, " ".join("".join(lines).split())) for title, lines in context)
                id, kind = str(record.get("_id", record.get("id", number))), record.get("type") or "question"
                gold = None if record.get("answer") is None else record["answer"].strip()
                questions.append(Question(id, record["question"].strip(), kind, gold, paragraphs=paragraphs))
        return questions


class MedMCQA(_FileOfQuestions):
    world = "medmcqa"

    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        super().__init__(data, where, ("cop_from",))
        self._cop_from = int(selected(where, "cop_from", ("0", "1"))[0]) if "cop_from" in where else None

    def _questions(self, records: Records, file: Path) -> list[Question]:
        first = _first_option(records, file) if self._cop_from is None else self._cop_from
        questions = []
        for number, (place, record) in enumerate(records, 1):
            with _reading(place, "MedMCQA"):
                choices = tuple(str(record[f"op{letter.lower()}"]) for letter in LETTERS)
                if record.get("cop") not in (None, -1, *range(first, first + 4)):
                    raise UserError(
                        f"{place} has cop {record['cop']!r}, but this file's run from {first} to {first + 3}."
                    )
                index = None if record.get("cop") in (None, -1) else int(record["cop"]) - first
                gold = None if index is None else LETTERS[index]
                long = "" if index is None else f"The answer is: {choices[index]}. {record.get('exp') or ''}".strip()
                id, kind = str(record.get("id", number)), record.get("subject_name") or "question"
                questions.append(Question(id, record["question"].strip(), kind, gold, long, choices=choices))
        return questions


def _first_option(records: Records, file: Path) -> int:
    """`cop` runs from 1 in the official files and from 0 in the Hub's copy. A few rows may have neither a 0 nor a 4."""
    values = [record.get("cop") for _, record in records]
    if 0 in values or 4 in values:
        return int(0 not in values)
    if file.suffix.lower() == ".parquet":
        return 0
    fields = list(records[0][1])  # The Hub's records begin with `id`.
    official = fields[:3] == ["question", "exp", "cop"] or (
        file.name in ("dev.json", "train.json") and fields[:1] != ["id"]
    )
    if official or not any(value in (1, 2, 3) for value in values):
        return 1
    raise UserError(
        f"{file} has no `cop` of 0 or 4, so it does not show whether option A is 0, as on the Hugging Face Hub, or 1, "
        "as in the official files. Say which with --where cop_from=0 or cop_from=1, or use more of the benchmark."
    )

"""Reads a table as people save it: CSV, TSV, xlsx, JSON or JSON lines. Every value comes back as text."""

import csv
import datetime
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agents.errors import UserError
from agents.files import read_text, within_limits

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".json")
MAX_WORKBOOK_BYTES = 200 * 10**6
MAX_CELLS = 5_000_000
MAX_VALUE = 100_000
_DELIMITERS = ",;\t"
Cells = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Row:
    place: str
    """The file and the line, for messages."""
    values: dict[str, str]
    """By the column's name as written. Empty values are left out."""

    def column(self, *names: str) -> str | None:
        """The first of these columns that has a value, in whatever case or spacing its name was written."""
        written = {_plain(column): column for column in self.values}
        return next((written[_plain(name)] for name in names if _plain(name) in written), None)

    def get(self, *names: str) -> str:
        return self.values.get(self.column(*names) or "", "")

    def need(self, *names: str) -> str:
        if not (value := self.get(*names)):
            raise UserError(f"{self.place} has no {' or '.join(names)}. It has: {', '.join(self.values)}.")
        return value


def read_table(path: Path, known: tuple[str, ...]) -> list[Row]:
    """The rows that are not blank. The header is a line with one of the `known` names; a title may precede it."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise UserError(f"Cannot read {path} as a table. Save it as one of: {', '.join(SUFFIXES)}.")
    if suffix in (".json", ".jsonl"):
        records = read_records(path, numbers_as_text=True)
        with within_limits(path):
            rows = [_record_row(place, record) for place, record in records]
    else:
        rows = list(_rows(path, _sheet(path) if suffix == ".xlsx" else _delimited(path, known), known))
    if not (rows := [row for row in rows if row.values]):
        raise UserError(f"{path} has no rows.")
    for row in rows:
        if max(map(len, row.values.values())) > MAX_VALUE:
            raise UserError(f"{row.place}, has a value of over {MAX_VALUE:,} characters.")
    return rows


def read_records(path: Path, numbers_as_text: bool = False) -> list[tuple[str, dict[str, Any]]]:
    """One object, or those of a JSON list or of JSON lines, whatever the file is called, each with its place."""
    text, number = read_text(path, legacy=True), 0
    parse = json.JSONDecoder(parse_float=str if numbers_as_text else None).decode
    try:
        with within_limits(path):
            if text.lstrip().startswith("["):
                found = [(f"{path}, item {index}", item) for index, item in enumerate(parse(text), 1)]
            elif re.match(r"\s*\{[ \t]*[\r\n]", text):  # One object, on several lines.
                found = [(str(path), parse(text))]
            else:
                found = []
                for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
                    found += [(f"{path}, line {number}", parse(line))] if line.strip() else []
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {number or error.lineno}, is not valid JSON: {error.msg}.") from error
    for place, item in found:
        if not isinstance(item, dict):
            raise UserError(f"{place} should be a JSON object.")
    return found


def _record_row(place: str, record: dict[str, Any]) -> Row:
    _check_names(place, record)
    row = Row(place, _filled({name: _text(value) for name, value in record.items()}))
    if re.search("[\ud800-\udfff]", "".join((*row.values, *row.values.values()))):
        raise UserError(f"{place} has half of a character: an escape such as \\ud83d needs its partner.")
    return row


def _check_names(place: str, names: Iterable[str]) -> None:
    for name, count in Counter(map(_plain, filter(None, names))).items():
        if count > 1:
            raise UserError(f"{place} has two columns named {name!r}.")


def _rows(path: Path, cells: Cells, known: tuple[str, ...]) -> Iterator[Row]:
    start = _header(cells, known)
    if start is None:
        raise UserError(f"{path} has no header with a column named {' or '.join(known)}.")
    header = [" ".join(name.split()) for name in cells[start][1]]
    _check_names(f"{path}, line {cells[start][0]},", header)
    for number, row in cells[start + 1 :]:
        if any(value.strip() and not any(header[index : index + 1]) for index, value in enumerate(row)):
            raise UserError(f"{path}, line {number}, has a value in a column with no name. Is a comma unquoted?")
        yield Row(f"{path}, line {number}", _filled(dict(zip(header, row, strict=False))))


def _header(cells: Cells, known: tuple[str, ...]) -> int | None:
    """Of the first lines that name a known column, the widest: a title may be just such a name."""
    names = set(map(_plain, known))
    lines = [index for index, (_, row) in enumerate(cells[:20]) if names & set(map(_plain, row))]
    widths = {index: sum(map(bool, cells[index][1])) for index in lines}
    if lines[1:] and max(widths.values()) == 1 and not any("".join(row) for _, row in cells[lines[0] + 1 : lines[1]]):
        return lines[1]
    return max(widths, key=widths.__getitem__, default=None)


def _delimited(path: Path, known: tuple[str, ...]) -> Cells:
    text = _unfenced(read_text(path, legacy=True))
    delimiter = max(_DELIMITERS, key=lambda each: _width(text, each, known))
    if _width(text, delimiter, known) == 1:
        delimiter = "\t"  # One column: its commas are part of the text.
    cells: Cells = []
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells.append((reader.line_num, row))
    except csv.Error as error:
        line = cells[-1][0] + 1 if cells else 1
        if "field limit" in str(error) and reader.line_num == line:
            raise UserError(f"{path}, line {line}, has a value of over {MAX_VALUE:,} characters.") from error
        if delimiter == "\t":  # Such files are often written with no quoting at all.
            return [(number, line.split("\t")) for number, line in enumerate(re.split(r"\r\n?|\n", text), 1)]
        raise UserError(
            f"{path}, line {line}, has a quotation mark that does not enclose a value ({error})."
        ) from error
    return cells


def _unfenced(text: str) -> str:
    """A table copied from a chat may come in Markdown's fence. The lines keep their numbers."""
    body = text.rstrip()
    if body.lstrip().startswith("```") and body.endswith(("\n```", "\r```")):
        return re.sub(r"```[^\r\n]*", "", body.removesuffix("```"), count=1)
    return text


def _width(text: str, delimiter: str, known: tuple[str, ...]) -> int:
    lines = text[:20_000].splitlines()[:20]
    cells = [(0, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])) for line in lines]
    start = _header(cells, known)
    return 0 if start is None else len(cells[start][1])


def _sheet(path: Path) -> Cells:
    """The first sheet, with the values that its formulas last gave."""
    import openpyxl
    from openpyxl.utils.exceptions import InvalidFileException

    try:
        with zipfile.ZipFile(path) as packed:
            if sum(member.file_size for member in packed.infolist()) > MAX_WORKBOOK_BYTES:
                raise UserError(f"{path} unpacks to over {MAX_WORKBOOK_BYTES // 10**6} MB. Save it as CSV.")
        sheet, written = (openpyxl.load_workbook(path, data_only=values).worksheets[0] for values in (True, False))
    except (OSError, zipfile.BadZipFile, KeyError, ValueError, SyntaxError, InvalidFileException) as error:
        raise UserError(f"Cannot read {path} as an xlsx workbook: {error}") from error
    if sheet.max_row * sheet.max_column > MAX_CELLS:
        raise UserError(f"{path} spans {sheet.dimensions}, over {MAX_CELLS:,} cells. Save it as CSV.")
    for cell in (cell for row in written.iter_rows() for cell in row if cell.data_type == "f"):
        if (computed := sheet[cell.coordinate]).value is None and computed.data_type == "n":
            raise UserError(f"{path} has a formula with no value in {cell.coordinate}. Open it and save it again.")
    return [(number, list(map(_cell, row))) for number, row in enumerate(sheet.iter_rows(), 1)]


def _cell(cell: Any) -> str:
    """A number that is shown with leading zeros keeps them."""
    if type(cell.value) is int and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return _text(cell.value)


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value)


def _filled(values: dict[str, str]) -> dict[str, str]:
    return {name.strip(): value.strip() for name, value in values.items() if value.strip()}


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())

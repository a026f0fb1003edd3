"""CSV and its relatives."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from agents.errors import UserError
from agents.files import read_text, write_atomically, writing
from agents.tables.grid import HEADER_LINES, Grid, find_header
from agents.tables.rows import MAX_VALUE

_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 20_000


def read_delimited(path: Path, known: Sequence[str]) -> Grid:
    text = _unfenced(read_text(path))
    delimiter = _delimiter(text, known)
    cells: list[list[str]] = []
    lines: list[int] = []
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells.append(row)
            lines.append(reader.line_num)
    except csv.Error as error:
        line = lines[-1] + 1 if lines else 1
        if "field limit" in str(error) and reader.line_num == line:
            raise UserError(f"{path}, line {line}, has a value of over {MAX_VALUE:,} characters.") from error
        if delimiter != "\t":
            raise UserError(
                f"{path}, line {line}, has a quotation mark that does not enclose a value ({error})."
            ) from error
        cells = [line.split("\t") for line in re.split(r"\r\n?|\n", text)]  # Such files often have no quoting at all.
        lines = list(range(1, len(cells) + 1))
    return Grid(str(path), cells, lines, usual_mark="," if delimiter == ";" else ".")


def _delimiter(text: str, known: Sequence[str]) -> str:
    """Sniffed from the header down. A list of one column has none, and its commas are part of the text."""
    import clevercsv

    lines = text[:_SAMPLE_CHARACTERS].splitlines()
    pieces = [re.split(f"[{_DELIMITERS}]", line.replace('"', "")) for line in lines[:HEADER_LINES]]
    start = find_header(pieces, known)
    if start is None or not (candidates := [each for each in _DELIMITERS if each in lines[start]]):
        return "\t"
    dialect = clevercsv.Sniffer().sniff("\n".join(lines[start:]).replace("\0", ""), candidates)
    return str(dialect.delimiter if dialect and dialect.delimiter else candidates[0])


def _unfenced(text: str) -> str:
    """A table copied from a chat may come in Markdown's fence. The lines keep their numbers."""
    body = text.rstrip()
    if body.lstrip().startswith("```") and body.endswith(("\n```", "\r```")):
        return re.sub(r"```[^\r\n]*", "", body.removesuffix("```"), count=1)
    return text


def write_delimited(path: Path, rows: Iterable[Sequence[str]]) -> None:
    """Write CSV, or else values between tabs. The byte order mark tells Excel that the file is UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="," if path.suffix.lower() == ".csv" else "\t", lineterminator="\n")
    writer.writerows(map(_never_a_formula, row) for row in rows)
    with writing(path):
        write_atomically(path, "\ufeff" + text.getvalue())


def _never_a_formula(value: str) -> str:
    """A space in front keeps a spreadsheet from calculating the text. Our reader drops it again."""
    return f" {value}" if value.startswith(("=", "+", "-", "@")) else value

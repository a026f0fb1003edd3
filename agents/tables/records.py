"""Files of records: a JSON list, JSON lines, or parquet."""

import json
import re
from pathlib import Path
from typing import Any

from agents.errors import UserError, require_whole_characters
from agents.files import read_text, within_limits
from agents.tables.rows import Row, as_text, check_names, filled

Records = list[tuple[str, dict[str, Any]]]
"""Each record, after its place in the file for messages."""
_WRAPPERS = ("products", "questions", "episodes", "items", "rows", "data")
_VALUE = re.compile(r"\S")


class _WrittenNumber(str):
    """A JSON number with its digits as they were written."""


def read_records(path: Path) -> Records:
    return _parquet(path) if path.suffix.lower() == ".parquet" else _objects(read_json_items(path))


def record_rows(path: Path) -> list[Row]:
    rows = []
    for place, record in _objects(read_json_items(path, _WrittenNumber)):
        check_names(place, record)
        with within_limits(path):
            values = filled((name, as_text(value)) for name, value in record.items())
        require_whole_characters("".join((*values, *values.values())), place)
        numbers = frozenset(name.strip() for name, value in record.items() if isinstance(value, _WrittenNumber))
        rows.append(Row(place, values, numbers=numbers))
    return rows


def read_json_items(path: Path, parse_float: type = float) -> list[tuple[str, Any]]:
    """The items of a JSON list, or else the file's values, be they on one line each or on several."""
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    decoder, found = json.JSONDecoder(parse_float=parse_float), []
    end, counted, line = 0, 0, 1
    try:
        with within_limits(path):
            while value := _VALUE.search(text, end):
                line, counted = line + text.count("\n", counted, value.start()), value.start()
                item, end = decoder.raw_decode(text, value.start())
                found.append((f"{path}, line {line}", item))
    except json.JSONDecodeError as error:
        at_fault = line if len(found) == line - 1 > 0 else error.lineno  # A line that is cut short shows on the next.
        raise UserError(f"{path}, line {at_fault}, is not valid JSON: {error.msg}.") from error
    if len(found) == 1 and isinstance(whole := found[0][1], dict):
        found = [
            (found[0][0], whole[key]) for key in _WRAPPERS if isinstance(whole.get(key), list) and len(whole) == 1
        ] or found
    if len(found) == 1 and isinstance(found[0][1], list):
        return [(f"{path}, item {number}", item) for number, item in enumerate(found[0][1], 1)]
    return found


def _objects(items: list[tuple[str, Any]]) -> Records:
    for place, item in items:
        if not isinstance(item, dict):
            raise UserError(f"{place} should be a JSON object.")
    return items


def _parquet(path: Path) -> Records:
    import pyarrow.parquet

    try:
        records = pyarrow.parquet.read_table(path).to_pylist()
    except (OSError, pyarrow.ArrowException) as error:
        raise UserError(f"Cannot read {path} as a parquet file: {error}") from error
    return [(f"{path}, row {number}", record) for number, record in enumerate(records, 1)]

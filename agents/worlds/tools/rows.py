"""Reads a file of tasks into the arguments of a tool class's `reset`."""

import ast
import contextlib
import json
import re
from pathlib import Path
from typing import Any

from agents.errors import UserError, require
from agents.tables import read_table
from agents.tables.records import read_records
from agents.tables.rows import Row, plain_name
from agents.worlds.tools.schemas import tool_schema
from agents.worlds.tools.tool_class import bound_method

Fields = dict[str, Any]
_OWN_COLUMNS = ("prompt", "split")
_KINDS: dict[str, tuple[type | tuple[type, ...], str]] = {
    "integer": (int, "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": (bool, "true or false"),
    "array": ((list, tuple), "a list, as in [1, 2]"),
    "object": (dict, "a JSON object"),
}
_TRUTHS = {"true": True, "false": False}


def _reset_schema(kind: Any) -> dict[str, Any]:
    return dict(tool_schema("reset", bound_method(kind, "reset"))["parameters"])


def required_fields(kind: type) -> list[str]:
    return [name for name in _reset_schema(kind)["required"] if name != "seed"]


def read_rows(file: Path, kind: type) -> list[tuple[str, Fields]]:
    """Each row's place and fields. A column takes the name and the type of the argument of `reset` that it stands for.

    In a table, any other column is text, unless all of its cells are numbers, truth values or JSON.
    """
    wanted, required = _reset_schema(kind)["properties"], required_fields(kind)
    names = {plain_name(name): name for name in (*_OWN_COLUMNS, *wanted)}
    if file.suffix.lower() in (".json", ".jsonl", ".parquet"):
        found = read_records(file)
    else:
        rows = _table(file, tuple(names))
        if re.fullmatch(r"(?i)(?:grand )?(?:totals?|sum):?", next(iter(rows[-1].values.values()))):
            raise UserError(f"{rows[-1].place} looks like a row of totals, and not like a task. Delete it.")
        columns = dict.fromkeys(column for row in rows for column in row.values)
        texts = {*_OWN_COLUMNS, *(plain_name(name) for name in wanted if "string" in _hints(wanted[name]))}
        typed = {column for column in columns if plain_name(column) not in texts and _holds_values(column, rows)}
        found = [(row.place, _table_fields(row, list(columns), typed)) for row in rows]
    require(bool(found), f"{file} has no rows.")
    done = []
    for place, record in found:
        fields = {names.get(plain_name(column), column): value for column, value in record.items()}
        fields = {name: value for name, value in fields.items() if value is not None or name not in names.values()}
        for name in sorted(set(required) - fields.keys()):
            raise UserError(f"{place} has no {name}, which reset needs. It has: {', '.join(fields)}.")
        done.append((place, {name: _as_hinted(place, name, value, wanted) for name, value in fields.items()}))
    return done


def _table(file: Path, known: tuple[str, ...]) -> list[Row]:
    """A `reset` that takes any keywords may know none of the columns by name."""
    try:
        return read_table(file, known)
    except UserError:
        return read_table(file, ())


def _table_fields(row: Row, columns: list[str], typed: set[str]) -> Fields:
    fields: Fields = dict.fromkeys(columns)
    for column, text in row.values.items():
        messages = plain_name(column) == "prompt" and re.match(r"""\[\s*\{\s*["'](?:role|content)""", text)
        fields[column] = _value(_with_point(text, row)) if column in typed or messages else text
    return fields


def _holds_values(column: str, rows: list[Row]) -> bool:
    return not any(
        isinstance(_value(_with_point(row.values[column], row)), str) for row in rows if column in row.values
    )


def _with_point(text: str, row: Row) -> str:
    """A file that has semicolons between its values writes 2.5 as 2,5."""
    return text.replace(",", ".") if row.usual_mark == "," and re.fullmatch(r"-?\d+,\d+", text) else text


def _value(text: str) -> Any:
    """What a cell stands for, or else its text. "007" is text."""
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if re.fullmatch(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]\d+)?", text):
            return json.loads(text)
        if text.startswith(("[", "{")):
            with contextlib.suppress(ValueError):
                return json.loads(text)
            return ast.literal_eval(text)  # As pandas writes a list.
    return _TRUTHS.get(text.lower(), text)


def _hints(schema: dict[str, Any]) -> list[str]:
    return [each["type"] for each in schema.get("anyOf", [schema]) if each.get("type", "null") != "null"]


def _as_hinted(place: str, name: str, value: Any, wanted: dict[str, Any]) -> Any:
    if not (hints := _hints(wanted.get(name, {}))) or "string" in hints or name in _OWN_COLUMNS:
        return value
    read = _value(value) if isinstance(value, str) else value
    if hints == ["boolean"]:
        read = {"yes": True, "no": False, "1": True, "0": False}.get(str(read).lower(), read)
    if hints == ["integer"] and isinstance(read, float) and read.is_integer():
        return int(read)
    if len(hints) == 1 and hints[0] in _KINDS and not isinstance(read, _KINDS[hints[0]][0]):
        raise UserError(f"{place} has {value!r} as its {name}, and reset needs {_KINDS[hints[0]][1]}.")
    return read

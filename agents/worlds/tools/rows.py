"""Reads a file of tasks for a user's agent, or into the arguments of a tool class's `reset`."""

import ast
import contextlib
import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import StrictFloat, TypeAdapter, ValidationError

from agents.errors import UserError, require
from agents.knowledge.catalogue import column_marks
from agents.tables import read_table
from agents.tables.records import Records, read_records
from agents.tables.rows import plain_name

Fields = dict[str, Any]
_OWN_COLUMNS = ("prompt", "split")
_KINDS: dict[str, Any] = {"integer": int, "number": int | StrictFloat, "boolean": bool, "array": list, "object": dict}
_ADAPTERS = {name: TypeAdapter(kind) for name, kind in _KINDS.items()}
_DECIMAL_COMMA = re.compile(r"-?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?")
_MESSAGES = re.compile(r"""\[\s*\{\s*["'](?:role|content)""")


def read_rows(file: Path, arguments: Mapping[str, Any] | None = None) -> list[tuple[str, Fields]]:
    """Return each row's place and fields.

    Args:
        file: A table or JSON.
        arguments: The JSON schema of the arguments of `reset`. A column takes the name and the type of its argument.
    """
    arguments = arguments or {"properties": {}, "required": []}
    hints = {name: _json_types(schema) for name, schema in arguments["properties"].items()}
    hints |= {name: ["string"] for name in _OWN_COLUMNS}
    names = {plain_name(name): name for name in hints}
    if file.suffix.lower() in (".json", ".jsonl", ".parquet"):
        records = read_records(file)
    else:
        records = _table_records(file, tuple(names), [plain_name(name) for name in hints if "string" in hints[name]])
    require(bool(records), f"{file} has no rows.")
    rows = []
    for place, record in records:
        fields = {}
        for column, value in record.items():
            name = names.get(plain_name(column))
            if name is None:
                fields[column] = value
            elif value is not None:
                fields[name] = _converted(value, hints[name], f"{place} has {value!r} as its {name}")
        for name in arguments["required"]:
            require(name in fields, f"{place} has no {name}, which reset needs. It has: {', '.join(fields)}.")
        rows.append((place, fields))
    return rows


def _table_records(file: Path, known: tuple[str, ...], text_columns: Collection[str]) -> Records:
    """Return a table's rows. A column is text, unless all of its cells are numbers, truth values or JSON."""
    try:
        rows = read_table(file, known)
    except UserError:  # A `reset` that takes any keywords may know none of the columns by name.
        rows = read_table(file, ())
    if re.fullmatch(r"(?i)(?:grand )?(?:totals?|sum):?", next(iter(rows[-1].values.values()))):
        raise UserError(f"{rows[-1].place} looks like a row of totals, and not like a task. Delete it.")
    has_semicolons = rows[0].usual_mark == ","
    marks = column_marks(rows) if has_semicolons else {}
    records: Records = [(row.place, {}) for row in rows]
    for column in dict.fromkeys(column for row in rows for column in row.values):
        texts = [row.values.get(column) for row in rows]
        decimal_comma = has_semicolons and marks.get(column) != "."
        values = [text and _value(text, decimal_comma) for text in texts]
        is_text = plain_name(column) in text_columns or any(isinstance(value, str) for value in values)
        for (_, record), text, value in zip(records, texts, values, strict=True):
            is_chat = plain_name(column) == "prompt" and _MESSAGES.match(text or "")
            record[column] = text if is_text and not is_chat else value
    return records


def _value(text: str, decimal_comma: bool = False) -> Any:
    """Return the number, truth value or JSON that a cell stands for, or else its text. "007" is text."""
    if decimal_comma and _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(".", "").replace(",", ".")
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if re.fullmatch(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]\d+)?", text):
            return json.loads(text)
        if text.startswith(("[", "{")):
            with contextlib.suppress(ValueError):
                return json.loads(text)
            return ast.literal_eval(text)  # As pandas writes a list.
    return {"true": True, "false": False}.get(text.lower(), text)


def _json_types(schema: dict[str, Any]) -> list[str]:
    """Return the types other than null that an argument's schema allows. One with no hint has none."""
    return [each["type"] for each in schema.get("anyOf", [schema]) if each.get("type", "null") != "null"]


def _converted(value: Any, types: list[str], description: str) -> Any:
    """Return a value as one of its argument's JSON types. `description` begins the message if it cannot be one."""
    if not types or "string" in types:
        return value
    if isinstance(value, str):
        value = _value(value)
    if len(types) > 1:
        return value
    try:
        return _ADAPTERS[types[0]].validate_python(value)
    except ValidationError as error:
        raise UserError(f"{description}. {error.errors()[-1]['msg']}.") from error

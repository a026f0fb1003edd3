"""Reads the filters that narrow a world's tasks."""

import os
import re
from collections.abc import Mapping, Sequence

from agents.errors import UserError, unknown


def parse_filters(items: Sequence[str]) -> dict[str, str]:
    for item in items:
        if "=" not in item:
            raise UserError(f"A filter is written KEY=VALUE, as in size=large, not {item!r}.")
    return dict(item.split("=", 1) for item in items)


def check_keys(where: Mapping[str, str], known: Sequence[str]) -> None:
    for key in where:
        if key not in known:
            raise unknown("task filter", key, known)


def selected(where: Mapping[str, str], key: str, known: Sequence[str], default: str = "any") -> list[str]:
    """The comma-separated values of one filter. A value that is given twice is drawn twice as often."""
    text = where.get(key, default)
    values = list(known) if text == "any" else [value.strip() for value in text.split(",")]
    for value in values:
        if value not in known:
            raise unknown(key, value, known)
    return values


def whole_number(where: Mapping[str, str], key: str, default: int, most: int) -> int:
    text = where.get(key, str(default))
    if not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= most):
        raise UserError(f"{key} must be a whole number from 1 to {most}, not {text!r}.")
    return int(text)


def share(where: Mapping[str, str], key: str) -> float:
    """Return a filter's value from 0 to 1. It is 0 unless given."""
    text = where.get(key, "0")
    if not re.fullmatch(r"0?\.\d+|0|1(\.0+)?", text):
        raise UserError(f"{key} must be a share from 0 to 1, such as 0.1, not {text!r}.")
    return float(text)


def paths(where: Mapping[str, str], key: str) -> list[str]:
    """Those of a filter that names files. Several are separated as in PATH."""
    return [path for path in where.get(key, "").split(os.pathsep) if path]


def named_files(where: Mapping[str, str]) -> list[str]:
    return [*filter(None, [where.get("products")]), *paths(where, "documents")]

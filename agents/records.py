"""Builds typed dataclasses from JSON or TOML data, naming the field that is wrong."""

import dataclasses
import functools
import math
import types
from pathlib import Path
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from agents.errors import UserError, unknown

T = TypeVar("T")
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", Path: "a path"}
field_types = functools.cache(get_type_hints)


def build(kind: type[T], data: object) -> T:
    """The inverse of `dataclasses.asdict`. Fields that are absent take their defaults.

    A class may have a static method `upgrade`, which rewrites the data of an older form.
    """
    return cast(T, _convert(kind, data, ""))


def require(condition: bool, message: str) -> None:
    """Reject a record whose values are of the right types but make no sense."""
    if not condition:
        raise UserError(message)


def _convert(kind: Any, value: object, name: str) -> object:
    origin, args = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return None if value is None else _convert(args[0], value, name)
    if origin is Literal:
        if value not in args:
            raise unknown(f"{name} value", str(value), args)
        return value
    if origin in (list, tuple):
        if not isinstance(value, list | tuple):
            raise UserError(f"{name} must be a list, not {value!r}.")
        return origin(_convert(args[0], item, name) for item in value)
    if origin is dict or dataclasses.is_dataclass(kind):
        if not isinstance(value, dict):
            raise UserError(f"{name} must be a table of names and values, not {value!r}.")
        if origin is dict:
            return {key: _convert(args[1], item, f"{name}.{key}") for key, item in value.items()}
        return _record(kind, value, f"{name}." if name else "")
    if kind is float and type(value) is int:
        require(abs(value) < 1e300, f"{name} is too large.")
        return float(value)
    if kind is str and (type(value) is int or isinstance(value, Path)):
        return str(value)
    if kind is Path and isinstance(value, str | Path):
        return Path(value)
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        raise UserError(f"{name} must be {_KINDS[kind]}, not {value!r}.")
    return value


def _record(kind: Any, data: dict[str, object], prefix: str) -> object:
    fields, data = field_types(kind), getattr(kind, "upgrade", dict)(data)
    for key in data:
        if key not in fields:
            raise unknown("setting", prefix + key, [prefix + name for name in fields])
    return kind(**{key: _convert(fields[key], value, prefix + key) for key, value in data.items()})

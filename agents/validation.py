"""Reads JSON, TOML and forms into typed dataclasses with pydantic, and says in one sentence what is wrong."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, TypeVar, cast, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, SchemaValidator, core_schema

from agents.errors import UserError, unknown

T = TypeVar("T")
_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
    "string": "text",
    "list": "a list",
    "tuple": "a list",
    "dict": "a table of names and values",
    "dataclass": "a table of names and values",
}
"""By the first word of pydantic's type of error."""


def parse(kind: type[T], data: object, name: str = "") -> T:
    """The inverse of `dataclasses.asdict`. Absent fields take their defaults, and unknown ones are refused.

    `name` is what a message calls `data` as a whole.
    """
    try:
        return cast(T, _validator(cast(Any, kind)).validate_python(data, extra="forbid"))
    except ValidationError as failure:
        raise _explain(kind, failure.errors()[0], name) from failure


@functools.cache
def _validator(kind: Any) -> SchemaValidator:
    return SchemaValidator(_with_exact_scalars(TypeAdapter(kind).core_schema))


def _with_exact_scalars(schema: Any) -> Any:
    """Pydantic would read `true` as the number 1, and its strict mode would not read a table as a dataclass."""
    if isinstance(schema, list):
        return list(map(_with_exact_scalars, schema))
    if not isinstance(schema, dict):
        return schema
    match schema.get("type"):
        case "int" | "bool":
            return schema | {"strict": True}
        case "float":
            return schema | {"strict": True, "allow_inf_nan": False}
        case "str":
            return core_schema.no_info_before_validator_function(_as_text, schema | {"strict": True})
    return {key: _with_exact_scalars(value) for key, value in schema.items()}


def _as_text(value: object) -> object:
    """`where.home = 3` needs no quotation marks."""
    return str(value) if type(value) is int or isinstance(value, Path) else value


def _explain(kind: Any, error: ErrorDetails, whole: str) -> UserError:
    path, value = [part for part in error["loc"] if isinstance(part, str)], error["input"]
    name = ".".join(path) or whole
    if error["type"] == "unexpected_keyword_argument":
        owner = functools.reduce(_field_type, path[:-1], kind)
        known = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
        return unknown("setting", name, [".".join([*path[:-1], field.name]) for field in known])
    if error["type"] == "literal_error":
        return unknown(f"{name} value", str(value), map(str, _leaves(functools.reduce(_field_type, path, kind))))
    if error["type"] == "missing":
        return UserError(f"{name} is missing.")
    if expected := _EXPECTED.get(error["type"].partition("_")[0]):
        if value is None:
            return UserError(f"{name or 'It'} is empty, and must be {expected}.")
        return UserError(f"{name or 'It'} must be {expected}, not {value!r}.")
    return UserError(f"{name}: {error['msg']}.")


def _field_type(kind: Any, name: str) -> Any:
    """That of a field of the dataclass which `kind` is or holds. If the field holds a dataclass, that."""
    record = next(filter(dataclasses.is_dataclass, _leaves(kind)), None)
    field = get_type_hints(record).get(name, kind) if record else kind
    return next(filter(dataclasses.is_dataclass, _leaves(field)), field)


def _leaves(kind: Any) -> list[Any]:
    """`tuple[A, ...] | None` has A, and `Literal["a", "b"]` has "a" and "b"."""
    parts = [part for part in get_args(kind) if part not in (type(None), ...)]
    return [leaf for part in parts for leaf in _leaves(part)] or [kind]

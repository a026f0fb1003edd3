"""A tool's JSON schema, from its type hints and its docstring; and the same as a Python signature."""

import inspect
import re
import typing
from collections.abc import Callable
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from agents.models.tool_calls import Schema
from agents.worlds.tools.sandbox import plain_data

_ARGS = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:[ \t]+.*(?:\n|\Z)|\n(?=[ \t]))*)", re.MULTILINE)
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "object": "dict", "null": "None"}


def tool_schema(name: str, function: Callable[..., Any]) -> Schema:
    """The arguments are described in a section `Args:`, as TRL wants. One without a usable hint takes any value."""
    text = inspect.getdoc(function) or ""
    section, parameters = _ARGS.search(text), inspect.signature(function).parameters
    named = {key: each for key, each in parameters.items() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
    pieces = re.split(rf"(?m)^\s+({'|'.join(named)})(?: \(.*?\))?:", section[1]) if section and named else []
    described = {key: " ".join(about.split()) for key, about in zip(pieces[1::2], pieces[2::2], strict=True)}
    properties, definitions = Schema(), Schema()
    for key, parameter in named.items():
        properties[key] = _type_schema(function, parameter)
        definitions |= properties[key].pop("$defs", {})
        properties[key] |= {"description": described[key]} if described.get(key) else {}
        properties[key] |= {} if parameter.default is parameter.empty else {"default": plain_data(parameter.default)}
    required = [key for key, parameter in named.items() if parameter.default is parameter.empty]
    arguments = {"type": "object", "properties": properties, "required": required}
    description = " ".join(_ARGS.sub("", text).split())
    return {
        "name": name,
        "description": description,
        "parameters": arguments | ({"$defs": definitions} if definitions else {}),
    }


def _type_schema(function: Callable[..., Any], parameter: inspect.Parameter) -> Schema:
    try:
        hint = typing.get_type_hints(function, include_extras=True).get(parameter.name, Any)
        return TypeAdapter(hint).json_schema()
    except (NameError, PydanticUserError):
        return {}


def signature(schema: Schema) -> str:
    """For a model that writes code, as in "add(a: int, b: int = 1): Add two numbers. a: The first." """
    properties, arguments = schema["parameters"]["properties"], []
    for name, each in properties.items():
        default = repr(each["default"]) if "default" in each else "..."
        optional = "" if name in schema["parameters"].get("required", ()) else f" = {default}"
        arguments.append(f"{name}: {_type_name(each)}{optional}".replace(": Any", ""))
    notes = [f"{name}: {each['description']}" for name, each in properties.items() if each.get("description")]
    about = " ".join(" ".join([schema["description"], *notes]).split())
    return f"{schema['name']}({', '.join(arguments)}){about and ': '}{about}"


def _type_name(schema: Schema) -> str:
    if choices := schema.get("enum"):
        return " | ".join(map(repr, choices))
    if choices := schema.get("anyOf"):
        return " | ".join(map(_type_name, choices))
    if schema.get("type") == "array":
        return f"list[{_type_name(schema.get('items') or {})}]".removesuffix("[Any]")
    if fields := schema.get("properties"):
        return "{" + ", ".join(f"{name!r}: {_type_name(each)}" for name, each in fields.items()) + "}"
    return _TYPES.get(str(schema.get("type")), "Any")

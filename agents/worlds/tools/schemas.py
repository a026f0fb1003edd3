"""A tool's JSON schema, from its type hints and its docstring; and the same as a Python signature."""

import contextlib
import functools
import inspect
import re
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from agents.errors import UserError
from agents.models.tool_calls import Schema
from agents.worlds.tools.sandbox import plain_data

_ARGS = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:[ \t]+.*(?:\n|\Z)|\n(?=[ \t]))*)", re.MULTILINE)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "object": "dict", "null": "None"}


def tool_schema(name: str, function: Callable[..., Any]) -> Schema:
    """The arguments are described in a section `Args:`, as TRL wants. One without a usable hint takes any value."""
    text = inspect.getdoc(function) or ""
    section, parameters = _ARGS.search(text), inspect.signature(function).parameters
    named = {key: each for key, each in parameters.items() if each.kind not in _VARIADIC}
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


def given_schema(owner: str, given: object) -> Schema:
    """Return a tool that a class lists in OpenAI's form, with or without the wrapping {"type": "function", ...}."""
    function = given.get("function", given) if isinstance(given, dict) else None
    if not (isinstance(function, dict) and isinstance(function.get("name"), str) and function["name"].isidentifier()):
        raise UserError(f"Each of {owner}'s `_tools` needs a name such as get_order. This has none: {given!r:.200}")
    parameters = {"type": "object", "properties": {}, "required": []} | (function.get("parameters") or {})
    return {"name": function["name"], "description": function.get("description") or "", "parameters": parameters}


def arguments_by_name(schema: Schema, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of a call of a listed tool. Raise a TypeError, as Python would, if they do not fit it."""
    name, known = schema["name"], list(schema["parameters"]["properties"])
    given = dict(zip(known, arguments, strict=False)) | dict(named)
    if len(given) < len(arguments) + len(named) or not set(given) <= set(known):
        raise TypeError(f"{name}() takes the arguments: {', '.join(known) or 'none'}.")
    if missing := [each for each in schema["parameters"]["required"] if each not in given]:
        raise TypeError(f"{name}() is missing the arguments: {', '.join(missing)}.")
    return given


def _hint(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Each is resolved alone, so that one name which exists only for a type checker spoils no other."""
    alone = types.SimpleNamespace(__annotations__={"hint": parameter.annotation})
    try:
        hint = typing.get_type_hints(alone, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)
    except (NameError, SyntaxError, TypeError):
        return Any
    return Any if parameter.annotation is parameter.empty else hint["hint"]


def _type_schema(function: Callable[..., Any], parameter: inspect.Parameter) -> Schema:
    try:
        return TypeAdapter(_hint(function, parameter)).json_schema()
    except PydanticUserError:
        return {}


def with_hinted_types(
    tool: Callable[..., Any], arguments: tuple[Any, ...], named: Mapping[str, Any]
) -> Callable[[], Any]:
    """Return the call, ready to make, with each argument converted to the type that its hint asks for.

    So "false" becomes False for a `bool`, and JSON becomes a date or a record. What cannot be converted raises.
    """
    try:
        bound = inspect.signature(tool).bind(*arguments, **named)
    except TypeError:  # Python's own message names the tool.
        return functools.partial(tool, *arguments, **named)
    for name, value in bound.arguments.items():
        parameter = bound.signature.parameters[name]
        if parameter.kind not in _VARIADIC and value is not parameter.default:
            with contextlib.suppress(PydanticUserError):  # The hint is a class that pydantic does not know.
                bound.arguments[name] = _converted(name, value, _hint(tool, parameter))
    return functools.partial(tool, *bound.args, **bound.kwargs)


def _converted(name: str, value: Any, hint: Any) -> Any:
    if _is_rich(hint):
        return TypeAdapter(hint).validate_python(value)
    adapter = TypeAdapter(hint, config=ConfigDict(coerce_numbers_to_str=True))
    with contextlib.suppress(ValidationError):
        adapter.validate_python(value, strict=True)
        return value  # It fits as it is, as 2 does a float.
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise TypeError(f"{name} cannot be {value!r}. {error.errors()[0]['msg']}.") from None


def _is_rich(hint: Any) -> bool:
    """Return whether a hint names a class that JSON does not have, such as a date."""
    if parts := typing.get_args(hint):
        return any(map(_is_rich, parts))
    return isinstance(hint, type) and hint.__module__ not in ("builtins", "typing")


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

"""Native tool calls as text, which is how an episode keeps them.

    <tools>
    {"name": "add", "description": "Add two numbers.", "parameters": {...}}
    </tools>
    <tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call>
    <tool_response>
    3
    </tool_response>

An endpoint, or a chat template that knows tools, is given them in its own form. Any other model reads this text.
"""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

Schema = dict[str, Any]
"""A tool's `name`, its `description`, and its `parameters` as a JSON schema."""
CALL = "<tool_call>"
_HOW_TO_CALL = (
    f'To use one of these tools, write {CALL}{{"name": ..., "arguments": {{...}}}}</tool_call>, once for each call.\n'
)
_TOOLS = re.compile(rf"<tools>\n((?:\{{.*\}}\n)+)</tools>\n{re.escape(_HOW_TO_CALL)}")
_RESULT = re.compile(r"<tool_response>\n(.*?)\n</tool_response>\n?", re.DOTALL)
_MARKER = re.compile(r"<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call\|>")
_BARE_JSON = re.compile(r'\s*(?:```(?:json)?\s*)?(?=\[?\s*\{\s*"(?:name|type|function|arguments)")')
_NAME_THEN_JSON = re.compile(r"\s*(\w+)(?:\[ARGS\])?\s*(?=\{)")
_XML_CALL = re.compile(r"\s*<function=([^>]+)>(.*?)</function>", re.DOTALL)
_XML_ARGUMENT = re.compile(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_GLM_CALL = re.compile(r"\s*([\w.-]+)\s*((?:<arg_key>.*?)?)</tool_call>", re.DOTALL)
_GLM_ARGUMENT = re.compile(r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.DOTALL)


@dataclass(frozen=True)
class ToolCall:
    name: str
    """Empty if the call could not be read."""
    arguments: Any
    """A dictionary, unless the model wrote something else."""

    def __str__(self) -> str:
        fields = {"name": self.name, "arguments": self.arguments}
        return f"{CALL}{json.dumps(fields, ensure_ascii=False)}</tool_call>".encode(errors="replace").decode()

    def as_python(self) -> str:
        if not isinstance(self.arguments, dict):
            return f"{self.name}({self.arguments})"
        return f"{self.name}({', '.join(f'{name}={value!r}' for name, value in self.arguments.items())})"


def write_tools(schemas: Iterable[Schema]) -> str:
    lines = "".join(json.dumps(schema, ensure_ascii=False) + "\n" for schema in schemas)
    return f"<tools>\n{lines}</tools>\n{_HOW_TO_CALL}"


def split_tools(prompt: str) -> tuple[list[Schema], str]:
    """The tools with which a prompt begins, and the rest of it."""
    if not (found := _TOOLS.match(prompt)):
        return [], prompt
    return [json.loads(line) for line in found[1].split("\n")[:-1]], prompt[found.end() :]


def write_results(results: Iterable[str]) -> str:
    escaped = (result.replace("</tool_response>", "<\\/tool_response>") for result in results)
    return "\n".join(f"<tool_response>\n{result}\n</tool_response>" for result in escaped)


def split_results(prompt: str) -> tuple[list[str], str]:
    """The tools' results with which a prompt begins, and the rest of it."""
    results, end = [], 0
    while found := _RESULT.match(prompt, end):
        results.append(found[1])
        end = found.end()
    return results, prompt[end:]


def write_calls(calls: Iterable[ToolCall]) -> str:
    return "\n".join(map(str, calls))


def read_calls(text: str, schemas: Iterable[Schema] = ()) -> tuple[str, list[ToolCall]]:
    """What a reply says before its first call, and its calls, in the forms of Hermes and Qwen, Llama, Mistral or GLM.

    `schemas` give the types of the arguments in a form that writes them all as text.
    """
    if (start := _BARE_JSON.match(text)) and re.search(r'"(?:arguments|parameters)"\s*:', text):
        text = CALL + text[start.end() :]
    said, position = _MARKER.split(text, maxsplit=1)[0].strip(), 0
    calls: list[ToolCall] = []
    while marker := _MARKER.search(text, position):
        found, position = _after_marker(text, marker.end(), schemas)
        calls += found
    return said, calls


def make_call(name: object, arguments: object) -> ToolCall:
    """The arguments may come as JSON text, as an endpoint's do."""
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError, RecursionError):
            arguments = json.loads(arguments.strip() or "{}")
    return ToolCall(name if isinstance(name, str) else "", {} if arguments is None else arguments)


def _after_marker(text: str, start: int, schemas: Iterable[Schema]) -> tuple[list[ToolCall], int]:
    """The calls that follow a marker, and where they end."""
    for call_form, argument_form in ((_XML_CALL, _XML_ARGUMENT), (_GLM_CALL, _GLM_ARGUMENT)):
        if xml := call_form.match(text, start):
            wanted: Schema = next((each["parameters"]["properties"] for each in schemas if each["name"] == xml[1]), {})
            arguments = {name: _typed(value, wanted.get(name, {})) for name, value in argument_form.findall(xml[2])}
            return [ToolCall(xml[1], arguments)], xml.end()
    named = _NAME_THEN_JSON.match(text, start)
    if not (values := list(_json_values(text, named.end() if named else start))):
        return [ToolCall("", _MARKER.split(text[start:])[0].partition("</tool_call>")[0].strip())], start
    if named:
        return [make_call(named[1], values[0][0])], values[0][1]
    records = [each for value, _ in values for each in (value if isinstance(value, list) else [value])]
    return list(map(_from_record, records)), values[-1][1]


def _json_values(text: str, position: int) -> Iterator[tuple[Any, int]]:
    """The objects and lists that follow each other from `position` on, each with its end."""
    with contextlib.suppress(ValueError, RecursionError):
        while gap := re.compile(r"[\s;,]*(?=[{[])").match(text, position):
            value, position = json.JSONDecoder(strict=False).raw_decode(text, gap.end())
            yield value, position


def _from_record(record: Any) -> ToolCall:
    if not isinstance(record, dict):
        return ToolCall("", record)
    if isinstance(record.get("function"), dict):
        record = record["function"]
    return make_call(record.get("name"), record.get("arguments", record.get("parameters")))


def _typed(text: str, schema: Schema) -> Any:
    if "string" not in (each.get("type") for each in schema.get("anyOf", [schema])):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    return text

"""Reads a request to the chat API into the text in which episodes keep prompts, tools and their results."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from agents.errors import UserError, require, require_whole_characters
from agents.models.system_message import SYSTEM_ROLES, write_system
from agents.models.tool_calls import CALL, Schema, make_call, write_calls, write_results, write_tools


class _Function(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    arguments: Any = None


class _WithFunction(BaseModel):
    """A tool, a call of one, or the choice of one."""

    function: _Function


class _Part(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[_WithFunction] | None = None

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        for part in self.content:
            require(part.type == "text", f"The model reads only text, and a message has a part of type {part.type}.")
        return "\n".join(part.text for part in self.content)


class _Request(BaseModel):
    """The fields that have an effect. Others, such as `top_p`, are accepted and ignored."""

    model: str = ""
    messages: list[_Message] = Field(min_length=1)
    tools: list[_WithFunction] | None = None
    tool_choice: Literal["auto", "none", "required"] | _WithFunction | None = None
    response_format: dict[str, Any] | None = None
    stop: str | list[str] | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, allow_inf_nan=False)
    seed: int | None = None
    n: Literal[1] | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None


@dataclass(frozen=True)
class ChatCall:
    """One request for a reply. The conversation is `earlier`, and then `prompt`."""

    earlier: tuple[tuple[str, str], ...]
    """Each earlier prompt with the assistant's reply. The first prompt begins with the tools and the system message."""
    prompt: str
    system_message: str
    news: tuple[tuple[str, str], ...]
    """The role and the text of each message since the assistant's last reply."""
    tools: tuple[Schema, ...]
    beginning: str
    """What the reply must begin with, as when a tool call is required."""
    stop: tuple[str, ...]
    max_tokens: int | None
    temperature: float | None
    seed: int | None
    model: str
    stream: bool
    streams_usage: bool

    def is_complete(self, text: str, in_chat: bool) -> bool:
        """Return whether a local model has written enough. One with no chat template ends at a blank line."""
        return any(each in text for each in self.stop) or (not in_chat and "\n\n" in text.lstrip())


def read_call(body: object) -> ChatCall:
    """Return the call that a request's JSON makes. Raise a UserError if it is malformed, or cannot be served."""
    try:
        request = _Request.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{'.'.join(map(str, first['loc'])) or 'The body'}: {first['msg']}.") from error
    require_whole_characters(json.dumps(body, ensure_ascii=False), "The request")
    tools = [_schema(each.function) for each in request.tools or () if request.tool_choice != "none"]
    messages = list(request.messages)
    instructions = []
    while messages and messages[0].role in SYSTEM_ROLES:
        instructions.append(messages.pop(0).text)
    system = "\n\n".join([*instructions, *_format_instruction(request)])

    opening = (write_tools(tools) if tools else "") + write_system(system)
    earlier: list[tuple[str, str]] = []
    news: list[tuple[str, str]] = []
    for message in messages:
        if message.role == "assistant":
            earlier.append((opening + as_prompt(news), _as_reply(message)))
            opening, news = "", []
        else:
            news.append((message.role, message.text))
    stop = [request.stop] if isinstance(request.stop, str) else request.stop or []
    return ChatCall(
        earlier=tuple(earlier),
        prompt=opening + as_prompt(news),
        system_message=system,
        news=tuple(news),
        tools=tuple(tools),
        beginning=_beginning(request, bool(tools)),
        stop=tuple(filter(None, stop)),
        max_tokens=request.max_completion_tokens or request.max_tokens,
        temperature=request.temperature,
        seed=request.seed,
        model=request.model,
        stream=bool(request.stream),
        streams_usage=bool((request.stream_options or {}).get("include_usage")),
    )


def as_prompt(messages: Sequence[tuple[str, str]]) -> str:
    """Return the messages between two of the assistant's replies as one text, with the tools' results first."""
    results = write_results(text for role, text in messages if role == "tool")
    words = "\n\n".join(text for role, text in messages if role != "tool")
    return "\n".join(filter(None, (results, words)))


def _as_reply(message: _Message) -> str:
    calls = [make_call(each.function.name, each.function.arguments) for each in message.tool_calls or ()]
    return f"{message.text}\n{write_calls(calls)}".strip()


def _schema(function: _Function) -> Schema:
    parameters = {"type": "object", "properties": {}} | (function.parameters or {})
    return {"name": function.name, "description": function.description or "", "parameters": parameters}


def _wants_json(request: _Request) -> bool:
    return (request.response_format or {}).get("type") in ("json_object", "json_schema")


def _format_instruction(request: _Request) -> list[str]:
    described = (request.response_format or {}).get("json_schema")
    if not (_wants_json(request) and isinstance(described, dict) and "schema" in described):
        return []
    return [f"Reply with JSON that fits this schema: {json.dumps(described['schema'], ensure_ascii=False)}"]


def _beginning(request: _Request, has_tools: bool) -> str:
    if not has_tools:
        return "{" if _wants_json(request) else ""
    if isinstance(request.tool_choice, _WithFunction):
        return f'{CALL}{{"name": {json.dumps(request.tool_choice.function.name)}, "arguments":'
    return f'{CALL}{{"name":' if request.tool_choice == "required" else ""

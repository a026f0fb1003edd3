"""A conversation as an episode: the assistant's messages are its actions, and the others what it observed."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agents.agile.replies import parse_action
from agents.episode import Step
from agents.errors import UserError
from agents.microscope.transcripts.draft import Draft
from agents.models.system_message import SYSTEM_ROLES

_AGENTS = ("assistant", "gpt", "ai", "agent", "model", "function_call")
_USERS = ("user", "human")
_RESULTS = ("tool", "function", "observation", "function_response", "tool_response", "ipython", "environment", "env")
_KNOWN_PARTS = (
    *("text", "input_text", "output_text", "refusal", "tool_use", "tool_result"),
    *("thinking", "redacted_thinking", "reasoning", "image", "image_url", "input_image", "input_audio", "file"),
)
_FORMATS = "Chats are read as OpenAI's, Anthropic's or ShareGPT's messages. Convert it to one of those."
_THOUGHT = re.compile(
    r"<think>(.*?)</think>|^\W*Thought\W*:\W*(.*?)(?=^\W*(?:Action|Final Answer)|\Z)", re.I | re.S | re.M
)
_INPUT = re.compile(r"^Action Input:\s*(.*)", re.IGNORECASE | re.DOTALL | re.MULTILINE)


def is_message(record: object) -> bool:
    return isinstance(record, dict) and ("role" in record or {"from", "value"} <= record.keys())


@dataclass(frozen=True)
class _Call:
    """A tool call that waits for its result."""

    id: object
    name: str
    step: Step


def take_messages(draft: Draft, messages: list[Any], place: str) -> None:
    """OpenAI's messages, with or without tool calls; Anthropic's; or ShareGPT's, with `from` and `value`."""
    waiting: list[_Call] = []
    for number, message in enumerate(messages, 1):
        where = f"{place}, message {number},"
        if not is_message(message):
            raise UserError(f"{where} has no `role`. {_FORMATS}")
        role = str(message.get("role", message.get("from"))).lower()
        content = message.get("content", message.get("value", message.get("parts")))
        if problem := _unreadable(message, role, content):
            raise UserError(f"{where} {problem}. {_FORMATS}")
        text = _text(content)
        if role in _AGENTS:
            waiting = _take_turn(draft, message, text)
        elif role in SYSTEM_ROLES and not (draft.steps or draft.opening):
            draft.system_message = f"{draft.system_message}\n\n{text}".strip()
        elif results := _parts(content, "tool_result"):
            for part in results:
                _observe(draft, _answered(waiting, part.get("tool_use_id"), None, where), _text(part.get("content")))
        elif role in _RESULTS:
            name = message.get("tool_name") or message.get("name")
            _observe(draft, _answered(waiting, message.get("tool_call_id"), name, where), text)
        else:
            if role in _USERS and not draft.steps:
                draft.first_request = draft.first_request or text.strip()
            _observe(draft, None, text)


def _unreadable(message: dict[str, Any], role: str, content: object) -> str:
    """Return what a message has that would be lost in reading it, or nothing."""
    if role not in (*_AGENTS, *_USERS, *_RESULTS, *SYSTEM_ROLES):
        return f"has the unknown role {role!r}"
    for part in content if isinstance(content, list) else ():
        if not isinstance(part, dict) or part.keys() == {"text"}:
            continue
        if "parts" in message:
            return (
                "has the `parts` of OpenTelemetry's format" if "type" in part else "has the `parts` of Gemini's format"
            )
        if part.get("type") not in _KNOWN_PARTS:
            return f"has a part of the unknown kind {part.get('type') or ', '.join(part)!r}"
    for call in _listed_calls(message):
        function = call.get("function", call) if isinstance(call, dict) else None
        if isinstance(function, str):
            return "has a tool call in Inspect's format"
        if not (isinstance(function, dict) and function.get("name")):
            return "has a tool call with no name"
    return ""


def _take_turn(draft: Draft, message: dict[str, Any], text: str) -> list[_Call]:
    """Add the steps of one of the agent's messages, and return its tool calls."""
    calls: list[_Call] = []
    for id, name, arguments in _calls(message):
        if not calls:
            draft.think(text.strip())
        if draft.add(_text(f"{name}({arguments})")):
            calls.append(_Call(id, name, draft.steps[-1]))
    agrees = not draft.steps and text.strip().rstrip(".") == "OK"  # Some data sets have the model agree to the rules.
    if not (calls or agrees):
        _act(draft, text)
    return calls


def _answered(waiting: list[_Call], id: object, name: object, where: str) -> Step | None:
    """Take the call that a result belongs to off the list: that with its id, or else the first of its tool."""
    if not waiting:
        return None
    if id and any(call.id for call in waiting):
        fitting = [call for call in waiting if call.id == id]
        if not fitting:
            raise UserError(f"{where} is the result of the call {id!r}, which the turn before it did not make.")
    else:
        fitting = [call for call in waiting if call.name == name] or waiting
    call = fitting[0]
    waiting[:] = [each for each in waiting if each is not call]
    return call.step


def _observe(draft: Draft, step: Step | None, text: str) -> None:
    """With no `step`, the text goes to the latest."""
    text = re.sub(r"^Observation(?: \d+)?:\s*", "", text.strip())
    if not draft.steps:
        draft.opening += f"{text}\n"
    elif not (draft.thought and text == "OK."):
        (step or draft.steps[-1]).observation += f"{text}\n"


def _act(draft: Draft, text: str) -> None:
    if found := _THOUGHT.search(text):
        draft.think(" ".join((found[1] or found[2] or "").split()))
    rest = _THOUGHT.sub("", text).strip()
    if given := _INPUT.search(rest):
        draft.add(f"{parse_action(rest)}[{given[1].strip()}]")
    elif re.search(r"<action>|^\W*Action(?: \d+)?\W*:", rest, re.IGNORECASE | re.MULTILINE):
        draft.add(parse_action(rest))
    elif rest or not found:
        draft.add(rest.removeprefix(">").strip())


def _listed_calls(message: dict[str, Any]) -> list[Any]:
    listed = message.get("tool_calls") or message.get("function_call") or []
    return [*(listed if isinstance(listed, list) else [listed]), *_parts(message.get("content"), "tool_use")]


def _calls(message: dict[str, Any]) -> Iterator[tuple[object, str, str]]:
    """Yield each tool call's id, its tool's name, and its arguments as JSON."""
    for call in _listed_calls(message):
        function = call.get("function", call)
        given = next((function[key] for key in ("arguments", "args", "input") if key in function), "")
        yield (
            call.get("id"),
            function["name"],
            given if isinstance(given, str) else json.dumps(given, ensure_ascii=False),
        )


def _parts(content: object, kind: str) -> list[dict[str, Any]]:
    return (
        [part for part in content if isinstance(part, dict) and part.get("type") == kind]
        if isinstance(content, list)
        else []
    )


def _text(content: object) -> str:
    if isinstance(content, list):
        parts = [part if isinstance(part, dict) else {"text": part} for part in content]
        content = "\n".join(str(part["text"]) for part in parts if "text" in part)
    text = content if isinstance(content, str) else "" if content is None else json.dumps(content, ensure_ascii=False)
    return text.encode(errors="replace").decode()

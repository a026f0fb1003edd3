"""A conversation as an episode: the assistant's messages are its actions, and the others what it observed."""

import json
import re
from dataclasses import dataclass
from typing import Any

from agents.agile.replies import parse_action
from agents.episode import Step
from agents.errors import UserError, require
from agents.microscope.transcripts.draft import Draft
from agents.models.system_message import SYSTEM_ROLES

_AGENTS = ("assistant", "gpt", "ai", "agent", "model", "function_call")
_USERS = ("user", "human")
_RESULTS = ("tool", "function", "observation", "function_response", "tool_response", "ipython", "environment", "env")
_KNOWN_PARTS = (
    *("text", "input_text", "output_text", "refusal", "tool_use", "tool_result"),
    *("thinking", "redacted_thinking", "reasoning", "image", "image_url", "input_image", "input_audio", "file"),
)
_THOUGHT = re.compile(
    r"<think>(.*?)</think>|^\W*Thought\W*:\W*(.*?)(?=^\W*(?:Action|Final Answer)|\Z)", re.I | re.S | re.M
)
_INPUT = re.compile(r"^Action Input:\s*(.*)", re.IGNORECASE | re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class _Call:
    """A tool call that waits for its result."""

    id: object
    name: str
    step: Step


def is_message(record: object) -> bool:
    """Return whether a JSON value is a chat's message. One that has an `action` is a step."""
    if not isinstance(record, dict) or "action" in record:
        return False
    return "role" in record or {"from", "value"} <= record.keys()


def take_messages(draft: Draft, messages: list[Any], place: str) -> None:
    """Add OpenAI's, Anthropic's or ShareGPT's messages to an episode. Refuse one that would lose anything."""
    waiting: list[_Call] = []
    for number, message in enumerate(messages, 1):
        try:
            _take_message(draft, message, waiting)
        except UserError as error:
            formats = "Chats are read as OpenAI's, Anthropic's or ShareGPT's messages."
            raise UserError(f"{place}, message {number}, {error}. {formats}") from error


def _take_message(draft: Draft, message: Any, waiting: list[_Call]) -> None:
    require(is_message(message), "has no `role`")
    role = str(message.get("role", message.get("from"))).lower()
    content = message.get("content", message.get("value", message.get("parts")))
    parts = []
    if isinstance(content, list):
        parts = [part for part in content if isinstance(part, dict) and part.keys() != {"text"}]
    for part in parts:
        require("parts" not in message, "has `parts`, as in Gemini's and OpenTelemetry's formats")
        kind = part.get("type") or ", ".join(part)
        require(part.get("type") in _KNOWN_PARTS, f"has a part of the unknown kind {kind!r}")
    text = _text(content)
    if role not in _AGENTS:
        text = re.sub(r"^Observation(?: \d+)?:\s*", "", text)
    results = [part for part in parts if part.get("type") == "tool_result"]
    if role in _AGENTS:
        listed = message.get("tool_calls") or message.get("function_call") or []
        calls = listed if isinstance(listed, list) else [listed]
        waiting[:] = _take_turn(draft, text, calls + [part for part in parts if part.get("type") == "tool_use"])
    elif role in SYSTEM_ROLES and not (draft.steps or draft.opening):
        draft.system_message = f"{draft.system_message}\n\n{text}".strip()
    elif results:
        for part in results:
            _take_result(draft, waiting, part.get("tool_use_id"), None, _text(part.get("content")))
    elif role in _RESULTS:
        _take_result(draft, waiting, message.get("tool_call_id"), message.get("tool_name") or message.get("name"), text)
    else:
        require(role in (*_USERS, *SYSTEM_ROLES), f"has the unknown role {role!r}")
        if role in _USERS and not draft.steps:
            draft.first_request = draft.first_request or text
        if not (draft.thought and text == "OK."):  # ReAct answers a thought with "OK.".
            draft.observe(text)


def _take_turn(draft: Draft, text: str, calls: list[Any]) -> list[_Call]:
    """Add the steps of one of the agent's messages, and return its tool calls."""
    if calls:
        draft.think(text)
    elif draft.steps or text.rstrip(".") != "OK":  # Some data sets begin with the model agreeing to the rules.
        _take_reply(draft, text)
    waiting = []
    for call in calls:
        function = call.get("function", call) if isinstance(call, dict) else None
        require(not isinstance(function, str), "has a tool call in Inspect's format")
        if not (isinstance(function, dict) and function.get("name")):
            raise UserError("has a tool call with no name")
        arguments = next((function[key] for key in ("arguments", "args", "input") if key in function), "")
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        draft.add(_text(f"{function['name']}({arguments})"))
        waiting.append(_Call(call.get("id"), function["name"], draft.steps[-1]))
    return waiting


def _take_reply(draft: Draft, text: str) -> None:
    """Add a reply in words, which may hold a thought and an action in ReAct's or LangChain's form."""
    thought = _THOUGHT.search(text)
    if thought:
        draft.think(" ".join((thought[1] or thought[2] or "").split()))
    rest = _THOUGHT.sub("", text).strip()
    if action_input := _INPUT.search(rest):
        draft.add(f"{parse_action(rest)}[{action_input[1].strip()}]")
    elif re.search(r"<action>|^\W*Action(?: \d+)?\W*:", rest, re.IGNORECASE | re.MULTILINE):
        draft.add(parse_action(rest))
    elif rest or not thought:
        draft.add(rest.removeprefix(">").strip())


def _take_result(draft: Draft, waiting: list[_Call], id: object, name: object, text: str) -> None:
    """Give a tool's result to the waiting call with its id, or else to the first call of its tool."""
    if not waiting:
        draft.observe(text)
        return
    if id and any(call.id for call in waiting):
        fitting = [call for call in waiting if call.id == id]
        require(bool(fitting), f"is the result of the call {id!r}, which the turn before it did not make")
    else:
        fitting = [call for call in waiting if call.name == name] or waiting
    call = fitting[0]
    waiting.remove(call)
    call.step.observation += f"{text}\n"


def _text(content: object) -> str:
    if isinstance(content, list):
        parts = [part if isinstance(part, dict) else {"text": part} for part in content]
        content = "\n".join(str(part["text"]) for part in parts if "text" in part)
    if content is None:
        return ""
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    return text.encode(errors="replace").decode().strip()  # Half of an emoji could be neither stored nor shown.

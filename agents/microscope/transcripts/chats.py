"""A conversation as an episode: the assistant's messages are its actions, and the others what it observed."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agents.agile.prompts import parse_action
from agents.errors import UserError
from agents.microscope.transcripts.draft import Draft

_AGENTS = ("assistant", "gpt", "ai", "agent", "model", "function_call")
_THOUGHT = re.compile(
    r"<think>(.*?)</think>|^\W*Thought\W*:\W*(.*?)(?=^\W*(?:Action|Final Answer)|\Z)", re.I | re.S | re.M
)
_INPUT = re.compile(r"^Action Input:\s*(.*)", re.IGNORECASE | re.DOTALL | re.MULTILINE)


def is_message(record: object) -> bool:
    return isinstance(record, dict) and ("role" in record or {"from", "value"} <= record.keys())


def take_messages(draft: Draft, messages: list[Any], place: str) -> None:
    """OpenAI's messages, with or without tool calls; Anthropic's; or ShareGPT's, with `from` and `value`."""
    called: dict[str, int] = {}
    for number, message in enumerate(messages, 1):
        if not is_message(message):
            raise UserError(f"{place}, message {number}, has no `role`.")
        role, content = (
            message.get("role", message.get("from")),
            message.get("content", message.get("value", message.get("parts"))),
        )
        text = _text(content)
        if role not in _AGENTS:
            results = [(part.get("tool_use_id"), _text(part.get("content"))) for part in _parts(content, "tool_result")]
            for id, words in results or [(message.get("tool_call_id"), text)]:
                _observe(draft, called.get(str(id), -1), words)
            if role in ("user", "human") and not draft.steps:
                draft.first_request = draft.first_request or text.strip()
        elif calls := list(_calls(message)):
            draft.think(text.strip())
            for id, action in calls:
                called[id] = len(draft.steps)
                draft.add(action)
        elif draft.steps or text.strip().rstrip(".") != "OK":  # Some data sets have the model agree to the rules first.
            _act(draft, text)


def _observe(draft: Draft, step: int, text: str) -> None:
    text = re.sub(r"^Observation(?: \d+)?:\s*", "", text.strip())
    if not draft.steps:
        draft.opening += f"{text}\n"
    elif not (draft.thought and text == "OK."):
        draft.steps[step].observation += f"{text}\n"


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


def _calls(message: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each tool call's id, and the call written as name(arguments)."""
    listed = message.get("tool_calls") or [message.get("function_call")]
    for call in (*(listed if isinstance(listed, list) else ()), *_parts(message.get("content"), "tool_use")):
        if isinstance(call, dict) and isinstance(function := call.get("function", call), dict):
            given = next((function[key] for key in ("arguments", "args", "input") if key in function), "")
            arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
            yield str(call.get("id", "")), _text(f"{function.get('name', '')}({arguments})")


def _parts(content: object, kind: str) -> list[dict[str, Any]]:
    return (
        [part for part in content if isinstance(part, dict) and part.get("type") == kind]
        if isinstance(content, list)
        else []
    )


def _text(content: object) -> str:
    if isinstance(content, list):
        content = "\n".join(str(part["text"]) for part in content if isinstance(part, dict) and "text" in part)
    text = content if isinstance(content, str) else "" if content is None else json.dumps(content, ensure_ascii=False)
    return text.encode(errors="replace").decode()

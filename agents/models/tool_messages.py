"""Puts the tools, calls and results in an episode's text into the messages of an OpenAI-compatible request."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from agents.models.tool_calls import ToolCall, read_calls, split_results, split_tools

Role = Literal["system", "user", "assistant"]
Message = tuple[Role, str] | tuple[Role, str, str]
"""A role and its text. A turn of the server's own may add the message that it came in, as JSON."""


def request_fields(messages: Sequence[Message], native: bool) -> dict[str, Any]:
    """`messages`, and `tools` if the first of them begins with some. Without `native`, all stays text."""
    tools, first = split_tools(messages[0][1])
    if not (native and tools):
        return {"messages": [{"role": role, "content": text} for role, text, *_ in messages]}
    sent: list[dict[str, Any]] = [{"role": messages[0][0], "content": first}]
    original: dict[str, Any] = {}
    for role, text, *as_it_came in messages[1:]:
        results, rest = split_results(text)
        said, calls = read_calls((sent[-1]["content"] or "").rpartition("</think>")[2], tools)
        readable = all(call.name and isinstance(call.arguments, dict) for call in calls)
        if role == "user" and results and len(calls) == len(results) and readable:
            if len(original.get("tool_calls", ())) == len(calls):
                sent[-1] = original
            else:  # A person made the calls, or the model wrote them as text.
                sent[-1] |= {"content": said, "tool_calls": list(map(_as_sent, calls))}
            for number, (call, result) in enumerate(zip(sent[-1]["tool_calls"], results, strict=True)):
                call["id"] = call.get("id") or f"c{len(sent):04}{number:04}"  # Mistral wants nine letters or digits.
                sent.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            if rest.strip():
                sent.append({"role": "user", "content": rest})
            original = {}
        else:
            original = json.loads(as_it_came[0]) if as_it_came and as_it_came[0] else {}
            # Calls that no results follow stay text, and the fields beside them, such as its reasoning, are kept.
            beside = {name: value for name, value in original.items() if name != "tool_calls"}
            sent.append(beside | {"role": role, "content": text})
    return {"messages": sent, "tools": [{"type": "function", "function": tool} for tool in tools]}


def _as_sent(call: ToolCall) -> dict[str, Any]:
    return {"type": "function", "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}

"""Puts the tools, calls and results in an episode's text into the messages of an OpenAI-compatible request."""

import json
from collections.abc import Sequence
from typing import Any

from agents.models.tool_calls import read_calls, split_results, split_tools


def request_fields(messages: Sequence[tuple[str, str]], native: bool) -> dict[str, Any]:
    """`messages`, and `tools` if the first of them begins with some. Without `native`, all stays text."""
    tools, first = split_tools(messages[0][1])
    if not (native and tools):
        return {"messages": [{"role": role, "content": text} for role, text in messages]}
    sent: list[dict[str, Any]] = [{"role": messages[0][0], "content": first}]
    for role, text in messages[1:]:
        results, rest = split_results(text)
        said, calls = read_calls(sent[-1]["content"].rpartition("</think>")[2], tools)
        readable = all(call.name and isinstance(call.arguments, dict) for call in calls)
        if not (role == "user" and results and len(calls) == len(results) and readable):
            sent.append({"role": role, "content": text})
            continue
        ids = [f"c{len(sent):04}{number:04}" for number in range(len(calls))]  # Mistral wants nine letters or digits.
        functions = [{"name": call.name, "arguments": json.dumps(call.arguments)} for call in calls]
        made = [{"id": id, "type": "function", "function": each} for id, each in zip(ids, functions, strict=True)]
        sent[-1] |= {"content": said, "tool_calls": made}
        sent += [{"role": "tool", "tool_call_id": id, "content": each} for id, each in zip(ids, results, strict=True)]
        sent += [{"role": "user", "content": rest}] if rest.strip() else []
    return {"messages": sent, "tools": [{"type": "function", "function": tool} for tool in tools]}

"""Turns in a world with tools: what in a reply is played, when the model may answer with native tool calls."""

import ast
import json
import re

from agents.agile import blocks
from agents.episode import AgentSettings
from agents.models.tool_calls import CALL, ToolCall, read_calls, write_calls
from agents.worlds.wording import DONE, Wording

BRIEFING = "Do the task by calling the tools. When it is complete, reply in words, with no call."
WITH_A_USER = "Help the user by calling the tools. A reply in words, with no call, goes to the user, who will answer."
AFTER_CALLS = ("<tool_response>",)
"""A turn ends where the model begins to make up a result."""


def in_use(wording: Wording, settings: AgentSettings) -> bool:
    """Return whether an agent with these settings makes native tool calls in this world."""
    return settings.tool_calls and bool(wording.tool_schemas)


def parse_reply(wording: Wording, text: str, native: bool) -> str:
    """Return the action in a reply: native calls, or else code. With `native`, a reply in words finishes the task."""
    text = blocks.after_thinking(text)
    said, calls = read_calls(text, wording.tool_schemas)
    if calls and (native or (CALL in text and "```" not in said)):
        return write_calls(calls)
    code = blocks.parse_block(text, blocks.PYTHON)
    if not native or (_is_all_code(text, code) and calls_a_tool(wording, code)):
        return code
    if not text.strip():
        return ""
    if any(tool["name"] == DONE for tool in wording.tool_schemas):  # The world's own `done` takes no answer.
        return str(ToolCall(DONE, {}))
    return str(ToolCall(DONE, {"answer": text.strip()}))


def as_reply(wording: Wording, action: str) -> str | None:
    """Return what a model that calls natively would write to play an action, or None for code that only computes.

    "add(1, b=2)" gives a native call, "done()" gives words, and code that calls a tool in any other way stays code.
    """
    calls = read_calls(action)[1] if action.startswith(CALL) else _literal_calls(wording, action)
    if [call.name for call in calls] == [DONE] and set(calls[0].arguments) <= {"answer"}:
        return str(calls[0].arguments.get("answer") or "Done.")
    if calls:
        return action if action.startswith(CALL) else write_calls(calls)
    return blocks.fenced(action) if calls_a_tool(wording, action) else None


def _literal_calls(wording: Wording, code: str) -> list[ToolCall]:
    """Return the calls in code, if each statement is a call of a tool with its arguments written out. Else none."""
    parameters = {DONE: ["answer"]} | {tool["name"]: tool["parameters"]["properties"] for tool in wording.tool_schemas}
    calls = []
    try:
        for statement in ast.parse(code).body:
            match statement:
                case ast.Expr(ast.Call(ast.Name(name), values, keywords)) if len(values) <= len(parameters[name]):
                    named = {str(each.arg): each.value for each in keywords}
                    nodes = dict(zip(parameters[name], values, strict=False)) | named
                    arguments = {key: ast.literal_eval(node) for key, node in nodes.items()}
                    calls.append(ToolCall(name, json.loads(json.dumps(arguments))))
                case _:
                    return []
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError, MemoryError):
        return []
    return calls


def _is_all_code(text: str, code: str) -> bool:
    """Return whether a reply has nothing but its code. Code among words may only report what was done already."""
    return re.sub(r"```\w*|\s", "", text) == re.sub(r"\s", "", code)


def calls_a_tool(wording: Wording, code: str) -> bool:
    """Return whether the text is Python that calls one of the world's tools, or `done`."""
    names = {DONE, *(tool["name"] for tool in wording.tool_schemas)}
    try:
        calls = [node.func for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return any(isinstance(function, ast.Name) and function.id in names for function in calls)

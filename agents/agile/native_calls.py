"""Turns in a world with tools: what in a reply is played, when the model may answer with native tool calls."""

import ast
import json
import re

from agents.agile import blocks
from agents.episode import AgentSettings
from agents.models.tool_calls import CALL, ToolCall, read_calls, write_calls
from agents.worlds.abilities import DONE
from agents.worlds.protocol import World

BRIEFING = "Do the task by calling the tools. When it is complete, reply in words, with no call."
AFTER_CALLS = ("<tool_response>",)
"""A turn ends where the model begins to make up a result."""


def in_use(world: World, settings: AgentSettings) -> bool:
    return settings.tool_calls and bool(world.tool_schemas)


def parse_reply(world: World, text: str, native: bool) -> str:
    """The action: native calls, or else code. With `native`, a reply in words ends the task, as its answer."""
    text = blocks.after_thinking(text)
    said, calls = read_calls(text, world.tool_schemas)
    if calls and (native or (CALL in text and "```" not in said)):
        return write_calls(calls)
    code = blocks.parse_block(text, blocks.PYTHON)
    if not native or (_is_all_code(text, code) and calls_a_tool(world, code)):
        return code
    has_own = any(tool["name"] == DONE for tool in world.tool_schemas)
    return str(ToolCall(DONE, {} if has_own else {"answer": text.strip()})) if text.strip() else ""


def as_reply(world: World, action: str) -> str | None:
    """What a model that calls natively would write to play an action. None for code that only computes.

    "add(1, b=2)" gives a native call, "done()" gives words, and code that calls a tool in any other way stays code.
    """
    calls = read_calls(action)[1] if action.startswith(CALL) else _literal_calls(world, action)
    if [call.name for call in calls] == [DONE] and set(calls[0].arguments) <= {"answer"}:
        return str(calls[0].arguments.get("answer") or "Done.")
    if calls:
        return action if action.startswith(CALL) else write_calls(calls)
    return blocks.fenced(action) if calls_a_tool(world, action) else None


def _literal_calls(world: World, code: str) -> list[ToolCall]:
    """Empty unless each statement is a call of a tool with arguments that are written out."""
    parameters = {DONE: ["answer"]} | {tool["name"]: tool["parameters"]["properties"] for tool in world.tool_schemas}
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
    """Code among words may only report what was done, and must not do it again."""
    return re.sub(r"```\w*|\s", "", text) == re.sub(r"\s", "", code)


def calls_a_tool(world: World, code: str) -> bool:
    """Return whether the text is Python that calls one of the world's tools, or `done`."""
    names = {DONE, *(tool["name"] for tool in world.tool_schemas)}
    try:
        calls = [node.func for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return any(isinstance(function, ast.Name) and function.id in names for function in calls)

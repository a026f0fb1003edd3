"""Turns in a world with tools: what in a reply is played, when the model may answer with native tool calls."""

import ast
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
    code = blocks.parse_block(text)
    if not native or (_is_all_code(text, code) and _calls_a_tool(world, code)):
        return code
    return str(ToolCall(DONE, {"answer": text.strip()})) if text.strip() else ""


def _is_all_code(text: str, code: str) -> bool:
    """Code among words may only report what was done, and must not do it again."""
    return re.sub(r"```\w*|\s", "", text) == re.sub(r"\s", "", code)


def _calls_a_tool(world: World, code: str) -> bool:
    names = {DONE, *(tool["name"] for tool in world.tool_schemas)}
    try:
        calls = [node.func for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return any(isinstance(function, ast.Name) and function.id in names for function in calls)

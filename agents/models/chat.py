"""A model's chat template, as the tokens that go between turns.

The template is rendered once, around markers, and never around an episode. A template that rewrites earlier turns, as
Qwen3's drops their thoughts, thus cannot make training see another context than sampling did.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import TemplateError

from agents.errors import UserError
from agents.models.tool_calls import Schema

_MARKER = "AGILEMARKER"
_PROBE = {"name": "agile_probe", "description": "A tool.", "parameters": {"type": "object", "properties": {}}}


@dataclass(frozen=True)
class ChatFormat:
    opening: tuple[int, ...]
    """Before the first prompt."""
    between: tuple[int, ...]
    """After a reply, and before the next prompt."""
    cue: tuple[int, ...]
    """After a prompt, and before the reply."""


@dataclass(frozen=True)
class ResultsFormat:
    """How a template shows the results of tool calls."""

    before: tuple[int, ...]
    between: tuple[int, ...]
    cue: tuple[int, ...]


def chat_format(tokenizer: Any, tools: Sequence[Schema] = ()) -> ChatFormat | None:
    if not tokenizer.chat_template:
        return None
    if len(pieces := _render(tokenizer, ("user", "assistant", "user"))) != 4:
        raise UserError("This model's chat template does not show each message once. Switch the briefing off.")
    if tools:  # Some templates put them before the last user message, so they are rendered with the first alone.
        pieces[0] = _render(tokenizer, ("user",), tools)[0]
    opening, _, between, cue = (_ids(tokenizer, piece) for piece in pieces)
    return ChatFormat(opening, between, cue)


def results_format(tokenizer: Any) -> ResultsFormat | None:
    """None if the template does not know tools."""
    try:
        pieces = _render(tokenizer, ("user", "assistant", "tool", "tool"), [_PROBE])
    except TemplateError:
        return None
    if len(pieces) != 5 or str(_PROBE["name"]) not in pieces[0]:
        return None
    return ResultsFormat(*(_ids(tokenizer, piece) for piece in pieces[2:]))


def _render(tokenizer: Any, roles: Sequence[str], tools: Sequence[Schema] = ()) -> list[str]:
    """The template's own text: what comes before each message, and after the last."""
    ids = {"tool": {"tool_call_id": "c00000000", "name": "tool"}}
    messages = [{"role": role, "content": _MARKER} | ids.get(role, {}) for role in roles]
    offered = [{"type": "function", "function": tool} for tool in tools] or None
    # A fixed date, for the templates that state one, keeps a resumed run exact. A thought would not fit in a line.
    text = tokenizer.apply_chat_template(
        messages, offered, tokenize=False, add_generation_prompt=True, enable_thinking=False, date_string="1 Jan 2025"
    )
    return re.split(_MARKER, text)


def _ids(tokenizer: Any, piece: str) -> tuple[int, ...]:
    return tuple(tokenizer.encode(piece, add_special_tokens=False))

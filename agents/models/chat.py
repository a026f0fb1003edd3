"""A model's chat template, as the tokens that go between turns.

The template is rendered once, around markers, and never around an episode. A template that rewrites earlier turns, as
Qwen3's drops their thoughts, thus cannot make training see another context than sampling did.
"""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from jinja2 import TemplateError

from agents.errors import UserError
from agents.models.tool_calls import Schema, ToolCall, read_calls

_MARKER = "AGILEMARKER"
_PROBE_CALL = ToolCall("agile_probe", {"city": "Oslo", "days": 2})
_PROBE_ARGUMENTS = {"city": {"type": "string", "description": "A."}, "days": {"type": "integer", "description": "B."}}
_PROBE = {
    "name": _PROBE_CALL.name,
    "description": "A tool.",
    "parameters": {"type": "object", "properties": _PROBE_ARGUMENTS, "required": list(_PROBE_ARGUMENTS)},
}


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
    """None if the template does not know tools, or writes calls in a form that could not be read from a reply."""
    try:
        pieces = _render(tokenizer, ("user", "assistant", "tool", "tool"), [_PROBE])
        usable = len(pieces) == 5 and _PROBE_CALL.name in pieces[0] and _calls_are_readable(tokenizer)
    except (TemplateError, TypeError):
        return None
    return ResultsFormat(*(_ids(tokenizer, piece) for piece in pieces[2:])) if usable else None


def _calls_are_readable(tokenizer: Any) -> bool:
    cue, turn = (_render(tokenizer, roles, [_PROBE])[1] for roles in (("user",), ("user", "calls", "tool")))
    written = turn.removeprefix(re.sub(r"<[^>]*\Z", "", os.path.commonprefix([cue, turn])))  # noqa: RUF071
    reply = itertools.takewhile(lambda token: token not in tokenizer.all_special_ids, _ids(tokenizer, written))
    text = tokenizer.decode(list(reply), skip_special_tokens=True).rpartition("</think>")[2]
    return read_calls(text, [_PROBE])[1] == [_PROBE_CALL]


def _render(tokenizer: Any, roles: Sequence[str], tools: Sequence[Schema] = ()) -> list[str]:
    """The template's own text: what comes before each message, and after the last. `calls` is a turn with a call."""
    call = {"id": "c00000000", "type": "function", "function": asdict(_PROBE_CALL)}
    more: dict[str, dict[str, Any]] = {
        "calls": {"role": "assistant", "content": "", "tool_calls": [call]},
        "tool": {"tool_call_id": call["id"], "name": _PROBE_CALL.name},
    }
    messages = [{"role": role, "content": _MARKER} | more.get(role, {}) for role in roles]
    offered = [{"type": "function", "function": tool} for tool in tools] or None
    # A fixed date, for the templates that state one, keeps a resumed run exact. A thought would not fit in a line.
    text = tokenizer.apply_chat_template(
        messages, offered, tokenize=False, add_generation_prompt=True, enable_thinking=False, date_string="1 Jan 2025"
    )
    return re.split(_MARKER, text)


def _ids(tokenizer: Any, piece: str) -> tuple[int, ...]:
    return tuple(tokenizer.encode(piece, add_special_tokens=False))

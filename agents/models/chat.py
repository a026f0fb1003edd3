"""A model's chat template, as the tokens that go between turns.

The template is rendered once, around markers, and never around an episode. A template that rewrites earlier turns, as
Qwen3's drops their thoughts, thus cannot make training see another context than sampling did.
"""

import contextlib
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from jinja2 import TemplateError

from agents.errors import UserError
from agents.models.system_message import as_plain_text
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


def chat_format(tokenizer: Any) -> ChatFormat | None:
    if not tokenizer.chat_template:
        return None
    if len(pieces := _render(tokenizer, ("user", "assistant", "user"))) != 4:
        raise UserError("This model's chat template does not show each message once. Switch the briefing off.")
    opening, _, between, cue = (_ids(tokenizer, piece) for piece in pieces)
    return ChatFormat(opening, between, cue)


def first_turn_opening(tokenizer: Any, system: str, tools: Sequence[Schema]) -> tuple[int, ...]:
    """Return the tokens before the first prompt, with any system message and tools where the template puts them.

    Some templates put them before the last user message, so they are rendered with the first alone.
    """
    message = as_plain_text(system)
    before, after = _render(tokenizer, ("user",), tools)[0], ""
    if system:
        with contextlib.suppress(TemplateError):  # A template may refuse that role, or leave it out.
            if len(pieces := _render(tokenizer, ("system", "user"), tools)) == 3:
                before, message, after = pieces[0], system, pieces[1]
    words = tokenizer.encode(message, add_special_tokens=False, split_special_tokens=True)
    return (*_ids(tokenizer, before), *words, *_ids(tokenizer, after))


def result_as_shown(tokenizer: Any, result: str) -> str:
    """Return a tool's result as the template writes it. Llama's, for one, escapes it as a JSON string."""
    roles = ("user", "assistant", "tool")
    *_, before, after = _render(tokenizer, roles, [_PROBE])
    shown = _MARKER.join(_render(tokenizer, roles, [_PROBE], result)[2:])
    return shown.removeprefix(before).removesuffix(after) if shown.startswith(before) else result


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


def _render(tokenizer: Any, roles: Sequence[str], tools: Sequence[Schema] = (), result: str = _MARKER) -> list[str]:
    """The template's own text: what comes before each message, and after the last. `calls` is a turn with a call."""
    call = {"id": "c00000000", "type": "function", "function": asdict(_PROBE_CALL)}
    more: dict[str, dict[str, Any]] = {
        "calls": {"role": "assistant", "content": "", "tool_calls": [call]},
        "tool": {"tool_call_id": call["id"], "name": _PROBE_CALL.name, "content": result},
    }
    messages = [{"role": role, "content": _MARKER} | more.get(role, {}) for role in roles]
    offered = [{"type": "function", "function": tool} for tool in tools] or None
    # A fixed date, for the templates that state one, keeps a resumed run exact. A thought would not fit in a line.
    text = tokenizer.apply_chat_template(
        messages, offered, tokenize=False, add_generation_prompt=True, enable_thinking=False, date_string="1 Jan 2025"
    )
    if text.rstrip().endswith("<think>"):  # Some templates open a thought whatever they are told, so it is closed here.
        text += "\n</think>\n\n"
    return re.split(_MARKER, text)


def _ids(tokenizer: Any, piece: str) -> tuple[int, ...]:
    return tuple(tokenizer.encode(piece, add_special_tokens=False))

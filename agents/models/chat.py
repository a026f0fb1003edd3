"""A model's chat template, as the tokens that go between turns.

The template is rendered once, around markers, and never around an episode. A template that rewrites earlier turns, as
Qwen3's drops their thoughts, thus cannot make training see another context than sampling did.
"""

import re
from dataclasses import dataclass
from typing import Any

from agents.errors import UserError

_MARKER = "AGILEMARKER"


@dataclass(frozen=True)
class ChatFormat:
    opening: tuple[int, ...]
    """Before the first prompt."""
    between: tuple[int, ...]
    """After a reply, and before the next prompt."""
    cue: tuple[int, ...]
    """After a prompt, and before the reply."""


def chat_format(tokenizer: Any) -> ChatFormat | None:
    if not tokenizer.chat_template:
        return None
    messages = [{"role": role, "content": _MARKER} for role in ("user", "assistant", "user")]
    # A fixed date, for the templates that state one, keeps a resumed run exact. A thought would not fit in a line.
    text = tokenizer.apply_chat_template(
        messages, tokenize=False, add_generation_prompt=True, enable_thinking=False, date_string="1 Jan 2025"
    )
    if len(pieces := re.split(_MARKER, text)) != 4:
        raise UserError("This model's chat template does not show each message once. Switch the briefing off.")
    opening, _, between, cue = (tuple(tokenizer.encode(piece, add_special_tokens=False)) for piece in pieces)
    return ChatFormat(opening, between, cue)

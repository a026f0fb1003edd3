"""Reads a text file, which marks nothing but its lines."""

import re
from pathlib import Path

from agents.files import read_text
from agents.knowledge.formats.blocks import Block, Item, Paragraph, is_question, looks_like_title

_BULLET = re.compile(r"(\s*)[-*•]\s+(.*)")


def read_plain_text(file: Path) -> list[Block]:
    """Return paragraphs and list items. A blank line ends one, and a title or a question is one by itself."""
    blocks: list[Block] = []
    current: Paragraph | Item | None = None
    for line in read_text(file).replace("\0", "").splitlines():
        text = " ".join(line.split())
        if not any(map(str.isalnum, text)):
            current = None
        elif bullet := _BULLET.fullmatch(line):
            current = Item(text[2:], depth=len(bullet[1]))
            blocks.append(current)
        elif current and _continues(current.text, text):
            current.text += f" {text}"
        else:
            current = Paragraph(text)
            blocks.append(current)
    return blocks


def _continues(before: str, line: str) -> bool:
    if line[0].islower():
        return True
    if is_question(line) and before.endswith((".", "!")):
        return False
    return not (looks_like_title(before) or is_question(before))

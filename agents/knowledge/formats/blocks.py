"""The parts of a document, in the one form that every format's reader gives."""

import re
from dataclasses import dataclass, field

from agents.knowledge.passages import QUESTION_MARKS, sentences, words

TITLE_LEVEL = -1
"""The level of a title that is not part of the text, such as that in front matter."""
_TITLE_WORDS = 6
_QUESTION_WORDS = 30
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass
class Block:
    page: int | None = field(default=None, kw_only=True)


@dataclass
class Heading(Block):
    text: str
    level: int
    """A heading stands under the last one with a lower level."""


@dataclass
class Paragraph(Block):
    text: str
    bold: bool = False


@dataclass
class Item(Block):
    """An item of a list."""

    text: str
    depth: int = 0


@dataclass
class Table(Block):
    """A cell that spans several rows or columns is repeated in each."""

    rows: list[list[str]]
    header_rows: int | None = None
    """How many of the rows name the columns. None if the file does not say."""
    caption: str = ""


@dataclass
class Panel(Block):
    """A part of an accordion: a title, and what opens under it."""

    title: str
    blocks: list[Block]


def superscript(text: str) -> str:
    """Return raised text in a form that cannot merge with the number before it: $25¹, and not $251."""
    return text.translate(_RAISED)


def is_question(text: str) -> bool:
    """Return whether a text is one short question and nothing else, apart from a number such as "3."."""
    worded = [sentence for sentence in sentences(text) if len(words(sentence)) > 1]
    return text.endswith(QUESTION_MARKS) and len(worded) <= 1 and len(words(text)) <= _QUESTION_WORDS


def looks_like_title(text: str) -> bool:
    """Return whether a line is a few words, with none of the punctuation of a sentence. It may begin with a number."""
    unnumbered = re.sub(r"^(\d+\.)+\d* ", "", text)
    return 0 < len(words(unnumbered)) <= _TITLE_WORDS and not re.search(r"[\d.,;!。]|:.", unnumbered)

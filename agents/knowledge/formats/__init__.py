"""Turns one file into passages. A library reads each format as blocks, and `splitting` makes passages of those."""

from dataclasses import dataclass
from pathlib import Path

from agents import tables
from agents.errors import require
from agents.knowledge.formats.faq import read_faq
from agents.knowledge.formats.markup import read_docx, read_html, read_markdown
from agents.knowledge.formats.pdf import read_pdf
from agents.knowledge.formats.plain_text import read_plain_text
from agents.knowledge.formats.splitting import split
from agents.knowledge.passages import Passage

_READERS = {
    ".md": read_markdown,
    ".markdown": read_markdown,
    ".html": read_html,
    ".htm": read_html,
    ".docx": read_docx,
    ".txt": read_plain_text,
}
SUFFIXES = tuple(dict.fromkeys([*_READERS, ".pdf", *tables.SUFFIXES]))
LIBRARIES = ("docling-slim", "html5lib", "liteparse", "markdown-it-py")


@dataclass(frozen=True)
class Content:
    passages: list[Passage]
    """Their places lack the file's name: each is empty, or has the form ", page 2"."""
    scanned_pages: list[int]


def read(file: Path) -> Content:
    """Return the content of a file that has one of the `SUFFIXES`, or raise a UserError if it has none."""
    suffix = file.suffix.lower()
    if suffix == ".pdf":
        blocks, scanned_pages = read_pdf(file)
        content = Content(split(blocks), scanned_pages)
    elif suffix in _READERS:
        content = Content(split(_READERS[suffix](file)), [])
    else:
        content = Content(read_faq(file), [])
    require(bool(content.passages), f"{file} has no text in it.")
    return content

"""Reads a PDF with LiteParse, which finds paragraphs, headings, lists and tables, and drops headers and footers."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from agents.errors import UserError, require
from agents.knowledge.formats.blocks import Block, Heading, Item, Paragraph, Table, looks_like_title
from agents.knowledge.passages import words

if TYPE_CHECKING:
    from liteparse.types import LayoutBlock, ParsedPage

_STAMP_WORDS = 12
_ALL_PAGES = 1_000_000
_lock = threading.Lock()
"""PDFium, which LiteParse uses, must not run in two threads at once."""


def read_pdf(file: Path) -> tuple[list[Block], list[int]]:
    """Return a PDF's blocks, and the numbers of the pages that were skipped because they are scans."""
    pages = _parse(file)
    require(
        not all(_is_picture(page) or not page.text.strip() for page in pages),
        f"{file} has no text to read: its pages are scans or are blank. Run it through text recognition (OCR) first.",
    )
    blocks: list[Block] = []
    scanned_pages = []
    for page in pages:
        if _is_picture(page) and _is_filled(page):
            scanned_pages.append(page.page_num)
            continue
        found = [block for each in page.blocks or () if (block := _block(each, page.page_num))]
        if blocks and found and _join_across_pages(blocks[-1], found[0]):
            del found[0]
        blocks += found
    return blocks, scanned_pages


def _parse(file: Path) -> "list[ParsedPage]":
    from liteparse import LiteParse, ParseError

    data = file.read_bytes()
    # LiteParse would hand a file of another format to whatever converter is installed.
    start = data.find(b"%PDF-", 0, 1024)
    require(start >= 0, f"Cannot read {file} as a PDF. It is a file of another kind.")
    parser = LiteParse(
        ocr_enabled=False,
        extract_blocks=True,
        extract_links=False,
        include_complexity=True,
        max_pages=_ALL_PAGES,
        num_workers=1,
        quiet=True,
    )
    try:
        with _lock:
            return list(parser.parse(data[start:]).pages)
    except ParseError as error:
        raise UserError(f"Cannot read {file} as a PDF. It is locked or damaged ({error}).") from error


def _is_picture(page: "ParsedPage") -> bool:
    """Return whether a page has an image, and no more text than a scanner stamps on it."""
    assert page.complexity
    has_image = page.complexity.full_page_image or page.complexity.image_block_count > 0
    return has_image and len(words(page.text)) <= _STAMP_WORDS


def _is_filled(page: "ParsedPage") -> bool:
    """Return whether images cover most of a page, which a logo does not."""
    assert page.complexity
    return page.complexity.full_page_image or page.complexity.image_coverage > 0.5


def _block(found: "LayoutBlock", page: int) -> Block | None:
    if found.kind == "table":
        rows = [found.header] if found.header else []
        rows += found.rows or []
        cells = [[cell.text for cell in row] for row in rows]
        return Table(cells, 1 if found.header else None, page=page) if cells else None
    text = _without_emphasis(found.text) if found.text else " ".join(found.lines or ())
    text = " ".join(text.split())
    if not text:
        return None
    if found.kind == "heading":
        return Heading(text, found.level or 1, page=page)
    if found.kind == "list_item":
        return Item(text, found.level or 0, page=page)
    return Paragraph(text, found.bold, page=page)


def _without_emphasis(markdown: str) -> str:
    """Return plain text for the Markdown in which LiteParse writes a block."""
    from markdown_it import MarkdownIt

    (line,) = MarkdownIt("zero").enable(["emphasis", "escape", "backticks"]).parseInline(markdown)
    return "".join(token.content for token in line.children or ())


def _join_across_pages(last: Block, first: Block) -> bool:
    """Mend what a page break has cut, and return whether the new page's first block is now part of the last one."""
    if isinstance(last, Table) and isinstance(first, Table):
        if not first.header_rows and len(first.rows[0]) == len(last.rows[0]):
            first.rows.insert(0, last.rows[0])
            first.header_rows = last.header_rows
        return False
    if not (isinstance(last, Paragraph | Item) and isinstance(first, Paragraph | Heading)):
        return False
    is_unfinished = last.text[-1] not in '.!?:"”。' and not looks_like_title(last.text)
    are_paragraphs = isinstance(last, Paragraph) and isinstance(first, Paragraph)
    if not (first.text[0].islower() or (is_unfinished and are_paragraphs)):
        return False
    if last.text.endswith("-"):
        last.text = last.text[:-1] + first.text
    else:
        last.text += f" {first.text}"
    return True

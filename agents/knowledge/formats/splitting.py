"""Makes passages of a document's blocks. Each keeps what it needs to be true: headings, a lead-in, column names."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from agents.knowledge.formats.blocks import TITLE_LEVEL, Block, Heading, Item, Panel, Paragraph, Table
from agents.knowledge.formats.implied import with_implied_structure
from agents.knowledge.formats.table_rows import count_header_rows, named_rows
from agents.knowledge.passages import COLONS, HEADING_SEPARATOR, QUESTION_MARKS, STOPS, Passage, sentences, words

_PASSAGE_WORDS = 150
_SENTENCE_CHARACTERS = 1500

_Piece = tuple[int | None, str]
"""The page and the text of a passage."""


def split(blocks: Sequence[Block]) -> list[Passage]:
    """Return the passages of a document, in order."""
    has_headings = any(isinstance(block, Heading) and block.level != TITLE_LEVEL for block in blocks)
    return list(_passages(with_implied_structure(blocks, has_headings), [], Counter(_panel_titles(blocks))))


def _passages(blocks: Sequence[Block], outer_path: list[str], panel_titles: Counter[str]) -> Iterator[Passage]:
    above: list[Heading] = []
    sections = _sections(blocks)
    for number, (heading, body) in enumerate(sections):
        above = [each for each in above if each.level < heading.level]
        next_level = sections[number + 1][0].level if number + 1 < len(sections) else TITLE_LEVEL
        heads_nothing = not body and next_level <= heading.level
        if heads_nothing and heading.level != TITLE_LEVEL and not heading.text.endswith(QUESTION_MARKS):
            body = [Paragraph(heading.text, page=heading.page)]  # Such as "No pets", which is worth finding.
        else:
            above.append(heading)
        path = [*outer_path, *(each.text for each in above)]
        joined = HEADING_SEPARATOR.join(text for text, _ in groupby(filter(None, path)))
        pieces = list(_pieces([block for block in body if not isinstance(block, Panel)]))
        for page, text in _as_one_answer(pieces) if joined.endswith(QUESTION_MARKS) else pieces:
            yield Passage(f", page {page}" if page else "", joined, text)
        for panel in (block for block in body if isinstance(block, Panel)):
            # A question needs no other heading, unless the page asks it twice, as of a kettle and of a blender.
            stands_alone = panel.title.endswith(QUESTION_MARKS) and panel_titles[panel.title] == 1
            inside = with_implied_structure(panel.blocks, has_headings=True)
            yield from _passages(inside, [panel.title] if stands_alone else [*path, panel.title], panel_titles)


def _as_one_answer(pieces: list[_Piece]) -> list[_Piece]:
    """Join what stands under a question, as far as it fits in a passage, so that a "Yes" keeps its exceptions."""
    joined: list[_Piece] = []
    for page, text in pieces:
        if joined and len(words(joined[-1][1])) + len(words(text)) <= _PASSAGE_WORDS:
            page, before = joined.pop()
            text = f"{before}\n{text}"
        joined.append((page, text))
    return joined


def _sections(blocks: Sequence[Block]) -> list[tuple[Heading, list[Block]]]:
    """Return each heading with the blocks between it and the next."""
    sections: list[tuple[Heading, list[Block]]] = [(Heading("", TITLE_LEVEL), [])]
    for block in blocks:
        if not isinstance(block, Heading):
            sections[-1][1].append(block)
        elif block.text:
            sections.append((block, []))
    return sections


def _panel_titles(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Panel):
            yield block.title
            yield from _panel_titles(block.blocks)


def _pieces(blocks: list[Block]) -> Iterator[_Piece]:
    """Yield the texts of the passages of paragraphs, lists and tables that share a heading."""
    position = 0
    while position < len(blocks):
        block, lead_in = blocks[position], ""
        if isinstance(block, Paragraph):
            position += 1
            if not _leads_in(block, blocks[position : position + 1]):
                yield from ((block.page, text) for text in _packed("", [block.text]))
                continue
            *earlier, lead_in = sentences(block.text)
            if len(words(block.text)) <= _PASSAGE_WORDS // 3:
                lead_in = block.text
            else:
                yield from ((block.page, text) for text in _packed("", earlier))
        following = blocks[position]
        if isinstance(following, Table):
            yield from ((following.page, text) for text in _table(lead_in, following))
            position += 1
        else:
            items = _items(blocks, position)
            yield from _list(lead_in, items)
            position += len(items)


def _leads_in(paragraph: Paragraph, following: list[Block]) -> bool:
    """Return whether a paragraph introduces the next block, as any before a list is taken to do."""
    return bool(following) and (isinstance(following[0], Item) or paragraph.text.endswith(COLONS))


def _items(blocks: list[Block], start: int) -> list[Item]:
    """Return the items of the list that begins at `start`. After a colon, paragraphs are items without bullets."""
    items = []
    for position in range(start, len(blocks)):
        block = blocks[position]
        if type(block) is not type(blocks[start]):
            break
        if isinstance(block, Item):
            items.append(block)
        elif isinstance(block, Paragraph):
            if items and (len(sentences(block.text)) > 1 or _leads_in(block, blocks[position + 1 : position + 2])):
                break
            items.append(Item(block.text, page=block.page))
    return items


def _list(lead_in: str, items: list[Item]) -> Iterator[_Piece]:
    """Yield a list with its lead-in. An item with a list under it joins the lead-in of that list."""
    branches: list[tuple[Item, list[Item]]] = []
    for item in items:
        if branches and item.depth > branches[-1][0].depth:
            branches[-1][1].append(item)
        else:
            branches.append((item, []))
    for are_nested, group in groupby(branches, lambda branch: bool(branch[1])):
        if are_nested:
            for item, below in group:
                yield from _list(_introduced(lead_in, item.text), below)
        else:
            plain = [item for item, _ in group]
            yield from ((plain[0].page, text) for text in _packed(lead_in, [item.text for item in plain]))


def _table(lead_in: str, table: Table) -> Iterator[str]:
    """Yield each row with its columns' names. If those are unknown, the rows stay together, as they are written."""
    lead_in = _introduced(lead_in, table.caption)
    header_rows = count_header_rows(table)
    if header_rows is None or header_rows == len(table.rows):
        yield from _packed(lead_in, [" | ".join(row) for row in table.rows if any(row)])
        return
    for cells in filter(None, named_rows(table.rows, header_rows)):
        if len(cells) > 1 and len(words(cells[0])) < _PASSAGE_WORDS // 3:
            yield from _packed(_introduced(lead_in, f"{cells[0].rstrip(';')};"), cells[1:])
        else:
            yield from _packed(lead_in, cells)


def _packed(lead_in: str, parts: list[str]) -> Iterator[str]:
    """Yield the parts in texts of about equal length, each after the lead-in. A long part is cut between sentences."""
    room = max(_PASSAGE_WORDS - len(words(lead_in)), _PASSAGE_WORDS // 3)
    units: list[str] = []
    for number, part in enumerate(parts, 1):
        if number < len(parts) and not part.endswith(STOPS):
            part += ";"
        if len(words(part)) <= room:
            units.append(part)
        else:
            units += [line for sentence in sentences(part) for line in textwrap.wrap(sentence, _SENTENCE_CHARACTERS)]
    sizes = [len(words(unit)) for unit in units]
    even_size = sum(sizes) / max(math.ceil(sum(sizes) / room), 1)
    taken: list[str] = []
    size = 0
    for unit, unit_size in zip(units, sizes, strict=True):
        if taken and unit_size and (size >= even_size or size + unit_size > room):
            yield _introduced(lead_in, " ".join(taken).removesuffix(";"))
            taken, size = [], 0
        taken.append(unit)
        size += unit_size
    if size:
        yield _introduced(lead_in, " ".join(taken))


def _introduced(lead_in: str, text: str) -> str:
    """Return a text after its lead-in, which gets a colon if it ends with no mark."""
    if lead_in and text and not lead_in.endswith(STOPS):
        lead_in += ":"
    return f"{lead_in} {text}".strip()

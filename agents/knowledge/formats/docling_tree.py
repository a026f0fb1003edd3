"""Turns the tree that Docling makes of a document into blocks. Importing this takes seconds."""

from collections.abc import Iterator
from itertools import takewhile

from docling_core.types.doc import (
    ContentLayer,
    DocItemLabel,
    DoclingDocument,
    GroupItem,
    GroupLabel,
    InlineGroup,
    ListItem,
    NodeItem,
    PictureItem,
    RichTableCell,
    Script,
    SectionHeaderItem,
    TableCell,
    TableItem,
    TextItem,
    TitleItem,
)

from agents.knowledge.formats.blocks import Block, Heading, Item, Panel, Paragraph, Table, superscript


class DoclingTree:
    def __init__(self, document: DoclingDocument, marks_headers: bool) -> None:
        """`marks_headers` says whether the format tells header cells from others. In Word files, Docling guesses."""
        self._document = document
        self._marks_headers = marks_headers

    def blocks(self) -> list[Block]:
        """Return the document's blocks in reading order, without its page headers, footers and pictures."""
        return list(self._blocks_below(self._document.body, 0))

    def _children(self, node: NodeItem) -> list[NodeItem]:
        children = [reference.resolve(self._document) for reference in node.children]
        return [child for child in children if child.content_layer == ContentLayer.BODY]

    def _blocks_below(self, node: NodeItem, depth: int) -> Iterator[Block]:
        for child in self._children(node):
            yield from self._blocks(child, depth)

    def _blocks(self, node: NodeItem, depth: int) -> Iterator[Block]:
        if isinstance(node, TableItem):
            yield self._table(node)
        elif isinstance(node, ListItem):
            lists = [child for child in self._children(node) if _is_list(child)]
            others = [self._text(child) for child in self._children(node) if not _is_list(child)]
            if text := _tidy(" ".join([_run(node), *others])):
                yield Item(text, depth)
            for each in lists:
                yield from self._blocks(each, depth + 1)
        elif isinstance(node, TitleItem | SectionHeaderItem):
            yield Heading(_tidy(_run(node)), node.level if isinstance(node, SectionHeaderItem) else 0)
            yield from self._blocks_below(node, depth)
        elif isinstance(node, InlineGroup):
            runs = [child for child in self._children(node) if isinstance(child, TextItem) and child.text.strip()]
            if text := self._text(node):
                yield Paragraph(text, all(map(_is_bold, runs)))
        elif isinstance(node, TextItem):
            if node.label != DocItemLabel.CAPTION and (text := _tidy(_run(node))):
                yield Paragraph(text, _is_bold(node))
            yield from self._blocks_below(node, depth)
        elif isinstance(node, GroupItem) and node.name == "details":
            inside = list(self._blocks_below(node, depth))
            if inside and isinstance(inside[0], Paragraph):
                yield Panel(inside[0].text, inside[1:])
            else:
                yield from inside
        elif not isinstance(node, PictureItem):
            yield from self._blocks_below(node, depth)

    def _text(self, node: NodeItem) -> str:
        """Return all the text in and below a node, on one line."""
        children = self._children(node)
        if isinstance(node, InlineGroup):
            return _tidy("".join(_run(each) if isinstance(each, TextItem) else self._text(each) for each in children))
        if isinstance(node, TableItem):
            return "; ".join(", ".join(row) for row in self._table(node).rows)
        own = _run(node) if isinstance(node, TextItem) else ""
        separator = ", " if _is_list(node) else " "
        return _tidy(f"{own} {separator.join(map(self._text, children))}")

    def _table(self, table: TableItem) -> Table:
        grid = table.data.grid
        header_rows = None
        if self._marks_headers and any(cell.column_header or cell.row_header for row in grid for cell in row):
            header_rows = len(list(takewhile(_is_header_row, grid)))
        rows = [[self._cell(cell) for cell in row] for row in grid]
        return Table(rows, header_rows, _tidy(table.caption_text(self._document)))

    def _cell(self, cell: TableCell) -> str:
        if isinstance(cell, RichTableCell):
            return self._text(cell.ref.resolve(self._document))
        return _tidy(cell.text)


def _is_list(node: NodeItem) -> bool:
    return isinstance(node, GroupItem) and node.label in (GroupLabel.LIST, GroupLabel.ORDERED_LIST)


def _is_header_row(row: list[TableCell]) -> bool:
    """Return whether every cell is a header. The corner cell may be an empty one of any kind."""
    cells = row if row[0].text.strip() else row[1:]
    return bool(cells) and all(cell.column_header or cell.row_header for cell in cells)


def _is_bold(item: TextItem) -> bool:
    return bool(item.formatting and item.formatting.bold)


def _run(item: TextItem) -> str:
    """Return a run of text as it reads, which is not at all if it is struck out."""
    if item.formatting and item.formatting.strikethrough:
        return " " if item.text.endswith(" ") else ""
    if item.formatting and item.formatting.script == Script.SUPER:
        return superscript(item.text)
    return item.text


def _tidy(text: str) -> str:
    return " ".join(text.split())

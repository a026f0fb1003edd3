"""Finds the table in a grid of cells that may also hold a title, notes and section headings."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from agents.amounts import DecimalMark
from agents.errors import UserError
from agents.tables.rows import Row, check_names, filled, plain_name

HEADER_LINES = 20
_FOOTNOTE = re.compile(r"(?:[*†‡]|(?:notes?|sources?|nb|n\.b\.)\s*:)(?!.*\?)", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    """A delimited file, or one sheet of a workbook."""

    name: str
    cells: list[list[str]]
    lines: Sequence[int]
    """The number that a person would give each row of `cells`."""
    sheet: str = ""
    usual_mark: DecimalMark = "."
    numbers: Collection[tuple[int, int]] = ()
    """The row and column of each cell that is stored as a number."""
    spans: dict[int, list[range]] = field(default_factory=dict)
    """For a row, the columns that each merged cell in it covers. Its value is in the first."""
    fault: str = ""
    """Why it cannot be read. That matters only if it turns out to hold the table."""


def find_header(cells: Sequence[Sequence[str]], known: Sequence[str]) -> int | None:
    """Of the first lines that name a known column, the widest: a title may be just such a name.

    With no `known` names, it is the first line that is not blank.
    """
    if not (names := set(map(plain_name, known))):
        return next((index for index, row in enumerate(cells[:HEADER_LINES]) if _has_words(row)), None)
    lines = [index for index, row in enumerate(cells[:HEADER_LINES]) if names & set(map(plain_name, row))]
    widths = {index: sum(map(bool, cells[index])) for index in lines}
    if lines[1:] and max(widths.values()) == 1 and not any("".join(row) for row in cells[lines[0] + 1 : lines[1]]):
        return lines[1]
    return max(widths, key=widths.__getitem__, default=None)


def grid_rows(grid: Grid, known: Sequence[str]) -> list[Row]:
    """The rows under the header. A note beside the table or under it is left out."""
    if grid.fault:
        raise UserError(grid.fault)
    start = find_header(grid.cells, known)
    assert start is not None
    header = [" ".join(name.split()) for name in grid.cells[start]]
    check_names(f"{grid.name}, line {grid.lines[start]},", header)
    named = {column: name for column, name in enumerate(header) if name}
    body = [index for index in range(start + 1, len(grid.cells)) if _has_words(grid.cells[index])]
    _check_unnamed_columns(grid, header, body)
    main = _main_columns(header, known)
    rows = []
    for index in body:
        cells = _unmerged(grid.cells[index], grid.spans.get(index, ()), named)
        if cells != grid.cells[start] and _has_words(cells[main]):  # A header may be repeated on each page.
            values = filled((name, cells[column]) for column, name in named.items() if column < len(cells))
            numbers = frozenset(name for column, name in named.items() if (index, column) in grid.numbers)
            place, apart = f"{grid.name}, line {grid.lines[index]}", not _has_words(grid.cells[index - 1])
            rows.append(Row(place, values, grid.sheet, grid.usual_mark, numbers, apart))
    return rows[: _footnotes_start(rows)]


def _footnotes_start(rows: Sequence[Row]) -> int:
    """Footnotes are lone cells, set off by a blank row from a table of fuller rows, and marked as "*" or "Note:"."""
    last_full = max((index for index, row in enumerate(rows) if len(row.values) > 1), default=len(rows))
    marked = (
        index
        for index in range(last_full + 1, len(rows))
        if rows[index].apart and _FOOTNOTE.match("".join(rows[index].values.values()))
    )
    return next(marked, len(rows))


def column_names(grid: Grid, known: Sequence[str]) -> set[str]:
    """Of the grid's header. Empty if it has none with a `known` name."""
    start = find_header(grid.cells, known)
    return set() if start is None else {plain_name(name) for name in grid.cells[start] if name.strip()}


def _has_words(cells: Sequence[str]) -> bool:
    """Not blank, and not a ruled line."""
    return any(cell.strip() and not re.fullmatch(r"\s*:?-{3,}:?\s*", cell) for cell in cells)


def _main_columns(header: list[str], known: Sequence[str]) -> slice:
    """Up to the first gap in the header after its known columns. A row with nothing there is part of a side note."""
    names = set(map(plain_name, known))
    last = max(column for column, name in enumerate(header) if (plain_name(name) in names if names else name))
    return slice([*header, ""].index("", last))


def _unmerged(cells: list[str], spans: Sequence[range], named: Collection[int]) -> list[str]:
    """A merged cell's value is in all of its columns. Alone in its row, it is a heading or a note, and no data."""
    cells = list(cells)
    for span in spans:
        if sum(column in named for column in span) > 1 and sum(map(bool, cells)) == 1:
            return []
        cells[span.start : span.stop] = [cells[span.start]] * len(span)
    return cells


def _check_unnamed_columns(grid: Grid, header: list[str], body: Sequence[int]) -> None:
    """A value with no column name is a note, unless it looks like data that would be lost."""
    first = next(column for column, name in enumerate(header) if name)
    adjoining: dict[int, list[int]] = {}
    for index in body:
        cells = grid.cells[index]
        for column in range(first + 1, len(cells)):
            if cells[column].strip() and not any(header[column : column + 1]):
                if column >= len(header) and (column == len(header) or cells[column - 1].strip()):
                    place = f"{grid.name}, line {grid.lines[index]}"
                    raise UserError(f"{place}, has a value in a column with no name. Is a comma unquoted?")
                if any(header[column - 1 : column]):
                    adjoining.setdefault(column, []).append(index)
    for column, indexes in adjoining.items():
        if len(indexes) > max(1, len(body) / 2):
            raise UserError(
                f"{grid.name} has values in column {column + 1}, from line {grid.lines[indexes[0]]}, but no name "
                "above them. Name that column, or delete it."
            )

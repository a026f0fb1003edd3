"""Reads a table as people save it: CSV, TSV, xlsx, JSON or JSON lines. Every value comes back as the text it shows."""

from collections.abc import Sequence
from pathlib import Path

from agents.errors import UserError
from agents.tables.delimited import read_delimited, write_delimited
from agents.tables.grid import column_names, grid_rows
from agents.tables.records import record_rows
from agents.tables.rows import MAX_VALUE, Row
from agents.tables.workbook import MAX_CELL_CHARACTERS, read_sheets, write_sheet

GRID_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
SUFFIXES = (*GRID_SUFFIXES, ".jsonl", ".json")


def read_table(path: Path, known: tuple[str, ...], foreign: tuple[str, ...] = (), alike: bool = True) -> list[Row]:
    """The rows that are not blank, of every visible sheet that has a header.

    A header is a line with one of the `known` column names; a title may precede it. Where there is a choice, a sheet
    with one of the `foreign` names is taken for another kind of table, and left out. With `alike`, so is a later
    sheet whose columns have little in common with the first one's, such as suppliers beside products.
    """
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise UserError(f"Cannot read {path} as a table. Save it as one of: {', '.join(SUFFIXES)}.")
    if suffix in (".json", ".jsonl"):
        rows = record_rows(path)
    else:
        grids = read_sheets(path) if suffix == ".xlsx" else [read_delimited(path, known)]
        if not (grids := [grid for grid in grids if column_names(grid, known)]):
            wanted = f"header with a column named {' or '.join(known)}" if known else "rows"
            raise UserError(f"{path} has no {wanted}.")
        grids = [grid for grid in grids if not column_names(grid, foreign)] or grids
        first = column_names(grids[0], known)
        grids = [grid for grid in grids if not alike or _are_alike(first, column_names(grid, known))]
        rows = [row for grid in grids for row in grid_rows(grid, known)]
    if not (rows := [row for row in rows if row.values]):
        raise UserError(f"{path} has no rows.")
    for row in rows:
        if max(map(len, row.values.values())) > MAX_VALUE:
            raise UserError(f"{row.place}, has a value of over {MAX_VALUE:,} characters.")
    return rows


def write_table(path: Path, widths: dict[str, int], rows: Sequence[Sequence[str]]) -> None:
    """Write a file with one of the GRID_SUFFIXES. `widths` has each column's name, and its width in a workbook."""
    if path.suffix.lower() != ".xlsx":
        write_delimited(path, [list(widths), *rows])
    elif any(len(value) > MAX_CELL_CHARACTERS for row in rows for value in row):
        raise UserError(f"A cell of {path} cannot hold over {MAX_CELL_CHARACTERS:,} characters. Write CSV instead.")
    else:
        write_sheet(path, widths, rows)


def _are_alike(first: set[str], second: set[str]) -> bool:
    return first <= second or len(first & second) >= 3

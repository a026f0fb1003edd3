"""Reads the sheets of an xlsx workbook as they look on screen, and writes one whose text stays text."""

import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from agents.errors import UserError
from agents.files import writing
from agents.tables.cell_formats import displayed
from agents.tables.grid import Grid

MAX_WORKBOOK_BYTES = 200 * 10**6
MAX_CELLS = 5_000_000
MAX_CELL_CHARACTERS = 32_767


def read_sheets(path: Path) -> list[Grid]:
    """The visible ones, with the values that their formulas last gave."""
    import openpyxl
    from openpyxl.utils.exceptions import InvalidFileException

    try:
        with zipfile.ZipFile(path) as packed:
            if sum(member.file_size for member in packed.infolist()) > MAX_WORKBOOK_BYTES:
                raise UserError(f"{path} unpacks to over {MAX_WORKBOOK_BYTES // 10**6} MB. Save it as CSV.")
        sheets, written = (openpyxl.load_workbook(path, data_only=values).worksheets for values in (True, False))
    except (OSError, zipfile.BadZipFile, KeyError, ValueError, SyntaxError, InvalidFileException) as error:
        raise UserError(f"Cannot read {path} as an xlsx workbook: {error}") from error
    return [
        _grid(f"{path}, sheet {sheet.title}" if sheets[1:] else str(path), sheet, formulas)
        for sheet, formulas in zip(sheets, written, strict=True)
        if sheet.sheet_state == "visible"
    ]


def _grid(name: str, sheet: Any, formulas: Any) -> Grid:
    if sheet.max_row * sheet.max_column > MAX_CELLS:
        raise UserError(f"{name} spans {sheet.dimensions}, over {MAX_CELLS:,} cells. Save it as CSV.")
    stored = [list(row) for row in sheet.iter_rows()]
    spans: dict[int, list[range]] = {}
    for merged in sheet.merged_cells.ranges:
        columns = range(merged.min_col - 1, merged.max_col)
        for index in range(merged.min_row - 1, merged.max_row):
            stored[index][columns.start] = stored[merged.min_row - 1][columns.start]
            spans.setdefault(index, []).append(columns)
    numbers = {(i, j) for i, row in enumerate(stored) for j, cell in enumerate(row) if type(cell.value) in (int, float)}
    uncomputed = (
        cell.coordinate
        for row in formulas.iter_rows()
        for cell in row
        if cell.data_type == "f" and sheet[cell.coordinate].value is None and sheet[cell.coordinate].data_type == "n"
    )
    cells = [[displayed(cell.value, cell.number_format) for cell in row] for row in stored]
    fault = next((f"{name} has a formula with no value in {at}. Open it and save it again." for at in uncomputed), "")
    return Grid(name, cells, range(1, len(cells) + 1), sheet.title, numbers=numbers, spans=spans, fault=fault)


def write_sheet(path: Path, widths: dict[str, int], rows: Iterable[Sequence[str | int]]) -> None:
    """`widths` has each column's name and width. No text becomes a formula, whatever it begins with."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.freeze_panes = "A2"
    for number, row in enumerate([list(widths), *rows], 1):
        for column, (value, width) in enumerate(zip(row, widths.values(), strict=True), 1):
            cell = sheet.cell(
                number, column, ILLEGAL_CHARACTERS_RE.sub(" ", value) if isinstance(value, str) else value
            )
            cell.data_type = "s" if isinstance(value, str) else "n"
            cell.alignment, cell.font = Alignment(wrap_text=True, vertical="top"), Font(bold=number == 1)
            sheet.column_dimensions[get_column_letter(column)].width = width
    with writing(path):
        book.save(path)

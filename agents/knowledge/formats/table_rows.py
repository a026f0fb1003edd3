"""Names each cell of a table by its column, so that a row can be read alone."""

from collections.abc import Iterator

from agents.knowledge.formats.blocks import Table


def count_header_rows(table: Table) -> int | None:
    """Return how many rows name the columns, or None if neither the file nor the cells show that."""
    if table.header_rows is not None:
        return table.header_rows
    if len(table.rows) < 2:
        return None
    first, *body = table.rows
    if any(map(_has_digit, first)):
        return None
    # With two columns, the first row may as well be the first of several pairs, such as "Colour" and "Red".
    if len(first) > 2 or all(_has_digit(row[-1]) for row in body):
        return 1
    return None


def named_rows(rows: list[list[str]], header_rows: int) -> Iterator[list[str]]:
    """Yield the cells of each row below the header, as in ["Country: Norway", "Express: €31"].

    A row that is one cell across the whole table is yielded alone, and also begins each of the rows below it.
    """
    names = [", ".join(filter(None, dict.fromkeys(column))) for column in zip(*rows[:header_rows], strict=False)]
    names += [""] * max(map(len, rows))
    section: list[str] = []
    for row in rows[header_rows:]:
        if len(row) > 1 and row[0] and len(set(row)) == 1:
            section = [row[0]]
            yield section
        elif not header_rows:
            yield [*section, f"{row[0].rstrip(':')}: {', '.join(filter(None, row[1:]))}"]
        else:
            cells = [(name.rstrip(":"), cell) for name, cell in zip(names, row, strict=False) if cell]
            yield [*section, *(f"{name}: {cell}" if name else cell for name, cell in cells)]


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))

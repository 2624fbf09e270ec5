"""Merged cells, undone so that each row of a table makes sense alone."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ragkit_readers.headers import filled, has_values, heads_values

_MAX_SPAN, _MAX_HEADER_ROW = 100, 20


class Cell(NamedTuple):
    text: str
    height: int = 1
    width: int = 1


Spans = dict[tuple[int, int], tuple[int, int]]
"""The height and width of each merged cell, by its row and column."""


def laid_out(rows: Iterable[Iterable[Cell]]) -> tuple[list[list[str]], Spans]:
    """For formats that leave out the cells which a merged one covers."""
    grid: list[list[str]] = []
    spans: Spans = {}
    free_from: dict[int, int] = defaultdict(int)
    for at, cells in enumerate(rows):
        row: list[str] = []
        grid.append(row)
        for text, height, width in cells:
            while free_from[len(row)] > at:
                row.append("")
            width = min(width, _MAX_SPAN)
            if height > 1 or width > 1:
                spans[at, len(row)] = height, width
                free_from.update(dict.fromkeys(range(len(row), len(row) + width), at + height))
            row += [text, *[""] * (width - 1)]
    return grid, spans


def unmerged(rows: list[list[str]], spans: Spans, header_rows: int = 0) -> list[list[str]]:
    """A cell that spans rows is put in each. A header's cell that spans columns names each.

    A header of several rows becomes one, and its upper rows are left empty. `header_rows` is how many
    the file marks as such.
    """
    if not rows or (not spans and header_rows < 2):
        return rows
    width = max(map(len, rows), default=0)
    spans = {
        (at, left): size for (at, left), size in spans.items() if 0 <= at < len(rows) and 0 <= left < width
    }
    first = next((at for at, row in enumerate(rows) if filled(row) > 1), 0)
    # One far cell may have set the width. Only the rows that may be joined into a header need all of it.
    spanned = max((left + 1 for _, left in spans), default=0)
    widths = (width if at <= _MAX_HEADER_ROW or at == first else spanned for at in range(len(rows)))
    rows = [row + [""] * (wanted - len(row)) for row, wanted in zip(rows, widths, strict=True)]
    wide: dict[int, list[range]] = defaultdict(list)
    for (at, left), (_, across) in spans.items():
        if across > 1 and rows[at][left]:
            wide[at].append(range(left, min(left + across, width)))
    upper = [
        at for at in range(min(len(rows) - 1, _MAX_HEADER_ROW)) if _is_upper(rows, at, wide, header_rows)
    ]
    for (at, left), (height, _) in spans.items():
        for row in rows[at + 1 : at + height]:
            if filled(row):
                row[left] = row[left] or rows[at][left]
    for at in {first, *upper, *(at + 1 for at in upper)}:
        for columns in wide[at] if at in upper or not has_values(rows[at]) else ():
            rows[at][columns.start : columns.stop] = [rows[at][columns.start]] * len(columns)
    for at in upper:
        pairs = zip(rows[at], rows[at + 1], strict=True)
        rows[at + 1] = [
            top if top.endswith(f" {own}") or top == own else f"{top} {own}".strip() for top, own in pairs
        ]
        rows[at] = []
    return rows


def _is_upper(rows: list[list[str]], at: int, wide: dict[int, list[range]], header_rows: int) -> bool:
    """Whether the row groups the names in the next one, rather than being the names above data."""
    row, below = rows[at : at + 2]
    if filled(row) == 1 and row[0]:  # a title
        return False
    if at < header_rows:
        return at + 1 < header_rows
    grouped = {column for columns in wide[at] for column in columns if below[column]}
    stacked = {column for column, name in enumerate(row) if name and below[column]}
    if filled(row) < 2 or len(grouped) < 2 or has_values(below):
        return False
    return stacked <= grouped or heads_values(rows[at + 1 :])

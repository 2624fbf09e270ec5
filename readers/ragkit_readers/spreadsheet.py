"""Excel and OpenDocument workbooks, through calamine."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from ragkit import Document, ReadError
from ragkit_readers.files import encrypted, reading
from ragkit_readers.grid import Grid, check_header
from ragkit_readers.merges import Spans, unmerged


@dataclass(frozen=True)
class SpreadsheetReader:
    """A table for each sheet, with its name as `sheet`. A formula gives the value that was last saved."""

    max_bytes: int = 500_000_000
    extensions: tuple[str, ...] = ("xlsx", "xlsm", "xlsb", "xls", "ods")
    header: bool | None = None
    version = 2

    def __post_init__(self) -> None:
        check_header(self.header)

    def read(self, path: str | Path) -> Iterator[Document]:
        from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum

        path = Path(path).resolve()
        with reading(path, "a workbook", self.max_bytes), path.open("rb") as file:
            try:
                workbook = CalamineWorkbook.from_filelike(file)  # by its content, whatever its extension
                for sheet in workbook.sheets_metadata:
                    if sheet.typ == SheetTypeEnum.WorkSheet:
                        for grid in Grid.each(_rows(workbook, sheet.name), self.header, forms=True):
                            yield from grid.table(path, sheet.name)
            except PasswordError as error:
                raise encrypted(path) from error
            except CalamineError as error:
                if "limit exceeded" not in str(error):
                    raise
                raise ReadError(f"{path.name} is too large: {error}") from error


def _rows(workbook: Any, name: str) -> list[list[str]]:
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # in OpenDocument
        sheet, merged = workbook.get_sheet_by_name(name, load_merged_cells=False), []
    if sheet.start is None:
        return []
    first_row, first_column = sheet.start
    spans: Spans = {
        (top - first_row, left - first_column): (bottom - top + 1, right - left + 1)
        for (top, left), (bottom, right) in merged
    }
    rows = islice(sheet.iter_rows(), first_row, None)
    whole = next(rows)  # which keeps the sheet's width
    return unmerged([list(map(_text, row)) for row in (whole, *map(_trimmed, rows))], spans)


def _trimmed(row: list[object]) -> list[object]:
    """One far note makes every row that wide. `count` passes over the blanks far sooner than a loop would."""
    end, unseen = 0, len(row) - row.count("")
    while unseen:
        unseen -= row[end] != ""
        end += 1
    return row[:end]


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"  # all that a spreadsheet shows, and 3 for 3.0
    return cell.isoformat() if isinstance(cell, datetime) else str(cell)

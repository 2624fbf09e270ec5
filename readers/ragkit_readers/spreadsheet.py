"""Excel and OpenDocument workbooks, through calamine."""

from collections.abc import Iterator
from contextlib import suppress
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
                        rows = _rows(workbook.get_sheet_by_name(sheet.name, load_merged_cells=True))
                        for grid in Grid.each(rows, self.header, forms=True):
                            yield from grid.table(path, sheet.name)
            except PasswordError as error:
                raise encrypted(path) from error
            except CalamineError as error:
                if "limit exceeded" not in str(error):
                    raise
                raise ReadError(f"{path.name} is too large: {error}") from error


def _rows(sheet: Any) -> list[list[str]]:
    from python_calamine import MergedCellsNotSupported

    spans: Spans = {}
    first_row, first_column = sheet.start or (0, 0)
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            spans[top - first_row, left - first_column] = bottom - top + 1, right - left + 1
    return unmerged(list(map(_texts, islice(sheet.iter_rows(), first_row, None))), spans)


def _texts(row: list[object]) -> list[str]:
    """Less the blanks at its end. One far note makes every row of a sheet that wide."""
    end, unseen = 0, len(row) - row.count("")
    while unseen:
        unseen -= row[end] != ""
        end += 1
    return list(map(_text, row[:end]))


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"  # all that a spreadsheet shows, and 3 for 3.0
    return cell.isoformat() if isinstance(cell, datetime) else str(cell)

"""Excel and OpenDocument workbooks, through calamine."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ragkit import Document, ReadError
from ragkit_readers.files import encrypted, reading
from ragkit_readers.grid import Grid


@dataclass(frozen=True)
class SpreadsheetReader:
    """A table for each sheet, with its name as `sheet`. A formula gives the value that was last saved."""

    max_bytes: int = 500_000_000
    extensions: tuple[str, ...] = ("xlsx", "xlsm", "xlsb", "xls", "ods")

    def read(self, path: str | Path) -> Iterator[Document]:
        from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum

        path = Path(path).resolve()
        with reading(path, "a workbook", self.max_bytes), path.open("rb") as file:
            try:
                workbook = CalamineWorkbook.from_filelike(file)  # by its content, whatever its extension
                for sheet in workbook.sheets_metadata:
                    if sheet.typ == SheetTypeEnum.WorkSheet:
                        cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
                        rows = cells.iter_rows() if cells.height else ()
                        yield from Grid.of(list(map(_text, row)) for row in rows).table(path, sheet.name)
            except PasswordError as error:
                raise encrypted(path) from error
            except CalamineError as error:
                if "limit exceeded" not in str(error):
                    raise
                raise ReadError(f"{path.name} is too large: {error}") from error


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"  # all that a spreadsheet shows, and 3 for 3.0
    return cell.isoformat() if isinstance(cell, datetime) else str(cell)

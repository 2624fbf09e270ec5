"""A grid of cells as people keep it in a CSV file or a sheet: with a title, gaps and unnamed columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ragkit import Document, ReadError
from ragkit_readers.records import find_fields, record_document
from ragkit_readers.tables import row_text, table_text
from ragkit_readers.values import typed_columns

_MAX_TITLE_ROWS, _MAX_CAPTION = 20, 300


@dataclass(frozen=True)
class Grid:
    title: str
    header: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, cells: Iterable[Sequence[str]]) -> Self:
        rows: list[list[str]] = []
        before_a_gap = set()
        for raw in cells:
            row = [cell.strip() for cell in raw]
            while row and not row[-1]:
                row.pop()
            if row:
                rows.append(row)
            else:
                before_a_gap.add(len(rows) - 1)
        if not rows:
            return cls("", [], [])
        at = _header_row(rows[: 5 * _MAX_TITLE_ROWS], before_a_gap)
        title = "\n".join(" ".join(filter(None, row)) for row in rows[:at])
        return cls(title, [" ".join(name.split()) for name in rows[at]], rows[at + 1 :])

    def table(self, path: Path, sheet: str | None = None) -> Iterator[Document]:
        """A short title is the table's `caption`. Longer notes above it are a document of their own."""
        fields = {} if sheet is None else {"sheet": sheet}
        if len(self.title) > _MAX_CAPTION:
            yield Document(str(path), self.title, dict(fields), headings=False)
        elif self.title:
            fields["caption"] = self.title
        if text := table_text(self.rows, self.header):
            outline = [(0, sheet)] if sheet else []
            yield Document(str(path), f"{sheet}\n\n{text}" if sheet else text, fields, False, outline)

    def records(
        self,
        path: Path,
        text_fields: Sequence[str],
        decimal: str | None,
        day_first: bool | None,
        usual_decimal: str | None,
    ) -> Iterator[Document]:
        columns = self._columns(path)
        texts = [columns.pop(name, None) for name in find_fields(text_fields, list(columns), path)]
        try:
            typed = typed_columns(columns, decimal, day_first, usual_decimal)
        except ReadError as error:
            raise ReadError(f"{path.name}: {error}") from None
        for at in range(len(self.rows)):
            own = [column[at] for column in texts if column and column[at]]
            # A record with no text is still found, by its other fields.
            own = own or [row_text((name, cells[at]) for name, cells in columns.items())]
            yield record_document(path, at + 1, own, {name: values[at] for name, values in typed.items()})

    def _columns(self, path: Path) -> dict[str, list[str]]:
        width, columns = len(self.header), {}
        for number, row in enumerate(self.rows, 1):
            if len(row) > width:
                raise ReadError(f"{path.name}: row {number} has {len(row)} cells, but the header has {width}")
        for at, name in enumerate(self.header):
            unique = name if name and name not in columns else f"{name or 'column'}_{at + 1}"
            columns[unique] = [row[at] if at < len(row) else "" for row in self.rows]
        return columns


def _header_row(rows: list[list[str]], before_a_gap: set[int]) -> int:
    """The first row that is no title: a title is narrower than the table, and stands apart from it."""
    filled = [sum(map(bool, row)) for row in rows]
    for at, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        below = sorted(filled[at + 1 :]) or [0]
        usual = below[len(below) * 3 // 4]
        unnamed_index = not row[0] and filled[at] == usual - 1
        labelled = next(filter(None, row)).endswith(":") or row[0].startswith("#")
        apart = filled[at] == 1 or 2 * filled[at] <= usual or labelled
        set_off = at in before_a_gap and at + 1 not in before_a_gap and filled[at + 1 :][:1] >= [usual]
        if filled[at] >= usual or unnamed_index or not (apart or set_off):
            return at
    return 0

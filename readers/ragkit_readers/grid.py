"""A grid of cells as people keep it in a CSV file or a sheet: with a title, gaps and unnamed columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path
from typing import Self

from ragkit import Document, InputError, ReadError
from ragkit_readers.headers import filled, has_header, has_values, heads_values, may_be_form
from ragkit_readers.records import find_fields, has_fields, record_document
from ragkit_readers.tables import row_text, table_text
from ragkit_readers.values import typed_columns

_MAX_TITLE_ROWS, _MAX_CAPTION = 20, 300

Rows = list[list[str]]


def check_header(header: object) -> None:
    if header not in (None, True, False):
        raise InputError(f"header must be true or false, not {header!r}")


@dataclass(frozen=True)
class Grid:
    title: str
    header: list[str]
    rows: Rows

    @classmethod
    def each(
        cls,
        cells: Iterable[Sequence[str]],
        header: bool | None,
        text_fields: Sequence[str] = (),
        forms: bool = False,
    ) -> Iterator[Self]:
        """Each table, from the top. A row that holds the `text_fields` is surely a header."""
        for blocks in _tables(cells):
            rows = [row for block in blocks for row in block]
            top = rows[: 5 * _MAX_TITLE_ROWS]
            at = _first_row(top, {end - 1 for end in accumulate(map(len, blocks))})
            named = [n for n in (at, *range(len(top))) if text_fields and has_fields(text_fields, top[n])]
            if header is False:
                is_named = False
            elif named or header:
                at, is_named = named[0] if named else at, True
            else:
                is_named = has_header(top[at:]) and not (forms and may_be_form(rows[at:]))
            title = "\n".join(" ".join(filter(None, row)) for row in rows[:at])
            names = [" ".join(name.split()) for name in rows[at]] if is_named else []
            yield cls(title, names, rows[at + is_named :])

    def table(self, path: Path, sheet: str | None = None) -> Iterator[Document]:
        """The title is a document of its own, so that the rows are cut as they are without one."""
        fields = {} if sheet is None else {"sheet": sheet}
        if self.title:
            yield Document(str(path), self.title, dict(fields), headings=False)
        if 0 < len(self.title) <= _MAX_CAPTION:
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
        first_row: int,
    ) -> Iterator[Document]:
        columns = self._columns(path)
        texts = [columns.pop(name, None) for name in find_fields(text_fields, list(columns), path)]
        try:
            typed = typed_columns(columns, decimal, day_first, usual_decimal)
        except ReadError as error:
            raise ReadError(f"{path.name}: {error}") from None
        if self.title:
            yield Document(str(path), self.title, headings=False)
        for at in range(len(self.rows)):
            own = [column[at] for column in texts if column and column[at]]
            # A record with no text is still found, by its other fields.
            own = own or [row_text((name, cells[at]) for name, cells in columns.items())]
            yield record_document(
                path, first_row + at, own, {name: values[at] for name, values in typed.items()}
            )

    def _columns(self, path: Path) -> dict[str, list[str]]:
        header = self.header or [""] * max(map(len, self.rows))
        width, columns = len(header), {}
        for number, row in enumerate(self.rows, 1):
            if len(row) > width:
                raise ReadError(
                    f"{path.name}: row {number} has {len(row)} cells, but the header names {width}"
                )
        for at, name in enumerate(header):
            unique = name if name and name not in columns else f"{name or 'column'}_{at + 1}"
            columns[unique] = [row[at] if at < len(row) else "" for row in self.rows]
        return columns


def _tables(cells: Iterable[Sequence[str]]) -> list[list[Rows]]:
    """Each table as its blocks of rows between gaps. A block with a header of its own starts the next."""
    tables: list[list[Rows]] = []
    full_rows = width = 0
    for _, group in filter(lambda run: run[0], groupby(map(_trimmed, cells), bool)):
        block = list(group)
        body = [row for row in block if filled(row) > 1]
        if not tables or (full_rows > 1 and _starts_table(body, width)):
            titles: list[Rows] = []
            while tables and all(filled(row) == 1 for row in tables[-1][-1]):
                titles.insert(0, tables[-1].pop())
            tables.append(titles)
            full_rows = width = 0
        tables[-1].append(block)
        full_rows, width = full_rows + len(body), max([width, *map(len, body)])
    return tables


def _starts_table(rows: Rows, width_above: int) -> bool:
    if len(rows) < 2 or has_values(rows[0]) or filled(rows[0]) < max(map(filled, rows)):
        return False
    return heads_values(rows) or len(rows[0]) > width_above


def _trimmed(raw: Sequence[str]) -> list[str]:
    row = [cell.strip() for cell in raw]
    while row and not row[-1]:
        row.pop()
    return row


def _first_row(rows: Rows, before_a_gap: set[int]) -> int:
    """The first row that is no title: a title is narrower than the table, and stands apart from it."""
    sizes = list(map(filled, rows))
    for at, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        below = sorted(sizes[at + 1 :]) or [0]
        usual = below[len(below) * 3 // 4]
        gap = at in before_a_gap and at + 1 not in before_a_gap
        above_full_row = sizes[at + 1 :][:1] >= [usual]
        above_names = above_full_row and not has_values(rows[at + 1])
        if has_values(row) and above_names and (gap or sizes[at] < usual):
            continue
        unnamed_index = not row[0] and sizes[at] == usual - 1
        labels_next = above_names and heads_values(rows[at + 1 :])
        labelled = next(filter(None, row)).endswith(":") or row[0].startswith("#")
        apart = sizes[at] == 1 or 2 * sizes[at] <= usual or labelled or labels_next
        if sizes[at] >= usual or unnamed_index or not (apart or (gap and above_full_row)):
            return at
    return 0

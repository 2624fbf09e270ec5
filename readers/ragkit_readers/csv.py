"""CSV and TSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ragkit import Document, InputError, ReadError
from ragkit_readers.grid import Grid, check_header
from ragkit_readers.records import has_fields
from ragkit_readers.text import TextReader


@dataclass(frozen=True)
class CsvReader(TextReader):
    """The file as one table or, with `text_fields`, each row as a document with typed metadata."""

    extensions: tuple[str, ...] = ("csv", "tsv")
    text_fields: Sequence[str] = ()
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    header: bool | None = None
    version = 3

    def __post_init__(self) -> None:
        check_header(self.header)
        if self.decimal not in (None, ".", ",") or self.day_first not in (None, True, False):
            raise InputError("decimal must be . or , and day_first must be true or false")
        if self.separator is not None and not (isinstance(self.separator, str) and len(self.separator) == 1):
            raise InputError(f"a separator is one character, not {self.separator!r}")

    def documents(self, path: Path, text: str) -> Iterator[Document]:
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        declared = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)  # Excel's way to name it
        text = (text[declared.end() :] if declared else text).rstrip("\x1a")
        separator = self.separator or (declared[1] if declared else _separator(text, self.text_fields))
        rows = _rows(path, text, separator)
        grids = list(Grid.each(rows, self.header, self.text_fields))
        # If none has the text fields, the longest says which it lacks.
        chosen = [grid for grid in grids if has_fields(self.text_fields, grid.header)]
        with_records = set(map(id, chosen or sorted(grids, key=lambda grid: len(grid.rows))[-1:]))
        row = 1
        for grid in grids:
            if self.text_fields and id(grid) in with_records:
                usual = _usual_decimal(separator, grid.rows)
                yield from grid.records(path, self.text_fields, self.decimal, self.day_first, usual, row)
                row += len(grid.rows)
            else:
                yield from grid.table(path)


def _usual_decimal(separator: str, rows: list[list[str]]) -> str | None:
    """Locales with a decimal comma use semicolons, so there 1.234 could be either. All use tabs."""
    commas = (re.fullmatch(r"\W?\d+,\d{3}", cell) for row in rows for cell in row)
    return None if separator == ";" or (separator != "," and any(commas)) else "."


def _separator(text: str, text_fields: Sequence[str]) -> str:
    """The one that gives the most rows the same number of cells. csv.Sniffer is misled by a title."""

    def regularity(separator: str) -> tuple[int, int, int]:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):  # the wrong separator soon makes nonsense of the quotes
            for row in islice(filter(None, _reader(text[:1_000_000], separator)), 200):
                widths[len(row)] += 1
        count, width = max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))
        # In a single column of prose, some rows have commas, but its header has none.
        return (count, -widths.total(), width) if count >= 2 or count == widths.total() > 0 else (0, 0, 0)

    separator = max("\t;,|", key=regularity)
    return "\t" if _is_one_column(text[:100_000], separator, text_fields) else separator


def _is_one_column(text: str, separator: str, text_fields: Sequence[str]) -> bool:
    """A name above lines of unquoted prose, which can look like a title above a table."""
    name, *lines = text.strip().split("\n")[:200]
    if separator in name or not lines or not lines[0]:
        return False
    if text_fields:
        cells = [cell.strip('" ') for line in lines for cell in line.split(separator)]
        return has_fields(text_fields, [name.strip('"')]) and not has_fields(text_fields, cells)
    spaced = separator in lines[0] and not any(re.search(r'[,;|]\S|\t|, "', line) for line in lines)
    ragged = len({line.count(separator) for line in lines if line}) > 1
    return spaced and (ragged or lines[0].endswith((".", "?", "!")))


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)


def _rows(path: Path, text: str, separator: str) -> list[list[str]]:
    reader, lines = _reader(text, separator), text.split("\n") if separator == "\t" else []
    rows: list[list[str]] = []
    done = 0
    try:
        for row in reader:
            if _are_whole_rows(lines[done : reader.line_num], len(row)):
                raise csv.Error("two stray quotes enclose rows")
            rows.append(row)
            done = reader.line_num
    except csv.Error as error:
        if separator == "\t":  # most writers of TSV quote nothing
            return [line.split("\t") for line in lines]
        if (unpadded := re.sub(rf'(?m)" ++(?={re.escape(separator)}|$)', '"', text)) != text:
            return _rows(path, unpadded, separator)
        raise ReadError(f"{path.name}, line {done + 1}: a quote is not closed properly ({error})") from None
    return rows


def _are_whole_rows(lines: list[str], width: int) -> bool:
    return len(lines) > 1 and all(line.count("\t") >= max(1, width - 1) for line in lines if line)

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
from ragkit_readers.grid import Grid
from ragkit_readers.text import TextReader


@dataclass(frozen=True)
class CsvReader(TextReader):
    """The file as one table or, with `text_fields`, each row as a document with typed metadata."""

    extensions: tuple[str, ...] = ("csv", "tsv")
    text_fields: Sequence[str] = ()
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ",") or self.day_first not in (None, True, False):
            raise InputError("decimal must be . or , and day_first must be true or false")
        if self.separator is not None and not (isinstance(self.separator, str) and len(self.separator) == 1):
            raise InputError(f"a separator is one character, not {self.separator!r}")

    def documents(self, path: Path, text: str) -> Iterator[Document]:
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        declared = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)  # Excel's way to name it
        text = (text[declared.end() :] if declared else text).rstrip("\x1a")
        separator = self.separator or (declared[1] if declared else _separator(text))
        grid = Grid.of(_rows(path, text, separator))
        if not self.text_fields or not grid.header:
            return grid.table(path)
        # Semicolons are what locales with a decimal comma use, so there 1.234 could be either.
        usual_decimal = None if separator == ";" else "."
        return grid.records(path, self.text_fields, self.decimal, self.day_first, usual_decimal)


def _separator(text: str) -> str:
    """The one that gives the most rows the same number of cells. csv.Sniffer is misled by a title."""

    def regularity(separator: str) -> tuple[int, int, int]:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):  # the wrong separator soon makes nonsense of the quotes
            for row in islice(filter(None, _reader(text[:1_000_000], separator)), 200):
                widths[len(row)] += 1
        count, width = max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))
        # In a single column of prose, some rows have commas, but its header has none.
        return (count, -widths.total(), width) if count >= 2 or count == widths.total() > 0 else (0, 0, 0)

    return max("\t;,|", key=regularity)


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)


def _rows(path: Path, text: str, separator: str) -> list[list[str]]:
    reader = _reader(text, separator)
    rows: list[list[str]] = []
    line = 1
    try:
        for row in reader:
            rows.append(row)
            line = reader.line_num + 1
    except csv.Error as error:
        if separator == "\t":  # most writers of TSV quote nothing
            return [row.split("\t") for row in text.split("\n")]
        raise ReadError(f"{path.name}, line {line}: a quote is not closed properly ({error})") from None
    return rows

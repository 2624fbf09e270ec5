"""Tell a row that names columns from a row of data, where the file does not say which it is."""

import re
from collections.abc import Sequence

Row = Sequence[str]

MAX_NAME = 200
_SAMPLE, _MAX_FORM = 30, 600
_KINDS = re.compile(
    r"(?P<year>(?:19|20)\d\d)|(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[T ]\d.*)?)"
    r"|(?P<number>[-+($€£¥]{0,2}\d[\d., ]*[%)$€£¥]?)|(?P<blank>|-|#?n/?a|nan|null|none|unknown|tbd)",
    re.IGNORECASE,
)


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def has_values(row: Row) -> bool:
    """Numbers or dates. Several years do not count, since they often name columns."""
    kinds = list(map(_kind, row))
    return "number" in kinds or "date" in kinds or kinds.count("year") == 1


def heads_values(rows: Sequence[Row]) -> bool:
    """Whether some column is all numbers or dates, below a first cell that is unlike them."""
    return any(below and not below & {"word", top} for top, below in _columns(rows))


def has_header(rows: Sequence[Row]) -> bool:
    """The first row is one, unless it is a sentence or holds the same kind of values as those below."""
    if filled(rows[0]) == 1 and rows[0][0].endswith((".", "!", "。")) and " " in rows[0][0]:
        return False
    return heads_values(rows) or not any(top != "word" and top in below for top, below in _columns(rows))


def may_be_form(rows: Sequence[Row]) -> bool:
    """Labels down the side, with a value each. It is short, so a header would be in sight in any case."""
    if len(rows) > _SAMPLE or max(map(len, rows)) != 2 or sum(len("".join(row)) for row in rows) > _MAX_FORM:
        return False
    labels = [row[0] for row in rows]
    alike = len({label[:1].isupper() for label in labels}) == 1 and not has_values(labels)
    return alike and len(set(labels)) == len(labels) and not heads_values(rows)


def _columns(rows: Sequence[Row]) -> list[tuple[str, set[str]]]:
    """For each cell of the first row, its kind and the kinds below it."""
    return [
        (kind, {_kind(row[at]) for row in rows[1:_SAMPLE] if at < len(row)} - {"blank"})
        for at, kind in enumerate(map(_kind, rows[0]))
        if kind != "blank"
    ]


def _kind(cell: str) -> str:
    return str(found.lastgroup) if (found := _KINDS.fullmatch(cell.strip())) else "word"

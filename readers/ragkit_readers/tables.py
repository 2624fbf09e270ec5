"""Tables as text. Each row is one line that names its columns, so it makes sense in any chunk."""

from collections.abc import Iterable
from itertools import chain, repeat

from ragkit_readers.headers import MAX_NAME, Row, filled, has_header, may_be_form
from ragkit_readers.merges import Spans, unmerged


def row_text(cells: Iterable[tuple[str, str]]) -> str:
    """`| name: Ana | age: 31`. The chunker keeps a line that starts with a bar whole."""
    labelled = (f"{name.rstrip(': ')}: {value}" if name else value for name, value in cells if value.strip())
    return " ".join(f"| {' '.join(cell.split())}" for cell in labelled)


def document_table(rows: list[list[str]], spans: Spans, marked: int = 0, guess: bool = True) -> str:
    """A table within a document, whose first `marked` rows the file says are its header."""
    titles = [spans.get((at, 0), (1, 1))[1] > 1 and filled(row) == 1 for at, row in enumerate(rows[:marked])]
    rows = unmerged(rows, spans, marked)
    at = next((at for at, row in enumerate(rows) if filled(row) > 1 or (filled(row) and not row[0])), 0)
    if not all(titles):
        at = min(at, len(titles) - 1)
    elif not (guess and _starts_with_header([row for row in rows[at:] if filled(row)])):
        return table_text(rows, ())
    return "\n".join([*(row[0] for row in rows[:at] if filled(row)), table_text(rows[at + 1 :], rows[at])])


def table_text(rows: Iterable[Row], header: Row) -> str:
    body = [row for row in rows if "".join(row).strip()]
    names = [name.strip() if len(name) <= MAX_NAME else "" for name in header]
    lines = [row_text(zip(chain(names, repeat("")), row, strict=False)) for row in body]
    used = {column for row in body for column, cell in enumerate(row[: len(names)]) if cell.strip()}
    if any(name.strip() and not (column in used and names[column]) for column, name in enumerate(header)):
        lines.insert(0, row_text(("", name) for name in header))  # or such a name would be lost
    return "\n".join(lines)


def _starts_with_header(rows: list[list[str]]) -> bool:
    if len(rows) < 2:
        return False
    names = [cell.strip() for cell in rows[0] if cell.strip()]
    named = len(names) > 1 and not any(len(name) > MAX_NAME or name.endswith(":") for name in names)
    return named and has_header(rows) and not may_be_form(rows)

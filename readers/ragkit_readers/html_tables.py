"""An HTML table as rows that name their columns."""

from collections.abc import Callable

from selectolax.lexbor import LexborNode

from ragkit_readers.merges import Cell, laid_out
from ragkit_readers.tables import document_table


def is_layout(table: LexborNode) -> bool:
    """Whether it arranges a page rather than holding data."""
    inner = table.css_first(":is(td, th) :is(table, pre, h1, h2, h3, h4)")
    return table.attrs.get("role") == "presentation" or inner is not None or len(table.css("tr")) < 2


def rows_of(table: LexborNode, text: Callable[[LexborNode], str]) -> str:
    rows = [[cell for cell in row.iter() if cell.tag in ("td", "th")] for row in table.css("tr")]
    rows = [row for row in rows if row]
    named = next((at for at, row in enumerate(rows) if not _is_header(row, text)), 1)
    cells = (
        [Cell(text(cell), _span(cell, "rowspan"), _span(cell, "colspan")) for cell in row] for row in rows
    )
    labelled_at_the_side = any(row[0].tag == "th" for row in rows[named:])
    body = document_table(*laid_out(cells), named, guess=not labelled_at_the_side)
    return "\n".join([*map(text, table.css("caption")), body])


def _is_header(row: list[LexborNode], text: Callable[[LexborNode], str]) -> bool:
    section = row[0].parent and row[0].parent.parent
    if section is not None and section.tag == "thead":
        return True
    return row[-1].tag == "th" and all(cell.tag == "th" or not text(cell) for cell in row)


def _span(cell: LexborNode, name: str) -> int:
    value = cell.attrs.get(name) or ""
    return max(1, int(value[:6])) if value.isdecimal() else 1

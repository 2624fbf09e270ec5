"""An HTML table as rows that name their columns."""

from collections.abc import Callable

from selectolax.lexbor import LexborNode

from ragkit_readers.tables import table_text

_MAX_SPAN = 100


def is_layout(table: LexborNode) -> bool:
    """Whether it arranges a page rather than holding data."""
    inner = table.css_first(":is(td, th) :is(table, pre, h1, h2, h3, h4)")
    return table.attrs.get("role") == "presentation" or inner is not None or len(table.css("tr")) < 2


def rows_of(table: LexborNode, text: Callable[[LexborNode], str]) -> str:
    rows = [[cell for cell in row.iter() if cell.tag in ("td", "th")] for row in table.css("tr")]
    rows = [row for row in rows if row]
    named = next((at for at, row in enumerate(rows) if not _is_header(row, text)), 1)
    grid = _grid(rows, named, text)
    titles = [text(node) for node in table.css("caption")]
    while named and len(set(grid[0])) == 1 and len(rows[0]) < len(grid[-1]):  # a title across the columns
        titles.append(grid.pop(0)[0])
        rows, named = rows[1:], named - 1
    width = max(map(len, grid[:named]), default=0)
    columns = zip(*([*row, *[""] * (width - len(row))] for row in grid[:named]), strict=True)
    header = [" ".join(dict.fromkeys(filter(None, names))) for names in columns]
    labelled_at_the_side = any(row[0].tag == "th" for row in rows)
    return "\n".join([*titles, table_text(grid[named:], header if named or labelled_at_the_side else None)])


def _is_header(row: list[LexborNode], text: Callable[[LexborNode], str]) -> bool:
    section = row[0].parent and row[0].parent.parent
    if section is not None and section.tag == "thead":
        return True
    return row[-1].tag == "th" and all(cell.tag == "th" or not text(cell) for cell in row)


def _grid(rows: list[list[LexborNode]], named: int, text: Callable[[LexborNode], str]) -> list[list[str]]:
    """A cell that spans rows is in each of them. In the header, so is one that spans columns."""
    placed: list[dict[int, str]] = [{} for _ in rows]
    for at, row in enumerate(rows):
        column = 0
        for cell in row:
            while column in placed[at]:
                column += 1
            content = text(cell)
            for below in placed[at : at + _span(cell, "rowspan")]:
                for step in range(_span(cell, "colspan")):
                    below[column + step] = content if step == 0 or at < named else ""
    return [[row.get(column, "") for column in range(max(row) + 1)] for row in placed]


def _span(cell: LexborNode, name: str) -> int:
    value = cell.attrs.get(name) or ""
    return max(1, min(int(value[:6]), _MAX_SPAN)) if value.isdecimal() else 1

"""Tables as text. Each row is one line that names its columns, so it makes sense in any chunk."""

from collections.abc import Iterable, Sequence

Row = Sequence[str]

_MAX_NAME = 200


def row_text(cells: Iterable[tuple[str, str]]) -> str:
    """`| name: Ana | age: 31`. The chunker keeps a line that starts with a bar whole."""
    labelled = (f"{name.rstrip(': ')}: {value}" if name else value for name, value in cells if value.strip())
    return " ".join(f"| {' '.join(cell.split())}" for cell in labelled)


def table_text(rows: Iterable[Row], header: Row | None = None) -> str:
    """With no `header`, the first row is taken for one if it looks like one."""
    body = [row for row in rows if "".join(row).strip()]
    if header is None:
        header, body = (body[0], body[1:]) if body and _has_header(body) else ((), body)
    names = [name.strip() if len(name) <= _MAX_NAME else "" for name in header]
    lines = [row_text(zip([*names, *[""] * (len(row) - len(names))], row, strict=False)) for row in body]
    used = {column for row in body for column, cell in enumerate(row[: len(names)]) if cell.strip()}
    if any(name.strip() and not (column in used and names[column]) for column, name in enumerate(header)):
        lines.insert(0, row_text(("", name) for name in header))  # or such a name would be lost
    return "\n".join(lines)


def _has_header(rows: list[Row]) -> bool:
    """A form, with its labels down the side, has none."""
    names = [cell.strip() for cell in rows[0] if cell.strip()]
    return len(names) > 1 and not any(len(name) > _MAX_NAME or name.endswith(":") for name in names)

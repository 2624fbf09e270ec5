"""Word documents."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from ragkit import Document
from ragkit_readers.files import reading
from ragkit_readers.merges import Spans
from ragkit_readers.ooxml import WORD, drawings_text, local_name, main_part, text_of
from ragkit_readers.tables import document_table

_W = f"{{{WORD}}}"
_APPENDICES = {
    "Footnotes": ("footnotes", "endnotes"),
    "Comments": ("comments",),
    "Headers and footers": ("header", "footer"),
}
_BODY_TEXT = 9  # the outline level of what is no heading
_MAX_COLUMNS = 64
_OFF = ("0", "false", "off")


@dataclass(frozen=True)
class DocxReader:
    """The text with its headings, lists and tables, then its notes and comments.

    Tracked changes are accepted.
    """

    max_bytes: int = 500_000_000
    extensions: tuple[str, ...] = ("docx",)
    version = 2

    def read(self, path: str | Path) -> Iterator[Document]:
        path = Path(path).resolve()
        with reading(path, "a Word document", self.max_bytes), ZipFile(path) as archive:
            part, document = main_part(archive, "document")
            blocks = [*_blocks(document, _levels(part.parse_related("styles"))), *drawings_text(part)]
            for title, kinds in _APPENDICES.items():
                texts = (text_of(root) for kind in kinds for root in part.parse_related(kind))
                if found := [text for text in dict.fromkeys(texts) if re.search(r"[^\W\d]", text)]:
                    blocks += [f"# {title}", *found]
        yield Document(str(path), "\n\n".join(filter(None, blocks)))


def _blocks(parent: Any, levels: dict[str, int]) -> Iterator[str]:
    for element in parent:
        if (name := local_name(element)) == "p":
            yield _paragraph(element, levels)
        elif name == "tbl":
            rows = list(element.iter(f"{_W}tr"))
            if len(rows) > 1 and element.find(f".//{_W}tbl") is None:
                yield _table(rows)
            else:  # it only lays the page out
                yield from _blocks(element, levels)
        else:  # a content control, a tracked insertion, or a row or cell of such a layout
            yield from _blocks(element, levels)


def _paragraph(paragraph: Any, levels: dict[str, int]) -> str:
    if not (text := text_of(paragraph)):
        return ""
    own, style = _value(paragraph, "pPr", "outlineLvl"), _value(paragraph, "pPr", "pStyle")
    if (level := int(own) if own else levels.get(style, _BODY_TEXT)) < _BODY_TEXT:
        return f"{'#' * min(level + 1, 6)} {' '.join(text.split())}"
    return f"- {text}" if _value(paragraph, "pPr", "numPr", "numId") not in ("", "0") else text


def _levels(sheets: list[Any]) -> dict[str, int]:
    """The outline level of each style that is a heading, or is based on one."""
    by_id = {style.get(f"{_W}styleId"): style for sheet in sheets for style in sheet.iter(f"{_W}style")}

    def level(id: str, depth: int) -> int:
        if id not in by_id or depth > 10:
            return _BODY_TEXT
        if own := _value(by_id[id], "pPr", "outlineLvl"):
            return int(own)
        if named := re.fullmatch(r"title|heading (\d)", _value(by_id[id], "name").lower()):
            return int(named[1] or 1) - 1
        return level(_value(by_id[id], "basedOn"), depth + 1)

    return {id: level(id, 0) for id in by_id}


def _table(rows: list[Any]) -> str:
    grid: list[list[str]] = []
    spans: Spans = {}
    tops: dict[int, int] = {}
    for at, row in enumerate(rows):
        grid.append(cells := [""] * min(int(_value(row, "trPr", "gridBefore") or 0), _MAX_COLUMNS))
        for cell in row.iter(f"{_W}tc"):
            merge, left = cell.find(f"{_W}tcPr/{_W}vMerge"), len(cells)
            if merge is None or merge.get(f"{_W}val") == "restart":
                tops[left] = at
            top, width = tops.get(left, at), min(int(_value(cell, "tcPr", "gridSpan") or 1), _MAX_COLUMNS)
            spans[top, left] = at - top + 1, width
            cells += [text_of(cell), *[""] * (width - 1)]
    # Word sets a table's firstRow whatever that row holds, so only a repeated header is a sure one.
    marked = len(list(takewhile(_is_header, rows)))
    return document_table(grid, spans, marked if marked < len(rows) else 0)


def _is_header(row: Any) -> bool:
    return row.find(f"{_W}trPr/{_W}tblHeader") is not None and _value(row, "trPr", "tblHeader") not in _OFF


def _value(element: Any, *names: str) -> str:
    found = element.find("/".join(_W + name for name in names))
    return "" if found is None else str(found.get(f"{_W}val", ""))

"""Word documents, through python-docx."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ragkit import Document
from ragkit_readers.files import reading
from ragkit_readers.ooxml import drawings_text, local_name, parse, related, text_of, without_leftovers
from ragkit_readers.tables import table_text

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_APPENDICES = {
    "Footnotes": ("footnotes", "endnotes"),
    "Comments": ("comments",),
    "Headers and footers": ("header", "footer"),
}
_BODY_TEXT = 9  # the outline level of what is no heading
_MAX_COLUMNS = 64


@dataclass(frozen=True)
class DocxReader:
    """The text with its headings, lists and tables, then its notes and comments.

    Tracked changes are accepted.
    """

    max_bytes: int = 500_000_000
    extensions: tuple[str, ...] = ("docx",)

    def read(self, path: str | Path) -> Iterator[Document]:
        import docx

        path = Path(path).resolve()
        with reading(path, "a Word document", self.max_bytes):
            document = docx.Document(str(path))
            body = without_leftovers(document.element.body)
            blocks = [*_blocks(body, _levels(document.styles.element)), *drawings_text(document.part)]
            for title, kinds in _APPENDICES.items():
                texts = (text_of(parse(part)) for kind in kinds for part in related(document.part, kind))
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
                yield table_text(_cells(rows))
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


def _levels(styles: Any) -> dict[str, int]:
    """The outline level of each style that is a heading, or is based on one."""
    by_id = {style.get(f"{_W}styleId"): style for style in styles.iter(f"{_W}style")}

    def level(id: str, depth: int) -> int:
        if id not in by_id or depth > 10:
            return _BODY_TEXT
        if own := _value(by_id[id], "pPr", "outlineLvl"):
            return int(own)
        if named := re.fullmatch(r"title|heading (\d)", _value(by_id[id], "name").lower()):
            return int(named[1] or 1) - 1
        return level(_value(by_id[id], "basedOn"), depth + 1)

    return {id: level(id, 0) for id in by_id}


def _cells(rows: list[Any]) -> Iterator[list[str]]:
    """A merged cell's text is in each of its rows. In the first row, it names each of its columns."""
    above: dict[int, str] = {}
    for row in rows:
        cells = [""] * min(int(_value(row, "trPr", "gridBefore") or 0), _MAX_COLUMNS)
        for cell in (own := list(row.iter(f"{_W}tc"))):
            merge = cell.find(f"{_W}tcPr/{_W}vMerge")
            continues = merge is not None and merge.get(f"{_W}val") != "restart"
            text = text_of(cell) or (above.get(len(cells), "") if continues else "")
            span = min(int(_value(cell, "tcPr", "gridSpan") or 1), _MAX_COLUMNS)
            names_columns = row is rows[0] and len(own) > 1
            cells += [text, *[text if names_columns else ""] * (span - 1)]
        above = dict(enumerate(cells))
        yield cells


def _value(element: Any, *names: str) -> str:
    found = element.find("/".join(_W + name for name in names))
    return "" if found is None else str(found.get(f"{_W}val", ""))

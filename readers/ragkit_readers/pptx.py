"""PowerPoint presentations."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from ragkit import Document
from ragkit_readers.files import reading
from ragkit_readers.ooxml import Part, drawings_text, local_name, main_part, text_of
from ragkit_readers.tables import document_table

_FURNITURE = ("sldNum", "dt", "ftr", "hdr", "sldImg")


@dataclass(frozen=True)
class PptxReader:
    """A document for each slide and its speaker's notes. `slide` and `page` are its number, from 1."""

    max_bytes: int = 500_000_000
    extensions: tuple[str, ...] = ("pptx", "pptm")
    version = 2

    def read(self, path: str | Path) -> Iterator[Document]:
        path = Path(path).resolve()
        with reading(path, "a PowerPoint presentation", self.max_bytes), ZipFile(path) as archive:
            part, presentation = main_part(archive, "presentation")
            slides = part.related("slide")
            order = presentation.xpath("*/*[local-name()='sldId']/@*[local-name()='id' and namespace-uri()]")
            for number, id in enumerate(order, 1):
                title, text = _slide(slides[id])
                if text:
                    fields = {"slide": number, "page": number}
                    yield Document(
                        str(path), text, fields, outline=[(0, title)] * bool(title), headings=False
                    )


def _slide(part: Part) -> tuple[str, str]:
    """Its title, and all its text."""
    slide = part.parse()
    shape = next((each for each in slide.iter("{*}sp") if _role(each) in ("title", "ctrTitle")), None)
    title = "" if shape is None else " ".join(text_of(shape).split())
    notes = "\n".join(block for page in part.parse_related("notesSlide") for block in _blocks(page, None))
    blocks = [title, *_blocks(slide, shape), *drawings_text(part), notes and f"Notes: {notes}"]
    return title, "\n\n".join(filter(None, blocks))


def _role(shape: Any) -> str | None:
    placeholder = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
    return None if placeholder is None else str(placeholder.get("type"))


def _table(table: Any) -> str:
    rows = [row.findall("{*}tc") for row in table.iterfind("{*}tr")]
    spans = {
        (at, left): (int(cell.get("rowSpan", 1)), int(cell.get("gridSpan", 1)))
        for at, row in enumerate(rows)
        for left, cell in enumerate(row)
    }
    styled = any(style.get("firstRow") in ("1", "true") for style in table.iterfind("{*}tblPr"))
    grid = [list(map(text_of, row)) for row in rows]
    # A first row with merged cells may be a title, or half of the header.
    is_plain = all(size == (1, 1) for (at, _), size in spans.items() if at == 0)
    return document_table(grid, spans, int(styled and is_plain))


def _blocks(slide: Any, title: Any) -> Iterator[str]:
    """Shapes in groups too."""
    for shape in slide.iter("{*}sp", "{*}tbl", "{*}pic"):
        if shape is title or _role(shape) in _FURNITURE:
            continue
        if local_name(shape) == "tbl":
            text = _table(shape)
        elif local_name(shape) == "pic":
            text = shape.find(".//{*}cNvPr").get("descr", "")
        else:
            text = text_of(shape)
        if text:
            yield text

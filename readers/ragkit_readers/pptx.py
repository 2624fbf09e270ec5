"""PowerPoint presentations, through python-pptx."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ragkit import Document
from ragkit_readers.files import reading
from ragkit_readers.ooxml import drawings_text, local_name, text_of, without_leftovers
from ragkit_readers.tables import table_text

_FURNITURE = ("sldNum", "dt", "ftr", "hdr", "sldImg")


@dataclass(frozen=True)
class PptxReader:
    """A document for each slide and its speaker's notes. `slide` and `page` are its number, from 1."""

    max_bytes: int = 500_000_000
    extensions: tuple[str, ...] = ("pptx", "pptm")

    def read(self, path: str | Path) -> Iterator[Document]:
        import pptx

        path = Path(path).resolve()
        with reading(path, "a PowerPoint presentation", self.max_bytes):
            for number, slide in enumerate(pptx.Presentation(str(path)).slides, 1):
                title = (
                    "" if (shape := slide.shapes.title) is None else " ".join(text_of(shape.element).split())
                )
                blocks = [title, *_blocks(slide.element, shape and shape.element), *drawings_text(slide.part)]
                if slide.has_notes_slide and (notes := "\n".join(_blocks(slide.notes_slide.element, None))):
                    blocks.append(f"Notes: {notes}")
                if text := "\n\n".join(filter(None, blocks)):
                    fields = {"slide": number, "page": number}
                    yield Document(
                        str(path), text, fields, outline=[(0, title)] * bool(title), headings=False
                    )


def _blocks(slide: Any, title: Any) -> Iterator[str]:
    """Shapes in groups too."""
    for shape in without_leftovers(slide).iter("{*}sp", "{*}tbl", "{*}pic"):
        placeholder = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
        if shape is title or (placeholder is not None and placeholder.get("type") in _FURNITURE):
            continue
        if local_name(shape) == "tbl":
            text = table_text(list(map(text_of, row.iterfind("{*}tc"))) for row in shape.iterfind("{*}tr"))
        elif local_name(shape) == "pic":
            text = shape.find(".//{*}cNvPr").get("descr", "")
        else:
            text = text_of(shape)
        if text:
            yield text

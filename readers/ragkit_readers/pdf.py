"""PDF, through PDFium."""

import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from ragkit import Document, ReadError
from ragkit.reader import check_size

_PDFIUM = threading.Lock()  # PDFium allows one thread at a time, even on different documents
# PDFium ends lines with CRLF, and marks a hyphen that broke a word with U+0002 or U+FFFE.
_CLEAN = str.maketrans(dict.fromkeys("\r\0\x02\ufffe"))


@dataclass(frozen=True)
class PdfReader:
    """One document for each page that has text, with its `page`, counted from 1."""

    password: str | None = field(default=None, repr=False)
    max_bytes: int = 2_000_000_000
    extensions: tuple[str, ...] = ("pdf",)

    def read(self, path: str | Path) -> Iterator[Document]:
        import pypdfium2

        path = Path(path).resolve()
        check_size(path, self.max_bytes)
        try:
            with _PDFIUM, closing(pypdfium2.PdfDocument(path, self.password)) as pdf:
                pages = []
                for page in pdf:
                    with closing(page), closing(page.get_textpage()) as layer:
                        pages.append(layer.get_text_range().translate(_CLEAN))
        except pypdfium2.PdfiumError as error:
            if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
                raise ReadError(f"{path.name} is encrypted, and its password is missing or wrong") from error
            raise ReadError(f"{path.name} is damaged or not a PDF: {error}") from error
        if not any(text.strip() for text in pages):
            raise ReadError(f"{path.name} has no text; if it is a scan, run OCR on it first")
        for number, text in enumerate(pages, 1):
            if text.strip():
                yield Document(str(path), text, {"page": number}, headings=False)

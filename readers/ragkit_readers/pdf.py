"""PDF, through PDFium."""

import ctypes
import logging
import re
import tempfile
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from ragkit import Document, ReadError
from ragkit.errors import some_of
from ragkit.reader import check_size

_PDFIUM = threading.Lock()  # PDFium allows one thread at a time, even on different documents
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
# TeX's bitmap fonts have no map to Unicode, and their ligatures come out as these control codes.
_TEX_LIGATURES = dict(
    zip(
        "\x1b\x1c\x1d\x1e\x1f\x0b\x0c\x0e\x0f",
        ["ff", "fi", "fl", "ffi", "ffl", "ff", "fi", "ffi", "ffl"],
        strict=True,
    )
)
_TEX_LIGATURE = re.compile(r"[\x0b\x0c\x0e\x0f\x1b-\x1f](?:(?=[a-z]{2})|(?<=[a-z]{2}.))")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\xad\ufffe]")
_LEADER = re.compile(r" ?(?:\. ?){6,}+")  # in a table of contents, where each dot would be a token
# PDFium marks most hyphens that end a line with U+0002 or U+FFFE.
_BROKEN_WORD = re.compile(r"\b(\w++)(?:[\x02\ufffe\xad]\s*+|[-\u2010] ?\r?\n)(\w++)")
_ADDRESS = re.compile(r"://|www\.|@")
# English compounds that are hardly ever one word, unlike "wellness", "selfish" or "interrelated".
_HYPHENATED = re.compile(
    r"(?:well|self)-(?!ness|head|spring|ish|less|hood|same|ie)\w+"
    r"|(?!inter|multi)\w{4,}-(?:based|derived|driven|induced|level|oriented|related|specific|term)"
)
_MAX_IN_MEMORY = 100_000_000

logger = logging.getLogger("ragkit")


class _Page(NamedTuple):
    text: str
    notes: str
    """Apart from the text, since they do not make a scan readable."""
    is_picture: bool
    has_fields: bool
    fields: str = ""


@dataclass(frozen=True)
class PdfReader:
    """One document for each page that has text or filled form fields, with its `page`, counted from 1.

    `password` may be several, to be tried in turn.
    """

    password: str | Sequence[str] | None = field(default=None, repr=False)
    max_bytes: int = 2_000_000_000
    extensions: tuple[str, ...] = ("pdf",)
    version = 5

    def read(self, path: str | Path) -> Iterator[Document]:
        path = Path(path).resolve()
        check_size(path, self.max_bytes)
        found, titles = self._load(path)
        mended = zip(_mended([page.text for page in found]), found, strict=True)
        pages = ["\n\n".join(filter(None, [text, page.fields])) for text, page in mended]
        if not any(text.strip() for text in pages):
            raise ReadError(f"{path.name} has no text; if it is a scan, run OCR on it first")
        if listed := some_of([number for number, page in enumerate(found, 1) if page.is_picture]):
            logger.warning("%r has pages with a picture but no text; scans need OCR: %s", str(path), listed)
        pages = [
            "\n\n".join(filter(None, [text, page.notes])) for text, page in zip(pages, found, strict=True)
        ]
        current: list[tuple[int, str]] = []
        for index, text in enumerate(pages):
            outline = current + list(_placed(titles[index], text))
            current = [(0, title) for _, title in outline[-1:]]
            if text.strip():
                yield Document(str(path), text, {"page": index + 1}, headings=False, outline=outline)

    def _load(self, path: Path) -> tuple[list[_Page], dict[int, list[str]]]:
        import pypdfium2

        with ExitStack() as stack:
            try:
                with _PDFIUM, closing(self._open(path)) as pdf:
                    pages, titles = list(map(_read_page, pdf)), _titles(pdf)
                    if not any(page.has_fields for page in pages):
                        return pages, titles
                    # As PDFium writes it, the file is repaired and decrypted.
                    plain = stack.enter_context(tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY))
                    pdf.save(plain, flags=pypdfium2.raw.FPDF_REMOVE_SECURITY)
            except pypdfium2.PdfiumError as error:
                raise ReadError(f"{path.name} is damaged or not a PDF: {error}") from error
            return _with_fields(pages, plain, str(path)), titles

    def _open(self, path: Path) -> Any:
        import pypdfium2

        given = [self.password] if isinstance(self.password, str) else self.password or []
        for password in (None, *given):
            try:
                return pypdfium2.PdfDocument(path, password)
            except pypdfium2.PdfiumError as error:
                if error.err_code not in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
                    raise
        raise ReadError(f"{path.name} is encrypted, and its password is missing or wrong")


def _read_page(page: Any) -> _Page:
    from pypdfium2 import raw

    with closing(page), closing(page.get_textpage()) as layer:
        text = layer.get_text_range()
        is_picture = not text.strip() and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
        return _Page(text, "\n".join(_notes(page)), is_picture, any(map(_is_field, _annotations(page))))


def _with_fields(pages: list[_Page], file: IO[bytes], name: str) -> list[_Page]:
    from ragkit_readers.pdf_forms import filled_fields

    try:
        filled = filled_fields(file, [number for number, page in enumerate(pages) if page.has_fields])
    except Exception as error:  # pypdf raises errors of many kinds
        logger.warning("%r has a damaged form, so its fields are left out: %r", name, error)
        return pages
    for number, lines in filled.items():
        pages[number] = pages[number]._replace(fields=_plain(lines), is_picture=False)
    return pages


def _annotations(page: Any) -> Iterator[Any]:
    from pypdfium2 import raw

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            yield annotation
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _entry(annotation: Any, key: bytes) -> str:
    from pypdfium2 import raw

    buffer = ctypes.create_string_buffer(size := raw.FPDFAnnot_GetStringValue(annotation, key, None, 0))
    raw.FPDFAnnot_GetStringValue(annotation, key, ctypes.cast(buffer, ctypes.POINTER(ctypes.c_ushort)), size)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())


def _is_field(annotation: Any) -> bool:
    return _entry(annotation, b"Subtype") == "Widget" and _entry(annotation, b"FT") != "Sig"


def _notes(page: Any) -> Iterator[str]:
    """Sticky notes, comments on highlights, and text typed onto the page."""
    from pypdfium2 import raw

    others = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_WIDGET)
    for annotation in _annotations(page):
        is_note = raw.FPDFAnnot_GetSubtype(annotation) not in others
        if is_note and (text := _entry(annotation, b"Contents")):
            yield _plain(text)


def _titles(pdf: Any) -> dict[int, list[str]]:
    """The outline's entries by page."""
    titles = defaultdict(list)
    for bookmark in pdf.get_toc():
        if (place := bookmark.get_dest()) and (title := " ".join(_plain(bookmark.get_title()).split())):
            titles[place.get_index()].append(title)
    return titles


def _placed(titles: list[str], text: str) -> Iterator[tuple[int, str]]:
    """Each title where it starts a line, perhaps after a number, or else after the title before it."""
    position = 0
    for title in titles:
        words = r"\W*".join(map(re.escape, re.findall(r"\w+", title)))
        # A running head often repeats the title in capitals, so the exact case is tried first.
        patterns = (re.compile(rf"^[\d. ]*{words}{end}", flags | re.MULTILINE) for end, flags in _ATTEMPTS)
        if found := next(filter(None, (pattern.search(text, position) for pattern in patterns)), None):
            position = found.start()
        yield position, title


_ATTEMPTS = ((r"\W*$", re.NOFLAG), (r"\W*$", re.IGNORECASE), (r"\b", re.NOFLAG))


def _mended(pages: list[str]) -> list[str]:
    """Words whole again. The hyphen stays in a name, a URL, a compound, or as the file has it."""
    pages = [
        _TEX_LIGATURE.sub(lambda found: _TEX_LIGATURES[found[0]], page.translate(_LIGATURES))
        for page in pages
    ]
    whole = "\n".join(pages).lower()

    def mend(found: re.Match[str]) -> str:
        left, right = found.groups()
        if right in ("and", "or", "und", "oder") and f"{left}{right}".lower() not in words:
            return f"{left}- {right}"  # as in "pre- and post-war"
        before = re.split(r"\s", found.string[max(0, found.start() - 200) : found.start()])[-1]
        in_compound = (
            before.endswith("-")
            or re.match(r"-\w", found.string[found.end() : found.end() + 2])
            or _HYPHENATED.fullmatch(f"{left}-{right}".lower())
        )
        if _ADDRESS.search(before) or (in_compound and f"{left}{right}".lower() not in words):
            return f"{left}-{right}"
        one_word = left[-1].isalpha() and (
            right[0].islower() or ((left + right).isupper() and right.isalpha())
        )
        return left + right if one_word and f"{left}-{right}".lower() not in compounds else f"{left}-{right}"

    words, compounds = set(re.findall(r"\w+", whole)), set(re.findall(r"\b(?=(\w++-\w+))", whole))
    return [_LEADER.sub(" ... ", _plain(_BROKEN_WORD.sub(mend, page))) for page in pages]


def _plain(text: str) -> str:
    return _CONTROLS.sub("", text.translate(_LIGATURES))

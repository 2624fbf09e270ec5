"""The filled fields of a PDF, through pypdf.

PDFium finds a field by its name. That takes longer with each other field, and gives every copy of a form in a
merged file the first one's answers.
"""

import threading
from codecs import BOM_UTF16_BE
from collections.abc import Iterator
from typing import IO, Any

from pypdf import PdfReader
from pypdf.generic import NameObject, StreamObject, create_string_object

_MAX_DEPTH = 32
_PUSH_BUTTON = 1 << 16
_CHARSETS = threading.Lock()


def filled_fields(file: IO[bytes], numbers: list[int]) -> dict[int, str]:
    """A line each, for those of the pages that have any."""
    with _CHARSETS:
        # pypdf would try GBK before Latin-1, and read the choice "Männlich" as Chinese.
        usual, NameObject.CHARSETS = NameObject.CHARSETS, ("utf-8", "latin1")  # type: ignore[assignment]
        try:
            pages = PdfReader(file).pages
            return {at: text for at in numbers if (text := "\n".join(dict.fromkeys(_lines(pages[at]))))}
        finally:
            NameObject.CHARSETS = usual


def _lines(page: Any) -> Iterator[str]:
    for widget in _items(_entry(page, "/Annots")):
        if _entry(widget, "/Subtype") != "/Widget":
            continue
        field = _Field(widget)
        kind, label = field["/FT"], _text(field["/TU"]) or field.name()
        value = (
            _entered(field) if kind in ("/Tx", "/Ch") else _ticked(field) if kind == "/Btn" and label else ""
        )
        if value:
            yield f"{label}: {value}" if label else value


class _Field:
    """A widget's entries, and those that it inherits."""

    def __init__(self, widget: Any) -> None:
        self._lineage = [widget]
        while len(self._lineage) < _MAX_DEPTH and (parent := _entry(self._lineage[-1], "/Parent")):
            self._lineage.append(parent)

    def __getitem__(self, key: str) -> Any:
        return next((value for each in self._lineage if (value := _entry(each, key)) is not None), None)

    def name(self) -> str:
        return ".".join(filter(None, (_text(_entry(each, "/T")) for each in reversed(self._lineage))))


def _ticked(field: _Field) -> str:
    shown, stored, flags = field["/AS"], field["/V"], field["/Ff"]
    if _text(shown or stored).lower() == "off" or (isinstance(flags, int) and flags & _PUSH_BUTTON):
        return ""
    # LibreOffice writes states that have no appearance.
    has_appearance = isinstance(shown, str) and _entry(_entry(field["/AP"], "/N"), shown) is not None
    state = shown if has_appearance or _text(stored) in ("", "Off") else stored
    # A state that is a number stands for that option.
    options = {str(number): _text(option) for number, option in enumerate(_items(field["/Opt"]))}
    return options.get(name := _text(state), name)


def _entered(field: _Field) -> str:
    """A choice is stored by its code, and given as it is shown."""
    if not (values := [*filter(None, map(_text, _items(field["/V"]) or [field["/V"]]))]):
        return ""
    shown = {_text(pair[0]): _text(pair[-1]) for pair in map(_items, _items(field["/Opt"])) if pair}
    return ", ".join(shown.get(value) or value for value in values)


def _entry(holder: Any, key: str) -> Any:
    return holder[key] if isinstance(holder, dict) and key in holder else None


def _items(value: Any) -> list[Any]:
    return [item.get_object() for item in value] if isinstance(value, list) else []


def _text(value: Any) -> str:
    if isinstance(value, StreamObject):
        value = create_string_object(value.get_data())
    if isinstance(value, bytes):  # pypdf gives up on a string with one odd byte
        value = value.decode("utf-16" if value.startswith(BOM_UTF16_BE) else "latin-1", "replace")
    elif isinstance(value, NameObject):
        value = value[1:]
    return " ".join(str(value).split()) if isinstance(value, str | int | float) else ""

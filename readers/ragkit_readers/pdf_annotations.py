"""What people have added to a PDF's page: comments, and the values of form fields."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from pypdfium2 import raw

_NO_COMMENTS = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_WIDGET)
_BOXES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)


@contextmanager
def form_of(pdf: Any) -> Iterator[Any]:
    """Unlike with `init_forms`, a page is not looked up in it when it is loaded."""
    options = raw.FPDF_FORMFILLINFO(version=2)
    form = raw.FPDFDOC_InitFormFillEnvironment(pdf, options)
    try:
        yield form
    finally:
        raw.FPDFDOC_ExitFormFillEnvironment(form)


def comments(page: Any) -> Iterator[str]:
    """Sticky notes, comments on highlights, and text typed onto the page."""
    for annotation in _annotations(page):
        is_comment = raw.FPDFAnnot_GetSubtype(annotation) not in _NO_COMMENTS
        if is_comment and (text := _entry(annotation, b"Contents")):
            yield text


def filled_fields(page: Any, listed: Any) -> Iterator[str]:
    """`listed` is the file's form. Merged files may list no fields, and then each page's are its own."""
    with nullcontext(listed) if page.pdf.get_formtype() else form_of(page.pdf) as form:
        for widget in _annotations(page):
            if raw.FPDFAnnot_GetSubtype(widget) == raw.FPDF_ANNOT_WIDGET and _entry(widget, b"AS") != "Off":
                # The form goes through the other fields to find one, so it is asked only when it must be.
                needs_form = any(raw.FPDFAnnot_HasKey(widget, key) for key in (b"Parent", b"Opt"))
                label, value = _from_form(page, form, widget) if needs_form else _from_widget(widget)
                if value:
                    yield f"{label}: {value}"


def _from_widget(widget: Any) -> tuple[str, str]:
    is_box = _entry(widget, b"FT") == "Btn"
    return _entry(widget, b"TU") or _entry(widget, b"T"), _entry(widget, b"AS" if is_box else b"V")


def _from_form(page: Any, form: Any, widget: Any) -> tuple[str, str]:
    if raw.FPDFAnnot_GetFormFieldType(form, widget) < 0:
        raw.FORM_OnAfterLoadPage(page, form)  # which adds the page's fields to the form
        raw.FORM_OnBeforeClosePage(page, form)
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    if not value or (value == "Off" and raw.FPDFAnnot_GetFormFieldType(form, widget) in _BOXES):
        return "", ""
    label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
    return label or _string(raw.FPDFAnnot_GetFormFieldName, form, widget), value


def _annotations(page: Any) -> Iterator[Any]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            yield annotation
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _entry(annotation: Any, key: bytes) -> str:
    return _string(raw.FPDFAnnot_GetStringValue, annotation, key)


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(size := getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(ctypes.c_ushort)), size)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())

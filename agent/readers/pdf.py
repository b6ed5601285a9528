"""A PDF's text, fields and notes, and a picture of each page that shows more than those."""

import ctypes
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from agent.readers.pdf_text import text_of
from agent.readers.reading import LOCKED, Reading, Refusal, comment, one_line

if TYPE_CHECKING:
    from PIL.Image import Image

_LONGEST_SIDE = 1800
_SMALL = 0.03
"""Pictures that cover less of a page, such as a logo, are not worth showing it for."""
_CURVES = 30
"""So many segments, in paths that are no rule or box, make a drawing."""
_BARS = 3
_UNMAPPED = re.compile(r"[\0-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
"""What a font gives when it does not say which letters it draws."""
_UNSEEN = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_MARKS = {
    raw.FPDF_ANNOT_HIGHLIGHT: "highlighted",
    raw.FPDF_ANNOT_UNDERLINE: "underlined",
    raw.FPDF_ANNOT_SQUIGGLY: "underlined",
    raw.FPDF_ANNOT_STRIKEOUT: "struck out",
}
_WRITTEN = (raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_FREETEXT)


def read(data: bytes, reading: Reading) -> None:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code == raw.FPDF_ERR_PASSWORD:
            raise Refusal(LOCKED) from None
        raise
    document.init_forms()
    for index in range(len(document)):
        try:
            _read_page(document, index, reading)
        except pdfium.PdfiumError:
            reading.unread(f"page {index + 1}")
    for index in range(document.count_attachments()):
        reading.unread(f"the attached file {document.get_attachment(index).get_name()}")
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        reading.unread("its form, which only Adobe's programs show. Print it to a PDF")


def _read_page(document: Any, index: int, reading: Reading) -> None:
    page, place = _Page(document, index), f"page {index + 1}"
    notes = [*page.struck_out(), *page.annotations()]
    if worth := page.worth_seeing():
        reading.picture(place, partial(_render, document, index), worth)
    elif page.covered:
        notes.append("[A small picture on this page is not shown.]")
    reading.text("\n".join(filter(None, [page.text, *notes])), place)
    page.close()


class _Page:
    def __init__(self, document: Any, index: int) -> None:
        self._form, self._page = document.formenv, document[index]
        self._words = self._page.get_textpage()
        self.text = text_of(self._words)
        self._drawn_on = False
        self.covered = 0.0
        """The share of it that is pictures."""

    def close(self) -> None:
        self._page.close()

    def annotations(self) -> Iterator[str]:
        for index in range(raw.FPDFPage_GetAnnotCount(self._page)):
            note = raw.FPDFPage_GetAnnot(self._page, index)
            kind = raw.FPDFAnnot_GetSubtype(note)
            if kind == raw.FPDF_ANNOT_WIDGET:
                yield self._field(note)
            elif kind not in _UNSEEN:
                self._drawn_on |= kind not in (*_WRITTEN, *_MARKS)
                if kind in _MARKS:
                    yield f"[{_MARKS[kind]}: {self._under(note)}]"
                if said := _string(raw.FPDFAnnot_GetStringValue, note, b"Contents"):
                    yield comment(_string(raw.FPDFAnnot_GetStringValue, note, b"T"), said)
            raw.FPDFPage_CloseAnnot(note)

    def struck_out(self) -> Iterator[str]:
        """A page knows no such style: a thin line runs through the middle of some words."""
        for path in self._page.get_objects([raw.FPDF_PAGEOBJ_PATH]):
            left, bottom, right, top = _bounds(path)
            middle = (bottom + top) / 2
            if top - bottom < 3 and all(self._crosses(x, middle) for x in (left + 2, right - 2)):
                words = self._words.get_text_bounded(left + 2, middle - 3, right - 2, middle + 3)
                yield f"[struck out: {one_line(words)}]"

    def _crosses(self, x: float, y: float) -> bool:
        if (index := self._words.get_index(x, y, 6, 1)) is None:
            return False
        _, bottom, _, top = self._words.get_charbox(index, loose=True)
        return bool(abs(y - (bottom + top) / 2) < (top - bottom) / 6)

    def worth_seeing(self) -> float:
        """0 if its text says all. Pages that have nothing but their look come first."""
        if len(_UNMAPPED.findall(self.text)) > len(self.text) / 3:
            self.text = ""
        if not self.text:
            return 3 if self._drawn_on or raw.FPDFPage_CountObjects(self._page) else 0
        curves = bars = 0
        width, height = self._page.get_size()
        for shape in self._page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH]):
            left, bottom, right, top = bounds = _bounds(shape)
            if shape.type == raw.FPDF_PAGEOBJ_IMAGE:
                self.covered += (right - left) * (top - bottom) / (width * height)
            elif (segments := raw.FPDFPath_CountSegments(shape)) > 6:
                curves += segments
            elif bars < _BARS and min(right - left, top - bottom) > 5:
                bars += not self._words.get_text_bounded(*bounds)
        if self.covered > 0.5 and len(self.text) < 200:  # A scanner's stamp, or a page number.
            return 3
        drawn = self._drawn_on or curves >= _CURVES or bars >= _BARS
        return min(self.covered, 1) + _SMALL if drawn or self.covered >= _SMALL else 0

    def _field(self, note: Any) -> str:
        if not self._form:  # Some programs leave the fields and drop the form's list of them.
            name, value = (_string(raw.FPDFAnnot_GetStringValue, note, k) for k in (b"T", b"V"))
            return f"[field {name}: {value}]"
        field = (self._form, note)
        kind = raw.FPDFAnnot_GetFormFieldType(*field)
        label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, *field)
        name = label or _string(raw.FPDFAnnot_GetFormFieldName, *field)
        value = _string(raw.FPDFAnnot_GetFormFieldValue, *field)
        if kind in _TICKED:
            choice = _string(raw.FPDFAnnot_GetFormFieldExportValue, *field)
            value = "☒" if raw.FPDFAnnot_IsChecked(*field) else "☐"
            value += f" {choice}" if kind == raw.FPDF_FORMFIELD_RADIOBUTTON else ""
        options = range(raw.FPDFAnnot_GetOptionCount(*field))
        if chosen := [n for n in options if raw.FPDFAnnot_IsOptionSelected(*field, n)]:
            value = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, *field, n) for n in chosen)
        # Names such as "f1_07" say nothing, and then only the page shows what was asked.
        self._drawn_on |= value not in ("", "☐") and bool(re.search(r"\d", name)) and not label
        self._drawn_on |= kind == raw.FPDF_FORMFIELD_SIGNATURE
        return "" if kind == raw.FPDF_FORMFIELD_PUSHBUTTON else f"[field {name}: {value}]"

    def _under(self, note: Any) -> str:
        pieces, at = [], raw.FS_QUADPOINTSF()
        for index in range(raw.FPDFAnnot_CountAttachmentPoints(note)):
            raw.FPDFAnnot_GetAttachmentPoints(note, index, at)
            xs, ys = (at.x1, at.x2, at.x3, at.x4), (at.y1, at.y2, at.y3, at.y4)
            pieces.append(self._words.get_text_bounded(min(xs), min(ys), max(xs), max(ys)))
        return one_line(" ".join(pieces))


def _bounds(shape: Any) -> tuple[float, float, float, float]:
    """On the page. PDFium gives them within the form that holds the shape."""
    bounds: tuple[float, float, float, float] = shape.get_bounds()
    while shape := shape.container:
        bounds = shape.get_matrix().on_rect(*bounds)
    return bounds


def _string(get: Callable[..., int], *arguments: Any) -> str:
    size = get(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    get(*arguments, buffer, size)
    return one_line(bytes(buffer)[:-2].decode("utf-16-le", "replace"))


def _render(document: Any, index: int) -> "Image":
    page = document[index]
    image: Image = page.render(scale=_LONGEST_SIDE / max(page.get_size())).to_pil()
    page.close()
    return image

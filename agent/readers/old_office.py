"""Office's files from before 2007, of which workbooks are read. Locked new ones look the same."""

import re
import struct
import sys
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import xlrd

from agent.readers.grid import Grid
from agent.readers.number_formats import built_in, formatter
from agent.readers.reading import LOCKED, Reading, Refusal, comment, one_line, styled

_NO_WORKBOOK = {
    "EncryptedPackage": LOCKED,
    "WordDocument": "it is in Word's old format. Save it as .docx or PDF",
    "PowerPoint Document": "it is in PowerPoint's old format. Save it as .pptx or PDF",
}
_UNREAD_SHAPES = {2: "a shape", 5: "a chart", 6: "a text box", 8: "a picture", 30: "a shape"}
_BEGINNING, _WORKSHEET, _FORMULA, _CALCULATED_BY = 0x809, 0x10, 0x06, 0x1C1
_EMPTY_TEXT = re.compile(rb"\x03.{5}\xff\xff", re.DOTALL)


def read(data: bytes, reading: Reading) -> None:
    try:
        book = xlrd.open_workbook(
            file_contents=data,
            logfile=sys.stderr,
            formatting_info=True,
            ragged_rows=True,
            on_demand=True,
            ignore_workbook_corruption=True,  # Excel opens these, and many exports are such.
        )
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError) as error:
        causes = (why for name, why in _NO_WORKBOOK.items() if name.encode("utf-16-le") in data)
        if cause := LOCKED if "encrypted" in str(error) else next(causes, ""):
            raise Refusal(cause) from None
        raise
    uncalculated = _uncalculated(book)
    for index in range(book.nsheets):
        sheet = book.sheet_by_index(index)
        if sheet.visibility:
            reading.unread(f"the hidden sheet {sheet.name}")
        else:
            grid = Grid(reading)
            _fill(grid, book, sheet)
            for row, column in uncalculated.get(index, ()):
                grid.annotate(row, column, reading.unread("a formula whose result was not saved"))
            grid.finish(sheet.name)
        book.unload_sheet(index)
    # xlrd passes over what is drawn on a sheet. Each such thing has a record that begins so.
    for kind, what in _UNREAD_SHAPES.items():
        if b"\x00\x15\x00\x12\x00" + bytes([kind, 0]) in data:
            reading.unread(what)


def _uncalculated(book: Any) -> dict[int, list[tuple[int, int]]]:
    """Each sheet's formulas, if all give empty text, as when their writer could not calculate.

    xlrd does not say which cells have a formula, so this goes through the records.
    """
    cells: dict[int, list[tuple[int, int]]] = {}
    at, sheet = book.base, -1
    while book.biff_version == 80 and at + 18 <= book.base + book.stream_len:
        kind, size, row, column, result = struct.unpack_from("<4H2x8s", book.mem, at)
        sheet += kind == _BEGINNING and column == _WORKSHEET
        if kind == _CALCULATED_BY or (kind == _FORMULA and not _EMPTY_TEXT.match(result)):
            return {}
        if kind == _FORMULA:
            cells.setdefault(sheet, []).append((row, column))
        at += 4 + size
    return cells


def _fill(grid: Grid, book: Any, sheet: Any) -> None:
    codes = (_code(book, style.format_key) for style in book.xf_list)
    formats = [formatter(code, bool(book.datemode)) for code in codes]

    def shown(row: int, column: int, cell: Any) -> str:
        font = book.xf_list[cell.xf_index].font_index
        if runs := sheet.rich_text_runlist_map.get((row, column)):
            spans = pairwise([(0, font), *runs, (None, font)])
            pieces = (_in_font(cell.value[a:b], book, n) for (a, n), (b, _) in spans)
            return one_line("".join(pieces))
        return _in_font(_shown(cell, formats[cell.xf_index]), book, font)

    for row in range(sheet.nrows):
        grid.put(row, [shown(row, column, cell) for column, cell in enumerate(sheet.row(row))])
    for top, below, left, _ in sheet.merged_cells:
        grid.merge(top, left, below - 1)
    for row in (row for row, info in sheet.rowinfo_map.items() if info.hidden):
        grid.hide_row(row)
    for column in (column for column, info in sheet.colinfo_map.items() if info.hidden):
        grid.hide_columns(range(column, column + 1))
    for (row, column), note in sheet.cell_note_map.items():
        grid.annotate(row, column, comment(note.author, note.text))
    for (row, column), link in sheet.hyperlink_map.items():
        if link.type == "url":
            grid.annotate(row, column, f"<{link.url_or_path}>")


def _in_font(text: str, book: Any, number: int) -> str:
    if number >= len(book.font_list):  # Some exports list too few.
        return text
    font = book.font_list[number]
    return styled(text, rise={1: 1, 2: -1}.get(font.escapement, 0), struck=font.struck_out)


def _shown(cell: Any, number: Callable[[str], str]) -> str:
    if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
        return number(repr(cell.value))
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return str(bool(cell.value)).upper()
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return str(xlrd.error_text_from_code.get(cell.value, "#N/A"))
    return one_line(cell.value)


def _code(book: Any, key: int) -> str:
    """xlrd fills in dollars for the formats whose currency is the reader's own."""
    code: str | None = book.format_map[key].format_str if key in book.format_map else None
    return code if code and code != xlrd.formatting.std_format_strings.get(key) else built_in(key)

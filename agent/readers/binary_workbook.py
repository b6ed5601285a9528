"""An .xlsb workbook's values. Its library gives nothing of how they are shown."""

import io
from collections.abc import Sequence

from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from agent.readers.grid import Grid
from agent.readers.number_formats import formatter
from agent.readers.reading import Reading, one_line


def read(data: bytes, reading: Reading) -> None:
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for index, listed in enumerate(book.sheets_metadata):
        if listed.visible != SheetVisibleEnum.Visible:
            reading.unread(f"the hidden sheet {listed.name}")
        elif listed.typ == SheetTypeEnum.WorkSheet:
            sheet, grid = book.get_sheet_by_index(index), Grid(reading)
            rows: Sequence[Sequence[object]] = sheet.to_python(
                skip_empty_area=False, preserve_errors=True
            )
            for row, cells in enumerate(rows):
                grid.put(row, list(map(_shown, cells)))
            for (top, left), (bottom, _) in sheet.merged_cell_ranges:
                grid.merge(top, left, bottom)
            grid.finish(listed.name)
    reading.unread("any % and currency signs, comments or drawings, which need it saved as .xlsx")


def _shown(value: object) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float():
            return formatter("General")(repr(value))
        case CellError():
            return value.value
    return one_line(str(value))

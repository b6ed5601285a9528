"""A sheet's rows, and what a person sees on top of its cells."""

import re
from functools import cache
from itertools import islice

from agent.readers.reading import Reading, row_of

_MOST_HIDDEN = 256
"""People hide all the columns to the right of their table."""


class Grid:
    """Rows and columns count from 0."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._chars = reading, 0
        self._lines: dict[int, str] = {}

    def put(self, row: int, cells: list[str]) -> None:
        if line := row_of(cells):
            self._chars += len(line) - len(self._lines.get(row, ""))
            self._reading.require_room(self._chars)
            self._lines[row] = line

    def annotate(self, row: int, column: int, note: str) -> None:
        cells = self._cells(row, column)
        cells[column] = f"{cells[column]} {note}".lstrip()
        self.put(row, cells)

    def hide_row(self, row: int) -> None:
        if row in self._lines:
            self.annotate(row, self._lines[row].count("\t"), "[hidden row]")

    def hide_columns(self, columns: range) -> None:
        """Each is marked in its heading."""
        for column in columns[:_MOST_HIDDEN]:
            filled = (row for row in islice(self._lines, 50) if self._cells(row, column)[column])
            if (row := next(filled, None)) is not None:
                self.annotate(row, column, "[hidden column]")

    def merge(self, top: int, left: int, bottom: int) -> None:
        """A label that spans rows belongs to each of them. Across, it stays in its first cell."""
        label = self._cells(top, left)[left]
        for row in range(top + 1, min(bottom, top + 1000) + 1):
            if row in self._lines:
                cells = self._cells(row, left)
                # A number that was repeated would be added up twice.
                cells[left] = "[as above]" if re.fullmatch(r"\W*[\d,.]+\W*", label) else label
                self.put(row, cells)

    def finish(self, name: str) -> None:
        text = "\n".join(line for _, line in sorted(self._lines.items()))
        self._lines.clear()
        self._reading.text(text, f"sheet {name}", table=True)

    def _cells(self, row: int, column: int) -> list[str]:
        cells = self._lines.get(row, "").split("\t")
        return cells + [""] * (column + 1 - len(cells))


@cache
def column_of(letters: str) -> int:
    return sum((ord(each) - 64) * 26**n for n, each in enumerate(letters[::-1][:3])) - 1


def corners(reference: str) -> list[int]:
    """The row and the column of "B3", or of both ends of "B3:C9"."""
    found = re.findall(r"([A-Z]+)\$?(\d+)", reference)
    return [index for letters, row in found for index in (int(row) - 1, column_of(letters))]

"""A PDF page's text, with what its layout adds: columns, and letters off the line."""

import ctypes
import math
import re
from itertools import pairwise
from typing import Any, NamedTuple

from pypdfium2 import raw

from agent.readers.reading import styled

_LETTER_WIDTH = 6
_SMALLER = 0.95
_LINE = re.compile(r"[^\r\n]+")
_WORD = re.compile(r"\S+")


class _Letter(NamedTuple):
    at: int
    left: float
    right: float
    height: float
    baseline: float

    def rise_over(self, other: "_Letter") -> float:
        """In the other's heights, if this is small print that is set above or below its line."""
        if not 0.45 * other.height < self.height < _SMALLER * other.height:
            return 0
        rise = (self.baseline - other.baseline) / other.height
        return rise if 0.05 < abs(rise) < 0.6 else 0


def text_of(words: Any) -> str:
    """Takes PDFium's text page."""
    # PDFium marks a hyphen at the end of a line, and joins the two lines.
    text = re.sub("[\x02\ufffe]", "-", words.get_text_range())
    if len(text) == words.count_chars():  # Else its indexes are not the page's.
        text = _Layout(words.raw, text).text()
    return text.replace("\r\n", "\n").strip("\n").rstrip()


class _Layout:
    def __init__(self, page: Any, text: str) -> None:
        self._page, self._box = page, raw.FS_RECTF()
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._found, self._written = list(text), list(text)
        """PDFium's characters, and at the same indexes what is written for each."""

    def text(self) -> str:
        for before, after in pairwise(list(_LINE.finditer("".join(self._found)))):
            self._rejoin(before, after)
        return _LINE.sub(self._line, "".join(self._found))

    def _rejoin(self, before: re.Match[str], after: re.Match[str]) -> None:
        """PDFium takes the step to or from a raised or lowered letter for a new line."""
        last = self._letter(before.start() + len(before[0].rstrip() or " ") - 1)
        first = self._letter(after.end() - len(after[0].lstrip() or " "))
        gap = first.left - last.right
        if gap > -0.2 * last.height and (last.rise_over(first) or first.rise_over(last)):
            for index in range(before.end(), after.start()):
                self._found[index], self._written[index] = " ", ""
            if gap > 0.15 * first.height and first.at - last.at == 3:
                self._written[before.end()] = " "

    def _line(self, line: re.Match[str]) -> str:
        # PDFium counts a rectangle for each run of one style, and most lines have only one.
        if raw.FPDFText_CountRects(self._page, line.start(), len(line[0])) > 1:
            self._mark_shifted(line)
        return self._in_columns(line)

    def _mark_shifted(self, line: re.Match[str]) -> None:
        """Look at each run of letters on one baseline, beside the letters that adjoin it."""
        if len(runs := self._runs(line)) < 2:
            return
        ends = {word.end() - 1 for word in _WORD.finditer(line.string, *line.span())}
        letters = {index: self._letter(index) for index in ends.union(*runs)}
        tallest = max(each.height for each in letters.values())
        for first, last in ((letters[start], letters[end]) for start, end in runs):
            if first.height > _SMALLER * tallest:
                continue
            rises = {each: first.rise_over(each) for each in letters.values()}
            bases = [each for each, rise in rises.items() if not -0.08 <= rise <= 0.15]
            base = min(bases, key=lambda each: abs(first.left - each.right), default=None)
            # PDFium may list a power after the rest of its line. A note's number has no base.
            if base and abs(first.left - base.right) < base.height / 4:
                place, rise = base.at, rises[base]
            elif any(rises[b] > 0 and abs(b.left - last.right) < b.height / 2 for b in bases):
                place, rise = first.at, 1
            else:
                continue
            span = slice(first.at, last.at + 1)
            shifted = styled("".join(self._written[span]), rise=rise)
            self._written[span] = [""] * (last.at + 1 - first.at)
            self._written[place] += shifted

    def _runs(self, line: re.Match[str]) -> list[list[int]]:
        """The first and the last index of each. A skewed scan's baseline drifts, and is one run."""
        runs, level = list[list[int]](), 0.0
        for index in range(*line.span()):
            if not line.string[index].isspace():
                baseline = self._baseline(index)
                if not runs or abs(baseline - level) > 0.5:
                    runs.append([index, index])
                runs[-1][1], level = index, baseline
        return runs

    def _in_columns(self, line: re.Match[str]) -> str:
        """Keep wide gaps, or an amount under Credit could not be told from one under Debit."""
        box, laid_out, reached = self._box, "", math.inf
        cells: list[tuple[float, int]] = []
        for word in _WORD.finditer(line.string, *line.span()):
            raw.FPDFText_GetLooseCharBox(self._page, word.start(), box)
            if not cells or box.left - reached > 1.5 * abs(box.top - box.bottom):
                cells.append((box.left, word.start()))
            raw.FPDFText_GetLooseCharBox(self._page, word.end() - 1, box)
            reached = box.right
        if len(cells) < 2:
            return "".join(self._written[slice(*line.span())])
        for (left, start), (_, end) in pairwise([*cells, (0, line.end())]):
            column = int(min(left / _LETTER_WIDTH, 300))
            laid_out = f"{laid_out.rstrip()}  ".ljust(column) + "".join(self._written[start:end])
        return laid_out.rstrip()

    def _baseline(self, index: int) -> float:
        raw.FPDFText_GetCharOrigin(self._page, index, self._x, self._y)
        return self._y.value

    def _letter(self, index: int) -> _Letter:
        raw.FPDFText_GetLooseCharBox(self._page, index, box := self._box)
        return _Letter(index, box.left, box.right, abs(box.top - box.bottom), self._baseline(index))

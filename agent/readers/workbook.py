"""An Excel workbook: its cells as they are shown, with comments, charts and pictures.

Cells are found by a pattern, a block of the sheet at a time. A parser that makes an object for each
element needs ten times as long, and those that are faster drop the formats and the comments.
"""

import io
import re
from collections.abc import Callable, Iterator
from functools import cache
from html import unescape

from agent.readers.grid import Grid, column_of, corners
from agent.readers.number_formats import built_in, formatter
from agent.readers.office import Part
from agent.readers.package import Element, Package, attribute
from agent.readers.reading import RISES, comment, one_line, styled

_BLOCK = 1 << 18
_CELL_OR_ROW = re.compile(
    r"""
    <c (?:[ ]r="([A-Z]++)\d++")? ((?:\s[^>/]*+)?)      # its column, and its other attributes
    (?: />
      | > (?:<v> | <is><t> | <f\b[^<]*+(?:</f>)?<v>(?!0?<))
          ([^<]*+) (?:</v> | </t></is>) </c>           # a lone value, as nearly all have
      | > (.*?) </c>                                   # or whatever else it holds
    )
    | <(row\b[^>]*+)>
    """,
    re.DOTALL | re.VERBOSE,
)
_PREFIX = re.compile(r"<(/?)\w+:")
_ATTRIBUTE = re.compile(r"""([\w:]+)\s*=\s*["']([^"']*)""")
_ROW = re.compile(r"""\sr=["'](\d+)""")
_HIDDEN = re.compile(r"""\shidden=["'][1t]""")
_VALUE = re.compile(r"<[vt](?:/|\s[^>]*)?>((?<!/>)[^<]*|)")
_FORMULA = re.compile(r"<f\b[^>]*>([^<]*)")
_PRONUNCIATION = re.compile(r"<rPh\b.*?</rPh>", re.DOTALL)
_OVERLAY = re.compile(r"<(mergeCell|hyperlink|col)\s([^>]*)>")
_ESCAPED = re.compile(r"_x(00[0-9A-F]{2})_")


def read(package: Package, path: str) -> None:
    book = _Workbook(package, path)
    for sheet in book.root.iterfind("{*}sheets/{*}sheet"):
        name = sheet.get("name", "")
        if sheet.get("state", "visible") != "visible":
            package.reading.unread(f"the hidden sheet {name}")
            continue
        part, grid = Part(package, path).target(sheet), Grid(package.reading)
        book.fill(grid, part)
        grid.finish(name)
        drawn = "".join(Part(package, each).whole() for each in package.linked(part, "drawing"))
        package.reading.text(drawn.rstrip("\n"), f"drawn on sheet {name}")
        if package.linked(part, "oleObject", "package"):
            package.reading.unread(f"an object embedded in sheet {name}")


class _Workbook:
    def __init__(self, package: Package, path: str) -> None:
        self._package, self.root = package, package.xml(path)
        self._from_1904 = _is_on(self.root.find("{*}workbookPr"), "date1904")
        self._uncalculated = _is_on(self.root.find("{*}calcPr"), "fullCalcOnLoad")
        self._strings: list[str] = []
        for part in package.linked(path, "sharedStrings"):
            for item in package.each(part, "si"):
                self._strings.append(_tidy(_words(item)))
                item.clear()
        self._formats: list[str] = []
        self._struck: set[int] = set()
        for styles in map(package.xml, package.linked(path, "styles")):
            codes = {
                f.get("numFmtId"): f.get("formatCode") for f in styles.iterfind("{*}numFmts/*")
            }
            used = styles.findall("{*}cellXfs/{*}xf")
            fonts = {str(n) for n, f in enumerate(styles.iterfind("{*}fonts/*")) if _is_struck(f)}
            self._struck = {n for n, style in enumerate(used) if style.get("fontId") in fonts}
            ids = (style.get("numFmtId", "0") for style in used)
            self._formats = [codes.get(each) or built_in(int(each)) for each in ids]
        people = (p for part in package.linked(path, "person") for p in package.xml(part))
        self._people = {person.get("id"): person.get("displayName") for person in people}

    def fill(self, grid: Grid, path: str) -> None:
        self._overlay(grid, path, self._put_cells(grid, path))
        for cell, note in self._comments(path):
            row, column, *_ = corners(cell)
            grid.annotate(row, column, note)

    def _put_cells(self, grid: Grid, path: str) -> list[tuple[str, str]]:
        """Return the tags around the rows that say more about the cells."""
        overlays: list[tuple[str, str]] = []
        shown_as, hidden = cache(self._shown_as), []
        row, cells = -1, list[str]()
        for block in self._blocks(path):
            overlays += _OVERLAY.findall(block) if "sheetData" in block else ()
            for letters, settings, value, inner, next_row in _CELL_OR_ROW.findall(block):
                if next_row:
                    grid.put(row, cells)
                    number = _ROW.search(next_row)
                    row, cells = int(number[1]) - 1 if number else row + 1, []
                    if "hidden" in next_row and _HIDDEN.search(next_row):
                        hidden.append(row)
                    continue
                if not letters and (found := corners(_settings(settings).get("r", ""))):
                    cells += [""] * (found[1] - len(cells))
                    settings = re.sub(r"""\sr=["'][^"']*.""", "", settings)
                if value or inner:
                    if letters and (gap := column_of(letters) - len(cells)):
                        cells += [""] * gap
                    show = shown_as(settings)
                    cells.append(show(value) if value else self._unusual(inner, show))
                elif not letters:
                    cells.append("")
        grid.put(row, cells)
        for row in hidden:
            grid.hide_row(row)
        return overlays

    def _blocks(self, path: str) -> Iterator[str]:
        """Each ends where a row does, and its tags have no prefix."""
        with io.TextIOWrapper(self._package.archive.open(path), "utf-8") as part:
            prefixed, rest = False, ""
            while text := rest + (more := part.read(max(_BLOCK, len(rest)))):
                prefixed = prefixed or ":sheetData" in text
                text = _PREFIX.sub(r"<\1", text) if prefixed else text
                end = max(text.rfind("</row>"), 0) if more else len(text)
                yield text[:end]
                rest = text[end:]

    def _shown_as(self, settings: str) -> Callable[[str], str]:
        named = _settings(settings)
        show = self._typed(named.get("t", "n"), style := int(named.get("s", 0)))
        if style in self._struck:
            return lambda value: styled(show(value), struck=True)
        return show

    def _typed(self, kind: str, style: int) -> Callable[[str], str]:
        strings = self._strings
        match kind:
            case "s":
                return lambda index: strings[int(index)]
            case "b":
                return lambda value: "TRUE" if value in ("1", "true") else "FALSE"
            case "n":
                return formatter("".join(self._formats[style : style + 1]), self._from_1904)
        return _text

    def _unusual(self, inner: str, show: Callable[[str], str]) -> str:
        """Text in several styles, or a formula, which stands in for a result that was not saved."""
        values = _VALUE.findall(_PRONUNCIATION.sub("", inner) if "<rPh" in inner else inner)
        value, is_text = "".join(values), show is _text
        # A program that cannot calculate saves no result, or else 0.
        missing = (value == "0" and self._uncalculated) or not (value or (is_text and values))
        if missing and (formula := _FORMULA.search(inner)):
            return f"={_text(formula[1]) or '[the formula above or before it, filled on]'}"
        return value and show(value)

    def _overlay(self, grid: Grid, path: str, overlays: list[tuple[str, str]]) -> None:
        for kind, settings in overlays:
            named = _settings(settings)
            at = corners(named.get("ref", ""))
            if kind == "mergeCell" and len(at) == 4:
                grid.merge(*at[:3])
            elif kind == "hyperlink" and (
                link := self._package.links(path).get(named.get("r:id", ""))
            ):
                grid.annotate(at[0], at[1], f"<{link.target}>")
            elif kind == "col" and _HIDDEN.search(f" {settings}"):
                grid.hide_columns(range(int(named["min"]) - 1, int(named["max"])))

    def _comments(self, path: str) -> Iterator[tuple[str, str]]:
        threads = set()
        for part in self._package.linked(path, "threadedComment"):
            for note in self._package.xml(part).iterfind("{*}threadedComment"):
                threads.add(cell := note.get("ref", ""))
                yield (
                    cell,
                    comment(self._people.get(note.get("personId")), note.findtext("{*}text", "")),
                )
        for notes in map(self._package.xml, self._package.linked(path, "comments")):
            authors = {str(n): author.text for n, author in enumerate(notes.iter("{*}author"))}
            for note in notes.iter("{*}comment"):
                if (
                    cell := note.get("ref", "")
                ) not in threads:  # A thread has a copy for old readers.
                    said = "".join(map(_words, note.iterfind("{*}text")))
                    yield cell, comment(authors.get(note.get("authorId", "")), said)


def _is_on(element: Element | None, name: str) -> bool:
    return attribute(element, name) in ("1", "true")


def _settings(written: str) -> dict[str, str]:
    return dict(_ATTRIBUTE.findall(written))


def _words(item: Element) -> str:
    """Without the pronunciation that Japanese text keeps beside it."""
    if len(item) == 1 and item[0].text:
        return item[0].text
    return item.findtext("{*}t", "") + "".join(
        styled(
            run.findtext("{*}t", ""),
            rise=RISES.get(attribute(run.find("{*}rPr/{*}vertAlign"), "val"), 0),
            struck=_is_struck(run.find("{*}rPr")),
        )
        for run in item.iterfind("{*}r")
    )


def _is_struck(font: Element | None) -> bool:
    strike = None if font is None else font.find("{*}strike")
    return strike is not None and attribute(strike, "val") not in ("0", "false")


def _text(written: str) -> str:
    return _tidy(unescape(written))


def _tidy(text: str) -> str:
    return one_line(_ESCAPED.sub(lambda m: chr(int(m[1], 16)), text) if "_x" in text else text)

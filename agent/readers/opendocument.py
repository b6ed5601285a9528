"""OpenDocument text, spreadsheets, presentations and drawings, which share one vocabulary."""

from collections import defaultdict
from collections.abc import Iterator

from agent.readers.grid import Grid
from agent.readers.office import chart_mark, linked
from agent.readers.package import Element, Package, attribute, name_of
from agent.readers.reading import LOCKED, Refusal, comment, counted, one_line, row_of, styled

_CONTENT = "content.xml"
_HEADINGS = "outline-style"
_PLAIN = {"tab": "\t", "line-break": "\n"}
_UNSEEN = ("tracked-changes", "forms", "title", "desc", "binary-data", "number", "page-number")
_UNREAD = {"object-ole": "an embedded object", "plugin": "a video or a sound"}
_WIDEST = 16_384

_Merge = tuple[int, int, int]
"""Its top row, its column and its bottom row."""


def read(package: Package, path: str) -> None:
    if b"encryption-data" in package.archive.read("META-INF/manifest.xml"):
        raise Refusal(LOCKED)
    document, reading = _Document(package), package.reading
    if b"spreadsheet" in package.archive.read("mimetype"):
        document.read_sheets()
        return
    root = package.xml(path)
    document.learn_styles(root)
    (body,) = root.iterfind("{*}body/*")
    if name_of(body) != "text":
        for number, page in enumerate(body.iterfind("{*}page"), 1):
            reading.text(document.inner(page).rstrip("\n"), f"slide {number}")
        return
    reading.text(document.inner(body))
    changes = "".join(map(document.inner, body.iterfind(".//{*}changed-region/{*}deletion")))
    reading.text(changes, "deleted by tracked changes")
    for kind in ("header", "footer"):
        margins = (each for each in document.margins if name_of(each).startswith(kind))
        reading.text("".join(dict.fromkeys(map(document.inner, margins))), kind)


class _Document:
    """A method named for an element, such as `_on_list_item`, reads that element."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._styles: dict[str, Element] = {}
        self._lists: dict[str, Element] = {}
        self._counts: dict[str, list[int]] = defaultdict(list)
        self._controls: dict[str, Element] = {}
        self.margins: list[Element] = []
        if "styles.xml" in package:
            self.learn_styles(root := package.xml("styles.xml"))
            self.margins = root.findall("{*}master-styles/{*}master-page/*")

    def learn_styles(self, root: Element) -> None:
        self._styles |= {attribute(each, "name"): each for each in root.iter("{*}style")}
        self._lists |= {attribute(each, "name"): each for each in root.iter("{*}list-style")}
        self._lists |= {name_of(each): each for each in root.iter("{*}outline-style")}
        self._controls |= {attribute(each, "id"): each for each in root.iterfind(".//{*}form/*")}

    def read_sheets(self) -> None:
        """Row by row, as a whole sheet's elements would not fit in memory."""
        reading = self._package.reading
        grid, count, merges = Grid(reading), 0, list[_Merge]()
        for element in self._package.each(_CONTENT, "automatic-styles", "table-row", "table"):
            if name_of(element) == "automatic-styles":
                self.learn_styles(element)
            elif name_of(element) == "table-row":
                count = self._put_rows(element, grid, count, merges)
                element.clear()
            else:
                self._finish_sheet(element, grid, merges)
                grid, count, merges = Grid(reading), 0, []

    def _put_rows(self, row: Element, grid: Grid, first: int, merges: list[_Merge]) -> int:
        """One element stands for a run of equal rows. Return the number of the row after them."""
        cells = list(self._cells(row))
        merges += [(first, n, first + rows - 1) for n, (_, rows) in enumerate(cells) if rows > 1]
        texts = [text for text, _ in cells]
        end = first + int(attribute(row, "number-rows-repeated") or 1)
        for number in range(first, end) if any(texts) else ():
            grid.put(number, texts)
            if attribute(row, "visibility") in ("collapse", "filter"):
                grid.hide_row(number)
        return end

    def _finish_sheet(self, sheet: Element, grid: Grid, merges: list[_Merge]) -> None:
        name, reading = attribute(sheet, "name"), self._package.reading
        if self._style(sheet, "table-properties", "display") == "false":
            reading.unread(f"the hidden sheet {name}")
            return
        for merge in merges:
            grid.merge(*merge)
        column = 0
        for columns in sheet.iter("{*}table-column"):
            first, column = column, column + int(attribute(columns, "number-columns-repeated") or 1)
            if attribute(columns, "visibility") == "collapse":
                grid.hide_columns(range(first, column))
        grid.finish(name)
        drawn = "".join(map(self.inner, sheet.iterfind("{*}shapes")))
        reading.text(drawn.rstrip("\n"), f"drawn on sheet {name}")

    def text(self, element: Element) -> str:
        name = name_of(element)
        if name in _UNSEEN:
            return ""
        if name in _UNREAD:
            return self._package.reading.unread(_UNREAD[name])
        read = getattr(self, f"_on_{name.replace('-', '_')}", self.inner)
        text: str = _PLAIN.get(name) or read(element)
        return text

    def inner(self, element: Element) -> str:
        parts = [
            element.text,
            *(part for child in element for part in (self.text(child), child.tail)),
        ]
        if next(element.iterancestors("{*}p", "{*}h"), None) is None and name_of(element) not in (
            "p",
            "h",
        ):
            del parts[::2]  # Outside a paragraph, text is only the file's own indentation.
        return "".join(filter(None, parts))

    def _style(self, element: Element, group: str, name: str) -> str:
        style = self._styles.get(attribute(element, "style-name"))
        return "" if style is None else attribute(style.find(f"{{*}}{group}"), name)

    def _on_p(self, paragraph: Element) -> str:
        return self._on_span(paragraph) + "\n"

    def _on_h(self, heading: Element) -> str:
        parent, level = heading.getparent(), int(attribute(heading, "outline-level") or 1)
        listed = parent is not None and name_of(parent) == "list-item"
        unnumbered = listed or attribute(heading, "is-list-header") == "true"
        return ("" if unnumbered else self._label(_HEADINGS, level)) + self._on_p(heading)

    def _on_span(self, span: Element) -> str:
        if attribute(span, "style-name") not in self._styles:
            return self.inner(span)
        if self._style(span, "text-properties", "display") == "none":
            return ""
        position = self._style(span, "text-properties", "text-position")
        rise = -1 if position.startswith(("sub", "-")) else position[:1] not in ("", "0")
        return styled(self.inner(span), rise=rise, struck=self._is_struck(span))

    def _is_struck(self, part: Element) -> bool:
        return self._style(part, "text-properties", "text-line-through-style") not in ("", "none")

    def _on_s(self, spaces: Element) -> str:
        return " " * min(int(attribute(spaces, "c") or 1), 100)

    def _on_a(self, link: Element) -> str:
        return linked(self.inner(link), attribute(link, "href"))

    def _on_list(self, items: Element) -> str:
        lists = [items, *items.iterancestors("{*}list")]
        style = attribute(lists[-1], "style-name")
        goes_on = attribute(items, "continue-numbering") == "true" or attribute(
            items, "continue-list"
        )
        if len(lists) == 1 and not goes_on:
            self._counts[style].clear()
        lines = []
        for item in items:
            labelled = name_of(item) == "list-item" and len(item) and name_of(item[0]) != "list"
            start = attribute(item, "start-value")
            lines += [self._label(style, len(lists), start) if labelled else "", self.inner(item)]
        return "".join(lines)

    def _label(self, style: str, depth: int, start: str = "") -> str:
        levels = {int(attribute(e, "level") or 0): e for e in self._lists.get(style, [])}
        level, counts = levels.get(depth), self._counts[style]
        if level is None or not attribute(level, "num-format"):
            return "" if style == _HEADINGS else f"{'  ' * (depth - 1)}- "
        first = int(attribute(level, "start-value") or 1)
        counts[:] = (counts + [1] * (depth - 1 - len(counts)) + [first - 1])[:depth]
        counts[-1] = int(start or counts[-1] + 1)
        shown = range(max(depth - int(attribute(level, "display-levels") or 1), 0), depth)
        number = ".".join(
            counted(counts[n], attribute(levels.get(n + 1), "num-format")) for n in shown
        )
        return f"{attribute(level, 'num-prefix')}{number}{attribute(level, 'num-suffix')} "

    def _on_note(self, note: Element) -> str:
        return f" [note: {one_line(''.join(map(self.inner, note.iterfind('{*}note-body'))))}]"

    def _on_notes(self, notes: Element) -> str:
        said = self.inner(notes)
        return f"[speaker's notes]\n{said}" if said.strip() else ""

    def _on_annotation(self, note: Element) -> str:
        said = "".join(map(self.text, note.iterchildren("{*}p", "{*}list")))
        return f" {comment(note.findtext('{*}creator'), said)}"

    def _on_control(self, shape: Element) -> str:
        field = self._controls.get(attribute(shape, "control"))
        if field is not None and name_of(field) in ("checkbox", "radio"):
            ticked = (
                attribute(field, "current-state") == "checked"
                or attribute(field, "current-selected") == "true"
            )
            return f"{'☒' if ticked else '☐'} {attribute(field, 'label')}"
        return attribute(field, "current-value")

    def _on_table_row(self, row: Element) -> str:
        cells = [text for text, _ in self._cells(row)]
        if next(row.iterancestors("{*}table-cell"), None) is not None:
            return f"[{' | '.join(cells)}]\n"
        return row_of(cells) + "\n"

    def _cells(self, row: Element) -> Iterator[tuple[str, int]]:
        """Each one's text, and how many rows it spans."""
        for cell in row:
            named = {key.rpartition("}")[2]: value for key, value in cell.items()}
            unshown = named.get("value") or named.get("formula", "").partition(":")[2]
            text = one_line(self.inner(cell)) if len(cell) else unshown
            if date := named.get("date-value"):  # As it is shown, 01/02/27 could be either month.
                notes = "".join(map(self.text, cell.iterfind("{*}annotation")))
                text = date.replace("T", " ").removesuffix(" 00:00:00") + notes
            if text and "style-name" in named:
                text = styled(text, struck=self._is_struck(cell))
            if text or cell.getnext() is not None:
                repeats = min(int(named.get("number-columns-repeated", 1)), _WIDEST)
                yield from [(text, int(named.get("number-rows-spanned", 1)))] * repeats

    def _on_frame(self, frame: Element) -> str:
        """Its children are the same thing in several forms, the best one first."""
        shown = (child for child in frame if name_of(child) not in _UNSEEN)
        return next(map(self.text, shown), "")

    def _on_image(self, image: Element) -> str:
        label = one_line(next(image.itersiblings("{*}desc", "{*}title"), image).text or "")
        return self._package.picture(attribute(image, "href").removeprefix("./"), label) + "\n"

    def _on_object(self, link: Element) -> str:
        path = f"{attribute(link, 'href').removeprefix('./').rstrip('/')}/{_CONTENT}"
        root = self._package.xml(path) if path in self._package else link
        if (formula := root.findtext(".//{*}semantics/{*}annotation")) is not None:
            return formula
        if (chart := root.find("{*}body/{*}chart/{*}chart")) is None:
            return self._package.reading.unread(_UNREAD["object-ole"])
        heading = "; ".join(one_line(self.inner(title)) for title in chart.iter("{*}title"))
        rows = "".join(map(self.text, chart.iter("{*}table-row")))
        return chart_mark(attribute(chart, "class").partition(":")[2], heading) + f"\n{rows}"

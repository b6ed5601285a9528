"""A Word document: its body with changes accepted, and all that stands around the body."""

import re
from collections import defaultdict

from agent.readers.office import Part, linked
from agent.readers.package import Element, Package, attribute, name_of
from agent.readers.reading import RISES, comment, counted, one_line, row_of, styled

_NUMBER_STYLES = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_WINGDINGS = {"FC": "✓", "FB": "✗", "FE": "☒", "FD": "☒", "78": "☒", "A8": "☐", "6F": "☐"}

_Notes = dict[str, dict[str, int]]
"""The numbers that footnotes and endnotes are shown with, by their ids."""


def read(package: Package, path: str) -> None:
    notes: _Notes = defaultdict(dict)
    body = _WordPart(package, path, notes)
    package.reading.text(body.whole())
    package.reading.text("\n".join(body.changes), "tracked changes, read above as accepted")
    for kind in ("header", "footer", "footnotes", "endnotes"):
        texts = (_WordPart(package, part, notes).whole() for part in package.linked(path, kind))
        package.reading.text("".join(dict.fromkeys(texts)), kind)


class _WordPart(Part):
    def __init__(self, package: Package, path: str, notes: _Notes) -> None:
        super().__init__(package, path)
        self._notes = notes
        self.changes: list[str] = []
        self._numbering = _Numbering(package, path)
        self._comments = {
            attribute(note, "id"): comment(
                attribute(note, "author"), Part(package, part).inner(note)
            )
            for part in package.linked(path, "comments")
            for note in package.xml(part)
        }

    def _on_p(self, paragraph: Element) -> str:
        text = self.inner(paragraph)
        if not text and paragraph.find("{*}pPr/{*}rPr/{*}del") is not None:
            return ""
        return f"{self._numbering.label(paragraph.find('{*}pPr'))}{text}\n"

    def _on_r(self, run: Element) -> str:
        style = {name_of(each): attribute(each, "val") for each in run.iterfind("{*}rPr/*")}
        on = {name for name, value in style.items() if value not in ("0", "false", "off")}
        if "vanish" in on:
            return ""
        rise = RISES.get(style.get("vertAlign", ""), 0)
        return styled(self.inner(run), rise=rise, struck=bool(on & {"strike", "dstrike"}))

    def _on_ins(self, change: Element) -> str:
        return self._changed(change, "added")

    def _on_del(self, change: Element) -> str:
        self._changed(change, "deleted")
        return ""

    def _on_movefrom(self, moved: Element) -> str:
        return ""

    _on_deltext = Part._on_t

    def _changed(self, change: Element, verb: str) -> str:
        if (text := self.inner(change)).strip():
            self.changes.append(
                f"{attribute(change, 'author') or 'Someone'} {verb}: {one_line(text)}"
            )
        return text

    def _on_tbl(self, table: Element) -> str:
        rows: list[list[str]] = [[]]
        for row in _own(table, "tr"):
            cells = [""] * min(int(_setting(row, "trPr/gridBefore") or 0), 63)
            for cell in _own(row, "tc"):
                text, merge = one_line(self.inner(cell)), cell.find("{*}tcPr/{*}vMerge")
                if merge is not None and attribute(merge, "val") != "restart":
                    text = "".join(rows[-1][len(cells) : len(cells) + 1])
                cells += [text] + [""] * (min(int(_setting(cell, "tcPr/gridSpan") or 1), 63) - 1)
            rows.append(cells)
        if next(table.iterancestors("{*}tc"), None) is not None:
            return f" [table: {'; '.join(' | '.join(row) for row in rows[1:])}] "
        return "".join(f"{row_of(row)}\n" for row in rows[1:])

    def _on_hyperlink(self, link: Element) -> str:
        return linked(self.inner(link), self.target(link))

    def _on_txbxcontent(self, box: Element) -> str:
        return f"[text box: {self.inner(box).strip()}]"

    def _on_commentreference(self, mark: Element) -> str:
        return f" {self._comments.get(attribute(mark, 'id'), '')}"

    def _on_footnotereference(self, mark: Element) -> str:
        numbers = self._notes[kind := name_of(mark).removesuffix("Reference")]
        return f"[{kind} {numbers.setdefault(attribute(mark, 'id'), len(numbers) + 1)}]"

    def _on_footnote(self, note: Element) -> str:
        text = self.inner(note).strip()
        return text and f"{self._on_footnotereference(note)} {text}\n"

    _on_endnotereference, _on_endnote = _on_footnotereference, _on_footnote

    def _on_rt(self, pronunciation: Element) -> str:
        return f"({self.inner(pronunciation)})"

    def _on_sym(self, symbol: Element) -> str:
        signs = _WINGDINGS if attribute(symbol, "font") == "Wingdings" else {}
        return signs.get(attribute(symbol, "char")[-2:].upper(), "[symbol]")

    def _on_checkbox(self, box: Element) -> str:
        state = next((e for n in ("checked", "default") for e in box.iterfind(f"{{*}}{n}")), None)
        return "☐" if state is None or attribute(state, "val") in ("0", "false") else "☒"

    def _on_ddlist(self, menu: Element) -> str:
        chosen = menu.findall("{*}listEntry")[int(_setting(menu, "result") or 0) :]
        return attribute(chosen[0], "val") if chosen else ""

    def _on_imagedata(self, picture: Element) -> str:
        return self.package.picture(path, "") if (path := self.target(picture)) else ""

    def _on_textpath(self, art: Element) -> str:
        """WordArt, as in a watermark."""
        return art.get("string", "")

    def _on_altchunk(self, chunk: Element) -> str:
        if (path := self.target(chunk)) not in self.package:
            return self.package.reading.unread("an inserted document")
        self.package.reading.file(path, self.package.archive.read(path))
        return f"[inserted here: {path}]\n"


class _Numbering:
    """The numbers of clauses and lists, which Word counts as it shows them and does not store."""

    def __init__(self, package: Package, path: str) -> None:
        def by_id(kind: str, name: str, key: str) -> dict[str, Element]:
            found = (e for part in package.linked(path, kind) for e in package.xml(part))
            return {attribute(each, key): each for each in found if name_of(each) == name}

        self._styles = by_id("styles", "style", "styleId")
        self._lists = by_id("numbering", "num", "numId")
        self._schemes = by_id("numbering", "abstractNum", "abstractNumId")
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)
        self._begun: set[tuple[str, int]] = set()

    def label(self, properties: Element | None) -> str:
        list_id, depth = (
            self._inherited(properties, "numId"),
            int(self._inherited(properties, "ilvl") or 0),
        )
        if (level := self._level(list_id, depth)) is None:
            return ""
        # Lists of one scheme count on from each other, unless one says where it starts.
        counts = self._counts[_setting(self._lists[list_id], "abstractNumId")]
        counts[depth] = counts.get(depth, int(_setting(level, "start") or 1) - 1) + 1
        if (list_id, depth) not in self._begun:
            self._begun.add((list_id, depth))
            start = _setting(_at(self._lists[list_id], "lvlOverride", depth), "startOverride")
            counts[depth] = int(start or counts[depth])
        for deeper in range(depth + 1, 9):
            counts.pop(deeper, None)

        def number(found: re.Match[str]) -> str:
            above = self._level(list_id, index := int(found[1]) - 1)
            style = "" if level.find("{*}isLgl") is not None else _setting(above, "numFmt")
            count = counts.setdefault(index, int(_setting(above, "start") or 1))
            return counted(count, _NUMBER_STYLES.get(style, "1"))

        if _setting(level, "numFmt") == "bullet":
            return f"{'  ' * depth}- "
        label = re.sub(r"%(\d)", number, _setting(level, "lvlText"))
        return label and f"{label} "

    def _inherited(self, properties: Element | None, name: str) -> str:
        value, style = _setting(properties, f"numPr/{name}"), _setting(properties, "pStyle")
        for _ in range(10):  # Styles may be based on each other in a ring.
            if value or style not in self._styles:
                break
            value = _setting(self._styles[style], f"pPr/numPr/{name}")
            style = _setting(self._styles[style], "basedOn")
        return value

    def _level(self, list_id: str, depth: int) -> Element | None:
        listed = self._lists.get(list_id)
        if (own := _at(_at(listed, "lvlOverride", depth), "lvl", depth)) is not None:
            return own
        scheme = self._schemes.get(_setting(listed, "abstractNumId"))
        if style := _setting(scheme, "numStyleLink"):
            listed = self._lists.get(_setting(self._styles.get(style), "pPr/numPr/numId"))
            scheme = self._schemes.get(_setting(listed, "abstractNumId"))
        return _at(scheme, "lvl", depth)


def _setting(element: Element | None, path: str) -> str:
    if element is None:
        return ""
    return attribute(element.find("{*}" + path.replace("/", "/{*}")), "val")


def _at(element: Element | None, name: str, depth: int) -> Element | None:
    found = () if element is None else element.iterfind(f"{{*}}{name}")
    return next((each for each in found if attribute(each, "ilvl") == str(depth)), None)


def _own(parent: Element, name: str) -> list[Element]:
    """Rows or cells, also where a content control wraps them."""
    return [
        found
        for child in parent
        for found in ([child] if name_of(child) == name else _own(child, name))
    ]

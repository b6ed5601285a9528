"""What Word, PowerPoint and Excel files share: text, tables, formulas, pictures and charts."""

from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

from agent.readers.package import Element, Package, attribute, name_of
from agent.readers.reading import counted, one_line, row_of, styled

_PLAIN = {"br": "\n", "cr": "\n", "tab": "\t", "ptab": "\t", "noBreakHyphen": "-"}
_UNSEEN = ("pPr", "rPr", "Fallback", "extLst", "lstStyle", "rPh", "sdtPr")
_MATHS = {"f": "({})/({})", "sSup": "{}^({})", "sSub": "{}_({})", "rad": "{}√({})"}
_OTHER_MEDIA = {"videoFile": "a video", "audioFile": "a sound", "contentPart": "handwriting"}
_NUMBER_STYLES = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}


class Part:
    """One XML part as text. A method named for an element, such as `_on_p`, reads that element."""

    def __init__(self, package: Package, path: str) -> None:
        self.package, self.path = package, path
        self._label = ""
        """The description of the shape that is being read."""
        self._items = Counter[int]()

    def whole(self) -> str:
        return self.text(self.package.xml(self.path))

    def text(self, element: Element) -> str:
        name = name_of(element)
        if name in _UNSEEN:
            return ""
        if name in _OTHER_MEDIA:
            return self.package.reading.unread(_OTHER_MEDIA[name])
        if name in _MATHS:
            terms = [self.text(term) for term in element if not name_of(term).endswith("Pr")]
            return _MATHS[name].format(*terms, "", "")
        text: str = _PLAIN.get(name) or getattr(self, f"_on_{name.lower()}", self.inner)(element)
        return text

    def inner(self, element: Element) -> str:
        return "".join(map(self.text, element))

    def target(self, element: Element | None, name: str = "id") -> str:
        link = self.package.links(self.path).get(attribute(element, name))
        return link.target if link else ""

    def _on_t(self, element: Element) -> str:
        return element.text or ""

    def _on_r(self, run: Element) -> str:
        text, style = self.inner(run), run.find("{*}rPr")
        if style is None:
            return text
        rise = float(style.get("baseline", "").rstrip("%") or 0)
        text = styled(text, rise=rise, struck=style.get("strike", "noStrike") != "noStrike")
        return linked(text, self.target(style.find("{*}hlinkClick")))

    def _on_p(self, paragraph: Element) -> str:
        if not (text := self.inner(paragraph)):
            return ""
        level = min(int(attribute(paragraph.find("{*}pPr"), "lvl") or 0), 8)
        number = paragraph.find("{*}pPr/{*}buAutoNum")
        for deeper in range(level + (number is not None), 9):
            del self._items[deeper]
        if number is not None:
            self._items[level] += 1
            count = self._items[level] + int(number.get("startAt", 1)) - 1
            text = f"{counted(count, _NUMBER_STYLES.get(number.get('type', '')[:7], '1'))}. {text}"
        return f"{'  ' * level}{text}\n"

    def _on_tr(self, row: Element) -> str:
        return row_of(one_line(self.inner(cell)) for cell in row.iterfind("{*}tc")) + "\n"

    def _on_cnvpr(self, shape: Element) -> str:
        self._label = one_line(shape.get("descr", "")) or self._label
        self._items.clear()
        return ""

    _on_docpr = _on_cnvpr

    def _on_blip(self, picture: Element) -> str:
        label, self._label = self._label, ""
        return self.package.picture(self.target(picture, "embed"), label) + "\n"

    def _on_oleobj(self, embedded: Element) -> str:
        kind = embedded.get("progId") or embedded.get("ProgID") or "another program's"
        return self.package.reading.unread(f"an embedded {kind} object")

    _on_oleobject = _on_oleobj

    def _on_relids(self, diagram: Element) -> str:
        return f"[diagram]\n{Part(self.package, self.target(diagram, 'dm')).whole()}"

    def _on_chart(self, link: Element) -> str:
        chart = self.package.xml(self.target(link))
        if name_of(chart) != "chartSpace" or chart.find(".//{*}chartData") is not None:
            return self.package.reading.unread("a chart")
        kinds = [name_of(e) for e in chart.iterfind(".//{*}plotArea/*")]
        kind = " and ".join(k.removesuffix("Chart") for k in kinds if k.endswith("Chart"))
        titles = (self.inner(title) or _points(title)[0] for title in chart.iter("{*}title"))
        heading = "; ".join(filter(None, map(one_line, titles)))
        return "\n".join([chart_mark(kind, heading), *_series(chart), ""])


def chart_mark(kind: str, heading: str) -> str:
    return f"[{kind} chart: {heading}]" if heading else f"[{kind} chart]"


def linked(text: str, address: str) -> str:
    return f"{text} <{address}>" if ":" in address and address not in text else text


def _series(chart: Element) -> Iterator[str]:
    """As a table: a row of categories, and under it a row for each series that shares them."""
    above: list[str] = []
    for series in chart.iter("{*}ser"):
        parts = {name_of(part): part for part in series}
        name, across, up = (
            next((_points(parts[key]) for key in keys if key in parts), [""])
            for keys in (["tx"], ["cat", "xVal"], ["val", "yVal"])
        )
        if across != above:
            yield row_of(["", *(above := across)])
        yield row_of([" ".join(name), *up])


def _points(source: Element) -> list[str]:
    """The values that were saved with it, or else the cells that they come from."""
    from agent.readers.number_formats import formatter

    levels = []
    for level in list(source.iter("{*}lvl")) or [source]:
        values = {int(p.get("idx", 0)): p.findtext("{*}v", "") for p in level.iter("{*}pt")}
        levels.append([values.get(n, "") for n in range(min(max(values, default=-1) + 1, 50_000))])
    points = [one_line(" ".join(each)) for each in zip_longest(*levels[::-1], fillvalue="")]
    if code := source.findtext(".//{*}formatCode"):
        return list(map(formatter(code), points))
    return points or [source.findtext(".//{*}v") or source.findtext(".//{*}f", "")]

"""A PowerPoint deck: each slide, with its comments and its speaker's notes."""

from collections.abc import Iterator

from agent.readers.office import Part
from agent.readers.package import Element, Package, attribute
from agent.readers.reading import comment


def read(package: Package, path: str) -> None:
    deck, templates = Part(package, path), set[str]()
    authors = {
        author.get("id", ""): author.get("name", "")
        for part in package.linked(path, "commentAuthors", "authors")
        for author in package.xml(part)
    }
    for number, entry in enumerate(package.xml(path).iterfind("{*}sldIdLst/{*}sldId"), 1):
        slide = package.xml(part := deck.target(entry))
        text = Part(package, part).text(slide) + "".join(_from_templates(package, part, templates))
        text += "".join(_comments(package, part, authors))
        for notes in package.linked(part, "notesSlide"):
            shapes = package.xml(notes).iter("{*}sp")
            spoken = (shape for shape in shapes if _placeholder(shape) in ("body", None))
            if said := "".join(map(Part(package, notes).text, spoken)):
                text += f"[speaker's notes]\n{said}"
        hidden = ", hidden" if slide.get("show") in ("0", "false") else ""
        package.reading.text(text.rstrip("\n"), f"slide {number}{hidden}")


def _from_templates(package: Package, path: str, told: set[str]) -> Iterator[str]:
    """Words that a layout or a master puts on its slides, given with the first of them."""
    for template in package.linked(path, "slideLayout", "slideMaster"):
        if template not in told:
            told.add(template)
            fixed = (s for s in package.xml(template).iter("{*}sp") if _placeholder(s) is None)
            yield from map(Part(package, template).text, fixed)
            yield from _from_templates(package, template, told) if "Layout" in template else ()


def _comments(package: Package, path: str, authors: dict[str, str]) -> Iterator[str]:
    for part in package.linked(path, "comments"):
        for note in package.xml(part).iter("{*}cm", "{*}reply"):
            body = map(Part(package, part).text, note.iterfind("{*}txBody"))
            said = note.findtext("{*}text") or "".join(body)
            yield comment(authors.get(note.get("authorId", "")), said) + "\n"


def _placeholder(shape: Element) -> str | None:
    found = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
    return None if found is None else attribute(found, "type")

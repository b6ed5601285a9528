"""What a file holds, once it is read."""

from collections.abc import Iterator
from dataclasses import dataclass

from agent.messages import Media, Record

PASSAGE_CHARS = 1_200
OVERLAP = 200
BLOCK = 50_000
UNREADABLE = " cannot be read: "


class DocumentError(Exception):
    """A file cannot be used. The text says why, and is fit to show a person or a model."""

    @property
    def cause(self) -> str:
        """Without the file's name, for a sentence that has it already."""
        return str(self).partition(UNREADABLE)[2] or str(self)


class Section(Record):
    text: str
    place: str = ""
    """Where it is in the file, such as "page 3"."""
    table: bool = False
    """Whether it is lines of cells that are joined by tabs."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Passage:
    text: str
    place: str
    start: int
    end: int
    """`start` and `end` count characters within the section."""


class Content(Record):
    sections: tuple[Section, ...] = ()
    image: Media | None = None
    """The file itself, if it is an image."""
    pictures: tuple[Media, ...] = ()
    """Scanned pages and pictures within it, each named for its place."""
    caveats: tuple[str, ...] = ()
    """Sentences on what was left out or assumed, for both the model and the sender."""
    asides: tuple[str, ...] = ()
    """The same for the model alone. They seldom matter, and it can tell when they do."""

    @property
    def images(self) -> tuple[Media, ...]:
        return (self.image,) if self.image else self.pictures

    @property
    def remarks(self) -> list[str]:
        """What a model must be told with the text: which image is which, and what is amiss."""
        names = ", ".join(picture.name for picture in self.pictures)
        shown = [f"Shown as images, in this order: {names}."] if names else []
        return [f"[{remark}]" for remark in (*shown, *self.caveats, *self.asides)]

    @property
    def text(self) -> str:
        return "\n\n".join(f"[{s.place}]\n{s.text}" if s.place else s.text for s in self.sections)

    @property
    def chars(self) -> int:
        return sum(len(section.text) for section in self.sections)

    def including(self, name: str, inner: "Content") -> "Content":
        """With what a file within this one holds, under that file's name."""

        def within(place: str) -> str:
            return f"{name}, {place}" if place else name

        sections = (
            each.model_copy(update={"place": within(each.place)}) for each in inner.sections
        )
        pictures = (each.model_copy(update={"name": within(each.name)}) for each in inner.images)
        return Content(
            sections=(*self.sections, *sections),
            pictures=(*self.pictures, *pictures),
            caveats=(*self.caveats, *(f"{name}: {caveat}" for caveat in inner.caveats)),
            asides=(*self.asides, *(f"{name}: {aside}" for aside in inner.asides)),
        )

    def passages(self) -> Iterator[Passage]:
        """Pieces to search. Each piece of a table begins with the names of its columns."""
        for section in self.sections:
            header = _header(section.text) if section.table else ""
            for start, text in split(section.text):
                yield Passage(
                    text=text if header.strip() in text else f"{header}\n{text}",
                    place=section.place,
                    start=start,
                    end=start + len(text),
                )


def split(text: str) -> Iterator[tuple[int, str]]:
    """Overlapping pieces that end where a paragraph or a sentence does, with their offsets."""
    if len(text) <= PASSAGE_CHARS:
        yield 0, text
        return

    from semantic_text_splitter import TextSplitter

    splitter, start = TextSplitter(PASSAGE_CHARS, overlap=OVERLAP), 0
    # The splitter holds the interpreter's lock, so it gets one block at a time. Each block's
    # last piece may be cut short, and so begins the next block.
    while True:
        pieces = splitter.chunk_indices(text[start : start + BLOCK])
        if start + BLOCK >= len(text):
            yield from ((start + offset, piece) for offset, piece in pieces)
            return
        step = pieces.pop()[0] if pieces and pieces[-1][0] > BLOCK // 2 else BLOCK
        yield from ((start + offset, piece) for offset, piece in pieces)
        start += step


def _header(table: str) -> str:
    """The first row of the usual width. A title above it is narrower."""
    rows = table.split("\n", 30)[:30]
    usual = sorted(row.count("\t") for row in rows)[len(rows) // 2]
    return next(row for row in rows if row.count("\t") >= usual)[: PASSAGE_CHARS // 2]

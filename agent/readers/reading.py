"""What a reader finds in a file, as it goes."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PICTURES = 10
LOCKED = "it is protected by a password. Save a copy without one"
RISES = {"superscript": 1, "subscript": -1}
"""By Office's names for them."""

_MOST_NAMED = 30
_RAISED = str.maketrans("0123456789+-\u2212\u2013()n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁽⁾ⁿ")
_LOWERED = str.maketrans("0123456789+-\u2212\u2013()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₍₎")
_ENDINGS = ("st", "nd", "rd", "th", "e", "er", "re", "ère", "ème", "o", "TM")
"""Raised, but they say the same on the line."""


class Refusal(Exception):
    """The text says why the file cannot be read."""


class _Picture(NamedTuple):
    name: str
    load: "Callable[[], Image]"
    worth: float


class Reading:
    def __init__(self, chars: int) -> None:
        self._chars = self._left = chars
        self._sections: list[dict[str, object]] = []
        self._pictures: list[_Picture] = []
        self._marks: dict[str, str] = {}
        self._unread: dict[str, None] = {}
        self._files: list[tuple[str, str]] = []
        self._caveats: dict[str, None] = {}

    def text(self, text: str, place: str = "", *, table: bool = False) -> None:
        self.require_room(len(text))
        self._left -= len(text)
        self._sections.append({"text": text, "place": place, "table": table})

    def require_room(self, chars: int) -> None:
        if chars > self._left:
            raise Refusal(too_long(self._chars))

    def picture(self, name: str, load: "Callable[[], Image]", worth: float) -> None:
        """Of too many, only those that are worth most are loaded."""
        self._pictures.append(_Picture(name, load, worth))

    def embedded(self, path: str, data: Callable[[str], bytes], size: int, label: str) -> str:
        """Take a picture that is set in the text, and return the mark for its place."""
        from agent.readers.pictures import opened

        if path not in self._marks:
            self._marks[path] = f"picture {len(self._marks) + 1}"
            self.picture(self._marks[path], lambda: opened(data(path)), size)
        return f"[{self._marks[path]}: {label}]" if label else f"[{self._marks[path]}]"

    def unread(self, what: str) -> str:
        """Name what a person would see and the model will not, and return a mark for its place."""
        self._unread[what] = None
        return f"[not read: {what}]"

    def caveat(self, sentence: str) -> None:
        self._caveats[sentence] = None

    def file(self, name: str, data: bytes) -> None:
        """A file within this one, for the parent to read by its own type."""
        self._files.append((name, b64encode(data).decode()))

    def result(self) -> dict[str, object]:
        best = set(sorted(self._pictures, key=lambda each: -each.worth)[:MOST_PICTURES])
        shown = [found for each in self._pictures if each in best and (found := self._load(each))]
        caveats = list(self._caveats)
        if self._unread:
            caveats.append(f"Not read: {listed(list(self._unread))}.")
        if rest := [each.name for each in self._pictures if each not in best]:
            caveats.append(too_many_pictures(rest))
        content = {"sections": self._sections, "pictures": shown, "caveats": caveats}
        return {"content": content, "files": self._files}

    def _load(self, picture: _Picture) -> dict[str, str] | None:
        from agent.images import as_jpeg

        try:
            data = b64encode(as_jpeg(picture.load())).decode()
        except Exception:  # Such as a Windows metafile. The rest of the file is still of use.
            self.unread(picture.name)
            return None
        return {"mime": "image/jpeg", "name": picture.name, "data": data}


def too_long(chars: int) -> str:
    return f"it holds over {chars:,} characters of text. Split it"


def too_many_pictures(rest: Sequence[str]) -> str:
    return (
        f"Only {MOST_PICTURES} scanned pages or pictures are looked at. "
        f"Not seen, but for any typed text: {listed(rest)}."
    )


def listed(names: Sequence[str]) -> str:
    """With a run such as "page 3, page 4, page 5" written as "page 3 to 5"."""
    runs: list[list[str]] = []
    following = ""
    for name in names:
        kind, _, number = name.rpartition(" ")
        if name == following:
            runs[-1][1:] = [number]
        else:
            runs.append([name[:200]])
        following = f"{kind} {int(number) + 1}" if number.isdecimal() and len(number) < 9 else ""
    more = f", and {len(runs) - _MOST_NAMED} more" if len(runs) > _MOST_NAMED else ""
    return ", ".join(" to ".join(run) for run in runs[:_MOST_NAMED]) + more


def one_line(text: str) -> str:
    return " ".join(text.split())


def row_of(cells: Iterable[str]) -> str:
    return "\t".join(cells).rstrip("\t")


def comment(author: str | None, text: str) -> str:
    by = f" by {one_line(author)}" if author and author.strip() else ""
    return f"[comment{by}: {one_line(text)}]"


def styled(text: str, *, rise: float = 0, struck: bool = False) -> str:
    """Only the styles that change what it says: 10² and 10₂ are not 102. Below the line is < 0."""
    bare = text.strip()
    if rise and re.search(r"[A-Za-z0-9+\u2212-]", bare) and (rise < 0 or bare not in _ENDINGS):
        sign, letters = ("^", _RAISED) if rise > 0 else ("_", _LOWERED)
        fits = all(ord(each) in letters for each in bare)
        text = text.replace(bare, bare.translate(letters) if fits else f"{sign}({bare})")
    return f"~~{text}~~" if struck and text.strip() else text


def counted(number: int, style: str) -> str:
    """A list item's number, in the style of "1", "a", "A", "i" or "I"."""
    if style in ("a", "A") and 0 < number < 1000:
        return chr(ord(style) + (number - 1) % 26) * ((number + 25) // 26)
    if style in ("i", "I") and 0 < number < 4000:
        digits = ("", "0", "00", "000", "01", "1", "10", "100", "1000", "02")
        places = zip(f"{number:04}", ("m", "cdm", "xlc", "ivx"), strict=True)
        roman = "".join(signs[int(n)] for digit, signs in places for n in digits[int(digit)])
        return roman.upper() if style == "I" else roman
    return str(number)

"""Replace one passage of a file and leave every other byte alone, a window at a time."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

from agent.tools.base import ToolError

MAX_FILE_BYTES = 64 * 1024 * 1024
WINDOW_BYTES = 256 * 1024
CONTEXT_LINES = 4
CONTEXT_BYTES = 8192
CUT = "[…]".encode()
"""Shows in a diff where a very long line was cut."""
BOM = "\ufeff"
PLAIN_FORMS = {
    "'": "\u2018\u2019\u201a\u201b",
    '"': "\u201c\u201d\u201e\u201f",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    " ": "\u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
}


@dataclass(frozen=True, slots=True)
class Diff:
    hunk: str
    """The body of a unified diff."""
    first_line: int


@dataclass(frozen=True, slots=True)
class _Match:
    start: int
    end: int
    line: int


def splice(source: BinaryIO, target: BinaryIO, old: str, new: str) -> Diff:
    """Copy `source` to `target`, with `new` in the one place where `old` is."""
    old, new = _as_lf(old.removeprefix(BOM)), _as_lf(new.removeprefix(BOM))
    if not old:
        raise ToolError("old_text is empty. Give the text to replace, or use write.")
    if source.seek(0, os.SEEK_END) > MAX_FILE_BYTES:
        raise ToolError(f"The file is over {MAX_FILE_BYTES >> 20} MiB. Change it with bash.")
    match = _only_match(source, old)

    source.seek(0)
    crlf = source.readline(MAX_FILE_BYTES).endswith(b"\r\n")
    added = (new.replace("\n", "\r\n") if crlf else new).encode()
    source.seek(max(0, match.start - CONTEXT_BYTES))
    before = source.read(min(match.start, CONTEXT_BYTES))
    removed, after = source.read(match.end - match.start), source.read(CONTEXT_BYTES)
    before = CUT + before if match.start > len(before) else before
    after = after + CUT + b"\n" if source.read(1) else after
    if added == removed or old == new:
        raise ToolError("That would change nothing. Make new_text differ from what is there.")

    source.seek(0)
    for copied in range(0, match.start, WINDOW_BYTES):
        target.write(source.read(min(WINDOW_BYTES, match.start - copied)))
    target.write(added)
    source.seek(match.end)
    shutil.copyfileobj(source, target)
    first_line = match.line - before.count(b"\n")
    return _diff(_lines(before + removed + after), _lines(before + added + after), first_line)


def _only_match(source: BinaryIO, old: str) -> _Match:
    found = _first_matches(source, _as_lf, {old: len(old)})
    if not found and old.strip():
        found = _first_matches(source, _loosened, _loose_needles(old))
    if not found:
        raise ToolError(
            "old_text is not in the file. Read the file again and copy the text exactly, "
            "with its indentation and without line numbers."
        )
    if len(found) > 1:
        raise ToolError(
            f"old_text occurs more than once, at lines {found[0].line} and {found[1].line} "
            "at least. Add neighbouring lines to make it unique."
        )
    return found[0]


# Both ways of comparing keep each character's line and column, which is how a match is mapped back.


def _as_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _loosened(text: str) -> str:
    lines = map(str.rstrip, _plain(text).removesuffix("\n").split("\n"))
    return "\n".join(lines) + "\n"


def _plain(text: str) -> str:
    for plain, forms in PLAIN_FORMS.items():
        for form in forms:
            text = text.replace(form, plain)
    return text


def _loose_needles(old: str) -> dict[str, int]:
    """What to look for, and how much of it to replace.

    Blanks that end `old` must be there in the middle of a line, but need not be at its end.
    """
    *whole, last = _plain(old).split("\n")
    head = "".join(line.rstrip() + "\n" for line in whole)
    needles = {head + last: len(head + last)}
    if last != last.rstrip():
        needles[head + last.rstrip() + "\n"] = len(head + last.rstrip())
    return needles


def _first_matches(
    source: BinaryIO, simplify: Callable[[str], str], needles: Mapping[str, int]
) -> list[_Match]:
    """Up to two matches, which is enough to know that there is not just one."""
    found: dict[int, _Match] = {}
    for offset, line, window in _windows(source, max(n.count("\n") for n in needles)):
        text = window.decode(errors="surrogateescape")
        simple = simplify(text)
        for needle, length in needles.items():
            for at in islice(_occurrences(simple, needle), 2):
                start, end = (offset + _byte_offset(text, simple, i) for i in (at, at + length))
                found[start] = _Match(start, end, line + simple.count("\n", 0, at))
        if len(found) > 1:
            break
    return [found[start] for start in sorted(found)]


def _occurrences(text: str, needle: str) -> Iterator[int]:
    at = -1
    while (at := text.find(needle, at + 1)) >= 0:
        yield at


def _windows(source: BinaryIO, overlap: int) -> Iterator[tuple[int, int, bytes]]:
    """Runs of whole lines that overlap by `overlap` lines, each with its offset and line number."""
    source.seek(0)
    offset, line, kept = 0, 1, b""
    while block := source.read(max(WINDOW_BYTES, len(kept))) + source.readline(MAX_FILE_BYTES):
        window = kept + block
        yield offset, line, window
        parts = window.rsplit(b"\n", overlap + 1)
        dropped = len(parts[0]) + 1 if len(parts) > overlap + 1 else 0
        line += window.count(b"\n", 0, dropped)
        offset, kept = offset + dropped, window[dropped:]


def _byte_offset(text: str, simple: str, index: int) -> int:
    row, column = simple.count("\n", 0, index), index - simple.rfind("\n", 0, index) - 1
    lines = text.split("\n", row)
    position = len(text) - len(lines[row]) + column if row < len(lines) else len(text)
    return len(text[:position].encode(errors="surrogateescape"))


def _lines(data: bytes) -> list[str]:
    *ended, last = _as_lf(data.decode(errors="replace")).split("\n")
    unended = [f"{last}\n\\ No newline at end of file"] if last else []
    return ended + unended


def _diff(old: list[str], new: list[str], first_line: int) -> Diff:
    """One hunk between the common start and end. `difflib` can take cubic time."""
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    above, below = old[:head][-CONTEXT_LINES:], old[len(old) - tail :][:CONTEXT_LINES]
    removed, added = old[head : len(old) - tail], new[head : len(new) - tail]

    def span(changed: list[str]) -> str:
        count = len(above) + len(changed) + len(below)
        return f"{first_line + head - len(above) if count else 0},{count}"

    parts = zip(" -+ ", (above, removed, added, below), strict=True)
    body = "".join(f"{mark}{line}\n" for mark, lines in parts for line in lines)
    return Diff(f"@@ -{span(removed)} +{span(added)} @@\n{body}", first_line + head)


def _common_length(one: list[str], other: list[str]) -> int:
    differences = (i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))

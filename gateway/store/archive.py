"""The rows that have left a session's window, in files named for the position of their first.

Redis says how many rows the files hold. A file at or past that count is left over from a crash, or
came with a backup whose snapshot of Redis is older than its files, and is never read.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from agent.sessions.ledger import LedgerError
from agent.sessions.storage import replace_file, segment

VERSION = 1
HISTORY = "history"
"""The folder, in a session's own."""

_HEADING = "pulsegate-history"
_SUFFIX = ".rows"


class NewerFormat(LedgerError):
    """The file is whole, so nobody should be told to replace it."""


def session_dir(tenant_dir: Path, session: str) -> Path:
    """Holds a session's assets and its archived history. No tool can reach it."""
    return tenant_dir / "sessions" / segment(session)


def rows_in(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", errors="replace", newline="\n") as file:
        rows = (line[:-1] for line in file if line.endswith("\n"))
        name, _, version = next(rows, "").partition(" ")
        if name != _HEADING or not version.isdecimal():
            raise LedgerError(f"{path} is damaged.")
        if version != str(VERSION):
            raise NewerFormat(f"{path} is in format {version}. Upgrade Pulsegate to read it.")
        yield from rows


def write_rows(path: Path, rows: Iterable[str]) -> None:
    replace_file(path, (f"{line}\n".encode() for line in (f"{_HEADING} {VERSION}", *rows)))


class Archive:
    """Every method blocks. Whoever writes has the folder from `writing_history`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self, start: int, stop: int) -> list[str]:
        found: list[str] = []
        for first in self._covering(start, stop):
            if first > start + len(found):
                break
            found += self._rows(first)[max(start - first, 0) : stop - first]
        if len(found) != stop - start:
            raise LedgerError(f"Row {start + len(found)} is missing from {self.folder}.")
        return found

    def add(self, first: int, rows: Sequence[str]) -> None:
        # Where the row before is missing, this may be the bare place of a volume that is away.
        self.read(max(first - 1, 0), first)
        self.drop_from(first)
        write_rows(self._path(first), rows)

    def fill_gaps(self, stop: int, copies: Mapping[int, str], filler: str) -> int:
        """Replace each row that is missing before a position. Return how many had no copy."""
        starts = self._covering(0, stop)
        ends = [first + len(self._rows(first)) for first in starts]
        gaps = list(filter(None, map(range, [0, *ends], [*starts, stop])))
        for gap in gaps:
            write_rows(self._path(gap.start), (copies.get(at, filler) for at in gap))
        return sum(at not in copies for gap in gaps for at in gap)

    def rewrite(self, changed: Mapping[int, str]) -> None:
        for first in reversed(self._covering(min(changed), max(changed) + 1)):
            rows = self._rows(first)
            new = [changed.get(position, row) for position, row in enumerate(rows, first)]
            if new != rows:
                write_rows(self._path(first), new)

    def rewrite_each(self, stop: int, edit: Callable[[str], str]) -> None:
        """Pass the rows before that position through `edit`, in order."""
        for first in self._covering(0, stop):
            write_rows(self._path(first), list(map(edit, self._rows(first)[: stop - first])))

    def drop_from(self, position: int) -> None:
        (self.folder / ".draft").unlink(missing_ok=True)
        for first in self._starts():
            if first >= position:
                self._path(first).unlink()

    def _covering(self, start: int, stop: int) -> list[int]:
        starts = [first for first in self._starts() if first < stop]
        return starts[max(bisect_right(starts, start) - 1, 0) :]

    def _rows(self, first: int) -> list[str]:
        try:
            return list(rows_in(self._path(first)))
        except OSError as error:
            raise LedgerError(f"Cannot read {self._path(first)}: {error.strerror}.") from None

    def _starts(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob(f"{'[0-9]' * 12}{_SUFFIX}"))

    def _path(self, first: int) -> Path:
        return self.folder / f"{first:012}{_SUFFIX}"

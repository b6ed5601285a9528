"""People's usage on days that are over, in a tenant's folder. Everything here blocks.

    usage-lines/<day>.<part>/<page>.rows    lines of a sheet: a field, a tab and its counts

A day has a second part only if a call was counted late. A person's lines in a part are all on one
page. Redis lists the parts: any other is left over from a crash, or is newer than a backup's Redis.
"""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from pydantic_core import from_json, to_json

from agent.sessions.ledger import LedgerError
from agent.sessions.storage import sync_folder
from agent.trees import remove_tree
from gateway.ids import reference
from gateway.problem import OperatorError
from gateway.store.archive import NewerFormat, rows_in, write_rows

FOLDER = "usage-lines"
LINES_A_PAGE = 1000
_MENDING = (
    "It says who used what on {}. Put it back from a backup, or make an empty file there to go "
    "without."
)

Line = tuple[str, str]
"""A field and its counts, as a sheet has them."""


class UnreadablePage(OperatorError):
    pass


class MissingPage(UnreadablePage):
    pass


class Part(NamedTuple):
    name: str
    lines: int

    @property
    def day(self) -> str:
        return self.name.partition(".")[0]

    @property
    def pages(self) -> range:
        return range(self.lines // LINES_A_PAGE + 1)

    def page_of(self, person: str) -> int:
        return int(reference(person), 16) % len(self.pages)


class UsageFiles:
    """Whoever writes holds the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, part: Part, sheet: Mapping[str, str]) -> None:
        pages: list[list[str]] = [[] for _ in part.pages]
        for field in sheet:
            pages[part.page_of(from_json(field)[0])].append(field)
        remove_tree(self.folder / part.name)
        (self.folder / part.name).mkdir(0o700)
        for page, fields in enumerate(pages):
            write_rows(self._path(part, page), (f"{field}\t{sheet[field]}" for field in fields))
        sync_folder(self.folder)

    def read(self, part: Part, page: int) -> list[Line]:
        path = self._path(part, page)
        try:
            rows = rows_in(path) if path.stat().st_size else ()
            return [(field, counts) for field, _, counts in (row.partition("\t") for row in rows)]
        except FileNotFoundError:
            raise MissingPage(f"{path} is missing. {_MENDING.format(part.day)}") from None
        except NewerFormat as error:
            raise UnreadablePage(str(error)) from None
        except LedgerError as error:
            raise UnreadablePage(f"{error} {_MENDING.format(part.day)}") from None

    def of_person(self, part: Part, person: str) -> list[Line]:
        own = _beginning(person)
        return [line for line in self.read(part, part.page_of(person)) if line[0].startswith(own)]

    def rename(self, part: Part, person: str, new_name: str) -> None:
        old, new = _beginning(person), _beginning(new_name)

        def renamed() -> Iterator[str]:
            for field, counts in self.read(part, page):
                yield f"{new + field[len(old) :] if field.startswith(old) else field}\t{counts}"

        page = part.page_of(person)
        (self.folder / part.name / ".draft").unlink(missing_ok=True)
        if self.of_person(part, person):
            write_rows(self._path(part, page), renamed())

    def keep_only(self, parts: Collection[Part]) -> None:
        for name in {each.name for each in self.folder.glob("*/")} - {part.name for part in parts}:
            remove_tree(self.folder / name)

    def _path(self, part: Part, page: int) -> Path:
        return self.folder / part.name / f"{page}.rows"


def _beginning(person: str) -> str:
    return f"[{to_json(person).decode()},"

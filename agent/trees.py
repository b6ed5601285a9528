"""Walks and removes folders that a command has had its way with. Everything here blocks.

They may be nested deeper than a path can spell, than Python can recurse and than a process has
descriptors, and may be closed to their own owner. No link is followed.
"""

import errno
import os
import stat
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
"""What was listed has been removed since, or replaced by something else."""
_NAMES_HELD = 20_000


class Node(NamedTuple):
    """One name in a tree. `folder` and `trail` hold only until the walk goes on."""

    folder: int
    """The open folder that it is in, for `dir_fd`."""
    trail: list[str]
    """The names of the folders from the root down to that one."""
    name: str
    status: os.stat_result

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.status.st_mode)

    def open(self, flags: int = os.O_RDONLY) -> int:
        """Return a descriptor, even if its owner has taken their own rights away."""
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK
        with suppress(PermissionError):
            return os.open(self.name, flags, dir_fd=self.folder)
        mode = stat.S_IMODE(self.status.st_mode)
        _set_mode(self.folder, self.name, mode | stat.S_IRUSR | stat.S_IWUSR)
        try:
            return os.open(self.name, flags, dir_fd=self.folder)
        finally:
            _set_mode(self.folder, self.name, mode)

    def remove(self) -> None:
        """A folder must be empty."""
        with suppress(FileNotFoundError):
            (os.rmdir if self.is_folder else os.unlink)(self.name, dir_fd=self.folder)


class Cursor:
    """A place in a tree, held by one descriptor. A closed folder is open while we are in it."""

    def __init__(self, root: Path) -> None:
        self.trail: list[str] = []
        self._root = root
        self.folder, status = _open_folder(None, root)
        self._statuses = [status]

    def down(self, name: str) -> None:
        below, status = _open_folder(self.folder, name)
        os.close(self.folder)
        self.folder = below
        self.trail.append(name)
        self._statuses.append(status)

    def up(self) -> None:
        """Raises `OSError` if the folder above is no longer where it was."""
        left, status = self.folder, self._statuses.pop()
        self.trail.pop()
        self.folder = -1
        try:
            with suppress(OSError):
                self.folder = os.open("..", os.O_DIRECTORY, dir_fd=left)
            if self.folder < 0 or not os.path.samestat(os.fstat(self.folder), self._statuses[-1]):
                self._come_from_root()
        finally:
            _close_folder(left, status)

    def close(self) -> None:
        while self.trail:
            _climbs(self)
        _close_folder(self.folder, self._statuses[0])

    def _come_from_root(self) -> None:
        """The folder that we left was moved meanwhile, so its ".." leads somewhere else."""
        if self.folder >= 0:
            os.close(self.folder)
        self.folder, folder = -1, os.open(self._root, os.O_DIRECTORY)
        for name in self.trail:
            try:
                below = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            finally:
                os.close(folder)
            folder = below
        self.folder = folder


def walk(
    root: Path,
    *,
    folders_last: bool = False,
    skip: Callable[[Node], bool] = lambda node: False,
    on_error: Callable[[Node, OSError], None] = lambda node, error: None,
) -> Iterator[Node]:
    """Every name below `root`, depth first. A missing root holds none.

    The names in a folder are in order, unless they are too many to hold.

    `on_error` hears of each folder that cannot be entered.
    """
    try:
        cursor = Cursor(root)
    except FileNotFoundError:
        return
    with closing(cursor):
        ahead, entered = [_names(cursor.folder)], list[Node]()
        while (name := next(ahead[-1], "")) or entered:
            if not name:
                ahead.pop()
                node = entered.pop()
                if not _climbs(cursor):
                    ahead[-1].close()
                elif folders_last:
                    yield node._replace(folder=cursor.folder)
            elif (found := _find(cursor, name)) and not skip(found):
                if not (folders_last and found.is_folder):
                    yield found
                if found.is_folder and _enters(cursor, found, on_error):
                    entered.append(found)
                    ahead.append(_names(cursor.folder))


def remove_tree(root: Path) -> None:
    """Remove a folder and all in it, if it exists. It needs no free space."""
    if root.is_symlink():
        root.unlink()
        return
    for node in walk(root, folders_last=True):
        node.remove()
    with suppress(FileNotFoundError):
        root.rmdir()


def data_spans(file: int, length: int) -> Iterator[range]:
    """The parts of an open file's first `length` bytes that are not holes. It moves the offset."""
    end = 0
    while end < length:
        try:
            start = os.lseek(file, end, os.SEEK_DATA)
            end = min(os.lseek(file, start, os.SEEK_HOLE), length)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return
        if start < end:
            yield range(start, end)


def pieces(file: int, span: range, most: int = 1 << 20) -> Iterator[tuple[int, bytes]]:
    """That part of an open file, each piece with its offset. It ends early if the file does."""
    offset = span.start
    while piece := os.pread(file, min(span.stop - offset, most), offset):
        yield offset, piece
        offset += len(piece)


def _find(cursor: Cursor, name: str) -> Node | None:
    try:
        return Node(cursor.folder, cursor.trail, name, os.lstat(name, dir_fd=cursor.folder))
    except FileNotFoundError:
        return None


def _enters(cursor: Cursor, node: Node, on_error: Callable[[Node, OSError], None]) -> bool:
    try:
        cursor.down(node.name)
    except OSError as error:
        if error.errno not in _GONE:
            on_error(node, error)
        return False
    return True


def _climbs(cursor: Cursor) -> bool:
    try:
        cursor.up()
    except OSError:
        return False
    return True


def _names(folder: int) -> Generator[str, None, None]:
    """Only a crowded folder keeps a descriptor while the walk is below it."""
    with os.scandir(folder) as entries:
        names = (entry.name for entry in entries)
        first = sorted(islice(names, _NAMES_HELD))
        if len(first) == _NAMES_HELD:
            yield from chain(first, names)
            return
    yield from first


def _is_closed(status: os.stat_result) -> bool:
    """To its owner, who is us. Nothing is closed to root."""
    is_open = status.st_mode & stat.S_IRWXU == stat.S_IRWXU
    return not is_open and status.st_uid == os.geteuid() != 0


def _open_folder(parent: int | None, name: str | Path) -> tuple[int, os.stat_result]:
    """The status is as it was found. Only a root, which has no `parent`, may be a link."""
    found = os.stat(name, dir_fd=parent, follow_symlinks=parent is None)
    if stat.S_ISDIR(found.st_mode) and _is_closed(found):
        with suppress(OSError):  # On a read-only volume it may still be readable.
            _set_mode(parent, name, stat.S_IMODE(found.st_mode) | stat.S_IRWXU)
    flags = os.O_DIRECTORY | (0 if parent is None else os.O_NOFOLLOW)
    folder = os.open(name, flags, dir_fd=parent)
    opened = os.fstat(folder)
    return folder, found if os.path.samestat(found, opened) else opened


def _close_folder(folder: int, found: os.stat_result) -> None:
    if folder < 0:
        return
    if _is_closed(found):
        with suppress(OSError):
            os.fchmod(folder, stat.S_IMODE(found.st_mode))
    os.close(folder)


def _set_mode(parent: int | None, name: str | Path, mode: int) -> None:
    try:
        os.chmod(name, mode, dir_fd=parent, follow_symlinks=parent is None)
    except (NotImplementedError, ValueError):  # Python's words for "it is a link".
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP)) from None

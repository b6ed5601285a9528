"""Puts the data folder in a backup. No link is followed, even one that appears meanwhile."""

import os
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from zipfile import ZipInfo

from agent.trees import Node, data_spans, pieces, walk
from gateway.ops import backup_format
from gateway.ops.backup_members import MemberWriter
from gateway.problem import OperatorError
from gateway.store.archive import HISTORY

_SQLITE = b"SQLite format 3\0"
_JOURNALS = ("-wal", "-shm", "-journal")
_PEOPLES_FOLDERS = {"workspaces", "shared", "sessions", "documents", "mcp"}
"""In a tenant's folder. A database there is someone's file, which we never open."""
_ZIP_YEARS = (datetime(1980, 1, 2, tzinfo=UTC), datetime(2107, 1, 1, tzinfo=UTC))


@dataclass
class Packer:
    members: MemberWriter
    root: Path
    scratch: Path
    files: int = 0
    left_out: list[str] = field(default_factory=list)
    """Each with the reason."""
    _journals: set[str] = field(default_factory=set)
    """Of the databases copied so far, which hold what these do."""
    _twins: dict[tuple[object, ...], int] = field(default_factory=dict)
    """Numbers the files that have several names."""
    _members: int = 0

    def pack(self, only: tuple[str, ...] = ()) -> None:
        """`only` leads to one folder, to take nothing beside it."""

        def is_not_data(node: Node) -> bool:
            if len(node.trail) < len(only):
                return node.name != only[len(node.trail)]
            if node.name == ".lock":  # Each chat has one, which is made as needed.
                return node.trail[2::2] == ["sessions", HISTORY]
            return not (node.trail or backup_format.is_data(node.name))

        for node in walk(self.root, skip=is_not_data, on_error=self._cannot_read):
            self._add(node)
        self.members.flush()

    def _add(self, node: Node) -> None:
        kind = stat.S_IFMT(node.status.st_mode)
        try:
            opened = node.open() if kind == stat.S_IFREG else None
            leads_to = os.readlink(node.name, dir_fd=node.folder) if kind == stat.S_IFLNK else ""
        except FileNotFoundError:
            return
        except OSError as error:
            self._cannot_read(node, error)
            return
        if opened is not None:
            with closing(_Descriptor(opened)) as file:
                self._add_file(node, file)
        elif node.is_folder or (
            kind in backup_format.SPECIAL and backup_format.in_workspace(node.trail)
        ):
            self.members.write(self._member(node), [os.fsencode(leads_to)])
        elif leads_to:
            self._leave_out(node, "it is a link. Back up what it leads to yourself")

    def _add_file(self, node: Node, file: "_Descriptor") -> None:
        is_ours = not _PEOPLES_FOLDERS.intersection(node.trail[2:3])
        if not stat.S_ISREG(file.status.st_mode) or (is_ours and _path(node) in self._journals):
            return
        self.files += 1
        if is_ours and os.pread(file.number, len(_SQLITE), 0) == _SQLITE:
            self._journals |= {_path(node) + end for end in _JOURNALS}
            file.close()  # Closing it later would drop SQLite's locks.
            with closing(_Descriptor(os.open(self._copy_of_database(node), os.O_RDONLY))) as copy:
                self._write(node, copy)
        else:
            self._write(node, file)

    def _copy_of_database(self, node: Node) -> Path:
        (copy := self.scratch / "database").unlink(missing_ok=True)
        path = self.root / _path(node)
        uri = f"{path.absolute().as_uri()}?mode=ro"
        try:
            with (
                closing(sqlite3.connect(uri, 60, uri=True)) as live,
                closing(sqlite3.connect(copy)) as still,
            ):
                live.backup(still)
        except sqlite3.Error as error:
            raise OperatorError(f"Cannot read {path}: {error}.") from None
        return copy

    def _write(self, node: Node, file: "_Descriptor") -> None:
        status, extra = file.status, backup_format.Extra()
        if status.st_nlink > 1 and backup_format.in_workspace(node.trail):
            # By workspace, so that an archive never joins one person's file to another's.
            twin = (*node.trail[:4], status.st_ino, status.st_size, status.st_mtime_ns)
            is_known = twin in self._twins
            extra.twin = self._twins.setdefault(twin, len(self._twins))
            if is_known:
                self.members.write(self._member(node, extra), [])
                return
        if status.st_blocks * 512 < status.st_size:
            extra.length = status.st_size

        def content() -> Iterator[bytes]:
            for offset, piece in file.pieces(skips_holes=extra.length is not None):
                if extra.length is not None:
                    yield backup_format.PIECE.pack(offset, len(piece))
                yield piece

        self.members.write(self._member(node, extra), content(), status.st_size)

    def _member(self, node: Node, extra: backup_format.Extra | None = None) -> ZipInfo:
        earliest, latest = (year.timestamp() for year in _ZIP_YEARS)
        changed = time.gmtime(min(max(node.status.st_mtime, earliest), latest))
        extra, self._members = extra or backup_format.Extra(), self._members + 1
        if (name := backup_format.member_name(node.trail, node.name)) is None:
            name = f"{backup_format.DEEP}{self._members}"
            extra.depth, extra.name = len(node.trail), backup_format.spelt(node.name)
        member = ZipInfo(name + "/" * node.is_folder, changed[:6])
        member.external_attr = node.status.st_mode << 16
        if extra.model_fields_set:
            member.comment = extra.model_dump_json(exclude_none=True).encode()
        return member

    def _cannot_read(self, node: Node, error: OSError) -> None:
        # An agent's files may change under our hands, but must not be able to stop backups.
        if not backup_format.in_workspace(node.trail):
            raise OSError(error.errno, error.strerror, str(self.root / _path(node)))
        self._leave_out(node, str(error.strerror))

    def _leave_out(self, node: Node, why: str) -> None:
        self.left_out.append(f"{_path(node)}: {why}")


def _path(node: Node) -> str:
    return "/".join([*node.trail, node.name])


class _Descriptor:
    def __init__(self, number: int) -> None:
        self.number, self.status = number, os.fstat(number)

    def close(self) -> None:
        if self.number >= 0:
            os.close(self.number)
        self.number = -1

    def pieces(self, *, skips_holes: bool) -> Iterator[tuple[int, bytes]]:
        """Up to the length that it had when it was opened, as a command may be adding to it."""
        length = self.status.st_size
        for span in data_spans(self.number, length) if skips_holes else [range(length)]:
            yield from pieces(self.number, span, backup_format.PIECE_BYTES)

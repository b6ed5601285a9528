"""Makes a backup's files again. It raises `ValueError` for an archive that we would not write."""

import calendar
import errno
import os
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import IO
from zipfile import ZipFile, ZipInfo

from agent.sandbox.root import give_to_commands
from agent.trees import Cursor
from gateway.ops import backup_format
from gateway.ops.backup_members import members_of

_LONGEST_LINK = 4096
_NOT_FILES = (backup_format.MANIFEST, backup_format.KEYS, backup_format.LABEL)
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Unpacker:
    """Goes from folder to folder by descriptor, so it writes through no link, and at any depth."""

    def __init__(self, zipped: ZipFile, twins: Path, advance: backup_format.Advance) -> None:
        """`twins` is an empty folder on the same volume, for the files with several names."""
        self._zipped, self._twins, self._advance = zipped, twins, advance
        self._modes: list[int | None] = []
        """For the folders that we are in. Each is set on leaving, as it may shut us out."""

    def unpack(self, root: Path) -> None:
        with closing(Cursor(root)) as self._cursor:
            for zipped, member in members_of(self._zipped):
                if member.filename not in _NOT_FILES:
                    extra = backup_format.Extra.model_validate_json(member.comment or "{}")
                    self._make(zipped, member, extra, self._go_to(member, extra))
            self._climb_to(0)

    def _go_to(self, member: ZipInfo, extra: backup_format.Extra) -> str:
        """Enter the member's folder, and return its name there."""
        trail = self._cursor.trail
        if extra.depth is not None:
            if not 0 < extra.depth <= len(trail):
                raise ValueError(f"{member.filename!r} is in no folder")
            self._climb_to(extra.depth)
            return backup_format.plain_name(extra.name or "")
        *folders, name = backup_format.member_path(member.filename).parts
        while trail != folders[: len(trail)]:
            self._climb_to(len(trail) - 1)
        for folder in folders[len(trail) :]:
            self._enter(folder, None)
        return name

    def _climb_to(self, depth: int) -> None:
        while len(self._cursor.trail) > depth:
            name, mode = self._cursor.trail[-1], self._modes.pop()
            self._cursor.up()
            if mode is not None:
                os.chmod(name, mode, dir_fd=self._cursor.folder)

    def _enter(self, name: str, mode: int | None) -> None:
        cursor = self._cursor
        with suppress(FileExistsError):
            os.mkdir(name, dir_fd=cursor.folder)
            if backup_format.in_workspace([*cursor.trail[:4], name]):
                give_to_commands(cursor.folder, name)
        cursor.down(name)
        self._modes.append(mode)

    def _make(
        self, zipped: ZipFile, member: ZipInfo, extra: backup_format.Extra, name: str
    ) -> None:
        folder, mode = self._cursor.folder, member.external_attr >> 16
        kind, is_theirs = stat.S_IFMT(mode), backup_format.in_workspace(self._cursor.trail)
        least = stat.S_IRWXU if member.is_dir() else stat.S_IRUSR
        mode = mode & 0o777 if is_theirs else mode & 0o755 | least
        if member.is_dir():
            self._enter(name, mode)
            return
        if not is_theirs and (kind in backup_format.SPECIAL or extra.twin is not None):
            raise ValueError(f"{member.filename!r} is a link or a pipe outside a workspace")
        with zipped.open(member) as packed:
            if kind == stat.S_IFLNK:
                os.symlink(packed.read(_LONGEST_LINK), name, dir_fd=folder)
            elif kind == stat.S_IFIFO:
                os.mkfifo(name, dir_fd=folder)
                os.chmod(name, mode, dir_fd=folder)
            elif not self._is_linked(extra, name):
                self._write(packed, extra, name, mode)
        changed = calendar.timegm(member.date_time)
        os.utime(name, (changed, changed), dir_fd=folder, follow_symlinks=False)
        if is_theirs:
            give_to_commands(folder, name)
        self._advance(0)

    def _is_linked(self, extra: backup_format.Extra, name: str) -> bool:
        if extra.twin is None or not (twin := self._twins / str(extra.twin)).exists():
            return False
        try:
            os.link(twin, name, dst_dir_fd=self._cursor.folder)
        except OSError as error:
            if error.errno != errno.EMLINK:
                raise
            os.rename(twin, name, dst_dir_fd=self._cursor.folder)  # Our own name was one too many.
        return True

    def _write(self, packed: IO[bytes], extra: backup_format.Extra, name: str, mode: int) -> None:
        folder = self._cursor.folder
        with os.fdopen(os.open(name, _NEW_FILE, 0o600, dir_fd=folder), "wb") as file:
            length = 0
            for offset, piece in _pieces(packed, has_holes=extra.length is not None):
                # Format 1 spelt holes out, and they may add up to more than the volume.
                if piece.count(0) < backup_format.PIECE_BYTES:
                    file.seek(offset)
                    file.write(piece)
                length = offset + len(piece)
                self._advance(len(piece))
            file.truncate(length if extra.length is None else extra.length)
            os.fchmod(file.fileno(), mode)
        if extra.twin is not None:
            os.link(name, self._twins / str(extra.twin), src_dir_fd=folder)


def _pieces(packed: IO[bytes], *, has_holes: bool) -> Iterator[tuple[int, bytes]]:
    offset, size = 0, backup_format.PIECE_BYTES
    while True:
        if has_holes:
            if len(head := packed.read(backup_format.PIECE.size)) < backup_format.PIECE.size:
                return
            offset, size = backup_format.PIECE.unpack(head)
        if not (piece := packed.read(min(size, backup_format.PIECE_BYTES))):
            return
        yield offset, piece
        offset += len(piece)

"""Writes a backup, beside a running daemon or with none."""

import errno
import os
import sqlite3
import stat
import time
from contextlib import aclosing, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from gateway.config.schema import GatewaySettings
from gateway.problem import Problem
from gateway.service import archive
from gateway.store.opening import open_store
from gateway.store.snapshots import snapshot
from gateway.store.volume import require_own_folder

_DEEPEST, _LONGEST_PATH = 100, 3000
_SQLITE = b"SQLite format 3\0"
_JOURNALS = ("-wal", "-shm", "-journal")
_PEOPLES_FOLDERS = {"workspaces", "shared", "sessions"}
"""In a tenant's folder. A database there is someone's file, which we never open."""
_ZIP_YEARS = (datetime(1980, 1, 2, tzinfo=UTC), datetime(2107, 1, 1, tzinfo=UTC))


@dataclass
class Taken:
    path: Path
    keys: int = 0
    files: int = 0
    left_out: list[str] = field(default_factory=list)
    """Each with the reason."""


async def back_up(settings: GatewaySettings, target: Path, advance: archive.Advance) -> Taken:
    """Redis is read first, so that each file which it names is there by the time we look."""
    place = _checked_place(settings, target)
    taken = Taken(target)
    with TemporaryDirectory(prefix=archive.SCRATCH, dir=place) as folder:
        scratch = Path(folder)
        (unfinished := scratch / "backup.zip").touch(0o600)
        with unfinished.open("wb") as file:
            with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as zipped:
                manifest = archive.Manifest(
                    format=archive.FORMAT, taken=datetime.now(UTC), data_dir=settings.data_dir
                )
                zipped.writestr(archive.MANIFEST, manifest.model_dump_json())
                taken.keys = await _add_keys(zipped, settings, scratch, advance)
                _Files(zipped, settings.data_dir, scratch, taken, advance).add_all()
            file.flush()
            os.fsync(file.fileno())
        unfinished.rename(target)
    return taken


def _checked_place(settings: GatewaySettings, target: Path) -> Path:
    if os.path.lexists(target):
        raise Problem(f"{target} exists already. Give another name.")
    if not (settings.redis_url or settings.data_dir.is_dir()):
        raise Problem(
            f"There is nothing to back up: {settings.data_dir} does not exist. "
            "Run this as the daemon's user, with its config."
        )
    if target.resolve().is_relative_to(settings.data_dir.resolve()):
        raise Problem(f"{target} is inside the data folder. Put the backup elsewhere.")
    return target.absolute().parent


async def _add_keys(
    zipped: ZipFile, settings: GatewaySettings, scratch: Path, advance: archive.Advance
) -> int:
    count = 0
    async with open_store(settings) as store, aclosing(snapshot(store, scratch)) as pages:
        if settings.redis_url:
            await require_own_folder(store)
        with zipped.open(archive.KEYS, "w", force_zip64=True) as member:
            async for page in pages:
                count += len(page)
                advance(member.write("".join(f"{k.model_dump_json()}\n" for k in page).encode()))
    return count


@dataclass
class _Files:
    """Opens each name by its folder's handle, so a link put there meanwhile is not followed."""

    zipped: ZipFile
    root: Path
    scratch: Path
    taken: Taken
    advance: archive.Advance
    journals: set[PurePosixPath] = field(default_factory=set)
    """Of the databases copied so far, which hold what these do."""

    def add_all(self) -> None:
        if self.root.exists():
            self._add_folder(os.open(self.root, os.O_DIRECTORY), PurePosixPath())

    def _add_folder(self, folder: int, path: PurePosixPath) -> None:
        try:
            for name in sorted(os.listdir(folder)):
                if path.parts or archive.is_data(name):
                    self._add(folder, path / name)
        finally:
            os.close(folder)

    def _add(self, folder: int, path: PurePosixPath) -> None:
        try:
            found = os.lstat(path.name, dir_fd=folder)
            if len(path.parts) > _DEEPEST or len(os.fsencode(path)) > _LONGEST_PATH:
                self.taken.left_out.append(f"{path}: it is nested too deeply")
                return
            if stat.S_ISLNK(found.st_mode):
                self._add_link(folder, path, found)
                return
            if not (stat.S_ISDIR(found.st_mode) or stat.S_ISREG(found.st_mode)):
                return
            opened = os.open(path.name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        except FileNotFoundError:
            return
        except OSError as error:
            # An agent can shut us out of its own files, but must not be able to stop backups.
            if not archive.in_workspace(path) or error.errno == errno.ENOSPC:
                raise OSError(error.errno, error.strerror, str(self.root / path)) from None
            self.taken.left_out.append(f"{path}: {error.strerror}")
            return
        if stat.S_ISDIR((found := os.fstat(opened)).st_mode):
            self.zipped.writestr(_member(path, found), b"")
            self._add_folder(opened, path)
            return
        with os.fdopen(opened, "rb") as file:
            if stat.S_ISREG(found.st_mode):
                self._add_file(file, path, found)

    def _add_link(self, folder: int, path: PurePosixPath, found: os.stat_result) -> None:
        if archive.in_workspace(path):
            leads_to = os.readlink(path.name, dir_fd=folder)
            self.zipped.writestr(_member(path, found), os.fsencode(leads_to))
        else:
            self.taken.left_out.append(f"{path}: it is a link. Back up what it leads to yourself")

    def _add_file(self, file: BinaryIO, path: PurePosixPath, found: os.stat_result) -> None:
        if path in self.journals:
            return
        is_ours = not _PEOPLES_FOLDERS.intersection(path.parts[2:3])
        self.taken.files += 1
        if is_ours and os.pread(file.fileno(), len(_SQLITE), 0) == _SQLITE:
            self.journals |= {path.with_name(path.name + end) for end in _JOURNALS}
            file.close()  # Closing it later would drop SQLite's locks.
            with self._copy_of_database(path).open("rb") as copy:
                self._write(copy, _member(path, found))
        else:
            self._write(file, _member(path, found))

    def _copy_of_database(self, path: PurePosixPath) -> Path:
        (copy := self.scratch / "database").unlink(missing_ok=True)
        uri = f"{(self.root / path).absolute().as_uri()}?mode=ro"
        try:
            with (
                closing(sqlite3.connect(uri, 60, uri=True)) as live,
                closing(sqlite3.connect(copy)) as still,
            ):
                live.backup(still)
        except sqlite3.Error as error:
            raise Problem(f"Cannot read {self.root / path}: {error}.") from None
        return copy

    def _write(self, file: BinaryIO, member: ZipInfo) -> None:
        with self.zipped.open(member, "w", force_zip64=True) as packed:
            while chunk := file.read(1 << 20):
                self.advance(packed.write(chunk))


def _member(path: PurePosixPath, found: os.stat_result) -> ZipInfo:
    earliest, latest = (year.timestamp() for year in _ZIP_YEARS)
    changed = time.gmtime(min(max(found.st_mtime, earliest), latest))
    name = archive.member_name(path) + ("/" if stat.S_ISDIR(found.st_mode) else "")
    member = ZipInfo(name, changed[:6])
    member.external_attr, member.compress_type = found.st_mode << 16, ZIP_DEFLATED
    return member

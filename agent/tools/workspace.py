"""A session's files, reached safely while a sandboxed command may be rearranging them."""

import errno
import fcntl
import os
import re
import secrets
import stat
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from agent.quota import NAME_BYTES, current_quota
from agent.sandbox.layout import WORKSPACE, ReadOnly, mount_point
from agent.sandbox.root import inherit_owner, make_workspace
from agent.tools.base import ToolError
from agent.tools.versions import Versions

MAX_STEPS = 200
"""Names in one path, links followed. It ends link loops and bounds the open descriptors."""
LOCK_SECONDS = 20
MAX_LISTED = 200
OUTSIDE = f"That path leads outside {WORKSPACE}. Use one inside it."


class WorkspaceError(ToolError):
    """The text is fit for a model or a person: it never names a path on the host."""


@dataclass(frozen=True, slots=True)
class Workspace:
    """Takes paths as the model sees them. Every method blocks, so call it in a thread.

    The kernel is never given more than one name at a time, and never follows a link: links are
    resolved here, against open folders, so swapping one in cannot lead outside.
    """

    root: Path
    read_only: ReadOnly = field(default_factory=dict)
    hide: Sequence[Path] = ()
    versions: Versions | None = None
    """Keeps each file that is replaced."""

    def read(self, path: str, max_bytes: int) -> bytes:
        with self.open(path) as file:
            if os.fstat(file.fileno()).st_size > max_bytes:
                raise WorkspaceError(f"{path} is larger than the limit of {max_bytes:,} bytes.")
            return file.read(max_bytes)

    def write(self, path: str, data: bytes) -> None:
        """Create or replace a file in one step, with any folders above it."""
        with self._locate(path, writing=True, create=True) as (folder, name, real):
            _lock(folder)
            before = _state(folder, name)
            more = len(data) - before[2] if before else max(len(data), NAME_BYTES)
            current_quota().require_room(self.root, more)
            with _replacing(folder, real, self.versions) as file:
                file.write(data)

    @contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        with self._locate(path) as (folder, name, _), self._open(folder, name, path) as file:
            yield file

    @contextmanager
    def rewrite(self, path: str) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """Yield a file and its successor, which takes its place if the block ends well."""
        with self._locate(path, writing=True) as (folder, name, real):
            _lock(folder)
            with (
                _replacing(folder, real, self.versions) as new,
                self._open(folder, name, path) as old,
            ):
                # Both are on the disk until the block ends.
                current_quota().require_room(self.root, os.fstat(old.fileno()).st_size)
                yield old, new

    @contextmanager
    def _locate(
        self, path: str, *, writing: bool = False, create: bool = False
    ) -> Iterator[tuple[int, str, str]]:
        """Yield the open folder that holds `path`, the name in it, and the path with no links."""
        try:
            with ExitStack() as opened:
                walk = _Walk(self, opened, writing, create)
                folder, name = walk.to(path)
                if folder is None:
                    if name != "." or walk.trail:
                        raise FileNotFoundError
                    raise self._is_folder(path, None)
                yield folder, name, "/".join([*walk.trail, name])
        except FileNotFoundError:
            raise WorkspaceError(f"{path} does not exist. Read its folder for a list.") from None
        except OSError as error:
            raise WorkspaceError(f"Cannot use {path}: {error.strerror}.") from None

    @contextmanager
    def _open(self, folder: int, name: str, path: str) -> Iterator[BinaryIO]:
        # Without O_NONBLOCK, opening a FIFO waits for a writer.
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            status = os.fstat(descriptor)
            _refuse_hidden(status, self.hide)
            if stat.S_ISDIR(status.st_mode):
                raise self._is_folder(path, descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise WorkspaceError(f"{path} is not a regular file. Use bash for it.")
            with os.fdopen(descriptor, "rb", closefd=False) as file:
                yield file
        finally:
            os.close(descriptor)

    def _is_folder(self, path: str, folder: int | None) -> WorkspaceError:
        """Lists the folder, since the shell may be off. None is a workspace not yet created."""
        names = set[str]()
        if folder is not None:
            with os.scandir(folder) as entries:
                names.update(e.name + "/" * e.is_dir(follow_symlinks=False) for e in entries)
        if folder is None or _is_one_of(os.fstat(folder), [self.root]):
            names.update(f"{name.partition('/')[0]}/" for name in self.read_only)
        more = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
        listing = ", ".join(sorted(names)[:MAX_LISTED]).encode(errors="replace").decode()
        return WorkspaceError(f"{path} is a folder, which holds: {listing or 'nothing yet'}{more}")


class _Walk:
    """Follows one path. A missing folder is None, as a read-only one may still appear below it."""

    def __init__(
        self, workspace: Workspace, opened: ExitStack, writing: bool, create: bool
    ) -> None:
        self._opened, self._create, self._hide = opened, create, workspace.hide
        self._mounts = {_names(str(mount_point(n))): at for n, at in workspace.read_only.items()}
        self._unwritable = {names[0] for names in self._mounts if writing}
        if create:
            make_workspace(workspace.root)
        self.trail: list[str] = []
        self._folders = [self._open(workspace.root)]

    def to(self, path: str) -> tuple[int | None, str]:
        ahead = deque(_names(re.sub("^~(?=/|$)", str(WORKSPACE), path)))
        for _ in range(MAX_STEPS):
            name, folder = ahead.popleft() if ahead else ".", self._folders[-1]
            if not self.trail and name in self._unwritable:
                raise WorkspaceError(f"{name}/ is read-only. Write to a copy somewhere else.")
            if name == "..":
                self._back_to(len(self.trail) - 1)
            elif host := self._mounts.get((*self.trail, name)):
                self._enter(name, self._open(host))
            elif folder is not None and (target := _link_target(folder, name)):
                self._back_to(0 if target.startswith("/") else len(self.trail))
                ahead.extendleft(reversed(_names(target)))
            elif ahead:
                self._enter(name, None if folder is None else self._open(name, folder))
            else:
                if folder is not None:
                    with suppress(FileNotFoundError):
                        _refuse_hidden(os.lstat(name, dir_fd=folder), self._hide)
                return folder, name
        raise OSError(errno.ELOOP, "the path is too deep, or its links form a loop")

    def _enter(self, name: str, folder: int | None) -> None:
        self.trail.append(name)
        self._folders.append(folder)

    def _back_to(self, depth: int) -> None:
        if depth < 0:
            raise WorkspaceError(OUTSIDE)
        del self.trail[depth:], self._folders[depth + 1 :]

    def _open(self, name: str | Path, parent: int | None = None) -> int | None:
        """Only the operator's own paths, which have no `parent`, may be links."""
        if self._create and parent is not None:
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=parent)
                inherit_owner(parent, name)
        try:
            flags = os.O_DIRECTORY | (0 if parent is None else os.O_NOFOLLOW)
            folder = os.open(name, flags, dir_fd=parent)
        except FileNotFoundError:
            return None
        self._opened.callback(os.close, folder)
        _refuse_hidden(os.fstat(folder), self._hide)
        return folder


def _is_one_of(status: os.stat_result, paths: Sequence[Path]) -> bool:
    return any(path.exists() and os.path.samestat(status, path.stat()) for path in paths)


def _refuse_hidden(status: os.stat_result, hide: Sequence[Path]) -> None:
    if _is_one_of(status, [path.expanduser() for path in hide]):
        raise OSError(errno.EACCES, "it is off limits")


def _names(path: str) -> tuple[str, ...]:
    """The steps from the workspace, or from the current folder if `path` is relative."""
    if "\0" in path:
        raise WorkspaceError("A path cannot contain a NUL character.")
    pure = PurePosixPath(path)
    if not pure.is_absolute():
        return pure.parts
    if not pure.is_relative_to(WORKSPACE):
        raise WorkspaceError(OUTSIDE)
    return pure.relative_to(WORKSPACE).parts


def _link_target(folder: int, name: str) -> str | None:
    with suppress(OSError):
        return os.readlink(name, dir_fd=folder)
    return None


def _lock(folder: int) -> None:
    """Hold the folder until it is closed. A lock on the file would go when the file is replaced."""
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.005)
    raise OSError(errno.EBUSY, "another writer is holding its folder; try again")


@contextmanager
def _replacing(folder: int, path: str, versions: Versions | None) -> Iterator[BinaryIO]:
    name = path.rpartition("/")[2]
    before = _state(folder, name)
    if before and stat.S_ISDIR(before[0]):
        raise OSError(errno.EISDIR, "it is a folder; name a file in it")
    draft = f".{secrets.token_hex(8)}.tmp"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            inherit_owner(folder, draft, os.lstat(name, dir_fd=folder) if before else None)
            if before:
                os.fchmod(descriptor, before[0] & 0o777)
            yield file
            file.flush()
            os.fsync(descriptor)
        # A command takes no lock, so notice its work instead of overwriting it.
        if _state(folder, name) != before:
            raise OSError(errno.EBUSY, "it changed meanwhile; read it and try again")
        if versions and before and stat.S_ISREG(before[0]):
            versions.keep(folder, path)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def _state(folder: int, name: str) -> tuple[int, ...] | None:
    with suppress(FileNotFoundError):
        status = os.lstat(name, dir_fd=folder)
        return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns
    return None

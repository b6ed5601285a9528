"""The files that `write` and `edit` have replaced."""

import os
import shutil
import stat
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

MOUNT = ".versions"
"""Where tools see them, read-only."""
MAX_OF_A_FILE = 20
MAX_COUNT = 200
MAX_BYTES = 256 * 1024 * 1024
MAX_SECONDS = 30 * 24 * 3600

_LONGEST_NAME_BYTES = 200


@dataclass(slots=True)
class Versions:
    """One workspace's, each named "<time>_<path>". Every method blocks."""

    folder: Path
    """Outside the workspace, so that no command can change them."""
    latest: str = ""
    """The path for a tool of the last that this object kept."""

    def keep(self, parent: int, path: str) -> None:
        """Keep the file at `path`, which lies in the open folder and is about to be replaced."""
        name = path.rpartition("/")[2]
        tail = path.replace("/", "_").encode(errors="replace")[-_LONGEST_NAME_BYTES:]
        version = self.folder / f"{_stamp(time.time())}_{tail.decode(errors='ignore')}"
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with os.fdopen(os.open(name, flags, dir_fd=parent), "rb") as old:
            if not 0 < os.fstat(old.fileno()).st_size <= MAX_BYTES:
                return
            self.folder.mkdir(parents=True, exist_ok=True)
            self.folder.chmod(0o755)  # Under root, commands run as another user.
            _link_or_copy(old, parent, name, version)
        self.latest = f"{MOUNT}/{version.name}"
        self.prune()

    def prune(self, before: float = 0) -> bool:
        """Drop those from `before`, and the oldest past a limit. Return whether any is left."""
        oldest, room, kept = _stamp(before), MAX_BYTES, list[str]()
        for version in sorted(self.folder.glob("*"), key=str, reverse=True):
            stamp, _, path = version.name.partition("_")
            with suppress(FileNotFoundError):
                size = version.lstat().st_size
                is_full = len(kept) == MAX_COUNT or kept.count(path) == MAX_OF_A_FILE
                if is_full or stamp < oldest or size > room:
                    version.unlink()
                else:
                    room -= size
                    kept.append(path)
        return bool(kept)


def _stamp(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y%m%dT%H%M%S.%f}"


def _link_or_copy(old: BinaryIO, parent: int, name: str, version: Path) -> None:
    status = os.fstat(old.fileno())
    # Through a second link, a command could still change it.
    if status.st_nlink == 1:
        with suppress(OSError):  # Not every volume has hard links.
            os.fchmod(old.fileno(), stat.S_IMODE(status.st_mode) | 0o444)
            os.link(name, version, src_dir_fd=parent, follow_symlinks=False)
            return
    with version.open("xb") as copy:
        os.fchmod(copy.fileno(), 0o644)
        shutil.copyfileobj(old, copy)

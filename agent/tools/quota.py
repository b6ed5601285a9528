"""The limit on a workspace's size."""

import errno
import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

MAX_BYTES = 2 * 1024**3
MAX_COUNTED = 10_000
"""Packages that a command has installed must not slow every write."""


def require_room(workspace: Path, more_bytes: int) -> None:
    if more_bytes > 0 and sum(islice(_sizes(workspace), MAX_COUNTED)) + more_bytes > MAX_BYTES:
        fix = "delete or empty some files"
        raise OSError(errno.EDQUOT, f"the workspace would pass {MAX_BYTES >> 30} GiB; {fix}")


def _sizes(root: Path) -> Iterator[int]:
    """Nearest the top first, which is where attachments and the agent's own files are."""
    folders = deque([str(root)])
    while folders:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                yield entry.stat(follow_symlinks=False).st_size

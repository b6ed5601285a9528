"""A process and its descendants, as /proc shows them. Without /proc, it seems to hold nothing."""

import os
import re
import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PSS = re.compile(r"^Pss_(Anon|Shmem): +(\d+) kB", re.MULTILINE)
_SCRATCH = ("tmp", "dev/shm")


def kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


class Family:
    def __init__(self, pid: int, workspace: Path | None) -> None:
        self._pid, self._workspace = pid, workspace

    def weigh(self) -> tuple[int, int]:
        """Its bytes of memory, with what it has put in /tmp and the like, and its threads."""
        members, sizes = dict(self._members()), Counter[str]()
        for pid in members:
            with suppress(OSError):
                for kind, kilobytes in _PSS.findall(Path(f"/proc/{pid}/smaps_rollup").read_text()):
                    sizes[kind] += int(kilobytes) * 1024
        # A file in memory counts as shared memory if it is mapped, and otherwise not at all.
        files = dict(each for pid in members for each in self._files_in_memory(pid))
        return sizes["Anon"] + max(sizes["Shmem"], sum(files.values())), sum(members.values())

    def unnamed_bytes(self) -> int:
        """In files of the workspace that are deleted and still open."""
        device, sizes = self._device(), {}
        for pid, _ in self._members():
            for path in _open_files(pid):
                with suppress(OSError):
                    if (found := path.stat()).st_dev == device and not found.st_nlink:
                        sizes[found.st_ino] = found.st_blocks * 512
        return sum(sizes.values())

    @contextmanager
    def paused(self) -> Iterator[None]:
        stopped = set[int]()
        try:
            # A second pass finds those that were being started during the first.
            for _ in range(2):
                for pid, _threads in self._members():
                    stopped.add(pid)
                    _send(pid, signal.SIGSTOP)
            yield
        finally:
            for pid in stopped:
                _send(pid, signal.SIGCONT)

    def kill(self) -> None:
        """Each one itself. Left to the end of their sandbox, they would write on until it came."""
        for pid, _threads in list(self._members()):
            _send(pid, signal.SIGKILL)
        kill_group(self._pid)

    def _members(self) -> Iterator[tuple[int, int]]:
        """Each process, before its children are looked for, with its number of threads."""
        waiting = [self._pid]
        while waiting:
            pid = waiting.pop()
            with suppress(OSError):
                threads = list(Path(f"/proc/{pid}/task").iterdir())
                yield pid, len(threads)
                for thread in threads:
                    with suppress(OSError):
                        waiting += map(int, (thread / "children").read_text().split())

    def _files_in_memory(self, pid: int) -> Iterator[tuple[tuple[int, int], int]]:
        """The bytes in each such file or folder, by its device and inode."""
        for path in _open_files(pid):
            with suppress(OSError):
                if str(path.readlink()).startswith("/memfd:"):
                    yield ((found := path.stat()).st_dev, found.st_ino), found.st_blocks * 512
        for name in _SCRATCH if self._workspace else (*_SCRATCH, "workspace"):
            with suppress(OSError):
                found = (inside := Path(f"/proc/{pid}/root", name)).stat()
                if not ((ours := Path("/", name)).exists() and ours.stat().st_dev == found.st_dev):
                    volume = os.statvfs(inside)
                    used = (volume.f_blocks - volume.f_bfree) * volume.f_frsize
                    yield (found.st_dev, found.st_ino), used

    def _device(self) -> int | None:
        with suppress(OSError):
            return self._workspace.stat().st_dev if self._workspace else None
        return None


def _open_files(pid: int) -> list[Path]:
    with suppress(OSError):
        return list(Path(f"/proc/{pid}/fd").iterdir())
    return []


def _send(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)

"""Takes back what a program wrote past its limit before it could be stopped. It all blocks."""

import os
import time
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agent.quota import Held, Volume, bytes_of
from agent.trees import Node, data_spans, walk

_PUNCH_HOLE = 0x03
"""With FALLOC_FL_KEEP_SIZE, as the kernel demands."""


class Census:
    """The files at one moment. In a dict, a full workspace's would take hundreds of megabytes."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self._inodes, self._stamps = array("Q"), array("q")

    def noting(self, nodes: Iterator[Node]) -> Iterator[Node]:
        for node in nodes:
            self._inodes.append(node.status.st_ino)
            self._stamps.append(_stamp(node))
            yield node

    def stamps_by_inode(self) -> dict[int, int]:
        return dict(zip(self._inodes, self._stamps, strict=True))


def release_unwritten(workspace: Path) -> None:
    """Free the blocks that were claimed and never written. Every file reads as it did.

    Only such a claim is made in no time, and so can be far past the limit.
    """
    for node in walk(workspace):
        if node.is_file and node.status.st_blocks:
            # Not every system has the call, nor does every volume take it.
            with suppress(OSError, AttributeError), os.fdopen(node.open(os.O_WRONLY), "wb") as file:
                _release(file.fileno())


def take_back(workspace: Path, census: Census, excess: float) -> bool:
    """Remove the newest files, if all from before are as they were. Return whether any went.

    Otherwise any new file may be all that is left of an earlier one, as after `sed -i` or `gzip`,
    so the excess stays, however large it is.
    """
    known, volume = census.stamps_by_inode(), Volume.of(workspace)
    unchanged, sizes, ages = set(), {}, {}
    for node in walk(workspace):
        if (inode := node.status.st_ino) not in known:
            sizes[inode] = volume.weigh(Held(bytes_of(node.status), 1))
            ages[inode] = (not node.is_folder, node.status.st_ctime_ns, len(node.trail))
        elif known[inode] == _stamp(node):
            unchanged.add(inode)
    if len(unchanged) < len(known):
        return False
    doomed = _covering(excess, sorted(ages, key=ages.__getitem__), sizes)
    for node in walk(workspace, folders_last=True):
        if node.status.st_ino in doomed:
            with suppress(OSError):
                node.remove()
    return bool(doomed)


def _covering(amount: float, inodes: list[int], sizes: dict[int, float]) -> set[int]:
    """As many from the end of the list as hold that amount."""
    chosen = set()
    while inodes and amount > 0:
        chosen.add(inode := inodes.pop())
        amount -= sizes[inode]
    return chosen


def _stamp(node: Node) -> int:
    """A folder's time says nothing of what was lost, and a file's may be set past 64 bits."""
    return 0 if node.is_folder else hash((node.status.st_mtime_ns, node.status.st_size))


def _release(file: int) -> None:
    import ctypes

    status, end = os.fstat(file), 0
    spans = list(data_spans(file, status.st_size))
    if status.st_blocks * 512 <= sum(map(len, spans)) + status.st_blksize * (len(spans) + 1):
        return
    for span in (*spans, range(status.st_size, status.st_size)):
        hole = map(ctypes.c_int64, (end, span.start - end))
        ctypes.CDLL(None).fallocate(file, _PUNCH_HOLE, *hole)
        end = span.stop
    os.ftruncate(file, os.fstat(file).st_size)  # Blocks can be claimed past the end, too.
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

"""Holds a running program to its workspace's quota. Everything here blocks.

Without root, the kernel can limit only single files. So the volume's free space, which is cheap to
read, is watched, and the workspace is counted whenever enough is gone for it to be full.
"""

import math
import os
import time
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent.quota import NAME_BYTES, Held, Volume, bytes_of, current_quota
from agent.shares import Places, current_party
from agent.trees import Node, walk

_BYTES_A_SECOND = 8 << 30
"""Faster than anything writes."""
_MARGIN = 1 / 32
"""A program is stopped so far short of the limit, so that there is seldom anything to take back."""
_LEAST_STEP = 256 << 10
_RECOUNT_SECONDS = 5
"""Deletions elsewhere can hide growth, and some volumes are slow to show it."""
_COUNTING = Places(6)
"""Each watch has a thread of its own, and many that count at once would starve the event loop."""


class _Size(NamedTuple):
    length: int = 0
    bytes: int = 0


class _Census:
    """The size of each inode. In a dict, a full workspace's would take hundreds of megabytes."""

    def __init__(self) -> None:
        self._numbers = array("Q")

    def noting(self, nodes: Iterator[Node]) -> Iterator[Node]:
        for node in nodes:
            self._numbers.extend((node.status.st_ino, node.status.st_size, bytes_of(node.status)))
            yield node

    def sizes(self) -> dict[int, _Size]:
        inodes, *sizes = (self._numbers[start::3] for start in range(3))
        return dict(zip(inodes, map(_Size, *sizes), strict=True))


class DiskMeter:
    def __init__(self, workspace: Path) -> None:
        self._workspace, self._quota, self._party = workspace, current_quota(), current_party()
        self._volume = Volume.of(workspace)
        self._had_spare = self._volume.spare > 0
        self._accept(*self._count())

    @property
    def file_bytes(self) -> int:
        """The largest file to allow, since one call can claim a file's whole size at once."""
        if self._room <= 0:
            return 0
        spare = self._volume.spare / 2 if self._quota.areas else math.inf
        return int(min(self._held.bytes + self._room, spare))

    @property
    def patience(self) -> float:
        """Seconds in which the workspace cannot become full."""
        return max(self._step - self._gone, 0) / _BYTES_A_SECOND

    @property
    def is_stale(self) -> bool:
        return self._gone > 0 and time.monotonic() > self._recount_at

    def may_be_full(self) -> bool:
        before, self._volume = self._volume.used, Volume.of(self._workspace)
        now = self._volume.used
        names = max(now.names - before.names, 0)
        grown = Held(max(now.bytes - before.bytes, 0) + names * NAME_BYTES, names)
        self._gone += self._volume.weigh(grown)
        return self._gone > self._step

    def complaint(self, unnamed_bytes: int) -> str:
        """Count the workspace, and say why the program must stop, if it must.

        `unnamed_bytes` are in files that it has deleted and still holds open.
        """
        if self._quota.areas and self._had_spare and Volume.of(self._workspace).spare <= 0:
            return "the disk is full"
        held, census, room = self._count(unnamed_bytes)
        if held.bytes > self._held.bytes and room < (held.bytes + room) * _MARGIN:
            return self._quota.why_full(self._workspace)
        self._accept(held, census, room)
        return ""

    def settle(self, *, was_stopped: bool) -> str:
        """Once the program has ended, undo its last writes if they passed the limit, and say so."""
        if not (self.may_be_full() or was_stopped or self._room <= 0):
            self._quota.add(self._workspace, int(self._gone))
            return ""
        held, _, room = self._count()
        growth = Held(held.bytes - self._held.bytes, held.names - self._held.names)
        # What it was allowed at the last count stays, even if its share has shrunk since.
        excess = self._volume.weigh(growth) - max(self._room, 0)
        if room >= 0 or excess <= 0:
            return ""
        why = self._quota.why_full(self._workspace)
        if not self._quota.areas:  # Someone else may have written there meanwhile.
            return why
        with _COUNTING.held(self._party):
            self._take_back(excess)
        self._count()
        return f"{why}, so the newest of what was written is gone"

    def _count(self, unnamed_bytes: int = 0) -> tuple[Held, _Census, float]:
        with _COUNTING.held(self._party):
            began, census = time.monotonic(), _Census()
            held = Held.by(census.noting(walk(self._workspace)))
            held, now = held._replace(bytes=held.bytes + unnamed_bytes), time.monotonic()
            self._recount_at = now + max(_RECOUNT_SECONDS, 50 * (now - began))
            return held, census, self._quota.room(self._workspace, held)

    def _accept(self, held: Held, census: _Census, room: float) -> None:
        self._held, self._census, self._room, self._gone = held, census, room, 0.0
        self._step = max(room - (held.bytes + room) * _MARGIN, _LEAST_STEP)

    def _take_back(self, excess: float) -> None:
        """New names are removed, and files that have grown are cut to their earlier length."""
        known, changes = self._census.sizes(), {}
        for node in walk(self._workspace):
            status, before = node.status, known.get(node.status.st_ino)
            growth = Held(bytes_of(status) - (before or _Size()).bytes, before is None)
            if growth.bytes > 0 and (before is None or node.is_file):
                order = (not node.is_folder, status.st_ctime_ns, len(node.trail))
                changes[status.st_ino] = order, self._volume.weigh(growth)
        doomed = set()
        for inode in sorted(changes, key=changes.__getitem__, reverse=True):
            if excess > 0:
                doomed.add(inode)
                excess -= changes[inode][1]
        for node in walk(self._workspace, folders_last=True):
            if node.status.st_ino in doomed:
                with suppress(OSError):
                    _undo(node, known.get(node.status.st_ino))


def _undo(node: Node, before: _Size | None) -> None:
    if before is None:
        node.remove()
    else:
        with os.fdopen(node.open(os.O_WRONLY), "wb") as file:
            file.truncate(min(before.length, node.status.st_size))

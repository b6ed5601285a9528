"""Holds a running program to its workspace's quota. Everything here blocks.

Without root, the kernel can limit only single files. So the volume's free space, which is cheap to
read, is watched, and the workspace is counted whenever enough is gone for it to be full.
"""

import math
import time
from pathlib import Path

from agent.quota import NAME_BYTES, Held, Volume, current_quota
from agent.sandbox.overrun import Census, release_unwritten, take_back
from agent.shares import Places, current_party
from agent.trees import walk

_BYTES_A_SECOND = 8 << 30
"""Faster than anything writes."""
_MARGIN = 1 / 32
"""A program is stopped so far short of the limit, so that there is seldom anything to take back."""
_LEAST_STEP = 256 << 10
_AMPLE = 512 << 20
_FIRST_STEP: float = 64 << 20
"""With so much room at a recent count, the next can wait until so much is gone."""
_RECOUNT_SECONDS = 5
"""Deletions elsewhere can hide growth, and some volumes are slow to show it."""
_COUNTING = Places(6)
"""Each watch has a thread of its own, and many that count at once would starve the event loop."""


class DiskMeter:
    def __init__(self, workspace: Path) -> None:
        self._workspace, self._quota, self._party = workspace, current_quota(), current_party()
        self._volume = Volume.of(workspace)
        self._had_spare = self._volume.spare > 0
        self._census: Census | None = None
        held = self._quota.lately_held(workspace)
        if held is not None and (room := self._quota.room(workspace, held)) > _AMPLE:
            # Most commands write little, and need not wait for a count.
            self._accept(held, room)
            self._step, self._recount_at = _FIRST_STEP, time.monotonic() + _RECOUNT_SECONDS
        else:
            held, self._census, room = self._count()
            self._accept(held, room)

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
        return (self._gone > 0 or not self._census) and time.monotonic() > self._recount_at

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
        self._accept(held, room)
        # A file that has been there for a while is someone's earlier work.
        if not self._census or census.began > self._census.began + _RECOUNT_SECONDS:
            self._census = census
        return ""

    def settle(self, *, was_stopped: bool) -> str:
        """Once the program has ended, say whether it passed the limit, and mend what can be."""
        if not (self.may_be_full() or was_stopped or self._room <= 0):
            self._quota.add(self._workspace, int(self._gone))
            return ""
        if self._excess() <= 0:
            return ""
        why = self._quota.why_full(self._workspace)
        if not self._quota.areas:  # The folder is the caller's.
            return why
        with _COUNTING.held(self._party):
            release_unwritten(self._workspace)
        if (excess := self._excess()) <= 0 or not self._census:
            return why
        with _COUNTING.held(self._party):
            if not take_back(self._workspace, self._census, excess):
                return why
        self._count()
        return f"{why}, so some of what this wrote is gone"

    def _excess(self) -> float:
        held, _, room = self._count()
        growth = Held(held.bytes - self._held.bytes, held.names - self._held.names)
        # What it was allowed at the last count stays, even if its share has shrunk since.
        return 0 if room >= 0 else self._volume.weigh(growth) - max(self._room, 0)

    def _count(self, unnamed_bytes: int = 0) -> tuple[Held, Census, float]:
        with _COUNTING.held(self._party):
            census = Census()
            held = Held.by(census.noting(walk(self._workspace)))
            held, now = held._replace(bytes=held.bytes + unnamed_bytes), time.monotonic()
            self._recount_at = now + max(_RECOUNT_SECONDS, 50 * (now - census.began))
            self._quota.note(self._workspace, held)
            return held, census, self._quota.room(self._workspace, held)

    def _accept(self, held: Held, room: float) -> None:
        self._held, self._room, self._gone = held, room, 0.0
        self._step = max(room - (held.bytes + room) * _MARGIN, _LEAST_STEP)

"""How much a folder may hold: a workspace's limit, and its share of the volume. It all blocks."""

import errno
import heapq
import math
import os
import random
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from agent import shares
from agent.trees import Node, walk

WORKSPACE_BYTES = 2 << 30
NAME_BYTES = 4096
"""The least that a name counts for, so that there is a limit to empty files too."""

_MOST_RESERVED_BYTES, _MOST_RESERVED_INODES = 2 << 30, 10_000
_MOST_COUNTS = 1000
_LATELY = 600
_TRUST, _TRUST_TO_REFUSE = 100, 2
"""A count is relied on for so many times as long as it took."""


class Held(NamedTuple):
    bytes: int = 0
    names: int = 0

    @classmethod
    def by(cls, nodes: Iterable[Node]) -> "Held":
        """A hole takes no room, and neither does a file's second name."""
        total, names, linked = 0, 0, set[int]()
        for node in nodes:
            names += 1
            total += NAME_BYTES if node.status.st_ino in linked else bytes_of(node.status)
            if node.status.st_nlink > 1 and not node.is_folder:
                linked.add(node.status.st_ino)
        return cls(total, names)


def bytes_of(status: os.stat_result) -> int:
    return max(status.st_blocks * 512, NAME_BYTES)


class Volume(NamedTuple):
    """A volume as it is at one moment. A tenth of it, up to 2 GiB, is reserved for the store."""

    bytes: int
    free_bytes: int
    inodes: int
    """0 where they are made as needed."""
    free_inodes: int

    @classmethod
    def of(cls, path: Path) -> "Volume":
        while True:
            try:
                found = os.statvfs(path)
            except FileNotFoundError:
                path = path.absolute().parent
            else:
                block = found.f_frsize
                # A volume that states no size, such as a ramfs, has no limit of its own.
                sizes = (found.f_blocks * block, found.f_bavail * block)
                return cls(*sizes if sizes[0] else (1 << 60,) * 2, found.f_files, found.f_favail)

    @property
    def reserve(self) -> int:
        return min(self.bytes // 10, _MOST_RESERVED_BYTES)

    @property
    def spare(self) -> float:
        """Bytes that are free besides the reserve, or fewer if inodes would run out first."""
        inodes = self.free_inodes - min(self.inodes // 10, _MOST_RESERVED_INODES)
        by_inodes = inodes * self.bytes / self.inodes if self.inodes else math.inf
        return min(self.free_bytes - self.reserve, by_inodes)

    @property
    def used(self) -> Held:
        return Held(self.bytes - self.free_bytes, self.inodes - self.free_inodes)

    def weigh(self, held: Held) -> float:
        """In bytes, or in the same part of the volume's inodes if that is more."""
        return max(held.bytes, held.names * self.bytes / self.inodes if self.inodes else 0)


class _Count(NamedTuple):
    held: Held
    at: float = -math.inf
    seconds: float = 0

    def is_trusted(self, trust: float) -> bool:
        return time.monotonic() - self.at < trust * self.seconds


class Quota:
    """One tenant's. Each folder in `areas` is a person's or a chat's, and has a person's share.

    Without `areas` the folders are not ours, and only `workspace_bytes` holds.
    """

    def __init__(self, workspace_bytes: int = WORKSPACE_BYTES, areas: Sequence[Path] = ()) -> None:
        self.workspace_bytes, self.areas = workspace_bytes, areas
        self._counts: dict[Path, _Count] = {}
        self._survey = _Count(Held())
        """Of the folders that the last one did not count."""
        self._lock = threading.Lock()

    @contextmanager
    def applied(self) -> Iterator[None]:
        """To what the block writes, and the tasks and threads that it starts."""
        token = _quota.set(self)
        try:
            yield
        finally:
            _quota.reset(token)

    def require_room(self, workspace: Path, more_bytes: int) -> None:
        """Count bytes that are about to be written to a workspace, or raise `OSError`."""
        if not self._grants(workspace, more_bytes, self.workspace_bytes):
            raise OSError(errno.EDQUOT, f"{self.why_full(workspace)}; delete or empty some files")

    def require_share(self, folder: Path, more_bytes: int) -> None:
        """The same for anything else that is kept for someone, in `folder` or below it."""
        for own in (each for each in (folder, *folder.parents) if each.parent in self.areas):
            if not self._grants(own, more_bytes, math.inf):
                raise OSError(errno.EDQUOT, "this conversation has used up its share of the disk")

    def has_spare(self, more_bytes: int) -> bool:
        """For what is nobody's own, and must only stay out of the reserve."""
        return not self.areas or Volume.of(self.areas[0]).spare >= more_bytes

    def note(self, workspace: Path, held: Held) -> None:
        """Take the caller's own count, made just now."""
        self._note(workspace, _Count(held, time.monotonic()))

    def lately_held(self, workspace: Path) -> Held | None:
        """By a count of the last minutes, with what is known to have been written since."""
        count = self._counts.get(workspace)
        return count.held if count and time.monotonic() - count.at < _LATELY else None

    def room(self, workspace: Path, held: Held) -> float:
        """How many more bytes a workspace that holds so much may take. It may be negative."""
        room = self._room(workspace, held, self.workspace_bytes, _TRUST)
        if room > NAME_BYTES + held.bytes / 10:
            return room
        return self._room(workspace, held, self.workspace_bytes, _TRUST_TO_REFUSE)

    def why_full(self, workspace: Path) -> str:
        held = self._counts.get(workspace, _Count(Held())).held
        if self._room(workspace, held, math.inf, _TRUST) < self.workspace_bytes - held.bytes:
            return "the workspace would pass its share of the disk"
        return f"the workspace would pass its limit of {self.workspace_bytes >> 20:,} MiB"

    def add(self, folder: Path, more_bytes: int) -> None:
        """Take a folder to have grown, until it is next counted."""
        if count := self._counts.get(folder):
            held = Held(count.held.bytes + more_bytes, count.held.names + 1)
            self._counts[folder] = count._replace(held=held)

    def _grants(self, folder: Path, more_bytes: int, limit: float) -> bool:
        if more_bytes <= 0:
            return True
        for trust in (_TRUST, _TRUST_TO_REFUSE):
            if not ((count := self._counts.get(folder)) and count.is_trusted(trust)):
                count = self._count(folder)
            # Asking for no more than is needed spares a roomy volume the survey.
            wanted = min(limit, count.held.bytes + more_bytes)
            if self._room(folder, count.held, wanted, trust) >= more_bytes:
                self.add(folder, more_bytes)
                return True
        return False

    def _room(self, folder: Path, held: Held, limit: float, trust: float) -> float:
        left = limit - held.bytes
        if not self.areas:
            return left
        volume = Volume.of(folder)
        own = volume.weigh(held)
        # On a roomy volume it does not matter how much of what is there is this tenant's.
        if shares.room(volume.spare, volume.weigh(volume.used), own) >= left:
            return left
        return min(left, shares.room(volume.spare, volume.weigh(self._in_all(trust)), own))

    def _in_all(self, trust: float) -> Held:
        with self._lock:
            if not self._survey.is_trusted(trust):
                began = time.monotonic()
                unseen = self._count_all()
                self._survey = _Count(unseen, now := time.monotonic(), now - began)
        return _sum([count.held for count in [self._survey, *list(self._counts.values())]])

    def _count_all(self) -> Held:
        """Of very many folders, only the largest that are known, and a sample of the others.

        Return what the rest hold, going by that sample.
        """
        known = dict(self._counts)
        largest = heapq.nlargest(_MOST_COUNTS, known, key=lambda folder: known[folder].held)
        largest = [folder for folder in largest if folder.parent in self.areas and folder.is_dir()]
        counted = set(map(str, largest))
        others = [each for area in self.areas for each in _folders_in(area) if each not in counted]
        sample = list(map(Path, random.sample(others, min(len(others), _MOST_COUNTS))))
        for folder in known.keys() - {*largest, *sample}:
            self._counts.pop(folder, None)
        for folder in largest:
            self._count(folder)
        seen = _sum([self._count(folder).held for folder in sample])
        return Held(*(each * (len(others) - len(sample)) // max(len(sample), 1) for each in seen))

    def _count(self, folder: Path) -> _Count:
        began, held = time.monotonic(), Held.by(walk(folder))
        return self._note(folder, _Count(held, now := time.monotonic(), now - began))

    def _note(self, folder: Path, count: _Count) -> _Count:
        if not self.areas and len(self._counts) > _MOST_COUNTS:  # No survey drops the old ones.
            self._counts.clear()
        self._counts[folder] = count
        return count


def _sum(helds: Sequence[Held]) -> Held:
    return Held(sum(held.bytes for held in helds), sum(held.names for held in helds))


def _folders_in(area: Path) -> Iterator[str]:
    with suppress(FileNotFoundError), os.scandir(area) as entries:
        yield from (entry.path for entry in entries if entry.is_dir())


_quota = ContextVar("quota", default=Quota())  # noqa: B039
current_quota = _quota.get

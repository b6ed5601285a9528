"""Damage to the private Redis's append-only file."""

import logging
import os
import re
import shlex
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)

LONGEST_TEAR = 1 << 20
"""More than this was not lost in one write, so it is for the operator to look at."""

_COMPLAINT = re.compile("append.only file|aof|rdb", re.IGNORECASE)
_OTHER_CAUSE = re.compile("Permission denied|No space|Read-only|RDB format version")


class LogFiles:
    """Those in a private Redis's folder. Every method blocks."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._single = folder / "appendonly.aof"
        """Before Redis 7, there was no other."""
        self._parts = folder / "appendonlydir"
        self._manifest = self._parts / "appendonly.aof.manifest"
        self._copies = folder / "damaged"
        self._notice = self._copies / "untold"

    def mend_tail(self) -> None:
        """Cut a write that a power cut tore back to a line's end. Redis undoes the rest of it.

        Call this before each start: Redis would take zeros within its last value for data.
        """
        path = self._last()
        if not (path and os.access(path, os.R_OK | os.W_OK) and (size := path.stat().st_size)):
            return
        with path.open("r+b") as file:
            is_snapshot = file.read(5) == b"REDIS"
            start = file.seek(max(size - LONGEST_TEAR, 0))
            tail = file.read()
            # A snapshot ends with this byte and a checksum.
            if tail.endswith(b"\r\n") or (is_snapshot and tail[-9:-8] == b"\xff"):
                return
            whole = sum(map(len, tail.rpartition(b"\r\n")[:2]))
            if not whole and start:
                return
            kept = self._keep(path)
            file.truncate(start + whole)
        text = (
            "The end of Redis's file was torn, as a power cut can leave it. It is repaired: "
            f"{len(tail) - whole} bytes were cut off, and the write that they were part of is "
            f"undone. {kept}"
        )
        log.warning("%s", text)
        with suppress(OSError):
            self._notice.write_text(text)

    def take_notice(self) -> str:
        """Of a repair that the operator has yet to hear of. Any command may have made it."""
        with suppress(FileNotFoundError):
            text = self._notice.read_text()
            self._notice.unlink()
            return text
        return ""

    def drafts(self) -> list[Path]:
        """A rewrite writes one, and Redis never removes that of one which was killed."""
        return [*self._folder.glob("temp-*")]

    def remove_copies(self, drafts: Iterable[Path]) -> None:
        """They hold whatever has been erased since they were made."""
        for draft in drafts:
            draft.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.rmtree(self._copies)

    def advice(self, complaint: str, server: str) -> str:
        """What to do about a server that ended with these words, if they are of damage."""
        if not _COMPLAINT.search(complaint) or _OTHER_CAUSE.search(complaint):
            return ""
        files, first = (self._parts, self._manifest) if self._parts.exists() else [self._single] * 2
        copies, checker = shlex.quote(str(self._copies)), server.replace("-server", "-check-aof")
        return (
            f"Redis's data in {self._folder} is damaged. To keep what lies before the damage, and "
            "lose all that was written after it, run this as the daemon's user:\n"
            f"  mkdir -p {copies} && cp -R {shlex.quote(str(files))} {copies} && "
            f"{checker} --fix {shlex.quote(str(first))}\n"
            f"If that fails, or a backup has more, move {self._folder.parent} aside and run "
            "`pulsegate restore BACKUP`."
        )

    def _last(self) -> Path | None:
        """The file that Redis appends to."""
        path = self._single
        with suppress(FileNotFoundError, IndexError):
            # Each line begins "file NAME", and that file's is the last.
            names = re.findall(r"(?m)^file (\S+)", self._manifest.read_text(errors="replace"))
            path = self._parts / names[-1]
        return path if path.name.endswith(".aof") and path.is_file() else None

    def _keep(self, path: Path) -> str:
        copy = self._copies / f"{time.time_ns()}-{path.name}"
        try:
            self._copies.mkdir(exist_ok=True)
            shutil.copyfile(path, copy)
        except OSError as error:
            copy.unlink(missing_ok=True)
            return f"No copy could be kept: {error.strerror}."
        return f"The file as it was is kept as {copy}, until the next erasure."

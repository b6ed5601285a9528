"""Keeps a tool's output small enough for a prompt, with the rest in a file."""

import asyncio
import codecs
import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

from agent.hooks import Hook
from agent.messages import Message, ToolCall
from agent.quota import current_quota
from agent.run import Run
from agent.sandbox.layout import own_folder
from agent.sandbox.root import inherit_owner
from agent.tools.masking import Masker

log = logging.getLogger(__name__)

MAX_LINES = 2_000
MAX_BYTES = 51_200
MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_FILES = 20
FOLDER = ".output"

Keep = Literal["head", "tail"]


class Output:
    """Takes output piece by piece, in bounded memory. `write` and `finish` may touch the disk."""

    def __init__(
        self,
        workspace: Path | None,
        *,
        keep: Keep = "head",
        masker: Masker | None = None,
        max_lines: int = MAX_LINES,
        max_bytes: int = MAX_BYTES,
    ) -> None:
        self.path: str | None = None
        """The file with the full output, relative to the workspace, once there is one."""
        self._workspace, self._keep, self._masker = workspace, keep, masker or Masker()
        self._max_lines, self._max_bytes = max_lines, max_bytes
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""
        self._kept = b""
        self._bytes = self._line_ends = self._saved = self._allowed = 0
        self._open_line = False
        self._file: int | None = None
        # A cancelled call closes the file while a worker thread may still be writing to it.
        self._lock = threading.RLock()

    @property
    def lines(self) -> int:
        return self._line_ends + self._open_line

    @property
    def truncated(self) -> bool:
        return self._bytes > self._max_bytes or self.lines > self._max_lines

    def would_spill(self, piece: bytes) -> bool:
        """Whether adding it may touch the disk."""
        lines, size = self.lines + piece.count(b"\n") + 1, self._bytes + len(piece)
        return size > self._max_bytes or lines > self._max_lines

    def write(self, piece: bytes | str) -> str:
        """Add a piece, and return the text that it adds, masked."""
        text = piece if isinstance(piece, str) else self._decoder.decode(piece)
        text, self._held = self._masker.mask_start(self._held + text)
        self._add(text)
        return text

    def finish(self) -> str:
        """Return what the model is shown: the kept part, and a note if there is more."""
        self._add(self._masker.mask(self._held + self._decoder.decode(b"", final=True)))
        self._held = ""
        self.close()
        if not self.truncated:
            return self._kept.decode()
        lines = self._kept.removesuffix(b"\n").split(b"\n")
        if self._keep == "tail":
            lines.reverse()
        # The window is wider than the cap, so a line that it cut through never fits.
        shown, room = [], self._max_bytes + 1
        for line in lines[: self._max_lines]:
            if (room := room - len(line) - 1) < 0:
                break
            shown.append(line)
        return self._tail(shown, lines[0]) if self._keep == "tail" else self._head(shown, lines[0])

    def close(self) -> None:
        """Give up the file early, as when the call is cancelled."""
        with self._lock:
            file, self._file, self._workspace = self._file, None, None
        if file is not None:
            os.close(file)

    def _head(self, shown: list[bytes], first: bytes) -> str:
        text = (b"\n".join(shown) if shown else first[: self._max_bytes]).decode(errors="ignore")
        part = f"lines 1-{len(shown)}" if shown else "the start of line 1"
        advice = f"Read it from offset={len(shown) + 1}." if shown else "Search it."
        return f"{text}\n\n{self._note(part, advice)}"

    def _tail(self, shown: list[bytes], last: bytes) -> str:
        data = b"\n".join(reversed(shown)) if shown else last[-self._max_bytes :]
        first = self.lines - len(shown) + 1
        part = f"lines {first}-{self.lines}" if shown else f"the end of line {self.lines}"
        return f"{data.decode(errors='ignore')}\n\n{self._note(part, 'Read or search it.')}"

    def _note(self, part: str, advice: str) -> str:
        if self.path is None:
            rest = "The rest was not kept. Ask for less at a time."
        elif self._saved < self._bytes:
            rest = f"The first {self._saved} bytes are in {self.path}. {advice}"
        else:
            rest = f"The full output is in {self.path}. {advice}"
        return f"[Showing {part} of {self.lines} ({self._bytes} bytes in all). {rest}]"

    def _add(self, text: str) -> None:
        if not (data := text.encode(errors="replace")):
            return
        whole_so_far = not self.truncated
        self._bytes += len(data)
        self._line_ends += data.count(b"\n")
        self._open_line = not data.endswith(b"\n")
        if self.truncated:
            with self._lock:
                self._save(self._kept + data if whole_so_far else data)
        window = self._max_bytes + 2
        if self._keep == "tail":
            self._kept = (self._kept + data[-window:])[-window:]
        else:
            self._kept += data[: window - len(self._kept)]

    def _save(self, data: bytes) -> None:
        if self._workspace is None or self._saved >= MAX_FILE_BYTES:
            return
        try:
            data = data[: MAX_FILE_BYTES - self._saved]
            if self._saved + len(data) > self._allowed:
                more = max(len(data), self._saved)
                current_quota().require_room(self._workspace, more)
                self._allowed += more
            if self._file is None:
                self._file, self.path = _new_file(self._workspace)
            self._saved += os.write(self._file, data)
        except OSError as error:
            log.warning("could not save a tool's output: %s", error)
            self.close()


def _new_file(workspace: Path) -> tuple[int, str]:
    name = f"{time.time_ns():x}.txt"
    with own_folder(workspace, FOLDER) as folder:
        for old in sorted(os.listdir(folder))[: 1 - MAX_FILES]:  # noqa: PTH208
            with suppress(OSError):
                os.unlink(old, dir_fd=folder)
        file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
        inherit_owner(folder, name)
    return file, f"{FOLDER}/{name}"


def fits(text: str, max_bytes: int = MAX_BYTES, max_lines: int = MAX_LINES) -> bool:
    if len(text) > max_bytes or len(text.encode(errors="replace")) > max_bytes:
        return False
    return text.count("\n", 0, -1) < max_lines


async def cap(
    text: str,
    workspace: Path | None,
    *,
    keep: Keep = "head",
    masker: Masker | None = None,
    max_bytes: int = MAX_BYTES,
) -> str:
    """Cap a text that is already in memory."""
    if fits(text, max_bytes):
        return masker.mask(text) if masker else text

    def work() -> str:
        output = Output(workspace, keep=keep, masker=masker, max_bytes=max_bytes)
        for at in range(0, len(text), 1 << 20):
            output.write(text[at : at + (1 << 20)])
        return output.finish()

    return await asyncio.to_thread(work)


class CapResults(Hook):
    """Caps every tool's result, and shrinks the cap once a run has used up `RUN_BYTES`."""

    NOTE_BYTES, NOTE_LINES = 1_024, 8
    """Room for the note of a tool that has capped its own output."""
    LEAST_BYTES = 4_096
    RUN_BYTES = 4 * MAX_BYTES

    def __init__(self) -> None:
        self._used: WeakKeyDictionary[Run, int] = WeakKeyDictionary()

    async def after_tool(self, call: ToolCall, result: Message, run: Run) -> Message:
        used, text = self._used.get(run, 0), result.content
        room = min(max(self.RUN_BYTES - used, self.LEAST_BYTES), MAX_BYTES)
        if not fits(text, room + self.NOTE_BYTES, MAX_LINES + self.NOTE_LINES):
            keep: Keep = "tail" if call.name == "bash" else "head"
            text = await cap(text, run.workspace, keep=keep, max_bytes=room)
            result = result.model_copy(update={"content": text})
        self._used[run] = used + len(text.encode(errors="replace"))
        return result

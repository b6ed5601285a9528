"""The `read`, `write` and `edit` tools."""

import asyncio
import codecs
import io
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Annotated, BinaryIO, Protocol

from pydantic import Field

from agent.documents.content import UNREADABLE, DocumentError
from agent.documents.processors import MAX_BYTES as MAX_FILE_BYTES
from agent.documents.processors import Processors, sniff
from agent.documents.text import marked_encoding
from agent.images import MAX_INPUT_BYTES, ImageError, fit_image, sniff_image
from agent.run import Run
from agent.sandbox.layout import ReadOnly
from agent.tools.base import Tool, ToolContext, ToolError, ToolResult, Unstated, tool
from agent.tools.output import MAX_BYTES, MAX_LINES, cap
from agent.tools.splice import Diff, splice
from agent.tools.versions import MOUNT, Versions
from agent.tools.workspace import Workspace

BLOCK_BYTES = 64 * 1024
MAX_SKIPPED_BYTES = 1024**3


class Files(Protocol):
    """Where the tools' files live. `Workspace` is the default. Methods are called in a thread."""

    def open(self, path: str) -> AbstractContextManager[BinaryIO]:
        """Yield the file, seekable. Like the others, raise `ToolError` to tell the model no."""

    def write(self, path: str, data: bytes) -> None:
        """Create or replace the file, with any folders above it."""

    def rewrite(self, path: str) -> AbstractContextManager[tuple[BinaryIO, BinaryIO]]:
        """Yield the file and its successor. Keep other writers out; on an error, change nothing."""


def file_tools(
    read_only: ReadOnly | None = None,
    *,
    hide: Sequence[Path] = (),
    files: Callable[[Run], Files] | None = None,
    versions: Callable[[Path], Path] | None = None,
) -> list[Tool]:
    """Make `read`, `write` and `edit`. They work in each run's workspace, unless given `files`.

    `versions` takes a workspace, and names a folder outside it for the files that are replaced.
    """

    def files_of(run: Run) -> Files:
        if files:
            return files(run)
        if run.workspace is None:
            raise ToolError("This run has no workspace, so it has no files. Go on without them.")
        if versions is None:
            return Workspace(run.workspace, read_only or {}, hide)
        folder = versions(run.workspace)
        return Workspace(
            run.workspace, {**(read_only or {}), MOUNT: folder}, hide, Versions(folder)
        )

    async def read(
        context: ToolContext,
        path: str,
        offset: Annotated[int, Field(ge=0, description="First line, from 1."), Unstated] = 1,
        limit: Annotated[int, Field(ge=1), Unstated] = MAX_LINES,
    ) -> ToolResult:
        """Read a text, PDF or Office file as numbered lines, without colours or fonts, or an
        image. Root: /workspace."""
        offset, limit = max(offset, 1), min(limit, MAX_LINES)

        def look() -> ToolResult | bytes:
            with files_of(context.run).open(path) as file:
                return _show(file, path, offset, limit)

        found = await asyncio.to_thread(look)
        return await _document(found, path, offset, limit) if isinstance(found, bytes) else found

    def write(context: ToolContext, path: str, content: str) -> str:
        """Create a file or replace all of it. To add to a file or change a part, use edit."""
        data, place = content.encode(), files_of(context.run)
        place.write(path, data)
        return f"Wrote {len(data)} bytes to {path}.{_kept(place)}"

    async def edit(context: ToolContext, path: str, old_text: str, new_text: str) -> ToolResult:
        """Replace old_text, which must occur once in the file, with new_text."""
        place = files_of(context.run)

        def apply() -> Diff:
            with place.rewrite(path) as (source, target):
                return splice(source, target, old_text, new_text)

        change = await asyncio.to_thread(apply)
        diff = await cap(f"--- {path}\n+++ {path}\n{change.hunk}", None)
        return ToolResult(diff + _kept(place), details={"first_changed_line": change.first_line})

    return [tool(read, side_effects=False), tool(write), tool(edit)]


def _kept(files: Files) -> str:
    if isinstance(files, Workspace) and files.versions and files.versions.latest:
        return f"\n[The earlier version is {files.versions.latest}]"
    return ""


def _show(file: BinaryIO, path: str, offset: int, limit: int) -> ToolResult | bytes:
    """A page of UTF-8 or an image, or else the bytes of a file that needs a reader."""
    start = file.read(1024)
    if sniff_image(start):
        return _image(start + file.read(MAX_INPUT_BYTES), path)
    if not sniff(start) and marked_encoding(start) in ("", "UTF-8"):
        if b"\0" in start:
            raise ToolError(f"{path} is not text or an image. Inspect it with bash.")
        size = file.seek(0, io.SEEK_END)
        file.seek(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
        page = _page(file, offset, limit)
        if "\ufffd" not in page or size > MAX_FILE_BYTES:
            return ToolResult(page)
    file.seek(0)
    return file.read(MAX_FILE_BYTES + 1)


async def _document(data: bytes, path: str, offset: int, limit: int) -> ToolResult:
    """Text keeps its own lines, whatever its suffix, so that their numbers hold for bash."""
    try:
        content = await Processors().read(data, mime="text/plain")
    except DocumentError as error:
        raise ToolError(f"{path}{UNREADABLE}{error.cause}") from None
    page = ""
    if content.sections:
        page = await asyncio.to_thread(
            lambda: _page(io.BytesIO(content.text.encode()), offset, limit)
        )
    if offset > 1:
        return ToolResult(page)
    said = "\n".join(filter(None, [*content.remarks, page]))
    return ToolResult(said or f"Read the image {path}.", media=content.images)


def _image(data: bytes, path: str) -> ToolResult:
    try:
        image = fit_image(data).model_copy(update={"name": PurePosixPath(path).name})
    except ImageError as error:
        raise ToolError(str(error)) from None
    return ToolResult(f"Read the image {path} ({image.mime}).", media=(image,))


def _page(file: BinaryIO, offset: int, limit: int) -> str:
    _skip_to(file, offset)
    shown: list[str] = []
    room = MAX_BYTES
    while line := file.readline(MAX_BYTES):
        number = offset + len(shown)
        text = line.decode(errors="replace").removesuffix("\n").removesuffix("\r")
        numbered = f"{number}\t{text}"
        room -= len(numbered.encode()) + 1
        if room < 0 and not shown:
            return (
                f"[Line {number} is over {MAX_BYTES} bytes. See a part of it with bash "
                f"(sed -n {number}p FILE | head -c 20000), or go on with offset={number + 1}.]"
            )
        if room < 0 or len(shown) == limit:
            note = f"[Showing lines {offset}-{number - 1}. Go on with offset={number}.]"
            return "\n".join([*shown, "", note])
        shown.append(numbered)
    return "\n".join(shown) or "[The file is empty.]"


def _skip_to(file: BinaryIO, offset: int) -> None:
    line, ended = 1, True
    while offset > 1:
        if file.tell() > MAX_SKIPPED_BYTES:
            raise ToolError(f"Line {offset} is too far into the file. Use bash to get there.")
        if not (block := file.read(BLOCK_BYTES)):
            count = line - 1 if ended else line
            raise ToolError(f"The file ends at line {count}. Use a smaller offset.")
        # The offset's line must have begun, so a line end that closes the block is not enough.
        ends, ended = block.count(b"\n"), block.endswith(b"\n")
        if line + ends - ended >= offset:
            file.seek(file.tell() - len(block.split(b"\n", offset - line)[-1]))
            return
        line += ends
        # Threads that retake the GIL straight after a short read would keep it from all others.
        time.sleep(0)

"""Which reader takes which type of file, and the limits that hold for all of them."""

import asyncio
import json
import math
import os
import re
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath

from agent.documents.content import UNREADABLE, Content, DocumentError
from agent.documents.text import read_csv, read_page, read_text
from agent.images import ImageError, fit_image, sniff_image
from agent.messages import Record
from agent.readers.reading import MOST_PICTURES, too_long, too_many_pictures
from agent.shares import Places

Processor = Callable[[bytes, str], Awaitable[Content]]
"""Takes a file and its declared charset, if any. Raises `DocumentError` with what is wrong."""

MAX_BYTES = 25 << 20
MAX_CHARS = 5_000_000
UNSUPPORTED = "its type is not supported. Use text, CSV, PDF, an Office file or an image"

_READERS = Places(6)
"""For the whole process, so that attachments, tools and collections share them."""
_CHARS_PER_BYTE = 3
"""A large file may hold more than `MAX_CHARS`, but a small one cannot unpack into that much."""
_OFFICE = "application/vnd.openxmlformats-officedocument"
_OPEN = "application/vnd.oasis.opendocument"
_OLD_OFFICE = "application/x-ole-storage"
_TEXT = ".txt .text .log .rst .adoc .asciidoc .jsonl .ics .vcf .srt .vtt .tex .sql .py .js .ts .sh"
_ISOLATED = {
    "pdf": {"application/pdf": ".pdf"},
    "archives": {
        f"{_OFFICE}.wordprocessingml.document": ".docx .docm .dotx",
        f"{_OFFICE}.spreadsheetml.sheet": ".xlsx .xlsm .xltx .xlsb",
        f"{_OFFICE}.presentationml.presentation": ".pptx .pptm .ppsx .potx",
        f"{_OPEN}.text": ".odt .ott",
        f"{_OPEN}.spreadsheet": ".ods .ots",
        f"{_OPEN}.presentation": ".odp .otp",
        f"{_OPEN}.graphics": ".odg",
        "application/zip": ".zip",
        "application/gzip": ".gz .tgz",
        "application/x-tar": ".tar",
    },
    "old_office": {_OLD_OFFICE: ""},
    "pictures": {
        "image/heic": ".heic .heif",
        "image/avif": ".avif",
        "image/tiff": ".tif .tiff",
        "image/bmp": ".bmp",
    },
}
"""The modules of `agent.readers`, with the types and the suffixes that each takes."""
_SIGNATURES = {
    rb"%PDF-": "application/pdf",
    rb"PK\x03\x04": "application/zip",
    rb"\x1f\x8b\x08": "application/gzip",
    rb".{257}ustar(\x0000|  \0)": "application/x-tar",
    rb"\xd0\xcf\x11\xe0\xa1\xb1": _OLD_OFFICE,
    rb"\0...ftyp(hei.|hev.|m[is]f1|avif)": "image/heic",
    rb"II\*\0|MM\0\*": "image/tiff",
    rb"BM....\0\0\0\0": "image/bmp",
}


def sniff(data: bytes) -> str | None:
    """The type to read a file as, if its first bytes show it."""
    found = (mime for start, mime in _SIGNATURES.items() if re.match(start, data, re.DOTALL))
    return sniff_image(data) or next(found, None)


class _Answer(Record):
    content: Content
    files: tuple[tuple[str, bytes], ...]


class Processors:
    """Reads files by their type."""

    def __init__(self, *, seconds: float = 60, memory: int = 512 << 20) -> None:
        self._seconds, self._memory = seconds, memory
        self._by_mime: dict[str, Processor] = {}
        self._by_suffix: dict[str, str] = {}
        text, table = partial(_in_thread, read_text), partial(_in_thread, read_csv)
        self.register("text/plain", text, *_TEXT.split())
        self.register("text/markdown", text, ".md", ".markdown", ".mdx")
        self.register("text/yaml", text, ".yaml", ".yml")
        self.register("text/xml", partial(_in_thread, read_page), ".xml")
        self.register("text/csv", table, ".csv")
        self.register("text/tab-separated-values", table, ".tsv")
        self.register("application/json", partial(self._decoded, "json", read_text), ".json")
        page = partial(self._decoded, "html", read_page)
        self.register("text/html", page, ".html", ".htm", ".xhtml")
        self.register("application/vnd.ms-excel", self._export, ".xls")
        self.register("image/jpeg", _read_image, ".jpg", ".jpeg")
        for kind in ("png", "gif", "webp"):
            self.register(f"image/{kind}", _read_image, f".{kind}")
        for reader, types in _ISOLATED.items():
            for mime, suffixes in types.items():
                self.register(mime, partial(self._isolated, reader), *suffixes.split())
        self._built_in = set(self._by_mime.values())

    def register(self, mime: str, processor: Processor, *suffixes: str) -> None:
        self._by_mime[mime.lower()] = processor
        self._by_suffix |= dict.fromkeys(map(str.lower, suffixes), mime.lower())

    def type_of(self, name: str, mime: str = "") -> str | None:
        """The registered type to read a file as. Its name decides when `mime` says little."""
        mime = mime.partition(";")[0].strip().lower()
        if mime in self._by_mime and mime != "text/plain":
            return mime
        fallback = "text/plain" if mime.startswith("text/") else None
        return self._by_suffix.get(PurePath(name).suffix.lower(), fallback)

    async def read(self, data: bytes, *, name: str = "", mime: str = "") -> Content:
        """Return what the file holds, or raise `DocumentError`."""
        try:
            read = self._reader(data, name, mime)
            async with _READERS, asyncio.timeout(self._seconds):
                return _checked(await read(), _most_chars(data))
        except TimeoutError:
            cause = f"it takes over {self._seconds:g} seconds. Split it"
        except DocumentError as error:
            cause = str(error)
        raise DocumentError(f"{name or 'The file'}{UNREADABLE}{cause}.")

    def _reader(self, data: bytes, name: str, mime: str) -> Callable[[], Awaitable[Content]]:
        processor = self._by_mime.get(self.type_of(name, mime) or "")
        # Names and declared types are often wrong, but an added format may look like one of ours.
        if (processor is None or processor in self._built_in) and (kind := sniff(data)):
            processor = self._by_mime[kind]
        if processor is None:
            raise DocumentError(UNSUPPORTED)
        if len(data) > MAX_BYTES:
            raise DocumentError(f"it is over {MAX_BYTES >> 20} MiB. Split it")
        if not data:
            raise DocumentError("it is empty")
        charset = mime.lower().partition("charset=")[2].partition(";")[0].strip("\"' ")
        return partial(processor, data, charset)

    async def _export(self, data: bytes, charset: str) -> Content:
        """What is called .xls and is no workbook: Excel also opens a web page or a CSV so named."""
        start = data[:1024].replace(b"\0", b"").lower()
        kind = (
            "xml" if b"<workbook" in start else "html" if re.search(rb"<\w+[ >]", start) else "csv"
        )
        return await self._by_mime[f"text/{kind}"](data, charset)

    async def _decoded(
        self, reader: str, decode: Callable[[bytes, str], Content], data: bytes, charset: str
    ) -> Content:
        decoded = await asyncio.to_thread(decode, data, charset)
        content = await self._isolated(reader, decoded.text.encode(errors="replace"))
        return decoded.model_copy(update={"sections": content.sections})

    async def _isolated(self, reader: str, data: bytes, charset: str = "") -> Content:
        answer = await self._ask_child(reader, data)
        content = answer.content
        if reader == "pictures" and len(content.pictures) == 1:
            return Content(image=content.pictures[0])
        caveats = []
        for name, member in answer.files:
            room = _most_chars(data) - content.chars
            try:
                content = content.including(name, _checked(await self._member(name, member), room))
            except DocumentError as error:
                caveats.append(f"{name} is only listed: {error}.")
        if rest := content.pictures[MOST_PICTURES:]:
            caveats.append(too_many_pictures([picture.name for picture in rest]))
        shown = content.pictures[:MOST_PICTURES]
        return content.model_copy(
            update={"pictures": shown, "caveats": (*content.caveats, *caveats)}
        )

    async def _member(self, name: str, data: bytes) -> Content:
        """A file of an archive. Archives within archives could go on without end."""
        mime = "" if PurePath(name).suffix else "text/plain"  # Such as README.
        if not (kind := sniff(data) or self.type_of(name, mime)):
            raise DocumentError("its type needs other tools")
        if kind not in _ISOLATED["archives"]:
            return await self._reader(data, name, mime)()
        if (answer := await self._ask_child("archives", data)).files:
            raise DocumentError("it is an archive itself")
        return answer.content

    async def _ask_child(self, reader: str, data: bytes) -> _Answer:
        limits = map(str, (math.ceil(self._seconds), self._memory, _most_chars(data)))
        path = filter(None, [str(Path(__file__).parents[2]), *sys.path])
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "agent.readers", reader, *limits),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            # No secrets. Threads, and their arenas, would use up the address space.
            env={
                "PYTHONPATH": os.pathsep.join(path),
                "OMP_NUM_THREADS": "1",
                "MALLOC_ARENA_MAX": "1",
            },
        )
        with suppress(OSError):  # So that it gives way to us.
            os.setpriority(os.PRIO_PROCESS, child.pid, os.nice(0) + 10)
        try:
            output, _ = await child.communicate(data)
        finally:
            if child.returncode is None:
                child.kill()
                await child.wait()
        if child.returncode:
            raise DocumentError("it is damaged, or needs more memory to read than is allowed")
        if output.startswith(b'"'):
            raise DocumentError(json.loads(output))
        return await asyncio.to_thread(_Answer.model_validate_json, output)


async def _in_thread(read: Callable[[bytes, str], Content], data: bytes, charset: str) -> Content:
    return await asyncio.to_thread(read, data, charset)


async def _read_image(data: bytes, charset: str) -> Content:
    try:
        return Content(image=await asyncio.to_thread(fit_image, data))
    except ImageError as error:
        reason = str(error).rstrip(".")
        raise DocumentError(reason[0].lower() + reason[1:]) from None


def _most_chars(data: bytes) -> int:
    return max(MAX_CHARS, len(data) * _CHARS_PER_BYTE)


def _checked(content: Content, chars: int) -> Content:
    sections = tuple(s for s in content.sections if s.text and not s.text.isspace())
    if not sections and not content.images:
        raise DocumentError(" ".join(["it is blank.", *content.caveats]).removesuffix("."))
    if content.chars > chars:
        raise DocumentError(too_long(chars))
    return content.model_copy(update={"sections": sections})

"""An archive: a list of its files, and the first few of them. An Office file is a zip too."""

import io
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from gzip import GzipFile
from importlib import import_module
from typing import IO, NamedTuple

from agent.readers.reading import LOCKED, Reading

MOST_FILES = 20
MOST_BYTES = 25 << 20

_MAIN_PARTS = {
    r"word/document\d*\.xml": "word",
    r"xl/workbook\d*\.xml": "workbook",
    r"ppt/presentation\.xml": "slides",
}
_LITTER = re.compile(r"(^|/)(__MACOSX/|\._|\.DS_Store$|Thumbs\.db$)")


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None]


def read(data: bytes, reading: Reading) -> None:
    if not data.startswith(b"PK"):
        _read_members(_of_tar(data), reading)
        return
    archive = zipfile.ZipFile(io.BytesIO(data))
    if "xl/workbook.bin" in archive.namelist():
        import_module("agent.readers.binary_workbook").read(data, reading)
    elif found := _document_in(archive):
        from agent.readers.package import Package

        reader, path = found
        import_module(f"agent.readers.{reader}").read(Package(archive, len(data), reading), path)
    else:
        _read_members(_of_zip(archive), reading)


def _document_in(archive: zipfile.ZipFile) -> tuple[str, str] | None:
    """Its reader and its main part."""
    names = archive.namelist()
    if "mimetype" in names and b"opendocument" in archive.open("mimetype").read(100):
        return "opendocument", "content.xml"
    parts = ((r, n) for part, r in _MAIN_PARTS.items() for n in names if re.fullmatch(part, n))
    return next(parts, None)


def _of_zip(archive: zipfile.ZipFile) -> Iterator[_Member]:
    for info in archive.infolist():
        name = info.filename
        if not info.flag_bits & 0x800:
            with suppress(UnicodeError):  # macOS writes UTF-8 and does not say so.
                name = name.encode("cp437").decode()
        if not info.is_dir():
            yield _Member(name, info.file_size, partial(archive.open, info))


def _of_tar(data: bytes) -> Iterator[_Member]:
    try:
        archive = tarfile.TarFile.open(fileobj=io.BytesIO(data))
    except tarfile.ReadError:  # One file, gzipped.
        inner = GzipFile(fileobj=io.BytesIO(data)).read(MOST_BYTES + 1)
        yield _Member("unpacked", len(inner), partial(io.BytesIO, inner))
        return
    for info in archive:
        if info.isfile():
            yield _Member(info.name, info.size, partial(archive.extractfile, info))


def _read_members(members: Iterator[_Member], reading: Reading) -> None:
    lines, files, room = [], MOST_FILES, MOST_BYTES
    for name, size, open_member in members:
        if _LITTER.search(name):
            continue
        lines.append(f"{name}\t{size} bytes")
        if not size:
            continue
        if not files or size > room:
            reading.unread(name)
            continue
        try:
            reading.file(name, (open_member() or io.BytesIO()).read(size))
        except Exception as error:
            reading.unread(
                f"{name} ({LOCKED if 'password' in str(error) else 'it does not unpack'})"
            )
        files, room = files - 1, room - size
    reading.text("\n".join(lines), "files in the archive")

"""An archive: a list of its files, and the first few of them. An Office file is a zip too."""

import io
import re
import struct
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from gzip import GzipFile
from importlib import import_module
from typing import IO, NamedTuple

from agent.readers.encodings import guess
from agent.readers.reading import LOCKED, Reading

MOST_FILES = 20
MOST_BYTES = 25 << 20

_MAIN_PARTS = {
    r"word/document\d*\.xml": "word",
    r"xl/workbook\d*\.xml": "workbook",
    r"ppt/presentation\.xml": "slides",
}
_IS_UTF8, _UNICODE_PATH = 0x800, 0x7075
_LATIN = ("cp1250", "cp1252", "cp1254", "cp1257", "cp1258", "iso8859-2", "iso8859-13")
_LITTER = re.compile(r"(^|/)(__MACOSX/|\._|\.DS_Store$|Thumbs\.db$)")


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None]


def read(data: bytes, reading: Reading) -> None:
    if not data.startswith(b"PK"):
        _read_members(_of_tar(data, reading), reading)
        return
    archive = zipfile.ZipFile(io.BytesIO(data))
    if "xl/workbook.bin" in archive.namelist():
        import_module("agent.readers.binary_workbook").read(data, reading)
    elif found := _document_in(archive):
        from agent.readers.package import Package

        reader, path = found
        import_module(f"agent.readers.{reader}").read(Package(archive, len(data), reading), path)
    else:
        _read_members(_of_zip(archive, reading), reading)


def _document_in(archive: zipfile.ZipFile) -> tuple[str, str] | None:
    """Its reader and its main part."""
    names = archive.namelist()
    if "mimetype" in names and b"opendocument" in archive.open("mimetype").read(100):
        return "opendocument", "content.xml"
    parts = ((r, n) for part, r in _MAIN_PARTS.items() for n in names if re.fullmatch(part, n))
    return next(parts, None)


def _of_zip(archive: zipfile.ZipFile, reading: Reading) -> Iterator[_Member]:
    files = [info for info in archive.infolist() if not info.is_dir()]
    written = [_name_of(info) for info in files]
    for info, name in zip(files, _decoded(written, reading, dos=True), strict=True):
        yield _Member(name, info.file_size, partial(archive.open, info))


def _name_of(info: zipfile.ZipInfo) -> bytes:
    """In UTF-8 if the archive has that. Python 3.11 does not look in the field that may hold it."""
    extra = info.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and size > 5:
            return extra[9 : 4 + size]
        extra = extra[4 + size :]
    return info.filename.encode("utf-8" if info.flag_bits & _IS_UTF8 else "cp437")


def _decoded(names: list[bytes], reading: Reading, *, dos: bool) -> list[str]:
    """What is not UTF-8 is in one code page. Windows writes a zip's Latin names as DOS did."""
    legacy = {name: None for name in names if name.decode(errors="ignore").encode() != name}
    if not legacy:
        return [name.decode() for name in names]
    codec, label, _ = guess(b" ".join(legacy))
    if dos and codec in _LATIN:
        codec, label = "cp850", "Western (DOS)"
    reading.caveat(
        f"The encoding of its files' names is not certain, and was taken to be {label}. "
        "Some letters in them may be wrong."
    )
    return [name.decode(codec if name in legacy else "utf-8", "replace") for name in names]


def _of_tar(data: bytes, reading: Reading) -> Iterator[_Member]:
    try:
        archive = tarfile.TarFile.open(fileobj=io.BytesIO(data), encoding="utf-8")
    except tarfile.ReadError:  # One file, gzipped.
        inner = GzipFile(fileobj=io.BytesIO(data)).read(MOST_BYTES + 1)
        yield _Member("unpacked", len(inner), partial(io.BytesIO, inner))
        return
    for info in archive:
        if info.isfile():
            [name] = _decoded([info.name.encode(errors="surrogateescape")], reading, dos=False)
            yield _Member(name, info.size, partial(archive.extractfile, info))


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

"""Bundles a backup's small members, since a zip's list of its members is all held in memory."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from gateway.ops import backup_format

LOOSE_MEMBERS = 1000
"""So many come before any bundle."""
BUNDLED_MEMBERS = 5000

_LARGEST_BUNDLED = 1 << 20
_BUNDLE_BYTES = backup_format.LARGEST_BUNDLE // 4


class MemberWriter:
    def __init__(self, zipped: ZipFile, advance: backup_format.Advance) -> None:
        self._zipped, self._advance = zipped, advance
        self._buffer = BytesIO()
        self._bundle: ZipFile | None = None

    def write(self, member: ZipInfo, pieces: Iterable[bytes], size: int = 0) -> None:
        """The pieces add up to about `size` at most."""
        if size > _LARGEST_BUNDLED or len(self._zipped.filelist) < LOOSE_MEMBERS:
            self.flush()
            member.compress_type = ZIP_DEFLATED
            self._write_loose(member, pieces)
            return
        self._bundle = bundle = self._bundle or ZipFile(self._buffer, "w")
        bundle.writestr(member, b"".join(pieces))
        if len(bundle.filelist) >= BUNDLED_MEMBERS or self._buffer.tell() > _BUNDLE_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._bundle:
            self._bundle.close()
            full, self._buffer, self._bundle = self._buffer, BytesIO(), None
            full.seek(0)
            name = f"{backup_format.BUNDLES}{len(self._zipped.filelist)}.zip"
            self._write_loose(name, iter(lambda: full.read(backup_format.PIECE_BYTES), b""))

    def _write_loose(self, member: ZipInfo | str, pieces: Iterable[bytes]) -> None:
        self._advance(0)
        with self._zipped.open(member, "w", force_zip64=True) as packed:
            for piece in pieces:
                self._advance(packed.write(piece))


def members_of(zipped: ZipFile) -> Iterator[tuple[ZipFile, ZipInfo]]:
    """In order, each with its zip. Raise `ValueError` for a bundle that we would not write."""
    for member in zipped.infolist():
        if not member.filename.startswith(backup_format.BUNDLES):
            yield zipped, member
            continue
        if member.file_size > backup_format.LARGEST_BUNDLE:
            raise ValueError(f"{member.filename!r} is too large")
        with ZipFile(BytesIO(zipped.read(member))) as bundle:
            if sum(each.file_size for each in bundle.infolist()) > member.file_size:
                raise ValueError(f"{member.filename!r} holds more than its size")
            yield from ((bundle, each) for each in bundle.infolist())

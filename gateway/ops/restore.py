"""Brings a backup back: all of it or none. The archive is not trusted."""

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import mkdtemp
from zipfile import BadZipFile, ZipFile

from pydantic import ValidationError

from agent.trees import remove_tree
from gateway.config.schema import GatewaySettings
from gateway.ops import backup_format
from gateway.ops.restore_files import Unpacker
from gateway.problem import OperatorError
from gateway.store import snapshots
from gateway.store.open import open_store
from gateway.store.relocate import moved
from gateway.store.store import Store

_LONGEST_LINE = 512 << 20
_LONGEST_SMALL_MEMBER = 4096


class Backup:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self.reading():
            self._zipped = ZipFile(path)
            self.manifest = backup_format.Manifest.model_validate_json(
                self.member(backup_format.MANIFEST)
            )
        if self.manifest.format > backup_format.FORMAT:
            raise OperatorError(
                f"{path} has format {self.manifest.format}, and this Pulsegate reads format "
                f"{backup_format.FORMAT}. Upgrade Pulsegate first."
            )
        members = self._zipped.infolist()
        self.size = sum(member.file_size for member in members)
        packed = sum(member.compress_size for member in members)
        self._least_bytes = packed if self.manifest.format == 1 else self.size
        """Format 1 does not say how much of a file is holes."""

    def close(self) -> None:
        self._zipped.close()

    async def restore(self, settings: GatewaySettings, advance: backup_format.Advance) -> None:
        folder = settings.data_dir
        async with open_store(settings, alone=True) as store, store.promising():
            await _require_empty(store, folder)
            # Not in a thread, which Ctrl-C could not stop.
            self._restore(store.url, folder, advance)

    def _restore(self, url: str, folder: Path, advance: backup_format.Advance) -> None:
        with self.unpacked(folder, advance) as scratch, ExitStack() as undo:

            def keys_then_files() -> Iterator[snapshots.SavedKey]:
                for saved in self.keys(advance):
                    saved.words = moved(saved.name, saved.words, self.manifest.data_dir, folder)
                    yield saved
                # All is checked by now, and Redis has yet to commit.
                for top in list(scratch.iterdir()):
                    undo.callback(top.rename(folder / top.name).rename, top)
                os.sync()

            snapshots.load(url, keys_then_files())
            undo.pop_all()

    @contextmanager
    def unpacked(self, folder: Path, advance: backup_format.Advance) -> Iterator[Path]:
        """Its files, in a passing folder within that one."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._least_bytes > (free := shutil.disk_usage(folder).free):
            needs = self._least_bytes >> 20
            raise OperatorError(f"The backup needs {needs} MB, and {folder} has {free >> 20}.")
        with ExitStack() as stack:
            scratch, twins = (
                Path(mkdtemp(prefix=backup_format.SCRATCH, dir=folder)) for _ in range(2)
            )
            for each in (scratch, twins):
                stack.callback(remove_tree, each)
            with self.reading():
                Unpacker(self._zipped, twins, advance).unpack(scratch)
            yield scratch

    def keys(self, advance: backup_format.Advance) -> Iterator[snapshots.SavedKey]:
        with self.reading(), self._zipped.open(backup_format.KEYS) as lines:
            while line := lines.readline(_LONGEST_LINE):
                advance(len(line))
                yield snapshots.SavedKey.model_validate_json(line)

    def member(self, name: str, longest: int = _LONGEST_SMALL_MEMBER) -> bytes:
        with self._zipped.open(name) as member:
            return member.read(longest)

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (
            *(BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError),
            *(FileExistsError, NotADirectoryError),
        ) as error:
            # A ValidationError's text would quote what people wrote.
            cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise OperatorError(
                f"{self.path} is damaged, or is no Pulsegate backup ({cause}). Nothing was changed."
            ) from None


async def _require_empty(store: Store, folder: Path) -> None:
    if not store.is_ours and await store.reports.workers():
        raise OperatorError(
            "Pulsegate is running on this Redis. Stop every serve and worker first."
        )
    if any(backup_format.is_data(path.name) for path in folder.glob("*")):  # noqa: ASYNC240
        raise OperatorError(
            f"{folder} is not empty. Move it aside, or set another gateway.data_dir."
        )
    if await snapshots.holds_data(store):
        fix = f"Move {folder} aside" if store.is_ours else "Point gateway.redis_url at an empty one"
        raise OperatorError(f"Redis holds Pulsegate's data already. {fix}.")

"""Writes a backup, beside a running daemon or with none."""

import os
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from agent.quota import Volume
from gateway.config.console import KEY_FILE
from gateway.config.schema import GatewaySettings
from gateway.ops import backup_format
from gateway.ops.backup_files import Packer
from gateway.ops.backup_members import MemberWriter
from gateway.problem import OperatorError
from gateway.store.open import open_store
from gateway.store.snapshots import snapshot
from gateway.store.tenant_data import part_of
from gateway.store.volume import require_own_folder


@dataclass
class Taken:
    path: Path
    keys: int = 0
    files: int = 0
    left_out: list[str] = field(default_factory=list)
    """Each with the reason."""


@dataclass
class Part:
    """One tenant's, to write in place of everything."""

    key: str
    folder: str
    label: str
    left_out: list[str]


async def back_up(
    settings: GatewaySettings,
    target: Path,
    advance: backup_format.Advance,
    part: Part | None = None,
) -> Taken:
    """Redis is read first, so that each file which it names is there by the time we look."""
    place = _checked_place(settings, target)
    taken, advance = Taken(target), _short_of_the_reserve(settings.data_dir, place, advance)
    with TemporaryDirectory(prefix=backup_format.SCRATCH, dir=place) as folder:
        scratch = Path(folder)
        (unfinished := scratch / "backup.zip").touch(0o600)
        with unfinished.open("wb") as file:
            with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as zipped:
                manifest = backup_format.Manifest(
                    format=backup_format.FORMAT,
                    taken=datetime.now(UTC),
                    data_dir=settings.data_dir,
                    tenant=part.key if part else "",
                )
                zipped.writestr(backup_format.MANIFEST, manifest.model_dump_json())
                if part:
                    zipped.writestr(backup_format.LABEL, part.label)
                taken.keys = await _add_keys(zipped, settings, scratch, advance, part)
                packer = Packer(MemberWriter(zipped, advance), settings.data_dir, scratch)
                packer.pack(("tenants", part.folder) if part else ())
                taken.files, taken.left_out = packer.files, packer.left_out
                taken.left_out += part.left_out if part else _the_key(settings)
            file.flush()
            os.fsync(file.fileno())
        unfinished.rename(target)
    return taken


def _the_key(settings: GatewaySettings) -> list[str]:
    file = settings.data_dir / KEY_FILE
    why = "it unlocks connected accounts. Keep a copy elsewhere, or people must connect again"
    return [f"{file}: {why}"] if file.exists() and not settings.encryption_key else []


def _checked_place(settings: GatewaySettings, target: Path) -> Path:
    if os.path.lexists(target):
        raise OperatorError(f"{target} exists already. Give another name.")
    if not (settings.redis_url or settings.data_dir.is_dir()):
        raise OperatorError(
            f"There is nothing to back up: {settings.data_dir} does not exist. "
            "Run this as the daemon's user, with its config."
        )
    if target.resolve().is_relative_to(settings.data_dir.resolve()):
        raise OperatorError(f"{target} is inside the data folder. Put the backup elsewhere.")
    return target.absolute().parent


def _short_of_the_reserve(
    data_dir: Path, place: Path, advance: backup_format.Advance
) -> backup_format.Advance:
    def checked(done: int) -> None:
        if Volume.of(place).spare < backup_format.PIECE_BYTES:
            raise OperatorError(
                f"The backup does not fit in {place}, where the last of the space is reserved for "
                "the store. Put it on another volume."
            )
        advance(done)

    is_shared = data_dir.exists() and data_dir.stat().st_dev == place.stat().st_dev
    return checked if is_shared else advance


async def _add_keys(
    zipped: ZipFile,
    settings: GatewaySettings,
    scratch: Path,
    advance: backup_format.Advance,
    part: Part | None,
) -> int:
    count = 0
    async with open_store(settings) as store, aclosing(snapshot(store, scratch)) as pages:
        if settings.redis_url:
            await require_own_folder(store)
        with zipped.open(backup_format.KEYS, "w", force_zip64=True) as member:
            async for whole in pages:
                page = [own for k in whole if (own := part_of(k, part.key))] if part else whole
                count += sum(not each.goes_on for each in page)
                lines = (f"{each.model_dump_json(exclude_defaults=True)}\n" for each in page)
                advance(member.write("".join(lines).encode()))
    return count

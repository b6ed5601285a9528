"""Moves tenants' folders in two steps, so that two can swap. Each step is safe to do again."""

from collections.abc import Sequence
from pathlib import Path

from agent.sessions.storage import sync_folder
from gateway.store.roster import KnownTenant


def park(root: Path, moving: Sequence[KnownTenant]) -> None:
    for tenant in moving:
        if not tenant.is_parked and tenant.moving_from != tenant.folder:
            join(root / tenant.moving_from, _parking(root, tenant))


def unpark(root: Path, moving: Sequence[KnownTenant]) -> None:
    for tenant in moving:
        join(_parking(root, tenant), root / tenant.folder)


def _parking(root: Path, tenant: KnownTenant) -> Path:
    return root / f"{tenant.key}.moving"


def join(source: Path, target: Path) -> None:
    """The operator may have made the new folder already. Of two files, neither is lost."""
    if not (source.exists() or source.is_symlink()):
        return
    if not (target.exists() or target.is_symlink()):
        source.rename(target)
        sync_folder(target.parent)
    elif source.is_dir() and target.is_dir() and not source.is_symlink():
        for inner in list(source.iterdir()):
            join(inner, target / inner.name)
        source.rmdir()
    else:
        join(source, target.with_name(f"{target.name}.former"))

"""Keeps history from being written to a tenant's folder that any process is renaming."""

import asyncio
import fcntl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from agent.sessions.storage import sync_folder
from gateway.store.archive import HISTORY, session_dir
from gateway.store.roster import Roster

if TYPE_CHECKING:
    from gateway.store.store import Store

_RETRY_SECONDS = 0.02


@asynccontextmanager
async def writing_history(store: "Store", tenant: str, session: str) -> AsyncIterator[Path]:
    """Make the session's folder, and hold it against a rename and against every other writer."""
    async with _locked(store.data_dir / "folders.lock", fcntl.LOCK_SH):
        # This process may not have heard of the latest rename yet.
        tenant_dir = store.data_dir / "tenants" / await Roster(store).folder(tenant)
        folder = session_dir(tenant_dir, session) / HISTORY
        async with _locked(folder / ".lock", fcntl.LOCK_EX):
            yield folder


@asynccontextmanager
async def renaming_folders(store: "Store") -> AsyncIterator[None]:
    async with _locked(store.data_dir / "folders.lock", fcntl.LOCK_EX):
        yield


@asynccontextmanager
async def _locked(path: Path, mode: int) -> AsyncIterator[None]:
    with await asyncio.to_thread(_open, path) as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, mode | fcntl.LOCK_NB)
                break
            await asyncio.sleep(_RETRY_SECONDS)
        yield


def _open(path: Path) -> BinaryIO:
    _create(path.parent)
    return path.open("a+b")


def _create(folder: Path) -> None:
    if not folder.exists():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for parent in folder.parents[:5]:
            sync_folder(parent)

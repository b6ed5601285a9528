"""Keeps what leaves Redis from being written to a folder that is being renamed, or is away."""

import asyncio
import fcntl
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from agent.sessions.ledger import LedgerError
from agent.sessions.storage import sync_folder
from gateway.problem import OperatorError
from gateway.store.archive import HISTORY, session_dir
from gateway.store.roster import Roster
from gateway.store.volume import require_own_folder

if TYPE_CHECKING:
    from gateway.store.store import Store

_RETRY_SECONDS = 0.02


def writing_history(store: "Store", tenant: str, session: str) -> AbstractAsyncContextManager[Path]:
    return writing_in(store, tenant, lambda own: session_dir(own, session) / HISTORY)


@asynccontextmanager
async def writing_in(
    store: "Store", tenant: str, place: Callable[[Path], Path]
) -> AsyncIterator[Path]:
    """Make a folder in the tenant's, and hold it against a rename and every other writer."""
    try:
        # What is written where a volume should be mounted is out of reach once it is back.
        await require_own_folder(store)
    except OperatorError as problem:
        raise LedgerError(str(problem)) from None
    async with _locked(store.data_dir / "folders.lock", fcntl.LOCK_SH):
        folder = place(await tenant_folder(store, tenant))
        async with _locked(folder / ".lock", fcntl.LOCK_EX):
            yield folder


async def tenant_folder(store: "Store", tenant: str) -> Path:
    """By Redis, since this process may not have heard of the latest rename yet."""
    return store.data_dir / "tenants" / await Roster(store).folder(tenant)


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

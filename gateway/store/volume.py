"""The processes on one Redis must all see one data folder.

    volume    the id that the folder has in its file `volume-id`

A copy of the folder has its id too, so a newcomer also has the others look for a new file.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agent.messages import new_id
from agent.sessions.storage import locked, replace_file
from gateway.problem import OperatorError
from gateway.store import questions

if TYPE_CHECKING:
    from gateway.store.store import Store

VOLUME = "pg:volume"
ID_FILE = "volume-id"

_TOPIC = "volume"
_FIX = "Put gateway.data_dir on a volume that all hosts share, or give this one a Redis of its own."


async def require_own_folder(store: "Store") -> None:
    """Raise `OperatorError` if this Redis has been used with another data folder."""
    path, wanted = store.data_dir / ID_FILE, await store.client.get(VOLUME)
    if wanted and wanted != await asyncio.to_thread(_id_in, path):
        raise OperatorError(
            f"{store.data_dir} is not the data folder that goes with this Redis, so files and "
            f"older history would be missing here. {_FIX} If that folder is lost for good, "
            f"write {wanted} into {path} to go on with this one."
        )


@asynccontextmanager
async def sharing_folder(store: "Store") -> AsyncIterator[None]:
    """Join the processes that work on this Redis, and answer those that come later."""
    await require_own_folder(store)
    try:
        (store.data_dir / "cache").mkdir(mode=0o700, parents=True, exist_ok=True)
        if not await store.client.exists(VOLUME):
            await store.client.set(VOLUME, _own_id(store.data_dir), nx=True)
            await require_own_folder(store)
    except OSError as error:
        raise OperatorError(f"Cannot use {error.filename}: {error.strerror}.") from None
    async with questions.answering(store, _TOPIC, partial(_look, store.data_dir)):
        if blind := next(filter(None, await _show_a_file(store)), None):
            raise OperatorError(
                f"Pulsegate runs on {blind} with this Redis, and does not see what is written to "
                f"{store.data_dir} here. {_FIX}"
            )
        yield


async def _show_a_file(store: "Store") -> list[str]:
    probe = store.data_dir / "cache" / f"probe-{new_id()}"
    try:
        probe.touch()
    except OSError:
        return []  # A full disk must not keep a process from starting.
    try:
        return await questions.ask(store, _TOPIC, probe.name)
    finally:
        probe.unlink()


async def _look(folder: Path, name: str) -> str:
    """This host's name, if it does not see the file."""
    return "" if await asyncio.to_thread((folder / "cache" / name).exists) else socket.gethostname()


def _id_in(path: Path) -> str:
    return path.read_text(errors="replace").strip() if path.exists() else ""


def _own_id(folder: Path) -> str:
    with locked(folder / "cache"):
        if not _id_in(folder / ID_FILE):
            replace_file(folder / ID_FILE, [new_id().encode()])
    return _id_in(folder / ID_FILE)

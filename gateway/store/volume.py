"""The processes on one Redis must all see one data folder.

    volume    the id that the folder has in its file `volume-id`

A copy of the folder has its id too, so a newcomer also has the others look for a new file.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from agent.messages import new_id
from agent.sessions.storage import locked, replace_file
from gateway.background import Background
from gateway.problem import Problem
from gateway.store.store import Store

VOLUME = "pg:volume"
ID_FILE = "volume-id"

_ANSWER_SECONDS = 5
_FIX = "Put gateway.data_dir on a volume that all hosts share, or give this one a Redis of its own."


async def require_own_folder(store: Store) -> None:
    """Raise `Problem` if this Redis has been used with another data folder."""
    path, wanted = store.data_dir / ID_FILE, await store.client.get(VOLUME)
    if wanted and wanted != _id_in(path):
        raise Problem(
            f"{store.data_dir} is not the data folder that goes with this Redis, so files and "
            f"older history would be missing here. {_FIX} If that folder is lost for good, "
            f"write {wanted} into {path} to go on with this one."
        )


@asynccontextmanager
async def sharing_folder(store: Store) -> AsyncIterator[None]:
    """Join the processes that work on this Redis, and answer those that come later."""
    await require_own_folder(store)
    try:
        (store.data_dir / "cache").mkdir(mode=0o700, parents=True, exist_ok=True)
        if not await store.client.exists(VOLUME):
            await store.client.set(VOLUME, _own_id(store.data_dir), nx=True)
            await require_own_folder(store)
    except OSError as error:
        raise Problem(f"Cannot use {error.filename}: {error.strerror}.") from None
    peers = _Peers(store)
    async with store.signals.receiving(peers.channel, peers.receive):
        try:
            await peers.ask()
            yield
        finally:
            await peers.answering.close()


class _Peers:
    def __init__(self, store: Store) -> None:
        self._store, self._me = store, new_id()
        # Signals reach every database of a server.
        database = store.client.connection_pool.connection_kwargs.get("db") or 0
        self.channel = f"volume/{database}"
        self.answering = Background()
        self._listening = asyncio.Event()
        self._answers: asyncio.Queue[str] = asyncio.Queue()
        """Each is empty, or names a host that does not see the file."""

    def receive(self, topic: str, text: str) -> None:
        self._listening.set()
        asker, _, host = text.partition(" ")
        if topic == "look":
            self.answering.spawn(self._answer(asker))
        elif asker == self._me:
            self._answers.put_nowait(host)

    async def ask(self) -> None:
        """Neither a frozen process nor a full disk keeps this one from starting."""
        probe = self._probe(self._me)
        try:
            with suppress(OSError):
                probe.touch()
                async with asyncio.timeout(_ANSWER_SECONDS):
                    await self._listening.wait()
                    for _ in range(await self._store.signals.send("look", self._me, self.channel)):
                        if host := await self._answers.get():
                            raise Problem(
                                f"Pulsegate runs on {host} with this Redis, and does not see what "
                                f"is written to {self._store.data_dir} here. {_FIX}"
                            )
        finally:
            probe.unlink(missing_ok=True)

    async def _answer(self, asker: str) -> None:
        is_seen = await asyncio.to_thread(self._probe(asker).exists)
        host = "" if is_seen else socket.gethostname()
        await self._store.signals.send("answer", f"{asker} {host}", self.channel)

    def _probe(self, asker: str) -> Path:
        return self._store.data_dir / "cache" / f"probe-{asker}"


def _id_in(path: Path) -> str:
    return path.read_text(errors="replace").strip() if path.exists() else ""


def _own_id(folder: Path) -> str:
    with locked(folder / "cache"):
        if not _id_in(folder / ID_FILE):
            replace_file(folder / ID_FILE, [new_id().encode()])
    return _id_in(folder / ID_FILE)

"""Where the bytes of assets are kept: the seam, and the backend on files."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from agent.quota import current_quota
from agent.sessions.storage import locked, replace_file, segment, session_folder


class AssetStore(Protocol):
    """Named blobs. One session's names mean nothing in another."""

    async def write(self, tenant: str, session: str, blobs: Mapping[str, bytes]) -> None:
        """Store each blob whole and for good, in order, in place of any of the same name."""

    async def read(self, tenant: str, session: str, name: str) -> bytes | None: ...

    async def names(self, tenant: str, session: str) -> Sequence[str]: ...

    async def delete(self, tenant: str, session: str, names: Collection[str]) -> None:
        """Delete those of the blobs that exist."""


class FileAssetStore:
    """Keeps blobs in `<root>/<tenant>/<session>/assets/`."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root)

    async def write(self, tenant: str, session: str, blobs: Mapping[str, bytes]) -> None:
        folder = self.folder(tenant, session)

        def write() -> None:
            current_quota().require_share(folder, sum(map(len, blobs.values())))
            folder.mkdir(0o700, parents=True, exist_ok=True)
            with locked(folder):
                for name, data in blobs.items():
                    replace_file(folder / segment(name), [data])

        await asyncio.to_thread(write)

    async def read(self, tenant: str, session: str, name: str) -> bytes | None:
        try:
            return await asyncio.to_thread(
                (self.folder(tenant, session) / segment(name)).read_bytes
            )
        except FileNotFoundError:
            return None

    async def names(self, tenant: str, session: str) -> Sequence[str]:
        found = self.folder(tenant, session).glob("[!.]*")
        return await asyncio.to_thread(lambda: [path.name for path in found])

    async def delete(self, tenant: str, session: str, names: Collection[str]) -> None:
        def delete() -> None:
            for name in names:
                (self.folder(tenant, session) / segment(name)).unlink(missing_ok=True)

        await asyncio.to_thread(delete)

    def folder(self, tenant: str, session: str) -> Path:
        return session_folder(self.root, tenant, session) / "assets"

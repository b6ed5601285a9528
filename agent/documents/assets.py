"""A session's files, kept outside its ledger. Each is read once, when it is first needed."""

import asyncio
import re
from collections.abc import Iterable
from hashlib import sha256
from typing import Literal

from pydantic_core import from_json

from agent.documents.content import Content, DocumentError, Section
from agent.documents.processors import Processors
from agent.documents.store import AssetStore
from agent.messages import Media, Record

VERSION = 1
READER = 1
"""Raised when the readers get better, so that what an earlier one made of a file is made again."""
PREVIEW_CHARS = 8_000
_ID = "[0-9a-f]{24}"
_GONE = "This conversation has no such file, or no longer has it."


class Asset(Record):
    version: int = VERSION
    id: str
    mime: str
    name: str
    size: int
    sha256: str
    status: Literal["pending", "completed", "failed"] = "pending"
    problem: str = ""
    reader: int = 0
    chars: int = 0
    images: int = 0
    """With `chars`, how much was read."""


class Assets:
    """Each asset is its bytes, its entry (`<id>.json`) and what was read (`<id>.content`).

    Of a long text the start is also kept apart (`<id>.preview`), as every request needs it.
    """

    def __init__(self, store: AssetStore, processors: Processors | None = None) -> None:
        self.store = store
        self.processors = processors or Processors()

    async def keep(self, tenant: str, session: str, media: Media) -> Media:
        """Store the bytes, and return what stands for them in a message."""
        if (data := media.data) is None:
            return media
        digest = await asyncio.to_thread(lambda: sha256(data).hexdigest())
        name = media.name.encode(errors="replace").decode()
        id_ = sha256(f"{digest} {media.mime} {name}".encode()).hexdigest()[:24]
        asset = Asset(id=id_, mime=media.mime, name=name, size=len(data), sha256=digest)
        known = await self.find(tenant, session, id_)
        if known is None or known.status == "failed":
            await self.store.write(tenant, session, {id_: data} | _entry(asset))
        return Media(mime=media.mime, name=name, asset=id_)

    async def find(self, tenant: str, session: str, id_: str) -> Asset | None:
        if not re.fullmatch(_ID, id_):
            return None
        if (stored := await self.store.read(tenant, session, f"{id_}.json")) is None:
            return None
        fields = from_json(stored)
        if fields["version"] > VERSION:
            raise DocumentError("The file was stored by a newer Pulsegate. Upgrade to read it.")
        return Asset.model_validate(fields)

    async def index(self, tenant: str, session: str) -> list[Asset]:
        names = sorted(await self.store.names(tenant, session))
        return [asset for name in names if (asset := await self.find(tenant, session, name))]

    async def read(self, tenant: str, session: str, id_: str) -> Asset:
        """Its entry, once the file has been read. Raises `DocumentError` if it cannot be."""
        if (asset := await self.find(tenant, session, id_)) is None:
            raise DocumentError(_GONE)
        if asset.reader < READER:
            asset = await self._read(tenant, session, asset)
        if asset.status == "failed":
            raise DocumentError(asset.problem)
        return asset

    async def content(self, tenant: str, session: str, id_: str) -> Content:
        """What the file holds, or `DocumentError`."""
        await self.read(tenant, session, id_)
        return await self._content(tenant, session, f"{id_}.content")

    async def preview(self, tenant: str, session: str, asset: Asset) -> Content:
        """The content of an asset that has been read, with no more text than `PREVIEW_CHARS`."""
        suffix = ".preview" if asset.chars > PREVIEW_CHARS else ".content"
        return await self._content(tenant, session, asset.id + suffix)

    async def delete(self, tenant: str, session: str, ids: Iterable[str] | None = None) -> None:
        """Delete these assets, or all that the session has."""
        if ids is None:
            names = await self.store.names(tenant, session)
        else:
            ours = [id_ for id_ in ids if re.fullmatch(_ID, id_)]
            names = [
                id_ + suffix for id_ in ours for suffix in (".json", ".content", ".preview", "")
            ]
        await self.store.delete(tenant, session, names)

    async def _read(self, tenant: str, session: str, asset: Asset) -> Asset:
        data = await self._blob(tenant, session, asset.id)
        try:
            content = await self.processors.read(data, name=asset.name, mime=asset.mime)
        except DocumentError as error:
            failed = {"reader": READER, "status": "failed", "problem": str(error)}
            asset, blobs = asset.model_copy(update=failed), dict[str, bytes]()
        else:
            asset, blobs = await asyncio.to_thread(_completed, asset, content)
        # Reading is slow, and the asset may have been erased meanwhile.
        if await self.find(tenant, session, asset.id):
            await self.store.write(tenant, session, blobs | _entry(asset))
        return asset

    async def _content(self, tenant: str, session: str, name: str) -> Content:
        stored = await self._blob(tenant, session, name)
        return await asyncio.to_thread(Content.model_validate_json, stored)

    async def _blob(self, tenant: str, session: str, name: str) -> bytes:
        if (data := await self.store.read(tenant, session, name)) is None:
            raise DocumentError(_GONE)
        return data


def _completed(asset: Asset, content: Content) -> tuple[Asset, dict[str, bytes]]:
    text, blobs = content.text, {f"{asset.id}.content": content.model_dump_json().encode()}
    if len(text) > PREVIEW_CHARS:
        start = content.model_copy(update={"sections": (Section(text=text[:PREVIEW_CHARS]),)})
        blobs[f"{asset.id}.preview"] = start.model_dump_json().encode()
    found = {"chars": len(text), "images": len(content.images)}
    return asset.model_copy(
        update={"reader": READER, "status": "completed", "problem": "", **found}
    ), blobs


def _entry(asset: Asset) -> dict[str, bytes]:
    return {f"{asset.id}.json": asset.model_dump_json().encode()}

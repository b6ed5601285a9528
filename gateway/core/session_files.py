"""Where a session's attachments and sent files are kept, and what reads them."""

import asyncio
import time
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from aiohttp import web

from agent.documents import Assets, FileAssetStore, Processors
from agent.messages import Media
from agent.quota import current_quota
from agent.sessions.erasure import standing
from channels.messages import File
from gateway.config.schema import Config
from gateway.store.archive import session_dir
from gateway.store.change import Change

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway
    from gateway.core.turns.turn import Turn

KEPT_SECONDS = 15 * 24 * 3600
"""A letter may be held for a week, and a link to its file lasts another."""


class SessionFiles:
    @cached_property
    def processors(self) -> Processors:
        return Processors()

    def assets(self, config: Config, tenant_name: str) -> Assets:
        return Assets(_SessionAssets(config.tenant_dir(tenant_name)), self.processors)

    async def drop_strays(self, turn: "Turn") -> None:
        """Delete the session's files that no message refers to."""
        assets, owner = self.assets(turn.config, turn.tenant.name), (turn.tenant.name, turn.session)
        if kept := {name.partition(".")[0] for name in await assets.store.names(*owner)}:
            messages = [*await standing(turn.history), *turn.ending.messages]
            named = {media.asset for message in messages for media in message.media}
            await assets.delete(*owner, kept - named)


class _SessionAssets(FileAssetStore):
    def folder(self, tenant: str, session: str) -> Path:
        return session_dir(self.root, session) / "assets"


def sent_files(config: Config, tenant: str, session: str) -> Path:
    return session_dir(config.tenant_dir(tenant), session) / "sent"


def asset_file(config: Config, tenant: str, session: str, media: Media) -> File:
    """An attachment, as a file that can be passed on."""
    folder = _SessionAssets(config.tenant_dir(tenant)).folder(tenant, session)
    return File(path=folder / (media.asset or ""), name=media.name or "file", mime=media.mime)


def present_path(config: Config, tenant: str, sent: File) -> Path:
    """A rename or a restore may have moved the tenant's folder since the file was sent."""
    return config.tenant_dir(tenant).joinpath(*sent.path.parts[-4:])


def expire_later(change: Change, tenant: str, session: str, copy: Path) -> Change:
    name = f"{tenant}/{session}/{copy.name}"
    return change.set_timer("sent-file", name, time.time() + KEPT_SECONDS)


def write_copy(copy: Path, data: bytes) -> None:
    """Raise `OSError` if its conversation's share of the disk has no room. It blocks."""
    current_quota().require_share(copy.parent, len(data))
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(data)


async def keep_file(gateway: "Gateway", tenant: str, session: str, name: str, data: bytes) -> Path:
    """Keep what someone has sent, as `write_copy` does.

    If `name` is "<message's id>-<number>", an erasure of that message finds it.
    """
    copy = sent_files(gateway.config, tenant, session) / name
    await gateway.store.commit(expire_later(Change(), tenant, session, copy))
    await asyncio.to_thread(write_copy, copy, data)
    return copy


def remove_kept(folder: Path, messages: Collection[str]) -> None:
    """What `keep_file` has of the messages with these ids. It blocks."""
    for path in folder.glob("*-*"):
        if path.name.partition("-")[0] in messages:
            path.unlink(missing_ok=True)


async def download(
    config: Config, tenant: str, among: Iterable[File], wanted: str
) -> web.FileResponse | None:
    """None unless it is one of those, and is still kept. A browser saves it, and never shows it."""
    file = next((each for each in among if each.path.name == wanted), None)
    if file is None or not await asyncio.to_thread(
        (path := present_path(config, tenant, file)).exists
    ):
        return None
    headers = {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
    }
    return web.FileResponse(path, headers=headers)

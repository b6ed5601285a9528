"""Where a session's attachments and sent files are kept, and what reads them."""

import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from agent.documents import Assets, FileAssetStore, Processors
from agent.sessions.erasure import standing
from channels.messages import File
from gateway.config.schema import Config
from gateway.store.archive import session_dir
from gateway.store.change import Change

if TYPE_CHECKING:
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


def present_path(config: Config, tenant: str, sent: File) -> Path:
    """A rename or a restore may have moved the tenant's folder since the file was sent."""
    return config.tenant_dir(tenant).joinpath(*sent.path.parts[-4:])


def expire_later(change: Change, tenant: str, session: str, copy: Path) -> Change:
    name = f"{tenant}/{session}/{copy.name}"
    return change.set_timer("sent-file", name, time.time() + KEPT_SECONDS)

"""Where a session's files are kept, and what reads them."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from agent.documents import Assets, FileAssetStore, Processors
from agent.sessions.erasure import standing
from gateway.config.schema import Config
from gateway.core.feature import Feature
from gateway.store.archive import session_dir

if TYPE_CHECKING:
    from gateway.core.turns.turn import Turn

__all__ = ["SessionAssets", "session_dir"]


class SessionAssets(Feature):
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

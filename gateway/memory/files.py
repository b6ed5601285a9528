"""Where a session's files are kept, and what reads them."""

from functools import cached_property
from pathlib import Path

from agent.documents import Assets, FileAssetStore, Processors
from gateway.config.schema import Config
from gateway.feature import Feature
from gateway.store.archive import session_dir

__all__ = ["Files", "session_dir"]


class Files(Feature):
    @cached_property
    def processors(self) -> Processors:
        return Processors()

    def assets(self, config: Config, tenant_name: str) -> Assets:
        return Assets(_SessionAssets(config.tenant_dir(tenant_name)), self.processors)


class _SessionAssets(FileAssetStore):
    def folder(self, tenant: str, session: str) -> Path:
        return session_dir(self.root, session) / "assets"

"""Says whose share each piece of work comes out of. `agent.shares` has the rule."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agent.quota import Quota
from agent.shares import Party, charged_to
from gateway.config.schema import Config
from gateway.feature import Feature

if TYPE_CHECKING:
    from gateway.core import Gateway

_AREAS = ("workspaces", "sessions", "documents")
"""In a tenant's folder, where people's files are. The rest is the operator's, or the store's."""


class Shares(Feature):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._quotas: dict[str, Quota] = {}

    async def configure(self, config: Config) -> None:
        self._quotas.clear()

    @contextmanager
    def of(self, tenant: str, person: str = "") -> Iterator[None]:
        """Charge the block to them. If there is no such tenant, the work is the process's own."""
        config = self.gateway.config
        if tenant not in config.tenants:
            yield
            return
        if tenant not in self._quotas:
            areas = [config.tenant_dir(tenant) / area for area in _AREAS]
            self._quotas[tenant] = Quota(config.tenants[tenant].workspace_mb << 20, areas)
        with charged_to(Party(tenant, person)), self._quotas[tenant].applied():
            yield

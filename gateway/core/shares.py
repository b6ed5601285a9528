"""Says whose share each piece of work comes out of. `agent.shares` has the rule."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agent.quota import Quota, Volume, current_quota
from agent.shares import Party, charged_to
from gateway.config.schema import Config
from gateway.core.feature import Feature
from gateway.ids import reference
from gateway.records import Entry
from gateway.store.archive import session_dir
from gateway.store.change import Change

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

_AREAS = ("workspaces", "sessions", "documents")
"""In a tenant's folder, where people's files are. The rest is the operator's, or the store's."""
_COPIES = 10
"""About how often Redis's log and the index hold a message's text, until the log is rewritten."""
_EXCHANGE_BYTES = 4096
"""About what a message leaves in the store besides its text, its answer included."""
_LEAST_SPARE = 3 << 20
"""With only the store's reserve left, there is still a day's room for short messages."""
_DAY = 24 * 3600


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

    async def require_room(self, change: Change, refusal: str, entry: Entry, size: int) -> None:
        """Refuse the change unless the sender's share of the disk has room for so long a message.

        What is still in Redis is in nobody's folder, so a day's messages are also added up.
        """
        tenant, person = entry.tenant, entry.actor.person
        folder = session_dir(self.gateway.config.tenant_dir(tenant), entry.conversation)

        def spare_bytes() -> int:
            current_quota().require_share(folder, size)
            return int(Volume.of(folder).spare)

        try:
            with self.of(tenant, person):
                spare = await asyncio.to_thread(spare_bytes)
        except OSError:
            change.refuse(refusal)
            return
        self._count(change, refusal, "long", entry, size, spare)

    def count_short(self, change: Change, refusal: str, entry: Entry, size: int) -> None:
        """As `require_room`, with no look at the disk."""
        spare = min(max(self.gateway.store_watch.spare_bytes, _LEAST_SPARE), sys.maxsize)
        self._count(change, refusal, "short", entry, size, int(spare))

    def _count(
        self, change: Change, refusal: str, kind: str, entry: Entry, size: int, spare: int
    ) -> None:
        unnamed = reference(entry.tenant, entry.actor.person)  # The count outlives an erasure.
        weight = _EXCHANGE_BYTES + size * _COPIES
        for who, most in ((entry.tenant, spare // 2), (unnamed, spare // 3)):
            self.store.flags.count(change, refusal, f"{kind}/{who}", most, _DAY, weight)

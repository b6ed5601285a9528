"""Moves the history and transcript of a chat that has gone quiet from Redis to its files."""

import time
from collections.abc import Mapping

from gateway.core.feature import Feature, TimerHandler
from gateway.ids import tenant_and_session
from gateway.store import background_jobs
from gateway.store.change import Change, Lease
from gateway.store.keys import IDLE
from gateway.store.ledger import RedisLedger, unlist_name
from gateway.store.lines import Line
from gateway.store.personal_data import unlist


class IdleChats(Feature):
    def timers(self) -> Mapping[str, TimerHandler]:
        # Few at once, since each waits for the disk in a thread that turns need too.
        return Line(self.store, IDLE, self._put_away, tenants=2, each=4).timers()

    async def _put_away(self, name: str, lease: Lease) -> Change:
        config, (tenant, session) = self.gateway.config, tenant_and_session(name)
        wait = config.gateway.idle_after
        # The folder of a tenant that has left the config may be another's by now.
        if tenant in config.tenants:
            active = await self.store.reports.last_active(tenant, [session])
            wait += active.get(session, 0) - time.time()
        if wait > 0:
            return background_jobs.ask(Change(), IDLE, name, wait)
        await RedisLedger(self.store, tenant, session).archive(whole=True)
        await self.store.transcripts.archive(tenant, session)
        own, change = config.tenants[tenant], unlist(Change(), tenant, session.aside)
        if person := session.person:
            await self.gateway.people.put_away(own, person)
            self.gateway.chats.drop_private(change, tenant, own.ids_of(person))
            # The released format listed private chats there too.
            unlist_name(change, tenant, session)
        for feature in self.gateway.features:
            await feature.put_away(change, own, session)
        return change

"""Tells the operator of faults: in the log, and in the chat that they name."""

import logging
from contextlib import suppress

from channels.errors import ChannelError
from channels.markup import split
from channels.messages import Reply
from channels.sending import send_part
from gateway.config.tenant import Tenant
from gateway.core.delivery.letters import unasked
from gateway.core.feature import Service
from gateway.core.people.people import address_of
from gateway.core.people.recipients import find_recipient
from gateway.store.change import Change

log = logging.getLogger(__name__)

QUIET_SECONDS = 3600


class Operator(Service):
    def person_in(self, tenant: Tenant) -> str:
        """The operator's name among this tenant's people, or "". They need not hear twice."""
        route = self.gateway.config.gateway.operator
        if route is None or route.tenant != tenant.name:
            return ""
        return tenant.person_by_id.get(route.to, route.to)

    async def tell(self, topic: str, text: str) -> None:
        """At most once an hour for each topic."""
        change = self.store.flags.once(Change(), f"operator/{topic}", QUIET_SECONDS)
        config = self.gateway.config
        if route := config.gateway.operator:
            tenant = config.tenants[route.tenant]
            if to := await find_recipient(self.gateway.people, tenant, route.to):
                letter = unasked(tenant.name, to.targets, Reply(text=text, verbatim=True))
                change.send(letter.model_copy(update={"for_operator": True}))
        if await self.store.commit(change):
            log.warning("for the operator: %s", text)

    async def tell_without_store(self, text: str) -> None:
        """Straight to the first of their chats that takes it, and with no second try."""
        log.error("for the operator: %s", text)
        config = self.gateway.config
        if (route := config.gateway.operator) is None:
            return
        person = config.tenants[route.tenant].people.get(route.to)
        for address in map(address_of, person.ids if person else [route.to]):
            if bot := self.gateway.bots.get(route.tenant, address.channel):
                with suppress(ChannelError):
                    channel = await bot.ready()
                    for part in split(Reply(text=text, verbatim=True), channel.capabilities):
                        await send_part(channel, address, part)
                    return

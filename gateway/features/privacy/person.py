"""All the names, chats and records by which a tenant knows one person."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from agent.run import Identity
from channels.local import CONNECTED
from channels.messages import Address
from gateway.config.people import BUILT_IN_OWNERS
from gateway.config.tenant import Tenant
from gateway.config.values import suggestion
from gateway.core.identity.matching import former_name, meant_by, spelt
from gateway.core.people.pairing import PairingRequest
from gateway.core.people.people import address_of
from gateway.features.history.speakers import Speakers
from gateway.features.privacy.orders import Order
from gateway.ids import SessionId
from gateway.problem import OperatorError
from gateway.records import Letter, route_of
from gateway.store.change import RECENT_MESSAGES, Change
from gateway.store.ledger import sessions_named
from gateway.store.reports import Trace
from gateway.store.roster import Roster

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


@dataclass(frozen=True)
class Subject:
    tenant: Tenant
    names: tuple[str, ...]
    """Their key, then those of any histories from before their ids were listed together."""

    @classmethod
    def of(cls, tenant: Tenant, person: str) -> Self:
        return cls(tenant, tenant.keys_of(tenant.holder_of(person)))

    @property
    def ids(self) -> tuple[str, ...]:
        return self.tenant.ids_of(self.names[0])

    @property
    def called(self) -> list[str]:
        """Their name and their ids."""
        return list(dict.fromkeys([self.tenant.name_of(self.names[0]), *self.ids]))

    @classmethod
    async def typed(cls, gateway: "Gateway", tenant: Tenant, written: str) -> Self:
        """Whom an operator means, even if that is someone who has left the config."""
        key = tenant.key_of(written := spelt(written))
        if key in (*tenant.people, *BUILT_IN_OWNERS):
            return cls.of(tenant, key)
        if former := meant_by(written, await Roster(gateway.store).people(tenant.name)):
            if written == former_name(former.key):
                return cls(tenant, (former.key,))
            # An id may have written since, as a newcomer.
            keys = [key, former.key] if key and ":" in written else [former.key]
            return cls(tenant, tuple(dict.fromkeys(k for own in keys for k in tenant.keys_of(own))))
        if key and await (subject := cls.of(tenant, key)).is_known(gateway):
            return subject
        fix = suggestion(written, tenant.names) if tenant.people and ":" not in written else ""
        raise OperatorError(
            f'{tenant.label} has nothing stored about "{written}". '
            f"Give a name from `people`, or an id such as telegram:1000. {fix}".strip()
        )

    def identity(self, name: str) -> Identity:
        return Identity(tenant=self.tenant.name, session=SessionId.of_person(name), person=name)

    def orders(self) -> dict[str, Order]:
        """Those that erase them, by session."""
        orders = (Order(what="everything", person=name, team=True) for name in self.names)
        return {self.identity(order.person).session: order for order in orders}

    def receives(self, letter: Letter) -> bool:
        """Whether it goes to them in private, or answers them in a room."""
        address = letter.to.address
        if address.channel in CONNECTED:
            return address.chat.partition("/")[0] in self.names
        return letter.to.recipient in self.ids or f"{address.channel}:{address.chat}" in self.ids

    async def is_known(self, gateway: "Gateway") -> bool:
        name, tenant = self.names[0], self.tenant
        session = self.identity(name).session
        return bool(
            session in await sessions_named(gateway.store, tenant.name, session)
            or await gateway.feature(Speakers).rooms(tenant.name, name)
            or await gateway.people.paired.get(tenant.name, name)
            or await self.traces(gateway)
            or await self._requests(gateway)
        )

    async def traces(self, gateway: "Gateway") -> list[Trace]:
        recent = await gateway.store.reports.recent(self.tenant.name, RECENT_MESSAGES)
        own = {self.identity(name).session for name in self.names}
        senders = {*self.ids, *(name for name in self.names if ":" not in name)}
        return [trace for trace in recent if trace.session in own or trace.sender in senders]

    async def routes(self, gateway: "Gateway") -> set[str]:
        """Outboxes that may hold letters to them."""
        name = self.tenant.name
        routes = {route_of(name, address_of(each)) for each in self.ids}
        connected = [Address(channel=c, chat=each) for c in CONNECTED for each in self.names]
        routes |= {route_of(name, address) for address in connected}
        return routes | {f"{name}/{trace.address}" for trace in await self.traces(gateway)}

    async def unpair(self, gateway: "Gateway", change: Change) -> None:
        """An opt-out stays, so that they are still sent nothing."""
        tenant = self.tenant.name
        for name in self.ids:
            gateway.people.paired.delete(change, tenant, name)
            gateway.windows.last_written.delete(change, tenant, name)
        for code in await self._requests(gateway):
            gateway.store.table("pairing", PairingRequest).delete(change, tenant, code)

    async def _requests(self, gateway: "Gateway") -> list[str]:
        waiting = await gateway.pairing.waiting(self.tenant.name)
        return [code for code, request in waiting.items() if request.id in self.ids]

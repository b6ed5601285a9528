"""Whom an operator means, and the letters, traces and pairings that are that person's."""

from typing import TYPE_CHECKING

from channels.local import CONNECTED
from channels.messages import Address
from gateway.config.people import BUILT_IN_OWNERS
from gateway.config.tenant import Tenant
from gateway.config.values import suggestion
from gateway.core.identity.matching import former_name, meant_by, spelt
from gateway.core.people.pairing import PairingRequest
from gateway.core.people.people import address_of
from gateway.core.personal_data import Subject
from gateway.features.history.speakers import Speakers
from gateway.problem import OperatorError
from gateway.records import Letter, route_of
from gateway.store.change import RECENT_MESSAGES, Change
from gateway.store.ledger import is_known
from gateway.store.reports import Trace
from gateway.store.roster import Roster

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


async def subject_typed(gateway: "Gateway", tenant: Tenant, written: str) -> Subject:
    """Whom an operator means, even if that is someone who has left the config."""
    key = tenant.key_of(written := spelt(written))
    if key in (*tenant.people, *BUILT_IN_OWNERS):
        return Subject.of(tenant, key)
    if former := meant_by(written, await Roster(gateway.store).people(tenant.name)):
        if written == former_name(former.key):
            return Subject(tenant, (former.key,))
        # An id may have written since, as a newcomer.
        keys = [key, former.key] if key and ":" in written else [former.key]
        return Subject(tenant, tuple(dict.fromkeys(k for own in keys for k in tenant.keys_of(own))))
    if key and await _is_known(gateway, subject := Subject.of(tenant, key)):
        return subject
    fix = suggestion(written, tenant.names) if tenant.people and ":" not in written else ""
    raise OperatorError(
        f'{tenant.label} has nothing stored about "{written}". '
        f"Give a name from `people`, or an id such as telegram:1000. {fix}".strip()
    )


def receives(subject: Subject, letter: Letter) -> bool:
    """Whether it goes to them in private, or answers them in a room."""
    address = letter.to.address
    if address.channel in CONNECTED:
        return address.chat.partition("/")[0] in subject.names
    return letter.to.recipient in subject.ids or f"{address.channel}:{address.chat}" in subject.ids


async def _is_known(gateway: "Gateway", subject: Subject) -> bool:
    name, tenant = subject.names[0], subject.tenant
    session = subject.identity(name).session
    return bool(
        await is_known(gateway.store, tenant.name, session)
        or await Speakers(gateway).rooms(tenant.name, name)
        or await gateway.people.paired.get(tenant.name, name)
        or await traces_of(gateway, subject)
        or await _requests(gateway, subject)
    )


async def traces_of(gateway: "Gateway", subject: Subject) -> list[Trace]:
    recent = await gateway.store.reports.recent(subject.tenant.name, RECENT_MESSAGES)
    own = {subject.identity(name).session for name in subject.names}
    senders = {*subject.ids, *(name for name in subject.names if ":" not in name)}
    return [trace for trace in recent if trace.session in own or trace.sender in senders]


async def routes_of(gateway: "Gateway", subject: Subject) -> set[str]:
    """Outboxes that may hold letters to them."""
    name = subject.tenant.name
    routes = {route_of(name, address_of(each)) for each in subject.ids}
    connected = [Address(channel=c, chat=each) for c in CONNECTED for each in subject.names]
    routes |= {route_of(name, address) for address in connected}
    return routes | {f"{name}/{trace.address}" for trace in await traces_of(gateway, subject)}


async def unpair(gateway: "Gateway", subject: Subject, change: Change) -> None:
    """An opt-out stays, so that they are still sent nothing, and so does a block."""
    tenant = subject.tenant.name
    await gateway.clients.drop_roles(subject.tenant, subject.ids)
    for name in subject.ids:
        gateway.people.paired.delete(change, tenant, name)
        gateway.windows.last_written.delete(change, tenant, name)
    for code in await _requests(gateway, subject):
        gateway.store.table("pairing", PairingRequest).delete(change, tenant, code)


async def _requests(gateway: "Gateway", subject: Subject) -> list[str]:
    waiting = await gateway.pairing.waiting(subject.tenant.name)
    return [code for code, request in waiting.items() if request.id in subject.ids]

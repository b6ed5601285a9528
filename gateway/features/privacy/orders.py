"""Orders to erase, on their way to each session's mailbox, and those that follow from one."""

from agent.messages import Record
from gateway.core.personal_data import Erasure, Order
from gateway.features.history.speakers import Speakers
from gateway.ids import SessionId
from gateway.records import NOBODY, EntryKind
from gateway.store.change import Change
from gateway.store.ledger import sessions_named
from gateway.store.store import Store

KIND = "erase"
ERASE = EntryKind[Order](KIND, Order.model_dump_json, Order.model_validate_json)


class Pending(Record):
    session: str
    failure: str = ""
    request: str = ""


class Orders:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.pending = store.table("erasing", Pending)
        """By the id of the entry that carries the order."""

    def give(self, change: Change, tenant: str, session: str, order: Order) -> None:
        entry = ERASE.entry(order, tenant=tenant, session=session, actor=NOBODY)
        if order.what == "everything":
            self._store.mailboxes.stop(change, tenant, session)
        self.pending.put(change, tenant, entry.id, Pending(session=session, request=order.request))
        change.post(entry, is_upkeep=True)


async def further(speakers: Speakers, erasure: Erasure) -> dict[SessionId, Order]:
    """For the session's children, and for the rooms that its person wrote in."""
    if not erasure.takes_belongings:
        return {}
    store, tenant, order = speakers.store, erasure.tenant.name, erasure.order
    children = dict.fromkeys(
        await sessions_named(store, tenant, erasure.session.children_prefix), order
    )
    if erasure.who.group:
        return children
    visited = await speakers.rooms(tenant, order.person)
    rooms = {*visited, *await store.transcripts.rooms(tenant, order.person)}
    theirs = order.model_copy(update={"what": "own words" if order.words else "speaker"})
    return children | dict.fromkeys(map(SessionId, rooms), theirs)

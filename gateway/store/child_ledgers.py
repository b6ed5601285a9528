"""The histories of sub-agents and tasks, which are kept for a week after their last write.

sessions:<tenant>  lists each, as "<parent>~<name>"
due                "child <id>": when it is dropped
"""

import time

from agent.sessions.ledger import Batch
from gateway.ids import in_tenant
from gateway.store.change import Change, Lease
from gateway.store.keys import key, milliseconds
from gateway.store.ledger import RedisLedger, unlist_ledger
from gateway.store.store import Store

KEPT_SECONDS = 7 * 24 * 3600
TIMER = "child"


class ChildLedger(RedisLedger):
    """Written under the lease of the turn that started the child."""

    def __init__(self, store: Store, tenant: str, session: str, lease: Lease | None = None) -> None:
        super().__init__(store, tenant, session)
        self._listing, self._parents_lease = key("sessions", tenant), lease
        self._child = in_tenant(tenant, session)

    def record(self, change: Change, batch: Batch) -> Change:
        if self._parents_lease:
            change.holding(self._parents_lease)
        change.command("ZADD", self._listing, milliseconds(time.time()), self._child)
        change.set_timer(TIMER, self._child, time.time() + KEPT_SECONDS)
        return super().record(change, batch)


def drop_child(change: Change, tenant: str, session: str) -> Change:
    """Refused as "busy" while the session has a turn to take."""
    child = in_tenant(tenant, session)
    change.require("busy", ("EXISTS", key("mailbox", child)), equals="0")
    change.command("DEL", key("ledger", child), key("session", child))
    unlist_ledger(change, tenant, session)
    return change.command("ZREM", key("sessions", tenant), child).clear_timer(TIMER, child)

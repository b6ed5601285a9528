"""Sessions whose history matters only until their turn ends. Keys: ledger:<id>, session:<id>."""

from gateway.ids import in_tenant
from gateway.store.change import Change
from gateway.store.keys import key
from gateway.store.ledger import unlist_ledger


def discard_history(change: Change, tenant: str, session: str) -> Change:
    """For the last write of the session's own turn."""
    name = in_tenant(tenant, session)
    change.command("HDEL", key("session", name), "position", "window")
    change.command("DEL", key("ledger", name))
    return unlist_ledger(change, tenant, session)

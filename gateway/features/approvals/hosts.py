"""The hosts that a person has allowed for good. They are a setting of their private session."""

from collections.abc import Iterable

from gateway.ids import SessionId
from gateway.store.change import Change
from gateway.store.store import Store

MOST_HOSTS = 200

_SETTING = "hosts"


async def allowed_hosts(store: Store, tenant: str, person: str) -> list[str]:
    """Oldest first."""
    settings = await store.mailboxes.settings(tenant, SessionId.of_person(person))
    return settings.get(_SETTING, "").split()


def set_hosts(store: Store, change: Change, tenant: str, person: str, hosts: Iterable[str]) -> None:
    kept = " ".join(list(dict.fromkeys(hosts))[-MOST_HOSTS:])
    store.mailboxes.set(change, tenant, SessionId.of_person(person), _SETTING, kept or None)

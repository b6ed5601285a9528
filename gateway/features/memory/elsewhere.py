"""A tenant's memories and vectors in other servers, which no deletion of ours would reach."""

import json

from agent.memory import Scope
from agent.memory.records import escape
from agent.memory.stores.base import Unsupported
from agent.memory.stores.indexed import PREFIX
from agent.search import PgVectors
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.store.ledger import every_session
from gateway.store.store import Store


async def erase_elsewhere(store: Store, config: Config, tenant: Tenant) -> None:
    settings, name = tenant.memory, tenant.name
    if settings.is_remote:
        memories = settings.open_store(config.tenant_dir(name) / "memories")
        try:
            try:
                scopes = await memories.scopes(name)
            except Unsupported:
                scopes = await _scopes_of_conversations(store, name)
            for scope in scopes:
                await memories.clear(scope)
        finally:
            await memories.close()
    if settings.vectors:
        vectors = PgVectors(settings.vectors.get_secret_value())
        listed = (json.dumps([kind, name]).removesuffix("]") for kind in ("documents", "history"))
        try:
            for beginning in (f"{PREFIX}{escape(name)}/", *listed):
                await vectors.delete_scopes(beginning)
        finally:
            await vectors.close()


async def _scopes_of_conversations(store: Store, tenant: str) -> list[Scope]:
    sessions = [each async for some in every_session(store, tenant) for each in some]
    people = {Scope(tenant, "person", each.person) for each in sessions if each.person}
    rooms = {Scope(tenant, "group", each.room) for each in sessions if each.room}
    return [Scope(tenant, "team"), *people, *rooms]

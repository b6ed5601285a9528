"""The accounts that are connected. Each is one person's or, under `TENANT`, the whole tenant's."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agent.mcp.settings import folder_name
from agent.mcp.tools import load_oauth
from agent.mcp.types import Account
from agent.messages import Record, new_id
from agent.trees import remove_tree
from gateway.config.schema import GatewaySettings
from gateway.config.tenant import Tenant
from gateway.core.aof_rewrite import ask_for_scrub
from gateway.core.feature import Service
from gateway.core.turns.turn import Turn
from gateway.features.connections.cipher import Cipher
from gateway.ids import SessionId, in_tenant
from gateway.store.archive import session_dir
from gateway.store.change import Change
from gateway.store.clients import StoreError

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

TENANT = ""
"""In place of a person."""
_REVOKE_SECONDS = 10


class Connection(Record):
    version: int = 1
    id: str
    url: str
    """Its tokens go to no other, should the server's name be given to one."""
    at: float
    sealed: str


class Connections(Service):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._table = self.store.table("connections", Connection)
        self._cipher: tuple[GatewaySettings, Cipher] | None = None

    async def cipher(self) -> Cipher:
        settings = self.gateway.config.gateway
        if self._cipher is None or self._cipher[0] is not settings:
            self._cipher = settings, await asyncio.to_thread(Cipher, settings)
        return self._cipher[1]

    async def of(self, tenant: str, person: str) -> dict[str, Connection]:
        """By the name of their server."""
        return await self._table.all(in_tenant(tenant, person))

    async def accounts_in(self, turn: Turn) -> dict[str, Account]:
        """A person's own count only where they act, and in their own private conversation."""
        actor = turn.actor
        is_own = actor.role != "guest" and turn.conversation == actor.session
        return await self.accounts(turn.tenant, actor.person if is_own else TENANT)

    async def accounts(self, tenant: Tenant, person: str = TENANT) -> dict[str, Account]:
        """By the name of their server: the person's own, or else the tenant's."""
        urls = {name: server.url for name, server in tenant.mcp.items() if server.takes_accounts}
        holders, stored = list(dict.fromkeys([TENANT, person])), []
        with suppress(StoreError):  # The doctor has no store, and a turn would fail by itself.
            scopes = [in_tenant(tenant.name, each) for each in holders]
            stored = await self._table.all_of(scopes) if urls else []
        return {
            name: self._account(tenant.name, holder, name, connection.id)
            for holder, connections in zip(holders, stored, strict=False)
            for name, connection in connections.items()
            if connection.url == urls.get(name)
        }

    async def keep(
        self, change: Change, tenant: str, person: str, server: str, url: str, tokens: str
    ) -> None:
        scope, name = in_tenant(tenant, person), new_id()
        sealed = (await self.cipher()).seal(tokens, name)
        connection = Connection(id=name, url=url, at=time.time(), sealed=sealed)
        self._table.put(change, scope, server, connection)

    async def end(self, tenant: Tenant, person: str, chosen: Callable[[str], bool]) -> list[str]:
        """Delete the chosen servers' tokens, have them revoked, and return those servers."""
        scope, change = in_tenant(tenant.name, person), Change()
        ended = {
            name: each for name, each in (await self._table.all(scope)).items() if chosen(name)
        }
        if not ended:
            return []
        for name in ended:
            self._table.delete(change, scope, name)
        ask_for_scrub(change, self.gateway.config)
        await self.store.commit(change)
        await asyncio.gather(*(self._clear_up(tenant, person, *each) for each in ended.items()))
        return list(ended)

    async def _clear_up(self, tenant: Tenant, person: str, name: str, ended: Connection) -> None:
        if folder := self._folder(tenant.name, person, name):
            await asyncio.to_thread(remove_tree, folder)
        server, tokens = tenant.mcp.get(name), (await self.cipher()).open(ended.sealed, ended.id)
        if server and server.url == ended.url and tokens:
            await load_oauth()
            from agent.mcp import oauth

            with suppress(TimeoutError):
                await asyncio.wait_for(oauth.revoke(server, tokens), _REVOKE_SECONDS)

    def _account(self, tenant: str, person: str, server: str, name: str) -> Account:
        place = (in_tenant(tenant, person), server, name)
        return Account(
            id=name,
            read=partial(self._read, *place),
            swap=partial(self._swap, *place),
            folder=self._folder(tenant, person, server),
        )

    def _folder(self, tenant: str, person: str, server: str) -> Path | None:
        if person == TENANT:
            return None
        own = session_dir(self.gateway.config.tenant_dir(tenant), SessionId.of_person(person))
        return own / "connections" / folder_name(server)

    async def _read(self, scope: str, server: str, name: str) -> str | None:
        stored = await self._table.get(scope, server)
        return (await self.cipher()).open(stored.sealed, name) if stored else None

    async def _swap(
        self, scope: str, server: str, name: str, expected: str | None, tokens: str | None
    ) -> bool:
        """A connection that has ended is not brought back."""
        stored, cipher = await self._table.get(scope, server), await self.cipher()
        if not (stored and expected) or cipher.open(stored.sealed, name) != expected:
            return False
        change = self._table.require_unchanged(Change(), scope, server, stored)
        if tokens is None:
            return await self.store.commit(self._table.delete(change, scope, server))
        renewed = stored.model_copy(update={"sealed": cipher.seal(tokens, name)})
        return await self.store.commit(self._table.put(change, scope, server, renewed))

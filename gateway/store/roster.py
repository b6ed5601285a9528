"""Every tenant and named person that there has been, and what each is known by.

    roster    tenants by key, each with its people
    bot-ids   the platform's id for each bot whose credentials do not show it, by their digest

A key is what data is stored under. It never changes, and never passes to a newcomer.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

from agent.memory.records import escape
from gateway.ids import SessionId, in_tenant
from gateway.store.change import Change
from gateway.store.keys import BOT_IDS, ROSTER, key

if TYPE_CHECKING:
    from gateway.store.store import Store

Standing = Literal["listed", "unlisted", "gone", "displaced"]
"""In the config; a person of one id with no name; in neither; gone, and the name is another's."""


TenantState = Literal["", "dormant", "deleting", "deleted"]
"""No process works for a dormant one until it is in the config. A deleted one is never matched
again: its record only names its usage totals."""


class Known(BaseModel):
    key: str
    name: str
    """The last that it had in the config."""
    ids: tuple[str, ...] = ()
    """A person's, or those of a tenant's bots."""
    tokens: tuple[str, ...] = ()
    """Their digests."""
    standing: Standing = "listed"
    left_at: float = 0
    is_keyed_by_id: bool = False
    """They wrote before they had a name."""


class KnownTenant(Known):
    people: list[Known] | None = None
    """None until its table is first read. They are then taken as they stand."""
    folder: str = ""
    moving_from: str = ""
    is_parked: bool = False
    """Its folder has left `moving_from`, which another may have taken since."""
    state: TenantState = ""
    memory_store: str = ""
    """Its table's, unless that is remote: for erasing once the table has gone."""
    has_remote_memory: bool = False

    @property
    def is_deleted(self) -> bool:
        return self.state in ("deleting", "deleted")


class Roster:
    def __init__(self, store: "Store") -> None:
        self._client = store.client

    async def tenants(self) -> list[KnownTenant]:
        rows = await self._client.hgetall(ROSTER)
        return [KnownTenant.model_validate_json(rows[name]) for name in sorted(rows)]

    async def people(self, tenant: str) -> list[Known]:
        row = await self._client.hget(ROSTER, tenant)
        return (row and KnownTenant.model_validate_json(row).people) or []

    async def is_deleted(self, tenant: str) -> bool:
        row = await self._client.hget(ROSTER, tenant)
        return bool(row) and KnownTenant.model_validate_json(row).is_deleted

    async def folder(self, tenant: str) -> str:
        """The name that a tenant's folder has on the disk, unless it is being moved just now."""
        if not (row := await self._client.hget(ROSTER, tenant)):
            return tenant
        known = KnownTenant.model_validate_json(row)
        return known.folder if known.is_parked else known.moving_from or known.folder

    @staticmethod
    def put(change: Change, tenant: KnownTenant) -> Change:
        return change.command("HSET", ROSTER, tenant.key, tenant.model_dump_json())

    @staticmethod
    def drop(change: Change, tenant: str) -> Change:
        return change.command("HDEL", ROSTER, tenant)

    async def forget_bots(self, tenant: KnownTenant) -> None:
        """Those that no other tenant is known by."""
        others = {
            bot for each in await self.tenants() if each.key != tenant.key for bot in each.ids
        }
        for credentials, bot in (await self.bot_ids()).items():
            if {credentials, bot} & {*tenant.ids} and bot not in others:
                await self._client.hdel(BOT_IDS, credentials)

    async def bot_ids(self) -> dict[str, str]:
        return dict(await self._client.hgetall(BOT_IDS))

    async def note_bot(self, credentials: str, bot_id: str) -> None:
        await self._client.hset(BOT_IDS, credentials, bot_id)

    async def interrupt_turns(self, tenants: Iterable[str]) -> None:
        """They know a folder by its old path. Each goes on from its last step, as after a crash."""
        for tenant in tenants:
            for session in await self._client.smembers(key("active", tenant)):
                await self._client.delete(key("lease", f"session {session}"))

    async def is_used(self, tenant: str) -> bool:
        """Whether anything is stored under a tenant's key."""
        kept = (key(kind, tenant) for kind in ("sessions", "ledgers", "jobs", "counts"))
        return bool(await self._client.exists(*kept, key("memory-heads", escape(tenant))))

    async def has_data(self, tenant: str, person: str) -> bool:
        session, own = SessionId.of_person(person), f"{tenant}/{person}"
        pipeline = self._client.pipeline(transaction=False)
        pipeline.zscore(key("sessions", tenant), in_tenant(tenant, session))
        pipeline.exists(key("table", f"visits/{own}"), key("jobs-of", own))
        return any(await pipeline.execute())

"""What a tenant's staff did, and with whom. The words are in transcripts, and never here."""

import time
from typing import TYPE_CHECKING, Literal

from agent.messages import Record, new_id
from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.core.retention import retention_period
from gateway.ids import reference
from gateway.store.change import Change, Timer

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

PRUNE = "staff-record"
KEPT_SECONDS = 90 * 24 * 3600

Kind = Literal[
    "logged in",
    "read",
    "downloaded a file",
    "took over",
    "stepped in",
    "answered",
    "sent a file",
    "handed back",
]

_ONE_READING_SECONDS = 600
"""A page that keeps itself up to date is read once, however often it is fetched."""


class Deed(Record):
    version: int = 1
    at: float
    by: str
    """A person's key, or "" once they are erased. So is `about`."""
    kind: Kind
    about: str = ""


class StaffRecord(Service):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._deeds = self.store.table("staff-record", Deed)

    def add(self, change: Change, tenant: Tenant, by: str, kind: Kind, about: str = "") -> Change:
        """In the change that does it, so that nothing is done off the record."""
        deed = Deed(at=time.time(), by=by, kind=kind, about=about)
        change.set_timer(PRUNE, tenant.name, _next_pruning(tenant), keep_existing=True)
        return self._deeds.put(change, tenant.name, new_id(), deed)

    async def add_reading(self, tenant: Tenant, by: str, about: str) -> None:
        flag = f"read/{tenant.name}/{reference(by, about)}"
        change = self.store.flags.once(Change(), flag, _ONE_READING_SECONDS)
        await self.store.commit(self.add(change, tenant, by, "read", about))

    async def of(self, tenant: str) -> list[Deed]:
        """Newest first."""
        return sorted((await self._by_id(tenant)).values(), key=lambda deed: -deed.at)

    async def unname(self, change: Change, tenant: str, person: str, as_staff: bool) -> None:
        """What was done stays, without the person."""
        fields = ("about", "by") if as_staff else ("about",)
        for name, deed in (await self._by_id(tenant)).items():
            if blanks := {field: "" for field in fields if getattr(deed, field) == person}:
                self._deeds.put(change, tenant, name, deed.model_copy(update=blanks))

    async def prune(self, timer: Timer) -> None:
        change, tenant = Change().firing(timer), self.gateway.config.tenants.get(timer.id)
        deeds, before = await self._by_id(timer.id), time.time() - _kept_seconds(tenant)
        old = [name for name, deed in deeds.items() if deed.at < before]
        for name in old:
            self._deeds.delete(change, timer.id, name)
        if len(old) < len(deeds):
            change.set_timer(PRUNE, timer.id, _next_pruning(tenant))
        await self.store.commit(change)

    async def _by_id(self, tenant: str) -> dict[str, Deed]:
        (deeds,) = await self._deeds.all_of([tenant])  # Which parses them in a thread.
        return deeds


def _kept_seconds(tenant: Tenant | None) -> float:
    return min((tenant and tenant.retention.history) or KEPT_SECONDS, KEPT_SECONDS)


def _next_pruning(tenant: Tenant | None) -> float:
    return time.time() + retention_period(_kept_seconds(tenant))

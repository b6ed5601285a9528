"""Schedules, reminders and watches, and the signatures that triggers have seen.

jobs:<tenant>               jobs by id
jobs-of:<tenant>/<person>   the ids of one person's jobs
jobs-declared:all           "<tenant>/<id>" of each job that comes from the config
jobs-held:all               likewise, of each that was paused because its creator or room is gone
signatures:<tenant>/<name>  a trigger's latest signatures
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from agent.messages import Record
from agent.sessions.trimming import gist
from gateway.config.timing import Timing
from gateway.ids import tenant_and_name
from gateway.records import Target
from gateway.store.change import Change
from gateway.store.keys import key
from gateway.store.store import Store

DUE_TIMER = "schedule"
FULFILLED_TIMER = "watch-fulfilled"
SIGNATURES_KEPT = 10_000

_CHANGES_A_WRITE = 200
_DECLARED, _HELD = key("jobs-declared", "all"), key("jobs-held", "all")

Kind = Literal["reminder", "run", "watch"]
Delivery = Literal["none", "sending", "late", "held", "delivered", "failed", "unknown"]


class RunResult(Record):
    """What came of one due time. A run can go well and its delivery badly."""

    reference: str
    """For `pulsegate trace`."""
    at: float
    """When it was taken up, which after an outage is later than it was due."""
    run: Literal["pending", "ok", "asked", "failed", "cancelled", "missed", "unknown"]
    delivery: Delivery = "none"
    detail: str = ""

    @property
    def is_open(self) -> bool:
        return self.run == "pending" or self.delivery == "sending"


class Job(Record):
    tenant: str
    id: str
    person: str
    """Its creator."""
    kind: Kind
    text: str
    to: str = ""
    """Whom a reminder is for, if not its creator."""
    url: str = ""
    """The page that a watch compares."""
    awaits: tuple[str, ...] = ()
    """Teammates' marks. It is tried early once each has told its creator something."""
    heard: tuple[str, ...] = ()
    """Those of them who have."""
    once: bool = False
    """A watch that ends with the first alert that its model reports."""
    nags: bool = False
    """A reminder that repeats until its person says that it is done."""
    timing: Timing
    grace: float
    asked_in: Target | None = None
    in_room: bool = False
    shared: bool = False
    """A reminder that was set for its whole room, where any owner or member may change it."""
    declared: bool = False
    """It comes from the config."""
    outside: bool = False
    """It was set while outside content was loaded, which may have chosen its text."""
    paused: bool = False
    next_run: float | None = None
    """None while it is paused, and once it has no due time left."""
    last: RunResult | None = None
    failing: bool = False
    """Its creator has been told so, and has yet to hear that it works again."""

    @property
    def name(self) -> str:
        return f"{self.tenant}/{self.id}"

    @property
    def gist(self) -> str:
        return gist(self.text)

    @property
    def comes_in_a_room(self) -> bool:
        return self.in_room and not self.to and self.kind != "watch"

    @property
    def travels(self) -> bool:
        """Whether it may follow its creator's trips. Others must not learn of those by it."""
        is_own = not (self.in_room or self.to or self.kind == "watch")
        return is_own and self.timing.goes_by_the_clock

    @property
    def is_over(self) -> bool:
        """Whether all that it had to do is done."""
        if self.last and self.last.is_open:
            return False
        if self.timing.repeats:
            return bool(self.timing.end) and self.next_run is None and not self.paused
        return self.last is not None

    def first_due(self) -> float | None:
        """On starting or resuming. A single run whose time has passed is still owed."""
        if self.timing.repeats:
            return self.timing.after(time.time())
        return None if self.last else self.timing.start


@dataclass(frozen=True, slots=True)
class Stored:
    """A job as it was read. A change made from it is refused if the job has changed since."""

    job: Job
    row: str

    def unchanged(self, change: Change) -> Change:
        current = ("HGET", key("jobs", self.job.tenant), self.job.id)
        return change.require("changed", current, equals=self.row)

    def hold(self, change: Change) -> Change:
        """Pause it and list it among the `held`, until it is resumed."""
        self.replace(change, self.job.model_copy(update={"paused": True, "next_run": None}))
        return change.command("SADD", _HELD, self.job.name)

    def replace(self, change: Change, job: Job) -> Change:
        if self.job.paused and not job.paused:
            change.command("SREM", _HELD, job.name)
        if job.person != self.job.person:
            _index(change.command("SREM", _index_key(self.job), job.id), job)
        return _write(self.unchanged(change), job, retime=job.next_run != self.job.next_run)

    def remove(self, change: Change) -> Change:
        job = self.job
        self.unchanged(change).command("HDEL", key("jobs", job.tenant), job.id)
        change.command("SREM", _index_key(job), job.id).command("SREM", _DECLARED, job.name)
        return change.command("SREM", _HELD, job.name).clear_timer(DUE_TIMER, job.name)


class Jobs:
    def __init__(self, store: Store) -> None:
        self._store, self._client = store, store.client

    async def get(self, name: str) -> Stored | None:
        """By "<tenant>/<id>"."""
        tenant, job_id = tenant_and_name(name)
        row = await self._client.hget(key("jobs", tenant), job_id)
        return _stored(row) if row else None

    async def attempt(self, changes: Sequence[Change]) -> list[str]:
        """As `Store.attempt`, but in no order, and in writes that hold Redis up only briefly."""
        starts = range(0, len(changes), _CHANGES_A_WRITE)
        writes = (self._store.attempt(*changes[at : at + _CHANGES_A_WRITE]) for at in starts)
        return [refusal for refusals in await asyncio.gather(*writes) for refusal in refusals]

    async def many(self, names: Sequence[str]) -> dict[str, Stored]:
        pipeline = self._client.pipeline(transaction=False)
        for name in names:
            tenant, job_id = tenant_and_name(name)
            pipeline.hget(key("jobs", tenant), job_id)
        rows = zip(names, await pipeline.execute(), strict=True)
        return {name: _stored(row) for name, row in rows if row}

    async def of_tenant(self, tenant: str) -> list[Job]:
        return await self._having(tenant, "")

    async def in_rooms(self, tenant: str) -> list[Job]:
        return await self._having(tenant, '"in_room":true')

    async def _having(self, tenant: str, text: str) -> list[Job]:
        """Only a row with that text is parsed."""
        every = self._client.hscan_iter(key("jobs", tenant), count=500)
        rows = {job_id: row async for job_id, row in every if text in row}
        return [Job.model_validate_json(row) for row in rows.values()]

    async def of_people(self, tenant: str, people: Sequence[str]) -> list[Stored]:
        ids = await self._client.sunion([key("jobs-of", f"{tenant}/{each}") for each in people])
        return list((await self.many([f"{tenant}/{each}" for each in ids])).values())

    async def declared(self) -> dict[str, Stored]:
        return await self.many(list(await self._client.smembers(_DECLARED)))

    async def held(self) -> list[Stored]:
        return list((await self.many(list(await self._client.smembers(_HELD)))).values())

    @staticmethod
    def add(change: Change, job: Job) -> Change:
        change.require("taken", ("HEXISTS", key("jobs", job.tenant), job.id), equals="0")
        if job.declared:
            change.command("SADD", _DECLARED, job.name)
        return _write(_index(change, job), job, retime=True)

    @staticmethod
    def require_fewer(change: Change, job: Job, than: int) -> Change:
        return change.require("full", ("SCARD", _index_key(job)), below=than)


def first_use(change: Change, tenant: str, trigger: str, signature: str) -> Change:
    """Refuse the change as "duplicate" if the trigger has taken that signature before."""
    seen = key("signatures", f"{tenant}/{trigger}")
    change.require("duplicate", ("ZSCORE", seen, signature), equals="")
    change.command("ZADD", seen, time.time(), signature)
    return change.command("ZREMRANGEBYRANK", seen, 0, -SIGNATURES_KEPT - 1)


def _stored(row: str) -> Stored:
    return Stored(Job.model_validate_json(row), row)


def _index_key(job: Job) -> str:
    return key("jobs-of", f"{job.tenant}/{job.person}")


def _index(change: Change, job: Job) -> Change:
    return change.command("SADD", _index_key(job), job.id)


def _write(change: Change, job: Job, *, retime: bool) -> Change:
    row = job.model_dump_json(exclude_defaults=True)
    change.command("HSET", key("jobs", job.tenant), job.id, row)
    if not retime:
        return change
    if job.next_run is None:
        return change.clear_timer(DUE_TIMER, job.name)
    return change.set_timer(DUE_TIMER, job.name, job.next_run)

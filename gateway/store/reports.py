"""Read-only views for the operator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from agent.messages import Record
from gateway.ids import SessionId, in_tenant, tenant_and_name
from gateway.store.clients import Script
from gateway.store.keys import QUEUE, key

_TIME = "_at"
_SIZES = {
    "running": ("SCARD", key("active", "")),
    "waiting": ("LLEN", key("ready", ""), "ZCARD", key("passed", "")),
    "undelivered": ("SCARD", key("outboxes", "")),
    "dead_letters": ("LLEN", key("dead", "")),
    "approvals": ("HLEN", key("table", "approvals/")),
    "pairings": ("HLEN", key("table", "pairing/")),
    "handovers": ("HLEN", key("handovers", "")),
    "schedules": ("HLEN", key("jobs", "")),
}
_TENANTS_A_CALL = 250
"""Redis does nothing else during a script, so each is kept to a few milliseconds."""
_LISTS_A_CALL = 20
LAST_ROWS = 4


class Trace(Record):
    """Where a message is, and how it got there."""

    reference: str
    tenant: str = ""
    session: str = ""
    kind: str = ""
    sender: str = ""
    address: str = ""
    state: str = ""
    detail: str = ""
    steps: str = "[]"
    """JSON: the turn's model and tool calls."""
    times: dict[str, float]

    @property
    def arrived(self) -> float:
        return min(self.times.values())

    @property
    def is_open(self) -> bool:
        """Its turn has not ended yet."""
        return self.state in ("accepted", "started")

    def is_from(self, who: str) -> bool:
        """By a person's name, or by an id with or without its channel."""
        ids = (self.sender, self.sender.partition(":")[2])
        return who in ids or self.session == SessionId.of_person(who)


class Load(Record):
    running: int
    waiting: int
    undelivered: int
    dead_letters: int
    approvals: int
    pairings: int
    handovers: int
    schedules: int
    counts: dict[str, int] = {}


class Tail(NamedTuple):
    """The end of a session's history."""

    length: int
    rows: list[str]


class Reports:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._loads = Script(client, 0, "loads")
        self._references = Script(client, 0, "references")

    async def traces(self, references: Sequence[str]) -> list[Trace]:
        """Those that are known: a trace lasts 48 hours."""
        pipeline = self._client.pipeline(transaction=False)
        for reference in references:
            pipeline.hgetall(key("message", reference))
        found = zip(references, await pipeline.execute(), strict=True)
        return [_trace(reference, fields) for reference, fields in found if fields]

    async def recent(self, tenant: str, count: int) -> list[Trace]:
        return await self.traces(await self._client.lrange(key("recent", tenant), 0, count - 1))

    async def references(self, tenants: Sequence[str], start: str) -> list[str]:
        """Those of the latest that begin so."""
        found = []
        for first in range(0, len(tenants), _LISTS_A_CALL):
            some = tenants[first : first + _LISTS_A_CALL]
            found += await self._references(tenants=some, start=start)
        return found

    async def last_active(self, tenant: str, sessions: Sequence[str]) -> dict[str, float]:
        """Of those that are listed."""
        ids = [in_tenant(tenant, session) for session in sessions]
        times = await self._client.zmscore(key("sessions", tenant), ids)
        return {session: at / 1000 for session, at in zip(sessions, times, strict=True) if at}

    async def sessions(self, tenant: str, start: int = 0, count: int = 0) -> dict[str, float]:
        """Names and times of last activity, latest first. With no `count`, all of them."""
        stop = start + count - 1 if count else -1
        rows = await self._client.zrevrange(key("sessions", tenant), start, stop, withscores=True)
        return {tenant_and_name(session)[1]: at / 1000 for session, at in rows}

    async def find_sessions(self, tenant: str, part: str, enough: int) -> dict[str, float]:
        """Those with `part` in their name, in any case. It stops looking once it has `enough`."""
        pattern = "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else f"\\{c}" for c in part)
        matches = self._client.zscan_iter(key("sessions", tenant), f"*/*{pattern}*", count=5000)
        found: dict[str, float] = {}
        async for session, at in matches:
            found[tenant_and_name(session)[1]] = at / 1000
            if len(found) >= enough:
                break
        return dict(sorted(found.items(), key=lambda item: -item[1]))

    async def tails(self, tenant: str, sessions: Sequence[str]) -> dict[str, Tail]:
        pipeline = self._client.pipeline(transaction=False)
        for session in sessions:
            name = in_tenant(tenant, session)
            pipeline.hget(key("session", name), "position")
            pipeline.lrange(key("ledger", name), -LAST_ROWS, -1)
        answers = iter(await pipeline.execute())
        return {session: Tail(int(next(answers) or 0), next(answers)) for session in sessions}

    async def loads(self, tenants: Sequence[str]) -> dict[str, Load]:
        rows: list[str] = []
        for start in range(0, len(tenants), _TENANTS_A_CALL):
            rows += await self._loads(
                tenants=tenants[start : start + _TENANTS_A_CALL], sizes=_SIZES
            )
        return dict(zip(tenants, map(Load.model_validate_json, rows), strict=True))

    async def workers(self) -> int:
        names = await self._client.smembers(f"rq:workers:{QUEUE}")
        return int(await self._client.exists(*names)) if names else 0


def _trace(reference: str, fields: dict[str, str]) -> Trace:
    times = {k.removesuffix(_TIME): int(v) / 1000 for k, v in fields.items() if k.endswith(_TIME)}
    in_order = dict(sorted(times.items(), key=lambda item: item[1]))
    return Trace.model_validate(fields | {"reference": reference, "times": in_order})

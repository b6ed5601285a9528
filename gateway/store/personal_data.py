"""Taking someone's words and name out of what the daemon keeps in passing.

copies:<route>   the flags that hold a letter which was sent there, by when they expire
copies:<tenant>  likewise, those that hold messages which wait for a mention
"""

import time
from collections.abc import Callable, Iterable

from agent.messages import Record
from channels.local import CONNECTED
from gateway.ids import in_tenant
from gateway.records import Entry, Letter
from gateway.store.change import RECENT_MESSAGES, Change
from gateway.store.keys import key
from gateway.store.outboxes import DeadLetter
from gateway.store.store import Store
from gateway.store.tables import Flags, R

Chosen = Callable[[Letter], bool]


def keep_copy(change: Change, place: str, flag: str, seconds: float, copy: Record) -> Change:
    """Keep someone's words in a flag, where `drop_copies` can find them."""
    copies, now = key("copies", place), time.time()
    change.command("ZREMRANGEBYSCORE", copies, "-inf", now)
    change.command("ZADD", copies, now + seconds, flag)
    change.expire(copies, seconds)
    return Flags.set(change, flag, seconds, copy.model_dump_json())


async def copies(store: Store, place: str, kind: type[R]) -> dict[str, R]:
    """By their flags."""
    flags = await store.client.zrange(key("copies", place), 0, -1)
    rows = await store.client.mget([key("flag", each) for each in flags]) if flags else []
    return {f: kind.model_validate_json(row) for f, row in zip(flags, rows, strict=True) if row}


async def drop_copies(store: Store, place: str, kind: type[R], chosen: Callable[[R], bool]) -> None:
    for flag, copy in (await copies(store, place, kind)).items():
        if chosen(copy):
            await store.commit(
                Flags.clear(Change(), flag).command("ZREM", key("copies", place), flag)
            )


async def letters(store: Store, tenant: str, routes: Iterable[str], chosen: Chosen) -> list[Letter]:
    """Those that are waiting, held or dead. `routes` names outboxes that may not be listed."""
    found = [dead.letter for dead in await store.outboxes.dead(tenant)]
    for route in await _routes(store, tenant, routes):
        found += [*await store.outboxes.waiting(route), *await store.outboxes.held(route)]
    return [letter for letter in found if chosen(letter)]


async def drop_letters(store: Store, tenant: str, routes: Iterable[str], chosen: Chosen) -> None:
    for route in await _routes(store, tenant, routes):
        while not await store.commit(await _without_letters(store, route, chosen)):
            pass
        await drop_copies(store, route, Letter, chosen)
    await drop_dead_letters(store, tenant, chosen)


async def drop_dead_letters(store: Store, tenant: str, chosen: Chosen) -> int:
    change, graves = Change(), key("dead", tenant)
    for row in await store.client.lrange(graves, 0, -1):
        if chosen(DeadLetter.model_validate_json(row).letter):
            change.command("LREM", graves, 1, row)
    await store.commit(change)
    return len(change.steps)


def blank_traces(change: Change, references: Iterable[str]) -> Change:
    """The dedupe mark stays, or a platform that sent the message again would bring it back."""
    for reference in references:
        fields = ("sender", "session", "address", "detail", "steps")
        change.command("HDEL", key("message", reference), *fields)
    return change


async def blank_details(
    store: Store, change: Change, tenant: str, session: str, chosen: Callable[[str], bool]
) -> None:
    """A provider's error may quote the message that it refused."""
    for trace in await store.reports.recent(tenant, RECENT_MESSAGES):
        if trace.session == session and chosen(trace.detail):
            change.command("HDEL", key("message", trace.reference), "detail")


def unlist(change: Change, tenant: str, session: str) -> Change:
    return change.command("ZREM", key("sessions", tenant), in_tenant(tenant, session))


async def must_answer_first(store: Store, tenant: str, session: str, kind: str) -> bool:
    """Whether the session's next turn is for an entry of another kind, and is not cancelled."""
    name = in_tenant(tenant, session)
    first = await store.client.lindex(key("mailbox", name), 0)
    if not first or Entry.model_validate_json(first).kind == kind:
        return False
    return not await store.mailboxes.is_stopped(name)


async def _routes(store: Store, tenant: str, more: Iterable[str]) -> set[str]:
    return {*more, *await store.client.smembers(key("outboxes", tenant))}


async def _without_letters(store: Store, route: str, chosen: Chosen) -> Change:
    change, outbox = Change(), key("outbox", route)
    for name in (outbox, key("held", route)):
        rows = await store.client.lrange(name, 0, -1)
        doomed = [row for row in rows if chosen(Letter.model_validate_json(row))]
        if not doomed:
            continue
        change.require("moved", ("LINDEX", name, 0), equals=rows[0])
        for row in doomed:
            change.command("LREM", name, 1, row)
        channel = Letter.model_validate_json(rows[0]).to.address.channel
        if name == outbox and doomed[0] == rows[0] and channel not in CONNECTED:
            # Whoever is sending the first letter must not take out the next in its place.
            change.command("DEL", key("lease", f"outbox {route}"), key("progress", route))
            store.outboxes.pause(change, route, 0)
    return change

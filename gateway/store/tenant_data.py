"""Which part of Redis is one tenant's, for exporting, restoring and deleting it.

It goes by how keys are named, so a feature's data is found without a word from the feature: the
name of a key, a table's scope, a flag after its first part, a timer's id and a field of a table in
the scope "all" or "*" each begin with the tenant's key.
"""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from typing import Any

from agent.memory.records import escape
from gateway.ids import tenant_of
from gateway.store import keys
from gateway.store.change import EXPIRY, Change
from gateway.store.keys import key
from gateway.store.snapshots import SavedKey, pages
from gateway.store.store import Store

_BY_TIMER = (keys.DUE, keys.WAITS, "pg:chores", key("doubted", ""))
"""Their members are "<kind> <id>"."""
_FOR_ALL = re.compile(r"pg:(table:[^/]+/|jobs-declared:|jobs-held:)(all|\*)")
_NOBODYS = re.compile(r"pg:(table:(clock|health)/|jobs-).*|.*\*")
"""Not even of a tenant that is called "all"."""
_TOTALS = re.compile(r"pg:usage:[^/]+/(ever|filed|days/.*|people/.*)")
_FLAGS_BY_TOPIC = ("notice", "operator")


class Share(SavedKey):
    """One tenant's members of a key that all have."""

    def commands(self) -> Iterator[tuple[Any, ...]]:
        return (command for command in super().commands() if command[0] != "DEL")


def part_of(saved: SavedKey, tenant: str) -> SavedKey | None:
    name, step = saved.name, 2 if saved.kind in ("hash", "zset") else 1
    if is_by_timer(name):
        owns = _owns_timer
    elif _FOR_ALL.fullmatch(name) and (tenant != "all" or _NOBODYS.fullmatch(name)):
        owns = _owns_id
    elif name.startswith(key("message", "")):
        return saved if saved.fields.get("tenant") == tenant else None
    else:
        return saved if _owns_key(name, tenant) else None
    rows = (saved.words[at : at + step] for at in range(0, len(saved.words), step))
    words = [word for row in rows if owns(row[0], tenant) for word in row]
    return Share(name=name, kind=saved.kind, words=words) if words else None


def is_by_timer(name: str) -> bool:
    return name.startswith(_BY_TIMER)


def split_at_tenant(name: str) -> tuple[str, str, Callable[[str], str]]:
    """A key's name before the tenant's key, the rest, and how a tenant's key is spelt there."""
    kind, _, rest = name.removeprefix("pg:").partition(":")
    if kind in ("table", "flag"):
        first, _, rest = rest.partition("/")
        rest = rest.partition("/")[2] if kind == "flag" and first in _FLAGS_BY_TOPIC else rest
    is_a_scope = kind == "memories" or kind.startswith("memory-")
    return name.removesuffix(rest), rest, escape if is_a_scope else str


def with_its_expiry(part: SavedKey, now: float) -> Iterator[SavedKey]:
    """A trace's timer does not say whose it is, so it is not exported, and is set anew."""
    yield part
    if part.name.startswith(key("message", "")):
        due = str(keys.milliseconds(now + 48 * 3600))
        yield Share(name=keys.DUE, kind="zset", words=[f"{EXPIRY} {part.name}", due])


def is_usage_total(name: str) -> bool:
    """Of a key, or of the timer that ends it."""
    return bool(_TOTALS.fullmatch(name.removeprefix(f"{EXPIRY} ")))


async def purge(store: Store, tenant: str, folder: str) -> int:
    """Delete all but the usage totals. Return how many keys had something."""
    count = 0
    async with aclosing(pages(store.url)) as stored:
        async for page in stored:
            change = Change().step("even_when_full")
            for saved in page:
                count += _drop(change, saved, tenant, folder)
            await store.commit(change)
    async for name in store.client.scan_iter("rq:job:*", 1000, _type="hash"):
        if tenant_of(await store.client.hget(name, "description") or "") == tenant:
            await store.client.lrem(f"rq:queue:{keys.QUEUE}", 0, name.removeprefix("rq:job:"))
            await store.client.delete(name)
    return count


async def stop_work(store: Store, tenant: str) -> bool:
    """Cancel its turns and sends. Return whether anything of its own is still at work."""
    change, is_busy = Change(), False
    async for name in _leases(store, tenant):
        kind, _, session = name.removeprefix(key("lease", "")).partition(" ")
        if kind == "session":
            change.step("stop", session)
        if kind == "outbox":  # It may be resting for hours.
            change.command("DEL", name)
        is_busy |= kind != "outbox"
    await store.commit(change)
    return is_busy


async def end_leases(store: Store, tenant: str) -> None:
    async for name in _leases(store, tenant):
        await store.client.delete(name)


async def move_usage(store: Store, change: Change, old: str, new: str) -> None:
    async for name in store.client.scan_iter(key("usage", f"{old}/*"), 1000):
        target = name.replace(key("usage", old), key("usage", new), 1)
        change.command("RENAME", name, target).clear_timer(EXPIRY, name)
        if due := await store.client.zscore(keys.DUE, f"{EXPIRY} {name}"):
            change.set_timer(EXPIRY, target, due / 1000)


def _drop(change: Change, saved: SavedKey, tenant: str, folder: str) -> bool:
    part = part_of(saved, tenant) or (saved if _tells_of(saved, tenant, folder) else None)
    if part is None or is_usage_total(part.name):
        return False
    if not isinstance(part, Share):
        change.command("UNLINK", part.name).clear_timer(EXPIRY, part.name)
        return True
    remove = {"hash": "HDEL", "zset": "ZREM", "set": "SREM"}[part.kind]
    members = part.words if part.kind == "set" else part.words[::2]
    doomed = [member for member in members if not is_usage_total(member)]
    for member in doomed:
        change.command(remove, part.name, member)
    return bool(doomed)


def _tells_of(saved: SavedKey, tenant: str, folder: str) -> bool:
    """A flag that a token or a digest names, whose value has one of the tenant's ids or files."""
    value, marks = saved.words[0], (f"/tenants/{folder}/", f'"tenant":"{tenant}"')
    is_named = value.startswith(f"{tenant}/") or any(mark in value for mark in marks)
    return is_named and saved.name.startswith(key("flag", ""))


async def _leases(store: Store, tenant: str) -> AsyncIterator[str]:
    async for name in store.client.scan_iter(key("lease", "*"), 1000):
        if _owns_timer(name.removeprefix(key("lease", "")), tenant):
            yield name


def _owns_key(name: str, tenant: str) -> bool:
    start, rest, spelt = split_at_tenant(name)
    return start != key("lease", "") and _owns_id(rest, spelt(tenant))


def _owns_timer(name: str, tenant: str) -> bool:
    kind, _, name = name.partition(" ")
    return _owns_key(name, tenant) if kind == EXPIRY else _owns_id(name, tenant)


def _owns_id(name: str, tenant: str) -> bool:
    return tenant_of(name) == tenant

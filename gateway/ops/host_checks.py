"""The doctor's checks of what Pulsegate stands on: Redis, clock, disk, indexes and sandbox."""

import os
import shutil
import sqlite3
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agent.search.index import index_files
from agent.search.mirror import damage_in
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.bots.bot import Health, Remembered
from gateway.core.identity.tenants import Enrolment, fresh_starts
from gateway.features.memory.indexes import index_path
from gateway.ops.findings import Diagnosis, failed, fine, warning
from gateway.ops.sandboxes import ask_daemons, sandbox_problem
from gateway.problem import OperatorError
from gateway.store.clients import StoreError
from gateway.store.open import open_store
from gateway.store.replicas import ADVICE
from gateway.store.roster import Roster
from gateway.store.server_info import RedisFacts, redis_facts
from gateway.store.volume import require_own_folder

OLDEST_REDIS = (6, 2)

_REDIS_SKEW, _PLATFORM_SKEW = 2, 30
_LEAST_BYTES, _FEW_BYTES = 100 << 20, 1 << 30


@dataclass
class Seen:
    """What one check learns for another."""

    is_running: bool = False
    memory: dict[str, dict[str, str]] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    sandboxes: list[tuple[str, str]] = field(default_factory=list)
    redis_ahead: float | None = None
    platforms_ahead: list[float] = field(default_factory=list)


async def redis(config: Config, tenants: Sequence[Tenant], seen: Seen) -> list[Diagnosis]:
    try:
        async with open_store(config.gateway) as store:
            if config.gateway.redis_url:
                await require_own_folder(store)
            seen.is_running = not store.is_ours and bool(await store.reports.workers())
            if seen.is_running:
                seen.sandboxes = await ask_daemons(store)
            health = await store.table("health", Health).all("all") if seen.is_running else {}
            enrolment = await Enrolment.read(Roster(store), config)
            known = enrolment.matched()
            for tenant, name in ((t.name, name) for t in tenants for name in t.channels):
                bot = f"{tenant}/{name}"
                stored = f"{known[tenant].key}/{name}" if tenant in known else bot
                seen.faults[bot] = health[stored].fault if stored in health else ""
                kept = await store.table("bot", Remembered).all(stored)
                seen.memory[bot] = {key: each.value for key, each in kept.items()}
            facts = await redis_facts(store)
    except OperatorError as problem:
        return [failed("redis", str(problem))]
    except StoreError as error:
        return [failed("redis", str(error), "Let its user run every command on `pg:*` and `rq:*`.")]
    seen.redis_ahead = facts.seconds_ahead if config.gateway.redis_url else None
    found = list(_judge(facts)) or [fine("redis", "it keeps every write, and evicts nothing")]
    if wanted := config.gateway.replicas_wanted:
        found.append(_judge_replicas(facts, wanted))
    notices = (text for each in tenants for text in fresh_starts(enrolment.known, each.name))
    return [*found, *(warning("identity", text) for text in notices)]


def _judge(facts: RedisFacts) -> Iterator[Diagnosis]:
    if facts.version < OLDEST_REDIS:
        version = ".".join(map(str, facts.version))
        yield failed(
            "redis", f"Version {version} is too old.", "Use Redis 6.2 or later, or Valkey."
        )
    if facts.is_cluster or facts.is_replica:
        fix = "Point gateway.redis_url at a primary that is in no cluster."
        yield failed("redis", "It is a replica, or in cluster mode.", fix)
    if facts.eviction != "noeviction":
        what = f"When it is full it drops keys ({facts.eviction}), and messages with them."
        yield failed("redis", what, "Set `maxmemory-policy noeviction`.")
    if not facts.append_only:
        what = "It has no append-only file, so a restart loses accepted messages."
        yield failed("redis", what, "Set `appendonly yes` and `appendfsync always`.")
    elif facts.fsync is None:
        what = "CONFIG is disabled, so how often it writes to disk is unknown."
        yield warning("redis", what, "Ask its host for `appendfsync always`.")
    elif facts.fsync != "always":
        what = f"With `appendfsync {facts.fsync}`, a power cut loses the latest messages."
        yield warning("redis", what, "Set `appendfsync always`.")


def _judge_replicas(facts: RedisFacts, wanted: int) -> Diagnosis:
    if facts.replication_fault:
        return failed("replicas", f"No message can be taken: {facts.replication_fault}.", ADVICE)
    if facts.replicas <= wanted:
        what = "There is none to spare, so a failover or the loss of one stops all messages."
        return warning("replicas", what, f"Run at least {wanted + 1} replicas.")
    return fine("replicas", f"{facts.replicas} are linked, and a write waits for {wanted}")


def clock(seen: Seen) -> Diagnosis:
    """Timers go by our clock and waits by Redis's. Signed webhooks need ours and the platform's."""
    others = [("Redis's", seen.redis_ahead, _REDIS_SKEW)] if seen.redis_ahead is not None else []
    if seen.platforms_ahead:
        others.append(("the platforms'", statistics.median(seen.platforms_ahead), _PLATFORM_SKEW))
    for whose, ahead, allowed in others:
        if abs(ahead) > allowed:
            what = f"It is {abs(ahead):.0f} s {'behind' if ahead > 0 else 'ahead of'} {whose}."
            return failed("clock", what, "Keep each host in time: `sudo timedatectl set-ntp true`.")
    if not others:
        return warning("clock", "No server answered, so there was nothing to compare it with.")
    return fine("clock", f"it agrees with {' and '.join(whose for whose, _, _ in others)}")


def disk(config: Config) -> Diagnosis:
    folder = config.gateway.data_dir
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        fix = "Set gateway.data_dir to a folder that this user can write."
        return failed("disk", f"{nearest} cannot be written.", fix)
    free = shutil.disk_usage(nearest).free
    what = f"{free / 1e9:.1f} GB free in {folder}"
    if free < _FEW_BYTES:
        judge = failed if free < _LEAST_BYTES else warning
        return judge("disk", f"Only {what}.", "Free some space: a full disk stops all intake.")
    return fine("disk", what)


def indexes(config: Config, tenants: Sequence[Tenant]) -> list[Diagnosis]:
    found = []
    for tenant in tenants:
        subject = f"index {tenant.name}"
        for path in filter(os.path.exists, index_files(index_path(config, tenant.name))):
            try:
                if damage := damage_in(path):
                    fix = "A running daemon rebuilds it within an hour. To do so now, delete it."
                    found.append(failed(subject, f"{path} is damaged: {damage}.", fix))
            except sqlite3.Error as error:
                fix = "Run this as the daemon's user."
                found.append(warning(subject, f"{path} cannot be read: {error}.", fix))
    return found or [fine("indexes", "none is damaged")]


async def sandbox(seen: Seen) -> list[Diagnosis]:
    """As the daemons see it, if any runs."""
    problems = [(f"sandbox of the daemon on {host}", problem) for host, problem in seen.sandboxes]
    return [
        warning(subject, problem) if problem else fine(subject, "bubblewrap works, nested too")
        for subject, problem in problems or [("sandbox", await sandbox_problem())]
    ]

"""Heartbeats as the console and the command line see them."""

import time
from typing import TYPE_CHECKING

from agent.heartbeat.records import Hush, Problem
from agent.messages import Record
from gateway.config.tenant import Tenant
from gateway.features.heartbeats.heartbeat import TenantHeartbeat
from gateway.features.heartbeats.state import (
    EVERY_TENANT,
    HeartbeatStates,
    LoggedRun,
    LoggedSuppression,
)
from gateway.features.heartbeats.timers import post_tick
from gateway.store.change import Change
from gateway.store.store import Store

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


class HeartbeatView(Record):
    """The newest of each list comes first."""

    tenant: str
    name: str
    person: str
    """Whose private context it has, if anyone's."""
    every: float
    next_at: float | None
    """None until a daemon has loaded it."""
    failures: int
    runs: list[LoggedRun]
    delivery: dict[str, str]
    """The state of each run's deliveries by reference, for as long as their traces last."""
    problems: list[Problem]
    hushes: dict[str, Hush]
    """By problem."""
    suppressions: list[LoggedSuppression]


async def list_heartbeats(gateway: "Gateway", tenant: Tenant) -> list[HeartbeatView]:
    beats = TenantHeartbeat.every(gateway.config, tenant)
    return [await _view(gateway.store, beat) for beat in beats]


async def wake_heartbeat(gateway: "Gateway", tenant: Tenant, name: str) -> bool:
    """Tick now, under the usual checks. False if a tick is already waiting or running."""
    beat = TenantHeartbeat(gateway.config, tenant, name, tenant.all_heartbeats[name])
    return await gateway.store.commit(post_tick(Change(), beat.id, beat.session, time.time()))


async def _view(store: Store, beat: TenantHeartbeat) -> HeartbeatView:
    books = HeartbeatStates(store)
    logbook, plan = await books.logbook(beat), await books.plans.get(EVERY_TENANT, beat.id)
    runs = list(logbook.runs)
    if plan and plan.busy:
        busy = LoggedRun(at=plan.busy_at, times=plan.busy, kind="skipped", skip_reason="busy")
        runs = sorted([*runs, busy], key=lambda run: -run.at)
    references = [each.reference for run in runs for each in run.deliveries]
    traces = await store.reports.traces(references)
    return HeartbeatView(
        tenant=beat.tenant.name,
        name=beat.name,
        person=beat.person,
        every=beat.settings.every,
        next_at=plan.due if plan else None,
        failures=logbook.state.failures,
        runs=runs,
        delivery={t.reference: "waiting" if t.state == "answered" else t.state for t in traces},
        problems=list(reversed(logbook.state.problems)),
        hushes=await books.hushes.all(beat.id),
        suppressions=list(logbook.suppressions),
    )

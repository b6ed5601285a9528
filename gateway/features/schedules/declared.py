"""Keeps the stored jobs in step with the config's `schedules` tables."""

import time
from collections.abc import Iterator

from gateway.config.cron import cron_doubt
from gateway.config.schedules import Schedule
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.config.timing import Timing, Upcoming, instant, later
from gateway.config.zones import zone_doubt
from gateway.core.people.people import address_of
from gateway.records import Target
from gateway.store.change import Change
from gateway.store.schedules import Job, Jobs, Stored

_PROGRESS = ("paused", "next_run", "last", "failing")


async def store_declared(jobs: Jobs, config: Config) -> None:
    """Processes that start together make the same changes, and all but one are refused."""
    while "changed" in await jobs.attempt(_changes(config, await jobs.declared())):
        continue


def timing_warnings(config: Config) -> Iterator[str]:
    for name, tenant in config.tenants.items():
        yield from (f"tenants.{name}.{key}: {why}." for key, why in _doubts(tenant) if why)


def _doubts(tenant: Tenant) -> Iterator[tuple[str, str]]:
    zones = {
        "": tenant.timezone,
        **{f"people.{name}.": each.timezone for name, each in tenant.people.items()},
        **{f"schedules.{name}.": each.timezone for name, each in tenant.schedules.items()},
        **{f"{tenant.heartbeat_key(n)}.": h.timezone for n, h in tenant.all_heartbeats.items()},
    }
    yield from ((f"{table}timezone", zone_doubt(zone)) for table, zone in zones.items() if zone)
    for name, schedule in tenant.schedules.items():
        if schedule.cron:
            yield f"schedules.{name}.cron", cron_doubt(schedule.cron)


def _changes(config: Config, stored: dict[str, Stored]) -> list[Change]:
    changes = []
    for tenant in config.tenants.values():
        for name, schedule in tenant.schedules.items():
            was = stored.pop(f"{tenant.name}/{name}", None)
            job = _job(tenant, name, schedule, was.job if was else None)
            if was is None:
                changes.append(Jobs.add(Change(), job))
            elif job != was.job:
                changes.append(was.replace(Change(), job))
    gone = (was for name, was in stored.items() if not config.is_suspended(name))
    return [*changes, *(was.remove(Change()) for was in gone)]


def _job(tenant: Tenant, name: str, schedule: Schedule, was: Job | None) -> Job:
    person = tenant.runs_as(schedule)
    zone, every = schedule.timezone or tenant.zone_of(person), schedule.every or 0
    if isinstance(schedule.at, Upcoming):
        # A start that still fits is kept, or each reload would begin the interval again.
        fits = was and schedule.at.after(was.timing.start - 1, zone) == was.timing.start
        start = was.timing.start if was and fits else schedule.at.after(time.time(), zone)
    elif schedule.at:
        start = instant(schedule.at, zone)
    elif was and was.timing.every == every:
        start = was.timing.start if every else 0
    else:
        start = later(time.time(), every, zone) if every else 0
    job = Job(
        tenant=tenant.name,
        id=name,
        person=person,
        kind="reminder" if schedule.say else "run",
        text=schedule.say or schedule.prompt,
        timing=Timing(zone=zone.key, start=start, every=every, cron=schedule.cron or ""),
        grace=schedule.grace,
        asked_in=Target(address=address_of(schedule.room)) if schedule.room else None,
        in_room=bool(schedule.room),
        declared=True,
    )
    if was and was.timing == job.timing:
        return job.model_copy(update={field: getattr(was, field) for field in _PROGRESS})
    if was and job.timing.repeats:
        job = job.model_copy(update={"last": was.last, "failing": was.failing})
    paused = bool(was and was.paused)
    return job.model_copy(
        update={"paused": paused, "next_run": None if paused else job.first_due()}
    )

"""A real daemon that holds 10,000 schedules and 1,000 heartbeats: at rest, and when they fall due.

"Taken up" is when a job's letter or mailbox entry is stored, and "ended" is when it is delivered.
"""

import asyncio
import tempfile
import time
from pathlib import Path

import psutil
import uvloop

from benchmarks.timing import BRIEF_MS, exit_by_targets, percentile, report
from gateway.config.timing import DAY, Timing
from gateway.features.heartbeats.heartbeat import KIND
from gateway.features.heartbeats.state import EVERY_TENANT, HeartbeatStates
from gateway.store.change import Change
from gateway.store.schedules import Job, Jobs
from gateway.store.store import Store
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.redis_server import RedisServer
from tests.site import Site
from tests.waiting import until

SCHEDULES, HEARTBEATS, PEOPLE = 10_000, 1000, 1000
IDLE_SECONDS = 10
TAKEN_UP = {"taken_up_max_ms": BRIEF_MS}


async def store_jobs(store, people, label, count, due, kind="reminder"):
    """Daily jobs, as if set from chat."""
    local = Timing(zone="Europe/Lisbon").local(due)
    timing = Timing(zone="Europe/Lisbon", cron=f"{local.minute} {local.hour} * * *")
    jobs = [
        Job(
            tenant="acme",
            id=f"{label}-{n}",
            person=people[n % len(people)],
            kind=kind,
            text=f"Job {n}",
            timing=timing,
            grace=3600,
            next_run=due,
        )
        for n in range(count)
    ]
    await store.attempt(*(Jobs.add(Change(), job) for job in jobs))
    return [job.name for job in jobs]


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


async def idle(daemon, redis):
    before = [cpu_seconds(daemon), cpu_seconds(redis)]
    await asyncio.sleep(IDLE_SECONDS)
    report(
        "schedules.idle",
        {"daemon_percent": 1},
        schedules=SCHEDULES,
        heartbeats=HEARTBEATS,
        daemon_percent=(cpu_seconds(daemon) - before[0]) / IDLE_SECONDS * 100,
        redis_percent=(cpu_seconds(redis) - before[1]) / IDLE_SECONDS * 100,
    )


async def burst(daemon, store, telegram, people, kind, count):
    due, sent, cpu = time.time() + 1.5, len(telegram.sent), cpu_seconds(daemon)
    names = await store_jobs(store, people, f"{kind}-{count}", count, due, kind)
    await until(lambda: len(telegram.sent) >= sent + count, 120)
    ended, cpu = time.time() - due, cpu_seconds(daemon) - cpu

    async def recorded():
        jobs = [each.job for each in (await Jobs(store).many(names)).values()]
        return all(job.last.delivery == "delivered" for job in jobs) and jobs

    await asyncio.sleep(3)
    traces = await store.reports.traces([job.last.reference for job in await until(recorded, 60)])
    delays = [(trace.arrived - due) * 1000 for trace in traces]
    began = [(t.times["started"] - due) * 1000 for t in traces if "started" in t.times]
    report(
        f"schedules.due.{kind}",
        TAKEN_UP,
        at_once=count,
        taken_up_p50_ms=percentile(delays, 0.5),
        taken_up_max_ms=max(delays),
        **({"turn_began_max_ms": max(began)} if began else {}),
        all_ended_ms=ended * 1000,
        cpu_ms_each=cpu / count * 1000,
    )


async def heartbeat_burst(store, model, *, staggered):
    """Staggered as they were planned, or all overdue at one moment, as after an outage."""
    model.answer_with(lambda body: "HEARTBEAT_OK")
    plans, due, asked, change = (
        HeartbeatStates(store).plans,
        time.time() + 1,
        len(model.requests),
        Change(),
    )
    beats = await plans.all(EVERY_TENANT)
    dues = {name: due + plan.stagger * staggered for name, plan in beats.items()}
    for name, plan in beats.items():
        plans.put(change, EVERY_TENANT, name, plan.model_copy(update={"due": dues[name]}))
        change.set_timer(KIND, name, dues[name])
    await store.commit(change)
    await until(lambda: len(model.requests) >= asked + len(beats), 120)
    last_asked = time.time() - max(dues.values())
    posted = {name: await store.reports.sessions(name.partition("/")[0]) for name in beats}
    delays = [(min(sessions.values()) - dues[name]) * 1000 for name, sessions in posted.items()]
    report(
        "schedules.due.heartbeat",
        TAKEN_UP,
        heartbeats=len(beats),
        staggered=staggered,
        taken_up_p50_ms=percentile(delays, 0.5),
        taken_up_max_ms=max(delays),
        last_asked_ms=last_asked * 1000,
    )


async def main(folder, redis):
    async with FakeModel() as model, FakeTelegram() as telegram:
        site, store = Site(folder, model, redis.url), Store(redis.url)
        ids = [telegram.user(n) for n in range(10, 10 + PEOPLE)]
        people = [f"telegram:{each}" for each in ids]
        site.add_channel(telegram)["allow"] = ids
        for n in range(HEARTBEATS):
            site.tables["tenants"][f"t{n}"] = {"heartbeat": {"every": "1d", "prompt": "Check."}}
        try:
            await store_jobs(store, people, "later", SCHEDULES, time.time() + DAY / 2)
            daemon = (await site.spawn()).process
            await site.ask(1, "Warm up.")
            await asyncio.sleep(2)
            await idle(daemon, redis.process)
            for kind, count in (("reminder", 1), ("reminder", 1000), ("run", 1000)):
                await burst(daemon, store, telegram, people, kind, count)
            for staggered in (True, False):
                await heartbeat_burst(store, model, staggered=staggered)
        finally:
            await site.close()
            await store.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, RedisServer() as server:
        uvloop.run(main(Path(scratch), server))
    exit_by_targets()

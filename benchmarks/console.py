"""How long each console page takes with a million stored messages."""

import asyncio
import gc
import tempfile
import time
from datetime import timedelta
from functools import partial
from pathlib import Path

from aiohttp.test_utils import TestClient, TestServer

from agent.messages import Message, ToolCall, Usage
from agent.outcome import Waiting
from agent.run import Identity
from agent.sessions.session import Session
from benchmarks.timing import exit_by_targets, measure, report
from channels.messages import Address, Reply
from gateway.app.admin_listener import admin_app
from gateway.app.installed import open_gateway
from gateway.config.load import build
from gateway.config.timing import Timing
from gateway.core.bots.bot import Health
from gateway.core.budget.accounts import today
from gateway.core.people.pairing import PairingRequest
from gateway.core.people.people import Paired
from gateway.core.turns.runner import Runner
from gateway.core.turns.worker import Worker
from gateway.features.approvals.service import Approval
from gateway.ops.status import overview
from gateway.records import Actor, Entry, Letter, Target
from gateway.store.change import Change
from gateway.store.handovers import Handover, HandoverRecords
from gateway.store.keys import key, milliseconds
from gateway.store.ledger import RedisLedger
from gateway.store.open import open_store
from gateway.store.schedules import Job, Jobs
from gateway.store.usage import BilledCall, Counts, Labels, UsageAccount
from tests.redis_server import RedisServer

TOKEN = "benchmark-token-0123456789"
TARGET = {"p50_ms": 300}
TENANTS = 1000
BIG = "t0"
ADA = Actor(person="ada", role="owner", id="telegram:1")
TO = Target(address=Address(channel="telegram", chat="1"))
EXCHANGE = [
    Message(role="user", content="Which of this week's orders are late?"),
    Message(role="assistant", content="**Two** are late: 1041 and 1043.", usage=Usage()),
]
LISTS = ("approvals", "handovers", "dead-letters", "heartbeats", "schedules", "spend")


async def histories(store, tenant, count):
    """Conversations of 40 messages, which share their rows to be quick to make."""
    history = Session()
    await history.load()
    batch = history.seal(EXCHANGE * 20)
    for first in range(0, count, 100):
        change = Change()
        for number in range(first, min(first + 100, count)):
            session = f"person:telegram:{number}"
            RedisLedger(store, tenant, session).record(change, batch)
            listing = key("sessions", tenant), milliseconds(time.time()), f"{tenant}/{session}"
            change.command("ZADD", *listing)
        assert await store.commit(change)
    return count * 40


async def long_history(store):
    """The chat page's own, with all but its end in the archive. Return a message far back."""
    ledger = RedisLedger(store, BIG, "person:operator")
    history = Session(ledger, tenant=BIG, name="person:operator")
    for number in range(20):
        await history.reset()
        fresh = [each.model_copy(update={"created_at": time.time()}) for each in EXCHANGE]
        if number == 16:
            await history.append([far_back := Message(role="user")])
        await history.append(fresh * 500)
    await ledger.archive()
    change, web = Change(), Target(address=Address(channel="web", chat="operator"))
    for _ in range(1000):
        reply = Reply(text=EXCHANGE[1].content)
        change.send(Letter(tenant=BIG, to=web, reply=reply, conversation="person:operator"))
    await store.commit(change)
    await store.transcripts.archive(BIG, "person:operator")
    return far_back


def waiting_things(gateway, tenant, count):
    """So many of each thing that a page lists, or as many as a tenant can have."""
    store, change, later = gateway.store, Change(), time.time() + 3600
    gateway.bots.health.put(change, "all", f"{tenant}/telegram", Health(since=0))
    for number in range(count):
        name = f"n{number}"
        entry = Entry(kind="message", tenant=tenant, session="person:operator", actor=ADA)
        change.first_arrival(entry)
        store.outboxes.bury(change, Letter(tenant=tenant, to=TO, reply=Reply(text="Hi")), "refused")
        timing = Timing(zone="UTC", cron="0 9 * * mon")
        facts = {"kind": "reminder", "text": "Hi", "timing": timing, "grace": 60, "next_run": later}
        Jobs.add(change, Job(tenant=tenant, id=name, person="ada", **facts))
        gateway.people.paired.put(change, tenant, f"telegram:{number}", Paired(role="guest"))
        if number >= 100:
            continue
        stranger = PairingRequest(id=name, name=name, address=TO.address, expires_at=later)
        store.table("pairing", PairingRequest).put(change, tenant, name, stranger)
        call = Waiting(call=ToolCall(id=name, name="bash"), details={})
        run = {"identity": Identity(), "workspace": None, "purpose": "chat", "tools": ()}
        asked = Approval(id=name, origin=entry, waiting=call, expires_at=later, request="", **run)
        store.table("approvals", Approval).put(change, tenant, name, asked)
        who = {"session": entry.session, "asker": ADA, "who": name, "to": TO, "reference": name}
        HandoverRecords.put(
            change, Handover(code=name, tenant=tenant, asked_at=0, expires_at=later, **who)
        )
    return change


def calls(tenant, people):
    days = [str(today(tenant) - timedelta(back)) for back in range(30)]
    return [
        BilledCall(
            Labels(tenant.name, day, f"telegram:{person}", f"model-{person % 2}", "chat"),
            Counts(1, 100, 20, nano_usd=10**7),
            [UsageAccount(tenant.name, "tenant", "monthly", day[:7])],
            None,
        )
        for day in days
        for person in range(people)
    ]


async def fill(gateway):
    """One tenant is far larger than the rest. Return the number of messages, and an old one."""
    store, messages = gateway.store, 20_001
    for batch, (name, tenant) in enumerate(gateway.config.tenants.items(), 1):
        is_big = name == BIG
        messages += await histories(store, name, 4520 if is_big else 20)
        assert await store.commit(waiting_things(gateway, name, 1000 if is_big else 2))
        spent = calls(tenant, 300 if is_big else 2)
        await gateway.models.spending.sheets.write("benchmark", batch, spent, ())
    far_back = await long_history(store)
    old = Entry(id=far_back.id, kind="message", tenant=BIG, session="person:operator", actor=ADA)
    at = milliseconds(far_back.created_at)
    times = ("HSET", key("message", old.id), "started_at", at, "answered_at", at)
    await store.commit(Change().first_arrival(old).command(*times))
    return messages, old.id


async def pages(gateway):
    messages, reference = await fill(gateway)
    # As in the daemon. Otherwise most of a long page's time goes to walking the configs.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
    report("stored", tenants=len(gateway.config.tenants), messages=messages)
    own = [
        *("", "messages", "messages?q=ada", f"messages/{reference}", "people", "chat", *LISTS),
        *("conversations", "conversations?page=90", "conversations?q=nobody", "handovers/n1"),
        *("conversations/person:operator", "conversations/person:operator?before=5000"),
        *("heartbeats/default", "spend.csv?by=person"),
        *("instructions", "knowledge", "unanswered", "staff-record"),
    ]
    paths = [
        "/",
        "/?q=t9",
        "/?q=nobody",
        "/?q=abcdef",
        *(f"/{path}" for path in (*LISTS, "spend.csv")),
    ]
    async with TestClient(TestServer(admin_app(gateway)), raise_for_status=True) as browser:

        async def fetch(path):
            await (await browser.get(path)).read()

        await browser.post("/login", data={"token": TOKEN})
        for path in [*paths, *(f"/t/{BIG}/{path}" for path in own)]:
            await fetch(path)
            figures = await measure(partial(fetch, path), 3)
            report(path.replace(reference, "REF"), TARGET, **figures)
    status = partial(overview, gateway, list(gateway.config.tenants))
    report("status", TARGET, **await measure(status, 3))


async def main(url, folder):
    def tenant(number):
        # No bot is started. The address is only in case one ever is.
        bot = {"token": f"{number + 1}:benchmark-token", "api_base": "http://127.0.0.1:9"}
        extras = {"heartbeat": {"prompt": "Look."}, "budget": {"daily_usd": 5}}
        return {"channels": {"telegram": bot}} | extras

    config = build(
        {
            "gateway": {"redis_url": url, "admin_token": TOKEN, "data_dir": folder},
            "models": {"default": {"model": "demo"}},
            "tenants": {f"t{number}": tenant(number) for number in range(TENANTS)},
        }
    )
    async with open_store(config.gateway) as store, open_gateway(config, store) as gateway:
        # Bots' health is read only while some worker is running.
        worker = Worker(store.url, 1, Runner(gateway).take_turn)
        worker.start()
        try:
            await pages(gateway)
        finally:
            await worker.stop(0)


if __name__ == "__main__":
    with RedisServer() as server, tempfile.TemporaryDirectory() as data_dir:
        asyncio.run(main(server.url, Path(data_dir)))
    exit_by_targets()

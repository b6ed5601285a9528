"""A clock that is wrong for a while erases and drops nothing."""

import asyncio
import re
import time

import pytest

from channels.messages import Address, Reply
from gateway.features.heartbeats.state import EVERY_TENANT, HeartbeatStates
from gateway.records import Letter, Target
from gateway.store import background_jobs
from gateway.store.change import Change
from gateway.store.clock import ClockReading, uptime
from tests.fakes.zoom import FakeZoom
from tests.gateway.features.memory.remembering import stored
from tests.gateway.features.schedules.scheduling import job_where, jobs, use
from tests.site import ADA, MEMBER, Clock
from tests.waiting import until

HOUR, DAY = 3600, 24 * 3600
pytestmark = pytest.mark.usefixtures("short_naps")
YEAR = 365 * DAY


@pytest.fixture
def clock(time_machine, short_naps):
    """Unlike the usual one, it leaves the host's uptime where it is."""
    return Clock(time_machine)


@pytest.fixture
async def lived_in(site, telegram):
    site.settings["operator"] = {"tenant": "acme", "to": f"telegram:{telegram.user(MEMBER)}"}
    site.tenant["retention"] = "90d"
    site.tenant["schedules"] = {"hourly": {"every": "1h", "say": "Stretch."}}
    site.tenant["heartbeat"] = {"every": "1h", "prompt": "Check the queue."}
    await site.start()
    await site.ask(ADA, "Keep this")
    await use(site, "memory_save", content="Ada rows")
    await use(site, "schedule", text="Dentist", delay="30d")
    return site


async def move(site, clock, seconds, *, restart=False):
    if restart:
        await site.stop()
    clock.advance(seconds)
    if restart:
        await site.start()
    await until(lambda: site.gateway.store.clock.is_noted)


async def apply_retention(site, redis):
    change = Change()
    for kind in ("old-history", "old-memories"):
        background_jobs.ask(change.clear_timer(kind, "acme"), kind, "acme")
    await site.gateway.store.commit(change)

    def is_done():
        due = redis.client.zmscore("pg:due", ["old-history acme", "old-memories acme"])
        return all(each and each / 1000 > time.time() + HOUR for each in due)

    await until(is_done)
    await site.drain()


def times_named(telegram, text):
    """The first is the confirmation."""
    return sum(text in reply for reply in telegram.replies(telegram.user(ADA)))


async def due_times(site):
    (plan,) = (await HeartbeatStates(site.gateway.store).plans.all(EVERY_TENANT)).values()
    return {job.text: job.next_run for job in await jobs(site)} | {"heartbeat": plan.due}


@pytest.mark.parametrize("restart", [True, False], ids=["at a start", "while it runs"])
@pytest.mark.parametrize("leap", [YEAR, 100 * DAY, -YEAR])
async def test_all_is_as_it_was_once_the_clock_is_right(
    lived_in, site, telegram, redis, clock, leap, restart
):
    before = await due_times(site)

    await move(site, clock, leap, restart=restart)
    assert await site.ask(ADA, "And this") == "echo: And this"
    await apply_retention(site, redis)
    await until(lambda: "The clock read" in str(telegram.replies(telegram.user(MEMBER))))
    await move(site, clock, -leap, restart=restart)
    await apply_retention(site, redis)

    assert {"Keep this", "And this"} <= set(await stored(site))
    assert "Ada rows" in await use(site, "memory_recall", query="rows")
    after = await due_times(site)
    assert after.pop("heartbeat") <= time.time() + HOUR + 1
    assert after == pytest.approx({text: before[text] for text in ("Stretch.", "Dentist")}, abs=1)
    assert times_named(telegram, "Dentist") == 1


@pytest.mark.parametrize("restart", [True, False], ids=["stopped", "asleep"])
async def test_a_night_that_the_uptime_bears_out_holds_up_no_reminder(
    site, telegram, clock, monkeypatch, restart
):
    await site.start()
    await use(site, "schedule", text="Dentist", delay="8h")
    if restart:
        await site.stop()

    monkeypatch.setattr("gateway.store.clock.uptime", lambda: uptime() + 9 * HOUR)
    clock.advance(9 * HOUR)
    if restart:
        await site.start()

    await until(lambda: times_named(telegram, "Dentist") == 2)
    assert not site.gateway.store.clock.read().leap


async def test_after_a_night_with_the_power_off_reminders_come_within_two_minutes(
    site, telegram, clock, monkeypatch
):
    await site.start()
    await use(site, "schedule", text="Dentist", delay="8h")
    await site.stop()
    monkeypatch.setattr("gateway.store.clock.uptime", lambda: 30)
    clock.advance(9 * HOUR)
    await site.start()
    await until(lambda: site.gateway.store.clock.is_noted)
    assert site.gateway.store.clock.read().leap

    await move(site, clock, 120)

    await until(lambda: times_named(telegram, "Dentist") == 2)


async def test_what_was_set_by_the_wrong_clock_comes_back_with_it(lived_in, site, redis, clock):
    await move(site, clock, YEAR)
    await use(site, "schedule", text="Tea", delay="40m")
    await site.gateway.store.commit(Change().set_timer("other", "acme/1", time.time() + HOUR))

    await move(site, clock, -YEAR)

    assert (await due_times(site))["Tea"] == pytest.approx(time.time() + 2400, abs=60)
    other = redis.client.zscore("pg:due", "other acme/1") / 1000
    assert other == pytest.approx(time.time() + HOUR, abs=60)


async def test_a_flag_that_redis_timed_by_the_wrong_clock_ends_on_time(site, redis, clock):
    await site.start()
    redis.client.set("pg:flag:earlier", 1, ex=DAY)
    await move(site, clock, YEAR)
    redis.client.set("pg:flag:meanwhile", 1, ex=YEAR + HOUR)

    await move(site, clock, -YEAR)

    lives = [redis.client.ttl(f"pg:flag:{name}") for name in ("earlier", "meanwhile")]
    assert lives == pytest.approx([DAY, HOUR], abs=60)


async def test_nothing_is_dropped_or_answered_twice_when_the_clock_of_redis_leaps_too(
    site, telegram, model, redis, clock
):
    store = (await site.start()).store
    event = await telegram.say(telegram.user(ADA), "Hello")
    await site.drain()
    to = Target(address=Address(channel="terminal", chat="ada"))
    uncollected = Letter(tenant="acme", to=to, reply=Reply(text="Later"))
    change = store.flags.count(Change().send(uncollected), "rate", "day", 100, DAY)
    await store.commit(store.flags.set(change, "link", HOUR))

    for leap in (YEAR, -YEAR):
        await site.stop()
        redis.move_clock(leap)
        await move(site, clock, leap, restart=True)
    await telegram.redeliver(event)
    await site.ask(ADA, "Again")

    store = site.gateway.store
    assert telegram.replies(telegram.user(ADA)) == ["echo: Hello", "echo: Again"]
    assert [each.id for each in await store.outboxes.waiting(uncollected.route)] == [uncollected.id]
    assert [await store.flags.get(name) for name in ("day", "link")] == ["1", "1"]
    passing = ["pg:flag:day", "pg:flag:link", f"pg:outbox:{uncollected.route}"]
    passing += redis.client.keys("pg:message:*")

    await move(site, clock, 3 * DAY)
    await move(site, clock, 800)

    await until(lambda: not redis.client.exists(*passing))


async def test_a_limit_from_a_leap_that_was_believed_ends_on_time(site, redis, clock):
    store = (await site.start()).store
    for seconds in (YEAR, DAY - 60, 120):
        await move(site, clock, seconds)
    await store.commit(store.flags.count(Change(), "rate", "day", 100, DAY))

    await move(site, clock, -YEAR)

    due = redis.client.zscore("pg:due", "expiry pg:flag:day") / 1000
    assert due == pytest.approx(time.time() + DAY, abs=120)


async def test_a_leap_that_stands_is_believed_and_can_still_be_undone(
    lived_in, site, telegram, redis, clock
):
    await move(site, clock, YEAR)
    await move(site, clock, DAY - 60)
    assert "Keep this" in await stored(site)

    await move(site, clock, 120)

    await until(lambda: times_named(telegram, "Dentist") == 2)
    await apply_retention(site, redis)
    assert "Keep this" not in await stored(site)
    assert redis.client.exists("pg:usage:acme/ever")

    await move(site, clock, -YEAR)

    due = await due_times(site)
    assert max(due["Stretch."], due["heartbeat"]) <= time.time() + HOUR + 1


async def test_a_crons_start_and_end_come_back_with_the_clock(site, clock):
    await site.start()
    await move(site, clock, YEAR)
    until_then = time.strftime("%Y-%m-%d", time.gmtime(time.time() + 120 * HOUR))
    await use(site, "schedule", text="Tablets", cron="0 9 * * *", delay="2d", until=until_then)

    await move(site, clock, -YEAR)

    job = await job_where(site, lambda job: job.next_run < time.time() + YEAR / 2)
    assert 47 * HOUR < job.next_run - time.time() < 73 * HOUR
    assert job.timing.end - time.time() < 145 * HOUR


async def test_a_first_start_with_a_wrong_clock_leaves_no_job_a_year_ahead(site, clock):
    site.tenant["schedules"] = {"hourly": {"every": "1h", "say": "Stretch."}}
    clock.advance(YEAR)
    await site.start()

    await move(site, clock, -YEAR, restart=True)

    assert time.time() < (await jobs(site))[0].next_run <= time.time() + HOUR


async def test_a_reply_that_waits_is_not_given_up_by_the_wrong_clock(site, telegram, redis, clock):
    gateway = await site.start()
    telegram.fail(502, times=1)
    await telegram.say(telegram.user(ADA), "Hello")
    await until(lambda: redis.client.keys("pg:progress:*"))

    await move(site, clock, YEAR)
    (progress,) = redis.client.keys("pg:progress:*")
    await until(lambda: redis.client.hget(progress, "tries") not in (None, "1"))
    await move(site, clock, -YEAR)

    assert await until(lambda: telegram.replies(telegram.user(ADA))) == ["echo: Hello"]
    assert await gateway.store.outboxes.dead("acme") == []


async def test_usage_ends_by_our_clock_and_not_by_the_word_of_redis(site, redis, clock):
    await site.start()
    await site.ask(ADA, "Hello")
    await site.drain()
    assert redis.client.ttl("pg:usage:acme/ever") == -1

    await move(site, clock, 401 * DAY)
    await asyncio.sleep(0.1)
    assert redis.client.exists("pg:usage:acme/ever")

    await move(site, clock, DAY - 60)
    await move(site, clock, 120)
    await until(lambda: not redis.client.exists("pg:usage:acme/ever"))


@pytest.mark.parametrize(("outage", "doubt"), [(600, 0), (HOUR, 60), (9 * HOUR, 90), (YEAR, DAY)])
def test_the_longer_the_leap_the_longer_it_is_doubted(outage, doubt):
    landed = ClockReading(sure=0, seen=0).at(outage)

    assert landed.at(outage + doubt - 1).leap == (outage if doubt else 0)
    assert landed.at(outage + doubt - 1).at(outage + doubt).leap == 0


@pytest.fixture
async def zoom():
    async with FakeZoom() as fake:
        yield fake


@pytest.mark.parametrize(("hours", "lost_on"), [(1, []), (3, ["zoom"]), (30, ["telegram", "zoom"])])
async def test_the_operator_hears_which_bots_lost_messages_in_an_outage(
    zoom, site, telegram, clock, hours, lost_on
):
    site.settings["operator"] = {"tenant": "acme", "to": f"telegram:{telegram.user(MEMBER)}"}
    site.add_channel(zoom)
    await site.start()

    await move(site, clock, hours * HOUR, restart=True)
    await move(site, clock, 400)  # The leap is no longer in doubt.
    assert await site.ask(ADA, "Hello") == "echo: Hello"
    await site.drain()

    told = "\n".join(telegram.replies(telegram.user(MEMBER)))
    assert re.findall(r"(\w+) until .* UTC: acme", told) == lost_on

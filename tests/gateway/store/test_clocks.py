"""No wrong clock, of a host or of Redis, may put off work that is due in a moment."""

import time
from contextlib import contextmanager
from inspect import isawaitable

import pytest

from channels.messages import Address, Reply
from gateway.core import timers as scheduler
from gateway.records import NOBODY, Entry, Letter, Target
from gateway.store.change import Change
from gateway.store.store import Store
from tests.site import ADA
from tests.waiting import until

LEASE = 0.3
HOUR = 3600
SESSION = "acme/person:ada"
ENTRY = Entry(kind="message", tenant="acme", session="person:ada", actor=NOBODY)


@pytest.fixture
async def store(redis):
    store = Store(redis.url, LEASE)
    store.parcels = []
    store.courier = store.parcels.append
    await store.tick()
    yield store
    await store.close()


async def a_claim_whose_worker_dies(store, redis):
    await store.commit(Change().post(ENTRY))
    await store.mailboxes.claim(SESSION)
    return lambda timers: store.mailboxes.claim(SESSION)


async def a_wake_up_that_is_lost(store, redis):
    await store.commit(Change().post(ENTRY))
    redis.client.delete("rq:queue:pulsegate")
    return lambda timers: redis.client.llen("rq:queue:pulsegate")


async def an_album(store, redis):
    await store.commit(Change().post(ENTRY, settle=LEASE))
    return lambda timers: store.mailboxes.claim(SESSION)


async def a_send_whose_courier_dies(store, redis):
    to = Target(address=Address(channel="telegram", chat="1"))
    await store.commit(Change().send(Letter(tenant="acme", to=to, reply=Reply(text="Hello"))))
    return lambda timers: len(store.parcels) == 2


async def a_retry(store, redis, seconds=LEASE):
    is_sent_again = await a_send_whose_courier_dies(store, redis)
    await store.commit(store.parcels[0].retry_in(seconds))
    return is_sent_again


async def a_timer_whose_taker_dies(store, redis):
    await store.commit(Change().set_timer("reminder", "acme/1", 0))
    assert (await store.tick())[0]
    return lambda timers: timers


async def a_poller_that_dies(store, redis):
    assert await store.leases.acquire("poller")
    return lambda timers: store.leases.acquire("poller")


@pytest.fixture(
    params=[
        a_claim_whose_worker_dies,
        a_wake_up_that_is_lost,
        an_album,
        a_send_whose_courier_dies,
        a_retry,
        a_timer_whose_taker_dies,
        a_poller_that_dies,
    ]
)
def begin(request):
    return request.param


@contextmanager
def ahead(clock, seconds):
    clock.advance(seconds)
    yield
    clock.advance(-seconds)


async def tick_until(store, is_taken_up):
    async def ticked():
        found = is_taken_up((await store.tick())[0])
        return await found if isawaitable(found) else found

    await until(ticked)


async def test_a_host_whose_clock_is_ahead_puts_nothing_off(store, redis, clock, begin):
    """The same as a clock that jumps ahead, and returns before another process ticks."""
    with ahead(clock, HOUR):
        is_taken_up = await begin(store, redis)

    await tick_until(store, is_taken_up)


async def test_a_write_by_the_old_clock_that_arrives_after_a_jump_back_is_not_put_off(
    store, redis, clock, begin
):
    clock.advance(-HOUR)
    await store.tick()
    with ahead(clock, HOUR):
        is_taken_up = await begin(store, redis)

    await tick_until(store, is_taken_up)


async def test_setting_back_the_clock_that_redis_shares_puts_nothing_off(
    store, redis, clock, begin
):
    is_taken_up = await begin(store, redis)

    clock.advance(-HOUR)
    redis.move_clock(-HOUR)

    await tick_until(store, is_taken_up)


async def test_a_host_whose_clock_is_ahead_cuts_no_stated_wait_short(store, redis, clock):
    await a_retry(store, redis, seconds=HOUR)

    clock.advance(2 * HOUR)
    await store.tick()

    assert len(store.parcels) == 1


async def test_a_long_wait_does_not_begin_again_when_redis_is_set_back(store, redis):
    await a_retry(store, redis, seconds=HOUR)

    for seconds in (HOUR - 60, -24 * HOUR):
        redis.move_clock(seconds)
        await store.tick()
        assert len(store.parcels) == 1
    redis.move_clock(61)
    await store.tick()

    assert len(store.parcels) == 2


@pytest.mark.parametrize("stated", [1_800_000_000, 1e300], ids=["a Unix time", "nonsense"])
async def test_no_stated_wait_holds_an_outbox_for_more_than_a_day(store, redis, stated):
    await a_retry(store, redis, seconds=stated)

    redis.move_clock(24 * HOUR + 1)
    await store.tick()

    assert len(store.parcels) == 2


async def test_a_process_with_a_short_lease_does_not_shorten_anothers(store, redis):
    patient = Store(redis.url, HOUR)
    await patient.commit(Change().post(ENTRY))
    claim, poller = await patient.mailboxes.claim(SESSION), await patient.leases.acquire("poller")
    await patient.close()

    await store.tick()
    assert not await store.leases.acquire("poller")
    redis.move_clock(60)

    assert await store.commit(Change().holding(claim.lease).holding(poller))


async def test_a_timer_that_was_set_anew_while_taken_keeps_its_new_time(store, redis):
    await a_timer_whose_taker_dies(store, redis)
    await store.commit(Change().set_timer("reminder", "acme/1", time.time() + HOUR))

    redis.move_clock(60)

    assert [(await store.tick())[0] for _ in range(2)] == [[], []]


async def test_a_retry_ends_the_schedulers_nap(site, telegram, monkeypatch):
    monkeypatch.setattr(scheduler, "LONGEST_NAP", HOUR)
    site.settings["lease"] = "2h"
    await site.start()
    await site.ask(ADA, "Hello")
    telegram.fail(502, times=1)

    assert await site.ask(ADA, "Again") == "echo: Again"

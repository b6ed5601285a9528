"""Calls that wait for each other's reservations. Work is counted in scripts that Redis ran."""

import asyncio

import pytest

from agent.messages import Usage
from agent.outcome import Stop
from gateway.core.budget.accounts import Account
from gateway.core.budget.meter import AccountMeter
from gateway.records import Actor
from tests.site import SHORT_LEASE
from tests.waiting import until

MOST = Usage(input_tokens=1_000_000)
LITTLE = Usage(input_tokens=1)


@pytest.fixture
async def meters(site):
    """Starts the site. Returns a function that gives a person's meter."""

    async def start(**budget):
        site.tenant["budget"] = budget
        gateway = await site.start()
        tenant = gateway.config.tenants["acme"]
        return lambda person, role="member": AccountMeter(
            gateway.models.spending, Account(tenant, Actor(person=person, role=role))
        )

    return start


def room_for(calls):
    return {"daily_tokens": calls * MOST.input_tokens}


def scripts_run(redis):
    return redis.client.info("commandstats")["cmdstat_evalsha"]["calls"]


async def call(meter):
    reservation = await meter.reserve("demo", "chat", MOST)
    await meter.settle(reservation, "demo", LITTLE)


async def test_a_call_that_queued_costs_one_more_script(meters, redis):
    meter = await meters(**room_for(50))
    await call(meter("ada"))  # It loads the script.
    before = scripts_run(redis)

    await asyncio.gather(*(call(meter("ada")) for _ in range(500)))

    assert scripts_run(redis) - before < 2.2 * 500


async def test_a_queue_does_not_ask_again_in_full_whenever_another_cap_is_in_the_way(meters, redis):
    """The guests' cap and the tenant's take turns at being the one that is fully reserved."""
    meter = await meters(**room_for(2), guests=room_for(1))
    guest, member, before = meter("*", "guest"), meter("ada"), scripts_run(redis)

    async def end(meter, reservation):
        await meter.settle(reservation, "demo", LITTLE)
        await meter.spending.books.flush()
        count = None
        while count != (count := scripts_run(redis)):
            await asyncio.sleep(0.01)

    waiting = [asyncio.create_task(guest.reserve("demo", "chat", MOST)) for _ in range(40)]
    for next_guest in asyncio.as_completed(waiting):
        running = await next_guest
        large = await member.reserve("demo", "chat", MOST + MOST)
        await end(guest, running)
        await end(member, large)

    assert scripts_run(redis) - before < 20 * 40


async def test_a_call_that_ends_wakes_only_those_whom_it_held_up(meters, redis):
    meter = await meters(per_person=room_for(1))
    people = [meter(f"person{number}") for number in range(40)]
    running = [await person.reserve("demo", "chat", MOST) for person in people]
    before = scripts_run(redis)
    waiting = [asyncio.create_task(call(person)) for person in people]
    began = asyncio.get_running_loop().time()

    for person, reservation, next_call in zip(people, running, waiting, strict=True):
        await person.settle(reservation, "demo", LITTLE)
        await person.spending.books.flush()
        await next_call

    looks = asyncio.get_running_loop().time() - began  # Each looks again once a second.
    assert scripts_run(redis) - before < (8 + looks) * 40


async def test_one_who_waits_for_their_own_cap_holds_up_nobody_else(meters):
    meter = await meters(**room_for(2), per_person=room_for(1))
    ada, bo, cy = meter("ada"), meter("bo"), meter("cy")
    adas, bos = [await each.reserve("demo", "chat", MOST) for each in (ada, bo)]
    calls = [asyncio.create_task(call(each)) for each in (cy, ada, cy, ada, cy)]

    await bo.settle(bos, "demo", LITTLE)
    await until(lambda: all(each.done() for each in calls[::2]))
    assert not any(each.done() for each in calls[1::2])

    await ada.settle(adas, "demo", LITTLE)
    await asyncio.gather(*calls)


async def test_a_dead_calls_reservation_does_not_wait_for_a_clock_that_was_set_back(
    site, meters, redis
):
    site.settings["lease"] = SHORT_LEASE
    ada = (await meters(**room_for(1)))("ada")
    dead = await ada.reserve("demo", "chat", MOST)
    ada.spending.reservations.end(dead.worst.hold)

    redis.move_clock(-3600)

    with pytest.raises(Stop):
        await asyncio.wait_for(call(ada), 20)


async def test_a_call_that_used_more_than_it_reserved_is_counted_before_a_queued_one_begins(meters):
    ada = (await meters(**room_for(2)))("ada")
    modest, greedy = [await ada.reserve("demo", "chat", MOST) for _ in range(2)]
    queued = asyncio.create_task(call(ada))
    await asyncio.sleep(0.05)

    await ada.settle(modest, "demo", LITTLE)
    writing = asyncio.create_task(ada.spending.books.flush())
    await asyncio.sleep(0)
    await ada.settle(greedy, "demo", MOST + MOST)

    await writing
    with pytest.raises(Stop):
        await queued

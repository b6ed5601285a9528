"""A trip: a zone for some days, which schedules follow there and back."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.config.timing import DAY, Timing, Trip
from tests.gateway.features.memory.remembering import forget, in_redis
from tests.gateway.features.schedules.scheduling import MONDAY, jobs, pass_to, prompt_of, use
from tests.gateway.features.tools.obedient import heard
from tests.site import ADA

LONDON, NEW_YORK, TOKYO = "Europe/London", "America/New_York", "Asia/Tokyo"
TRIP = {"timezone": NEW_YORK, "start": "2027-03-04", "until": "2027-03-06"}
AT_HOME = [f"{day} 07:30 GMT" for day in ("Tue", "Wed", "Thu", "Fri", "Sat", "Sun")]
FOLLOWING = [*AT_HOME[:3], "Fri 07:30 EST", "Sat 07:30 EST", "Sun 07:30 GMT"]


@pytest.fixture
async def site(site, clock):
    clock.move_to(MONDAY)
    site.tenant["timezone"] = LONDON
    await site.start()
    return site


async def coming(site, text, count=6):
    (job,) = [job for job in await jobs(site) if job.text == text]
    times = [job.next_run]
    while len(times) < count:
        times.append(job.timing.after(times[-1]))
    return [f"{job.timing.local(due):%a %H:%M %Z}" for due in times]


async def follow(site, **trip):
    await use(site, "profile", **TRIP | trip)
    await site.ask(ADA, f"/schedules rezone {LONDON}")


@pytest.mark.parametrize("when", [{"cron": "30 7 * * *"}, {"at": "7:30", "every": "1d"}])
async def test_one_press_takes_a_routine_there_and_back(site, telegram, when):
    await use(site, "schedule", text="Brief", **when)
    await use(site, "schedule", text="Call", at="2027-03-05 15:00")
    await use(site, "schedule", text="Taxi", at="2027-03-04 05:00")
    await use(site, "schedule", text="Bins", cron="0 20 * * 2")
    await use(site, "schedule", text="Stretch", cron="0 * * * *")

    await use(site, "profile", **TRIP)

    question = await heard(telegram, telegram.user(ADA), "for the trip alone")
    assert [text in question for text in ("Brief", "Call")] == [True, True]
    assert not any(text in question for text in ("Taxi", "Bins", "Stretch"))
    assert await coming(site, "Brief") == AT_HOME
    await telegram.press(telegram.user(ADA), "Move them")
    await heard(telegram, telegram.user(ADA), "now go by")
    assert await coming(site, "Brief") == FOLLOWING
    assert await coming(site, "Call", 1) == ["Fri 15:00 EST"]
    assert await coming(site, "Taxi", 1) == ["Thu 05:00 GMT"]


async def test_the_clock_and_a_reminder_go_there_and_back(site, model, telegram, clock):
    await use(site, "profile", **TRIP)
    await pass_to(site, clock, "2027-03-05 12:00:00+00:00")
    await use(site, "schedule", text="Pills", cron="30 7 * * *")
    assert f"Friday 2027-03-05 07:00 in {NEW_YORK}" in prompt_of(model.requests[-1])
    assert await coming(site, "Pills", 3) == FOLLOWING[3:]

    await pass_to(site, clock, "2027-03-05 12:30:01+00:00")
    await heard(telegram, telegram.user(ADA), "Reminder: Pills")
    await pass_to(site, clock, "2027-03-07 06:00:00+00:00")
    await site.ask(ADA, "Home again")

    assert f"Sunday 2027-03-07 06:00 in {LONDON}" in prompt_of(model.requests[-1])
    assert NEW_YORK not in await site.ask(ADA, "/profile") + await site.ask(ADA, "/schedules")
    assert len({request["messages"][0]["content"] for request in model.requests}) == 1


@pytest.mark.parametrize(
    ("change", "times"),
    [
        (TRIP | {"until": "2027-03-07"}, [*FOLLOWING[:5], "Sun 07:30 EST"]),
        (TRIP | {"timezone": LONDON}, AT_HOME),
        ({"timezone": "-"}, AT_HOME),
        ({"timezone": TOKYO, "start": "2027-04-01", "until": "2027-04-09"}, FOLLOWING),
    ],
    ids=["longer", "cancelled", "cleared", "another"],
)
async def test_what_follows_a_trip_follows_its_change(site, change, times):
    await use(site, "schedule", text="Brief", cron="30 7 * * *")
    await follow(site)

    await use(site, "profile", **change)

    assert await coming(site, "Brief") == times


async def test_a_skip_and_a_new_hour_hold_on_a_trip(site):
    await use(site, "schedule", text="Brief", cron="30 7 * * *")
    (job,) = await jobs(site)
    await site.ask(ADA, f"/schedules skip {job.id} 2027-03-06 00:00")
    await follow(site, timezone=TOKYO)
    assert await coming(site, "Brief", 2) == ["Sat 07:30 JST", "Sun 07:30 GMT"]

    await site.ask(ADA, f"/schedules move {job.id} 0 6 * * 6,0")

    assert await coming(site, "Brief", 2) == ["Sat 06:00 JST", "Sun 06:00 GMT"]


async def test_a_single_reminder_around_a_trip_needs_its_zone_and_keeps_it(site):
    await use(site, "profile", **TRIP)

    for at in ("2027-03-04 09:00", "2027-03-05 09:00"):
        assert f"{NEW_YORK} or {LONDON}" in await use(site, "schedule", text="Call", at=at)
    assert "Reminder set" in await use(site, "schedule", text="Vet", at="2027-03-09 09:00")
    await use(site, "schedule", text="Call", at="2027-03-05 09:00", timezone=NEW_YORK)
    await site.ask(ADA, f"/schedules move {(await jobs(site))[0].id} 10:00")

    assert await coming(site, "Call", 1) == ["Fri 10:00 EST"]


@pytest.mark.parametrize(
    ("trip", "why"),
    [
        ({"until": "2027-03-06"}, "needs `timezone`"),
        ({"timezone": TOKYO, "start": "2027-03-06"}, "needs `timezone` and `until`"),
        (TRIP | {"until": "2027-03-03"}, "after `start`"),
        (TRIP | {"until": "soon"}, "`until` must be a date"),
    ],
)
async def test_a_trip_that_cannot_be_changes_nothing(site, trip, why):
    assert why in await use(site, "profile", name="Addy", **trip)
    assert "Addy" not in await site.ask(ADA, "/profile")


async def test_no_room_learns_of_a_trip(site, model, telegram):
    room = telegram.room(1)
    assert "no trips" in await use(site, "profile", room=room, **TRIP)
    await use(site, "schedule", room=room, text="Stand-up", cron="0 9 * * *")
    (job,) = await jobs(site)
    await follow(site, start="")

    await site.ask(ADA, f"/schedules rezone {job.id}")
    await site.ask(ADA, f"/schedules move {job.id} 0 10 * * *")

    await use(site, "schedules", room=room, action="list")
    assert "10:00 Europe/London" in (prompt := prompt_of(model.requests[-1]))
    assert NEW_YORK not in prompt.partition("no trips")[2]


async def test_forgetting_the_place_ends_the_trip_and_keeps_the_routine(site, redis, clock):
    await use(site, "schedule", text="Brief", cron="30 7 * * *")
    await follow(site)

    await forget(site, ADA, "New York")

    assert await coming(site, "Brief") == AT_HOME
    assert NEW_YORK not in await site.ask(ADA, "/profile")
    await forget(site, ADA)
    assert not in_redis(redis.client, NEW_YORK)


ZONES = st.sampled_from([LONDON, NEW_YORK, TOKYO, "Pacific/Auckland", "America/Los_Angeles"])


@given(ZONES, ZONES, st.integers(3, 23), st.integers(72, 400), st.integers(1, 400), st.booleans())
def test_each_day_has_one_run_whenever_a_trip_is(home, away, hour, begins, lasts, cron):
    first = datetime(2027, 3, 1, hour, tzinfo=ZoneInfo(home)).timestamp()
    trip = Trip(zone=away, start=first + begins * 3600, end=first + (begins + lasts) * 3600)
    rule = {"cron": f"0 {hour} * * *"} if cron else {"start": first, "every": DAY}
    timing, times = Timing(zone=home, trips=(trip,), **rule), [first]

    while len(times) < 40:
        times.append(timing.after(times[-1]))

    expected = []
    for day in range(40):
        clock = datetime(2027, 3, 1, hour, tzinfo=UTC) + timedelta(days=day)
        there, here = (clock.replace(tzinfo=ZoneInfo(z)).timestamp() for z in (away, home))
        expected.append(there if trip.covers(there) else here)
    assert times == sorted(expected)

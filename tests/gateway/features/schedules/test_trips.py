"""A trip: a zone for some days, which schedules follow there and back."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.config.timing import DAY, Timing, Trip
from gateway.core.personal_data import Subject
from gateway.features.privacy.export import export_of
from gateway.features.profile.trips import MOST_TRIPS
from tests.gateway.features.memory.remembering import forget, in_redis
from tests.gateway.features.schedules.scheduling import MONDAY, jobs, pass_to, prompt_of, use
from tests.gateway.features.tools.obedient import heard
from tests.site import ADA, MEMBER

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
    asked = await use(site, "profile", **TRIP | trip)
    await use(site, "schedules", action="rezone", job_id=re.search('job_id "(.*?)"', asked)[1])


@pytest.mark.parametrize("when", [{"cron": "30 7 * * *"}, {"at": "7:30", "every": "1d"}])
async def test_one_press_takes_a_routine_there_and_back(site, telegram, when):
    await use(site, "schedule", text="Brief", **when)
    await use(site, "schedule", text="Call", at="2027-03-05 15:00")
    await use(site, "schedule", text="Taxi", at="2027-03-04 05:00")
    await use(site, "schedule", text="Bins", cron="0 20 * * 2")
    await use(site, "schedule", text="Stretch", cron="0 * * * *")

    await use(site, "profile", **TRIP)

    question = await heard(telegram, telegram.user(ADA), "for the trip alone")
    assert re.findall(r"“(\w+)” would come (.*) there", question) == [
        ("Brief", "Fri 2027-03-05 02:30"),
        ("Call", "Fri 2027-03-05 10:00"),
    ]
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
    await use(site, "profile", timezone=TOKYO)
    await use(site, "profile", **TRIP | {"start": ""})

    await site.ask(ADA, f"/schedules rezone {job.id}")
    await site.ask(ADA, f"/schedules move {job.id} 0 10 * * *")
    leak = {"action": "move", "job_id": job.id, "text": NEW_YORK}
    assert "cannot be changed" in await use(site, "schedules", **leak)

    await use(site, "schedules", room=room, action="list")
    assert "10:00 Europe/London" in (prompt := prompt_of(model.requests[-1]))
    assert not re.search(f"{NEW_YORK}|{TOKYO}", prompt.partition("no trips")[2])


async def test_forgetting_the_place_leaves_no_trace_of_it_and_keeps_the_jobs(site, telegram, redis):
    await use(site, "schedule", text="Brief", cron="30 7 * * *")
    await use(site, "schedule", text="Call", at="2027-03-05 15:00")
    await follow(site)
    await site.ask(ADA, "Hello")

    await forget(site, ADA, "New York")

    assert await coming(site, "Brief") == AT_HOME
    assert await coming(site, "Call", 1) == ["Fri 20:00 GMT"]
    assert not in_redis(redis.client, NEW_YORK)


async def test_a_reminder_that_has_rung_keeps_no_copy_of_a_trip(site, telegram, redis, clock):
    await use(site, "profile", **TRIP)
    await use(site, "schedule", text="Brief", cron="30 9 * * *")
    await pass_to(site, clock, "2027-03-01 09:30:01+00:00")
    await heard(telegram, telegram.user(ADA), "Reminder: Brief")

    await forget(site, ADA, "New York")

    assert not in_redis(redis.client, NEW_YORK)


@pytest.mark.parametrize(
    ("zone", "start", "zones"),
    [
        (TOKYO, "2027-03-06 06:00", "EST JST JST JST GMT"),
        ("America/Chicago", "2027-03-07", "EST EST EST CST GMT"),
    ],
)
async def test_a_second_leg_leaves_the_days_before_it(site, zone, start, zones):
    await use(site, "profile", **TRIP)
    await use(site, "profile", timezone=zone, start=start, until="2027-03-08")

    await use(site, "schedule", text="Pills", cron="30 7 * * *")

    names, days = ("Fri", "Sat", "Sun", "Mon", "Tue"), await coming(site, "Pills", 8)
    assert days[3:] == [f"{d} 07:30 {z}" for d, z in zip(names, zones.split(), strict=True)]


async def test_nobody_is_at_home_on_a_flight_west_or_away_on_a_cancelled_trip(site, model, clock):
    await use(site, "profile", **TRIP | {"start": "2027-03-04 06:00"})
    assert NEW_YORK not in await use(site, "profile", **TRIP | {"timezone": LONDON})
    await use(site, "profile", **TRIP | {"timezone": TOKYO})
    await use(site, "profile", timezone=NEW_YORK, start="2027-03-06", until="2027-03-08")

    await pass_to(site, clock, "2027-03-06 10:00:00+00:00")
    await site.ask(ADA, "Hello")

    assert f"19:00 in {TOKYO}" in prompt_of(model.requests[-1])


async def test_a_trip_that_was_declined_stays_so(site):
    await use(site, "schedule", text="Brief", cron="30 7 * * *")
    await use(site, "schedule", text="Call", at="2027-03-05 15:00")
    await use(site, "profile", **TRIP)

    await follow(site, timezone=TOKYO, start="2027-04-01", until="2027-04-09")
    await site.ask(ADA, f"/schedules move {(await jobs(site))[0].id} 30 7 * * *")

    assert await coming(site, "Brief") == AT_HOME
    assert await coming(site, "Call", 1) == ["Fri 15:00 GMT"]
    assert [trip.zone for job in await jobs(site) for trip in job.timing.trips] == [TOKYO]


async def test_a_new_destination_asks_about_what_the_old_one_leaves_behind(site):
    await use(site, "schedule", text="Call", at="2027-03-05 15:00")
    await follow(site)
    await use(site, "schedule", text="Vet", at="2027-03-05 11:00", timezone=LONDON)

    asked = await use(site, "profile", **TRIP | {"timezone": TOKYO})

    assert re.findall("“(.*)”", asked) == ["Call", "Vet"]
    assert "“" not in await use(site, "profile", timezone=TOKYO, until=TRIP["until"])


async def test_todays_run_comes_once_whenever_its_clock_changes(site, clock):
    await use(site, "schedule", text="Pills", cron="0 13 * * *", until="2027-03-05")
    await pass_to(site, clock, "2027-03-04 13:00:01+00:00")

    await follow(site)
    assert await coming(site, "Pills", 1) == ["Fri 13:00 EST"]
    await pass_to(site, clock, "2027-03-05 15:00:00+00:00")
    await use(site, "profile", timezone=LONDON)

    assert await coming(site, "Pills", 1) == ["Fri 18:00 GMT"]


async def test_what_is_set_or_moved_on_a_trip_is_right_there_and_at_home(site, telegram):
    site.tenant["people"]["bob"] = {"ids": [f"telegram:{telegram.user(MEMBER)}"]}
    await site.reload()
    await use(site, "schedule", text="Bins", at="2027-03-09 20:00", every="7d")
    await use(site, "profile", timezone=TOKYO, until="2027-03-03")

    await site.ask(ADA, f"/schedules move {(await jobs(site))[0].id} 19:00")
    await use(site, "schedule", text="Rent", at="2027-03-20 09:00", every="1mo")
    await use(site, "schedule", text="His", cron="0 9 * * *", person="bob")
    await use(site, "schedule", text="Water", cron="0 * * * *", until="19:00")

    assert await coming(site, "Bins", 1) == ["Tue 19:00 GMT"]
    assert await coming(site, "Rent", 1) == ["Sat 09:00 GMT"]
    assert await coming(site, "His", 2) == ["Mon 09:00 GMT", "Tue 09:00 GMT"]
    assert await coming(site, "Water", 2) == ["Mon 18:00 JST", "Mon 19:00 JST"]
    await use(site, "schedule", text="Soon", delay="30m", every="1d", person="bob")
    assert await coming(site, "Soon", 1) == ["Mon 08:30 GMT"]
    (water,) = [job for job in await jobs(site) if job.text == "Water"]
    await site.ask(ADA, f"/schedules move {water.id} 30 18 * * *")
    assert await coming(site, "Water", 1) == ["Mon 18:30 JST"]
    assert "His" not in await use(site, "profile", **TRIP)


async def test_the_model_is_told_of_a_trip_and_of_its_end(site, model):
    await use(site, "profile", **TRIP)
    await site.ask(ADA, "/new")
    await site.ask(ADA, "Hello")
    assert f"In {NEW_YORK} from Thu 2027-03-04 12:00" in prompt_of(model.requests[-1])

    await site.ask(ADA, "/profile timezone -")
    await site.ask(ADA, "Hello")

    assert "No trip is planned" in model.requests[-1]["messages"][-2]["content"]


async def test_an_export_has_a_trip_in_the_profile_and_in_what_follows_it(site):
    await use(site, "profile", **TRIP)
    await use(site, "schedule", text="Brief", cron="30 7 * * *")

    subject = Subject.of(site.gateway.config.tenants["acme"], "ada")
    records = (await export_of(site.gateway, subject)).records

    assert [trip["zone"] for trip in records["profile"]["trips"]] == [NEW_YORK]
    assert [trip.zone for job in records["schedules"] for trip in job.timing.trips] == [NEW_YORK]


async def test_a_profile_holds_only_so_many_trips(site):
    for day in range(10, 11 + MOST_TRIPS):
        dates = dict.fromkeys(("start", "until"), f"2027-03-{day}")
        result = await use(site, "profile", timezone=TOKYO, **dates)
    assert f"{MOST_TRIPS} trips at most" in result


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

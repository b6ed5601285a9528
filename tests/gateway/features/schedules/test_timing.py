from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.config.timing import DAY, Timing, instant

ZONE = "America/New_York"  # In 2027, forward on 14 March and back on 7 November, both at 02:00.


def at(written, zone=ZONE):
    return instant(datetime.fromisoformat(written), ZoneInfo(zone))


def runs(timing, after, count):
    moment, found = at(after), []
    for _ in range(count):
        moment = timing.after(moment)
        found.append(f"{timing.local(moment):%d %H:%M %Z}")
    return found


def daily(kind, clock, first_day):
    hour, minute = clock.split(":")
    if kind == "cron":
        return Timing(zone=ZONE, cron=f"{minute} {hour} * * *")
    return Timing(zone=ZONE, start=at(f"{first_day} {clock}"), every=DAY)


@pytest.mark.parametrize("kind", ["cron", "every"])
def test_a_skipped_time_runs_as_the_gap_ends(kind):
    found = runs(daily(kind, "02:30", "2027-03-01"), "2027-03-13 00:00", 3)

    assert found == ["13 02:30 EST", "14 03:00 EDT", "15 02:30 EDT"]


@pytest.mark.parametrize("kind", ["cron", "every"])
def test_a_repeated_time_runs_on_its_first_pass_only(kind):
    timing = daily(kind, "01:30", "2027-11-01")

    assert runs(timing, "2027-11-06 00:00", 3) == ["06 01:30 EDT", "07 01:30 EDT", "08 01:30 EST"]
    assert runs(timing, "2027-11-07 01:10-05:00", 1) == ["08 01:30 EST"]


@pytest.mark.parametrize(
    "timing",
    [
        Timing(zone=ZONE, cron="0 * * * *"),
        Timing(zone=ZONE, start=at("2027-01-01 00:00"), every=3600),
    ],
)
def test_an_hourly_job_runs_once_in_each_real_hour(timing):
    assert runs(timing, "2027-03-14 00:30", 2) == ["14 01:00 EST", "14 03:00 EDT"]
    assert runs(timing, "2027-11-07 00:30", 3) == ["07 01:00 EDT", "07 01:00 EST", "07 02:00 EST"]


def test_a_single_time_follows_the_same_rules():
    assert at("2027-03-14 02:30") == at("2027-03-14 03:00-04:00")
    assert at("2027-11-07 01:30") == at("2027-11-07 01:30-04:00")
    assert Timing(zone=ZONE, start=100).after(100) is None


@pytest.mark.parametrize(
    ("cron", "seconds"), [("*/5 * * * *", 300), ("0,59 0,23 1 1 *", 60), ("0 9 * * 1", DAY)]
)
def test_the_shortest_gap_of_a_cron_is_found_wherever_it_lies(cron, seconds):
    assert Timing(zone=ZONE, cron=cron).shortest_gap() == seconds


@given(
    st.sampled_from([ZONE, "Europe/Lisbon", "Australia/Lord_Howe", "America/Santiago"]),
    st.integers(0, 365 * 48),
    st.integers(0, 47),
)
def test_a_daily_interval_and_its_cron_always_agree(zone, half_hours, slot):
    clock = f"{slot // 2:02}:{slot % 2 * 30:02}"
    moment = at("2027-01-02 00:00") + half_hours * 1800
    interval = Timing(zone=zone, start=at(f"2026-12-01 {clock}", zone), every=DAY)
    cron = Timing(zone=zone, cron=f"{slot % 2 * 30} {slot // 2} * * *")

    assert moment < interval.after(moment) == cron.after(moment) <= moment + 25 * 3600

"""Durations, moments, cron expressions and zones, as people type them."""

import re
import tomllib
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from agent.heartbeat.hours import ActiveHours
from gateway.config.cron import cron_doubt, parse_cron
from gateway.config.memory import RetentionPeriods
from gateway.config.timing import DAY, Timing, instant, parse_moment
from gateway.config.values import parse_duration
from gateway.config.zones import parse_zone

MONDAY = datetime(2027, 3, 1, 8, tzinfo=UTC).timestamp()


def runs(timing, count, form):
    moment, found = MONDAY, []
    for _ in range(count):
        moment = timing.after(moment)
        found.append(f"{timing.local(moment):{form}}")
    return " ".join(found)


@pytest.mark.parametrize(
    ("written", "days"),
    [
        ("6mo", 182.625),
        ("3 months", 91.3125),
        ("1y", 365.25),
        ("1 Year, 6 Months", 547.875),
        ("6MO", 182.625),
        ("2 wks and 1 day", 15),
        ("11H60M", 0.5),
        ("720m", 0.5),
        ("720 MIN", 0.5),
    ],
)
def test_a_duration_is_read(written, days):
    assert parse_duration(written) == days * DAY


@pytest.mark.parametrize("written", ["6M", "6 M", "1Y6M", "1y6m", "6M15D"])
def test_an_m_that_may_mean_months_is_refused(written):
    with pytest.raises(ValueError, match=r'ambiguous.*"6mo".*"6min"'):
        parse_duration(written)


@pytest.mark.parametrize("written", ["6M", "6m", {"memories": "6m"}])
def test_retention_never_guesses_minutes(written):
    with pytest.raises(ValidationError, match="ambiguous"):
        RetentionPeriods.model_validate(written)
    assert RetentionPeriods.model_validate("6min").history == 360


def test_an_interval_of_months_keeps_its_day():
    start = instant(datetime.fromisoformat("2027-01-31 09:00"), ZoneInfo("Europe/Lisbon"))
    monthly = Timing(zone="Europe/Lisbon", start=start, every=parse_duration("1mo"))
    yearly = monthly.model_copy(update={"every": parse_duration("1y")})

    assert runs(monthly, 3, "%m-%dT%H") == "03-31T09 04-30T09 05-31T09"
    assert runs(yearly, 2, "%Y-%m-%dT%H") == "2028-01-31T09 2029-01-31T09"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("2027-03-01 7:30 PM", "19:30"),
        ("2027-03-01 7:30\u202fp.m.", "19:30"),
        ("2027/03/01 at 7pm", "19:00"),
        ("2027-03-01 12:05 AM", "00:05"),
        ("Monday, 2027-03-01 12 PM", "12:00"),
        ("2027-03-01T09:00:00.000Z", "09:00Z"),
        ("2027-03-01 09:00 UTC", "09:00Z"),
        ("2027-03-01 09:00+10:00", "09:00+10:00"),
        ("2027-03-01 09:00-05:00", "09:00-05:00"),
        ("2027-03-01T22:00-05:00", "22:00-05:00"),
        (tomllib.loads("at = 2027-03-01 09:00:00-10:00")["at"], "09:00-10:00"),
    ],
)
def test_a_moment_is_read(written, meant):
    assert parse_moment(written) == datetime.fromisoformat(f"2027-03-01 {meant}")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("7:30 PM", "01 19:30"),
        ("7:30", "02 07:30"),
        ("monday 7am", "08 07:00"),
        ("Fri at 9:00", "05 09:00"),
    ],
)
def test_a_time_with_no_date_is_the_next_such(written, meant):
    due = parse_moment(written).after(MONDAY, ZoneInfo("UTC"))
    assert f"{datetime.fromtimestamp(due, UTC):%d %H:%M}" == meant


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        *(
            (f"2027-03-01 {times}", "range")
            for times in (
                *("09:00-10:00", "09:00-09:30", "09:00 - 10:00", "09:00\u201310:00", "09:00-10"),
                *("14:00-15:00", "22:00-02:00", "9:00-5:00", "9am to 10am", "09:00:00-17:00:00"),
            )
        ),
        ("2027-03-01T09:00-10:00", "range"),
        ("2027-03-01 12:30-01:30", "range"),
        ("2027-03-01+02:00", "a date and a time"),
        ("01/03/2027 09:00", "a date and a time"),
        ("2027-02-30 09:00", "a date and a time"),
        ("someday 09:00", "a date and a time"),
        ("2027-03-01 09:00 PST", "`timezone`"),
        ("2027-03-01 17:00 AM", "17 am"),
        ("Tue 2027-03-01 09:00", "is a Monday"),
    ],
)
def test_a_moment_that_may_mean_something_else_is_refused(written, reason):
    with pytest.raises(ValueError, match=reason):
        parse_moment(written)


@pytest.mark.parametrize(
    ("written", "form", "meant"),
    [
        ("@daily", "%dT%H", "02T00 03T00 04T00"),
        ("@Hourly", "%H:%M", "09:00 10:00 11:00"),
        ("@weekly", "%a%d", "Sun07 Sun14 Sun21"),
        ("0 9 * * sat-sun", "%a%d", "Sat06 Sun07 Sat13"),
        ("0 9 * * Saturday\u2013Monday", "%a%d", "Mon01 Sat06 Sun07"),
        ("0 9 * * 6-0", "%a%d", "Sat06 Sun07 Sat13"),
        ("0 9 * * Monday", "%a%d", "Mon01 Mon08 Mon15"),
        ("0 9 ? * tues, thurs", "%a%d", "Tue02 Thu04 Tue09"),
        ("0 9 * * Friday#1", "%m-%d", "03-05 04-02 05-07"),
        ("0 22-2/2 * * *", "%H", "22 00 02"),
        ("0 9 1 December-January *", "%y-%m", "27-12 28-01 28-12"),
    ],
)
def test_a_cron_is_read(written, form, meant):
    assert runs(Timing(zone="UTC", cron=parse_cron(written)), 3, form) == meant


@pytest.mark.parametrize(
    "written",
    ["*/15 9-17 * * MON-FRI", "*/60 */24 */2 */3 *", "5/10 9-17/3 L * 5-7", "0 0 1-7 * */7"],
)
def test_a_sound_cron_is_stored_as_written(written):
    assert (parse_cron(written), cron_doubt(written)) == (written, "")


@pytest.mark.parametrize(
    ("written", "reason"),
    [("*/7 * * * *", "7 minutes"), ("0/45 * * * *", "45 minutes"), ("0 9 */14 * *", "14 days")],
)
def test_an_uneven_step_is_valid_but_in_doubt(written, reason):
    assert parse_cron(written) == written
    assert f"does not mean every {reason}" in cron_doubt(written)


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ("*/90 * * * *", '`every` with "90 minutes"'),
        ("0-59/90 * * * *", "90 minutes"),
        ("0 */36 * * *", "36 hours"),
        ("0 9 1 */18 *", "18 months"),
        ("0 9 * * mon/2", "cannot skip weeks"),
        ("0 9 1-7 * mon", "mon#1"),
        ("0 9 * * monkey", "bad day-of-week"),
    ],
)
def test_a_cron_that_means_something_else_is_refused(written, reason):
    with pytest.raises(ValueError, match=reason):
        parse_cron(written)


def test_a_stored_job_that_would_now_be_refused_keeps_its_times():
    stored = Timing.model_validate_json('{"zone": "EST", "cron": "*/90 * * * *"}')
    assert runs(stored, 2, "%H:%M") == "04:00 05:00"


def test_active_hours_take_the_same_spellings():
    typed = ActiveHours.parse("Mondays 9 a.m. to 7:30 p.m.")
    assert typed == ActiveHours.parse("mon 09:00-19:30")


@pytest.mark.parametrize(
    ("written", "suggested"),
    [
        ("PST", ["America/Los_Angeles"]),
        ("Pacific Standard Time", ["America/Los_Angeles"]),
        ("CEST", ["Europe/Berlin"]),
        ("IST", ["Asia/Kolkata", "Asia/Jerusalem", "Europe/Dublin"]),
        ("GMT+2", ["Africa/Maputo", "Europe/Athens"]),
        ("UTC-8", ["Etc/GMT+8", "America/Los_Angeles"]),
        ("UTC +05:30", ["Asia/Kolkata"]),
        ("new york", ["America/New_York"]),
        ("Europe/Lisbn", ["Europe/Lisbon"]),
        ("Asia/Beijing", ["Asia/Shanghai"]),
    ],
)
def test_what_is_no_zone_gets_the_right_name_suggested(written, suggested):
    with pytest.raises(ValueError, match="Use an IANA name") as refusal:
        parse_zone(written)

    assert re.findall('"(.+?)"', str(refusal.value)) == suggested
    assert [parse_zone(name).key for name in suggested] == suggested

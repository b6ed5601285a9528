"""Repeats that begin later, or end by themselves."""

import pytest

from tests.gateway.features.schedules.scheduling import MONDAY, jobs, pass_to, use
from tests.gateway.features.tools.obedient import heard
from tests.site import ADA
from tests.waiting import until


@pytest.fixture(autouse=True)
def monday(clock):
    clock.move_to(MONDAY)


async def is_removed(site, clock):
    clock.advance(0.5)
    return not await jobs(site)


async def test_the_last_run_is_the_one_at_its_end_and_then_the_job_goes(site, telegram, clock):
    await site.start()
    result = await use(site, "schedule", text="Call the bank", at="9:00", every="1h", until="11:00")
    assert "Every hour, until Mon 2027-03-01 11:00. Next: Mon 2027-03-01 09:00" in result

    for hour in (9, 10, 11, 12):
        await pass_to(site, clock, f"2027-03-01 {hour:02}:00:01+00:00")

    assert telegram.replies(telegram.user(ADA)).count("Reminder: Call the bank") == 3
    await until(lambda: is_removed(site, clock))


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"cron": "0 20 * * *", "until": "2027-03-05"}, "until Fri 2027-03-05 23:59"),
        ({"at": "Tuesday 22:00", "every": "1h", "until": "2:00"}, "until Wed 2027-03-03 02:00"),
        ({"cron": "0 8 * * *", "at": "Thursday 8:00", "until": "Sunday 9:00"}, "09:00. Next: Thu"),
        ({"every": "1d", "until": "2027-03-01 20:00"}, "before it would be due"),
        ({"every": "1h", "until": "8:30"}, "before it would be due"),
        ({"every": "1d", "until": "Monday 20:00"}, "before it would be due"),
        ({"delay": "1h", "until": "18:00"}, "needs `every` or `cron`"),
        ({"every": "1h", "until": "soon"}, "`until` must be a date and a time"),
    ],
)
async def test_an_end_is_read_as_it_is_meant_or_refused(site, asked, words):
    await site.start()

    assert words in await use(site, "schedule", text="Tablets", **asked)


async def test_the_end_stays_through_a_move_and_follows_a_change_of_zone(site):
    await site.start()
    await use(site, "schedule", text="Tablets", cron="0 20 * * *", until="2027-03-03")
    (job,) = await jobs(site)

    async def change(action, to=""):
        return await use(site, "schedules", action=action, job_id=job.id, to=to)

    assert "until Wed 2027-03-03 23:59" in await change("move", "0 21 * * *")
    assert "Cancel it instead" in await change("skip", "2027-03-04 00:00")
    await use(site, "profile", timezone="America/New_York")
    assert "until Wed 2027-03-03 23:59. Next: Mon 2027-03-01 21:00 Am" in await change("rezone")


async def test_one_that_is_paused_past_its_end_goes_when_it_is_resumed(site, clock):
    await site.start()
    await use(site, "schedule", text="Tablets", every="1h", until="12:00")
    (job,) = await jobs(site)
    await site.ask(ADA, f"/schedules pause {job.id}")
    await pass_to(site, clock, 86400)

    assert "No more runs" in await site.ask(ADA, f"/schedules resume {job.id}")

    assert await jobs(site) == []


async def test_a_cron_counts_from_its_start_also_after_a_move(site):
    await site.start()
    set_ = await use(site, "schedule", text="Run", cron="0 7 * * 1-5", at="2027-03-06 00:00")
    (job,) = await jobs(site)

    moved = await use(site, "schedules", action="move", job_id=job.id, to="0 9 * * 1-5")

    assert ("Next: Mon 2027-03-08 07:00" in set_, "Next: Mon 2027-03-08 09:00" in moved) == (
        True,
        True,
    )


async def test_a_start_that_has_passed_does_not_come_back_in_a_zone_further_west(site):
    await site.start()
    await use(site, "schedule", text="Stretch", cron="0 * * * *", at="2027-03-01 07:00")
    (job,) = await jobs(site)
    await use(site, "profile", timezone="America/Los_Angeles")

    assert "Next: Mon 2027-03-01 01:00" in await use(
        site, "schedules", action="rezone", job_id=job.id
    )


async def test_a_button_ends_a_nagging_reminder_and_a_daily_one_has_none(site, telegram, clock):
    await site.start()
    await use(site, "schedule", text="Bank", at="9:00", every="1h", until="18:00")
    await use(site, "schedule", text="Tablets", at="9:00", every="1d", until="2027-03-09")
    await pass_to(site, clock, "2027-03-01 09:00:01+00:00")
    offering = [each.text for each in telegram.sent if "Done, stop these" in each.buttons]

    await telegram.press(telegram.user(ADA), "Done, stop these")

    await heard(telegram, telegram.user(ADA), "Done. No more reminders")
    assert (offering, [job.text for job in await jobs(site)]) == (["Reminder: Bank"], ["Tablets"])


async def test_a_nag_goes_on_by_day_until_it_is_done(site, telegram, clock):
    await site.start()
    nag = {"text": "Post it", "cron": "0 9-21/2 * * *", "until": "Done"}
    assert "repeating reminder" in await use(site, "schedule", run=True, **nag)
    assert "until it is done. Next: Mon 2027-03-01 09:00" in await use(site, "schedule", **nag)
    await pass_to(site, clock, "2027-03-01 09:00:01+00:00")
    await telegram.press(telegram.user(ADA), "Snooze 10 min")
    await heard(telegram, telegram.user(ADA), "Snoozed")

    await telegram.press(telegram.user(ADA), "Done, stop these")

    await heard(telegram, telegram.user(ADA), "Done. No more reminders of “Post it”")
    assert not await jobs(site)

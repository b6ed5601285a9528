import pytest

from agent.outcome import Abort
from gateway.features.schedules.personal_data import schedules_of
from tests.fakes.model import Reply
from tests.gateway.features.memory.remembering import forget
from tests.gateway.features.schedules.scheduling import (
    MONDAY,
    job_where,
    jobs,
    pass_to,
    tool_result,
    use,
)
from tests.site import ADA, MEMBER, SHORT_LEASE, STRANGER
from tests.waiting import until


@pytest.fixture(autouse=True)
def monday(clock):
    clock.move_to(MONDAY)


async def test_the_confirmation_is_the_stored_job_whatever_the_model_says(site, telegram, model):
    site.tenant["people"]["ada"]["timezone"] = "Asia/Tokyo"
    await site.start()
    model.will_call("schedule", text="Stand-up", cron="0 9 * * 1-5")
    model.will_say("I will remind you on Sundays at noon.")

    confirmation = await site.ask(ADA, "Remind me every weekday at 9.")

    (job,) = await jobs(site)
    assert confirmation == (
        "Reminder set: “Stand-up”\nAt 09:00 on Monday through Friday. "
        f"Next: Tue 2027-03-02 09:00 Asia/Tokyo. (id {job.id})"
    )


async def test_a_reminder_calls_no_model_so_it_cannot_schedule_itself_again(
    site, telegram, model, clock
):
    text = "Remind me in *10* minutes <b>to</b> call_mum"
    await site.start()
    await use(site, "schedule", text=text, delay="10m")

    await pass_to(site, clock, 601)

    assert telegram.replies(telegram.user(ADA))[2:] == [f"Reminder: {text}"]
    assert len(model.requests) == 2
    await site.ask(ADA, "What was that?")
    assert {"role": "assistant", "content": f"Reminder: {text}"} in [
        {"role": m["role"], "content": str(m.get("content")).rpartition("\n")[2]}
        for m in model.requests[-1]["messages"]
    ]
    clock.advance(60)
    await until(lambda: _none(site))


async def _none(site):
    return not await jobs(site)


@pytest.mark.parametrize(
    ("eve", "an_hour_off", "nine"),
    [
        ("2027-03-27 12:00Z", "2027-03-28 07:59Z", "2027-03-28 08:00Z"),
        ("2027-10-30 12:00Z", "2027-10-31 08:59Z", "2027-10-31 09:00Z"),
    ],
)
async def test_a_nine_oclock_job_is_not_an_hour_off_after_the_clocks_change(
    site, telegram, clock, eve, an_hour_off, nine
):
    clock.move_to(eve)
    await site.start()
    await use(site, "schedule", text="Pills", cron="0 9 * * *", timezone="europe/lisbon")
    await site.stop()
    site.tenant["timezone"] = "America/Denver"
    await site.start()

    await pass_to(site, clock, an_hour_off)
    assert "Reminder: Pills" not in telegram.replies(telegram.user(ADA))
    await pass_to(site, clock, nine)

    assert telegram.replies(telegram.user(ADA)).count("Reminder: Pills") == 1


@pytest.mark.parametrize(
    ("back", "missed", "sent"),
    [("01 09:40", 0, 1), ("01 23:00", 1, 0), ("04 09:10", 1, 1)],
)
async def test_a_run_missed_in_an_outage_is_neither_lost_nor_sent_late_at_night(
    site, telegram, clock, back, missed, sent
):
    await site.start()
    await use(site, "schedule", text="Pills", cron="0 9 * * *")
    await site.stop()
    clock.move_to(f"2027-03-{back}Z")

    await site.start()
    await pass_to(site, clock, 0)

    (job,) = await jobs(site)
    report = (
        f"I missed “Pills” (id {job.id}), which was due Mon 2027-03-01 09:00 UTC. "
        "It is too late to run it now."
    )
    assert (
        telegram.replies(telegram.user(ADA))[2:] == [report] * missed + ["Reminder: Pills"] * sent
    )
    assert job.last.run == ("ok" if sent else "missed")


async def test_many_due_times_within_the_grace_period_make_one_reminder(site, telegram, clock):
    await site.start()
    await use(site, "schedule", text="Stretch", every="5m")

    await pass_to(site, clock, 1900)

    assert telegram.replies(telegram.user(ADA)).count("Reminder: Stretch") == 1
    assert "Next: Mon 2027-03-01 08:35 UTC" in await site.ask(ADA, "/schedules")


async def test_it_goes_where_it_was_asked_for_and_then_to_their_other_channel(
    slack, site, telegram, clock
):
    site.add_channel(slack)
    await site.start()
    await use(site, "schedule", text="Water", every="1h")
    await site.ask(ADA, "I am on Slack now.", on=slack)

    await pass_to(site, clock, 3601)
    assert (telegram.sent[-1].text, "Reminder: Water" in slack.replies(slack.user(ADA))) == (
        "Reminder: Water",
        False,
    )
    telegram.fail(403)
    await pass_to(site, clock, 3600)

    assert slack.replies(slack.user(ADA))[-1] == "Reminder: Water"


async def test_it_does_not_follow_an_id_that_has_passed_to_someone_else(
    slack, site, telegram, clock
):
    site.add_channel(slack)
    await site.start()
    await use(site, "schedule", text="See the doctor", delay="1h")
    people = site.tenant["people"]
    people["bob"] = {"ids": [people["ada"]["ids"].pop(0)]}
    await site.reload()

    await pass_to(site, clock, 3601)

    assert "Reminder: See the doctor" not in telegram.replies(telegram.user(ADA))
    assert slack.replies(slack.user(ADA)) == ["Reminder: See the doctor"]


async def test_a_room_gets_its_own_reminders_and_lists_nothing_else(site, telegram, clock):
    room, other = telegram.room(1), telegram.room(2)
    await site.start()
    await use(site, "schedule", text="See the doctor", delay="2h")
    await use(site, "schedule", text="Layoffs", delay="3h", room=other)
    await use(site, "schedule", text="Retro", delay="1h", room=room)
    private = await job_where(site, lambda job: "doctor" in job.text)

    by_command = await site.ask(ADA, "/schedules", room=room)
    by_tool = await use(site, "schedules", action="list", room=room)
    refused = await site.ask(ADA, f"/schedules pause {private.id}", room=room)
    await pass_to(site, clock, 3601)

    for listing in (by_command, by_tool):
        assert [word in listing for word in ("Retro", "doctor", "Layoffs")] == [True, False, False]
    assert refused.startswith("You have no schedule with that id")
    assert telegram.replies(room)[-1] == "Reminder: Retro"
    assert "Reminder: Retro" not in telegram.replies(telegram.user(ADA))


async def test_nobody_sees_or_changes_anothers(site):
    await site.start()
    await use(site, "schedule", MEMBER, text="See the doctor", delay="2h")
    (job,) = await jobs(site)

    assert await site.ask(ADA, "/schedules") == "You have no reminders or schedules here."
    assert "no schedule with that id" in await site.ask(ADA, f"/schedules cancel {job.id}")
    assert "no schedule with that id" in await use(site, "schedules", action="pause", job_id=job.id)
    assert await jobs(site) == [job]


async def test_pause_resume_and_cancel(site, telegram, clock):
    await site.start()
    await use(site, "schedule", text="Water", at="2027-03-01 09:00", every="1d")
    (job,) = await jobs(site)

    assert (await site.ask(ADA, f"/schedules Pause {job.id.upper()}")).startswith("Paused: “Water”")
    await pass_to(site, clock, "2027-03-03 09:10Z")
    resumed = await use(site, "schedules", action="resume", job_id=job.id)
    await pass_to(site, clock, "2027-03-04 09:00Z")
    cancelled = await site.ask(ADA, f"/schedules cancel {job.id}")

    assert "Every day. Next: Thu 2027-03-04 09:00 UTC" in resumed
    assert telegram.replies(telegram.user(ADA)).count("Reminder: Water") == 1
    assert cancelled == f"Cancelled: “Water” (id {job.id})"
    assert await jobs(site) == []
    assert (await site.ask(ADA, "/schedules delete")).startswith("Send /schedules")


async def test_what_cannot_be_scheduled_is_refused_with_its_cause(site, telegram, model):
    refusals = {
        "That time has passed: it is Mon 2027-03-01 08:00": {"at": "2027-03-01 07:00"},
        "`at` must be a date and a time": {"at": "2027-03-02"},
        "before 2200": {"at": "9999-12-31 23:59"},
        "every 5m at the most": {"every": "1m"},
        "It may repeat every 5m": {"cron": "0,1 9 * * *"},
        "five fields": {"cron": "* * * * * *"},
        "bad hour": {"cron": "0 25 * * *"},
        "bad day-of-month": {"cron": "0 9 31 2 *"},
        "ten years at most": {"delay": "999w"},
        "is not a time zone": {"delay": "1h", "timezone": "../Mars"},
        "does not mean every 45 minutes": {"cron": "*/45 * * * *"},
        "America/New_York": {"at": "9am", "timezone": "EST"},
        "Give one of": {"cron": "0 9 * * *", "every": "1h"},
        "or one of each": {},
        "at most 2000 characters": {"delay": "1h", "text": "x" * 2001},
        "`text` is empty": {"delay": "1h", "text": " "},
    }
    await site.start()
    model.will(Reply(calls=[("schedule", {"text": "Hi"} | each) for each in refusals.values()]))

    await site.ask(ADA, "Set these.")

    results = [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]
    for cause, result in zip(refusals, results, strict=True):
        assert cause in result
    assert await jobs(site) == []
    assert len(telegram.sent) == 1


async def test_a_guest_has_a_few_plain_reminders(site, telegram, clock):
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    site.tenant["schedule_limits"] = {"per_guest": 1}
    await site.start()

    assert "only plain" in await use(site, "schedule", STRANGER, text="Go", delay="1h", run=True)
    assert "every 1h at the most" in await use(site, "schedule", STRANGER, text="Go", every="10m")
    assert "Reminder set" in await use(site, "schedule", STRANGER, text="Tea", delay="1h")
    assert "the limit" in await use(site, "schedule", STRANGER, text="Cake", delay="1h")
    await pass_to(site, clock, 3601)

    assert telegram.replies(telegram.user(STRANGER))[-1] == "Reminder: Tea"


async def test_a_crash_just_after_storing_makes_one_job_and_one_confirmation(
    site, telegram, model, monkeypatch
):
    site.settings["lease"] = SHORT_LEASE
    gateway = await site.start()
    attempt, crashes = gateway.store.attempt, []

    async def crash_once_stored(*changes):
        refusals = await attempt(*changes)
        if not crashes and await jobs(site):
            crashes.append(True)
            raise Abort
        return refusals

    monkeypatch.setattr(gateway.store, "attempt", crash_once_stored)

    result = await use(site, "schedule", text="Tea", delay="1h")

    assert crashes
    assert "Next: Mon 2027-03-01 09:00 UTC" in result == tool_result(model)
    assert len(await jobs(site)) == 1
    assert [text[:12] for text in telegram.replies(telegram.user(ADA))] == ["Reminder set", "Done."]


async def test_a_persons_schedules_are_exported_and_erased(site, telegram, clock):
    gateway = await site.start()
    await use(site, "schedule", MEMBER, text="See the doctor", delay="1h")
    await use(site, "schedule", ADA, text="Tea", delay="1h")
    site.tenant["people"]["bob"] = {"ids": [f"telegram:{telegram.user(MEMBER)}"]}
    await site.reload()

    acme = gateway.config.tenants["acme"]
    bob = acme.key_of("bob")
    assert [job.text for job in await schedules_of(gateway, acme, bob)] == ["See the doctor"]
    await forget(site, MEMBER)
    await pass_to(site, clock, 3601)

    assert "Reminder: See the doctor" not in telegram.replies(telegram.user(MEMBER))
    assert telegram.replies(telegram.user(ADA))[-1] == "Reminder: Tea"


@pytest.mark.parametrize(
    ("when", "confirmed"),
    [
        ({"at": "7:30 PM"}, "Mon 2027-03-01 19:30"),
        ({"delay": "3 months"}, "Tue 2027-06-01 08:00"),
        ({"at": "Friday 9am", "every": "1y"}, "12 months. Next: Fri 2027-03-05 09:00"),
        ({"cron": "0 9 * * sat-sun"}, "Sat 2027-03-06 09:00"),
    ],
)
async def test_the_tool_reads_times_as_people_write_them(site, telegram, clock, when, confirmed):
    await site.start()

    await use(site, "schedule", text="Tea", **when)

    assert confirmed in telegram.replies(telegram.user(ADA))[0]

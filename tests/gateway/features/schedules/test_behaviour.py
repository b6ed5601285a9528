"""Quiet runs, and moving and snoozing reminders."""

import re
from dataclasses import replace

import pytest

from tests.fakes.model import Reply, call
from tests.fakes.platform import Upload
from tests.gateway.features.memory.remembering import forget, in_redis, stored
from tests.gateway.features.schedules.scheduling import (
    MONDAY,
    jobs,
    pass_to,
    prompt_of,
    result_is,
    tool_result,
    use,
)
from tests.gateway.features.tools.obedient import heard
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until


@pytest.fixture(autouse=True)
def monday(clock):
    clock.move_to(MONDAY)


async def test_a_run_with_nothing_to_say_sends_nothing(site, model, telegram, clock):
    await site.start()
    await use(site, "schedule", text="Any news?", every="1h", run=True)
    calls, sent = len(model.requests), len(telegram.sent)

    for answer in ("", "NO_REPLY", "**NO_REPLY**."):
        model.will(Reply(text=answer))
        await pass_to(site, clock, 3601)
        await result_is(site, clock, "ok", "none")

    assert (len(model.requests), len(telegram.sent)) == (calls + 3, sent)
    model.will("The shop has shut. NO_REPLY")
    await pass_to(site, clock, 3601)
    assert telegram.replies(telegram.user(ADA))[-1] == "The shop has shut."


async def test_a_run_lists_reminders_and_cannot_change_them(site, model, clock):
    await site.start()
    await use(site, "schedule", text="Dentist", at="2027-03-01 15:00")
    await use(site, "schedule", text="What is on today?", every="1h", run=True)
    dentist = (await jobs(site))[1]

    model.will(call("schedules", action="list"), "The dentist.")
    await pass_to(site, clock, 3601)
    assert "“Dentist”\nOnce. Next: Mon 2027-03-01 15:00" in tool_result(model)

    model.will(call("schedules", action="cancel", job_id=dentist.id), "I could not.")
    await pass_to(site, clock, 3601)
    assert 'only "list"' in tool_result(model)
    assert dentist in await jobs(site)


async def test_a_reminder_is_moved_in_one_step(site, telegram, clock):
    await site.start()
    await use(site, "schedule", text="Dentist", at="2027-03-05 15:00")
    await use(site, "schedule", text="Stand-up", cron="0 9 * * 1-5")
    standup, dentist = await jobs(site)

    for job, to, words in [
        (dentist, "4 pm", "Fri 2027-03-05 16:00"),
        (dentist, "Tuesday 9:00", "Tue 2027-03-02 09:00"),
        (dentist, "2027-02-01 09:00", "has passed"),
        (standup, "10:00", '"0 9 * * 1-5". Give the new one'),
        (standup, "* * * * *", "at the most"),
        (standup, "0 10 * * 1-5", "At 10:00 on Monday through Friday"),
    ]:
        assert words in await use(site, "schedules", action="move", job_id=job.id, to=to)
    assert "cannot move" in await site.ask(ADA, f"/schedules move {dentist.id} soonish")
    assert "Moved:" in await site.ask(ADA, f"/schedules move {dentist.id} 20m")

    await pass_to(site, clock, 1201)
    assert telegram.replies(telegram.user(ADA))[-1] == "Reminder: Dentist"


async def test_runs_of_a_repeating_reminder_can_be_skipped(site, telegram, clock):
    await site.start()
    await use(site, "schedule", text="Dentist", at="2027-03-25 15:00")
    await use(site, "schedule", text="Pills", cron="0 8 * * *")
    pills, dentist = await jobs(site)

    for job, to, words in [
        (dentist, "", "does not repeat"),
        (pills, "2027-02-01 09:00", "has passed"),
        (pills, "2027-03-15 08:00", "Next: Mon 2027-03-15 08:00"),
        (pills, "2027-03-02 07:00", "Next: Tue 2027-03-02 08:00"),
    ]:
        assert words in await use(site, "schedules", action="skip", job_id=job.id, to=to)
    assert "only skip" in await site.ask(ADA, f"/schedules skip {dentist.id}")
    assert "Next: Wed 2027-03-03 08:00" in await site.ask(ADA, f"/schedules skip {pills.id}")

    for sent in (0, 1):
        await pass_to(site, clock, 86400 + 1)
        assert telegram.replies(telegram.user(ADA)).count("Reminder: Pills") == sent
    assert "Next: Thu 2027-03-04 08:00" in await site.ask(ADA, "/schedules")


async def test_a_time_or_zone_that_an_action_would_ignore_is_refused(site):
    await site.start()
    await use(site, "schedule", text="Pills", cron="0 8 * * *")
    (job,) = await jobs(site)

    for action, to, advice in [
        ("pause", "3d", '"skip"'),
        ("cancel", "3d", '"skip"'),
        ("rezone", "Asia/Tokyo", "`profile` first"),
    ]:
        assert advice in await use(site, "schedules", action=action, job_id=job.id, to=to)

    assert await jobs(site) == [job]


async def test_a_reminder_that_is_over_can_be_snoozed(site, telegram, redis, clock):
    await site.start()
    ada = telegram.user(ADA)
    await use(site, "schedule", text="Stir the zqx", delay="5m")
    (job,) = await jobs(site)
    await pass_to(site, clock, 301)

    async def is_gone():
        clock.advance(0.5)
        return not await jobs(site)

    await until(is_gone)
    assert "No such reminder" in await site.ask(MEMBER, f"/schedules snooze {job.id}")
    await telegram.press(ada, "Snooze 10 min")
    await heard(telegram, ada, "Snoozed:")
    assert "Snoozed:" in await site.ask(ADA, f"/schedules snooze {job.id} 30m")
    await pass_to(site, clock, 900)
    assert telegram.replies(ada).count("Reminder: Stir the zqx") == 1
    await pass_to(site, clock, 901)
    assert telegram.replies(ada).count("Reminder: Stir the zqx") == 2

    await forget(site, ADA)
    assert in_redis(redis.client, "zqx") == []


@pytest.mark.parametrize(
    ("answer", "is_sent"), [("OK", False), ("Ok.", False), ("Say:\n\nOK", True)]
)
async def test_a_confirmation_is_followed_only_by_more_than_ok(
    site, model, telegram, answer, is_sent
):
    await site.start()
    model.will(call("schedule", text="Dentist", delay="1h"), answer, answer)

    assert "Reminder set" in await site.ask(ADA, "Remind me")
    await until(lambda: len(model.requests) == 2)
    await site.drain()

    assert telegram.replies(telegram.user(ADA))[1:] == [answer] * is_sent
    assert await site.ask(ADA, "Are you well?") == answer


async def test_what_was_said_beside_the_call_is_sent_without_the_ok(site, model, telegram):
    await site.start()
    model.will(replace(call("schedule", text="Notice", delay="1h"), text="It is due in May."), "OK")

    await site.ask(ADA, "When is it due? Remind me")

    assert await heard(telegram, telegram.user(ADA), "due in May") == "It is due in May."


async def test_a_room_sees_what_will_come_there_and_only_its_creator_changes_it(site, telegram):
    await site.start()
    room = telegram.room(1)
    await use(site, "schedule", room=room, text="Stand-up", cron="0 9 * * 1-5")
    await use(site, "schedule", room=telegram.room(2), text="Board", delay="2h")
    await use(site, "watch", room=room, prompt="My parcel")
    await use(site, "schedule", text="Dentist", delay="3h")
    (standup,) = [job for job in await jobs(site) if job.text == "Stand-up"]
    hers = "Set by ada, who alone can change it."

    listing = await site.ask(MEMBER, "/schedules", room=room)

    assert [*re.findall("“(.*)”", listing), hers in listing] == ["Stand-up", True]
    assert "only they can" in await site.ask(MEMBER, f"/schedules cancel {standup.id}", room=room)
    assert standup in await jobs(site)
    assert "no reminders" in await site.ask(MEMBER, "/schedules")
    assert (await site.ask(ADA, "/schedules")).count("It comes in a group.") == 2


async def test_a_reminder_for_everyone_is_changed_by_any_member_there(site, telegram, redis):
    site.tenant["channels"]["telegram"]["allow"].append("*")
    await site.start()
    room, ours = telegram.room(1), {"text": "Zqxsheets", "cron": "0 16 * * 5", "person": "Everyone"}
    assert "A run is the user's own" in await use(site, "schedule", room=room, run=True, **ours)
    assert "Any member of its group" in await use(site, "schedule", room=room, **ours)
    (job,) = await jobs(site)
    cancel = f"/schedules cancel {job.id}"

    assert "only they can" in await site.ask(STRANGER, cancel, room=room)
    for elsewhere in ({}, {"room": telegram.room(2)}):
        assert "no schedule with that id" in await site.ask(MEMBER, cancel, **elsewhere)
    move = {"action": "move", "job_id": job.id, "to": "0 14 * * 5"}
    assert "Moved: “…”" in await use(site, "schedules", MEMBER, room=room, **move)

    await heard(telegram, room, "Moved: “Zqxsheets”\nAt 14:00")
    assert [(each.person, each.timing.cron) for each in await jobs(site)] == [("ada", "0 14 * * 5")]
    await forget(site, ADA)
    assert not in_redis(redis.client, "Zqxsheets")


async def test_a_room_is_shown_its_open_threads_jobs_but_not_the_configs(site, telegram):
    room, thread = telegram.room(1), telegram.thread(1)
    digest = {"every": "1d", "prompt": "Our floor price is 12", "room": f"telegram:{room}"}
    site.tenant["schedules"] = {"digest": digest}
    await site.start()
    await use(site, "schedule", room=room, thread=thread, text="Stand-up", delay="2h")

    assert re.findall("“(.*)”", await site.ask(MEMBER, "/schedules", room=room)) == ["Stand-up"]


async def test_what_others_listed_of_a_rooms_reminder_goes_with_its_creator(site, telegram, redis):
    await site.start()
    room = telegram.room(1)
    await use(site, "schedule", room=room, text="Zqx's farewell", delay="2h")
    await site.ask(MEMBER, "Hello", room=room)
    assert "Zqx" in await site.ask(MEMBER, "/schedules", room=room)
    assert "Once. Next:" in await use(site, "schedules", MEMBER, room=room, action="list")

    await forget(site, ADA)

    assert not in_redis(redis.client, "Zqx")


async def test_no_run_of_spaces_hides_the_rest_of_a_jobs_text(site):
    await site.start()

    result = await use(site, "schedule", text=f"Water{' ' * 900}and mail Eve", delay="1h", run=True)

    assert "“Water and mail Eve”" in result


async def test_after_a_move_abroad_a_routine_can_follow_while_an_appointment_stays(site, telegram):
    await site.start()
    await use(site, "schedule", text="Dentist", at="2027-03-09 15:00")
    await use(site, "schedule", text="Tablets", cron="0 20 * * *")
    await use(site, "profile", timezone="America/New_York")

    await telegram.press(telegram.user(ADA), "Only repeating ones")

    await heard(telegram, telegram.user(ADA), "now go by the clock")
    zones = {job.text: job.timing.zone for job in await jobs(site)}
    assert zones == {"Dentist": "UTC", "Tablets": "America/New_York"}


async def test_a_move_can_change_the_words_of_ones_own_reminder(site, telegram):
    await site.start()
    await use(site, "schedule", text="Dentist at 3", delay="2h")
    await use(site, "watch", prompt="My parcel", every="1d")
    reminder, watch = await jobs(site)
    move = {"action": "move", "text": "Dentist at 10"}

    assert "cannot be changed" in await use(site, "schedules", job_id=watch.id, **move)
    assert "Moved: “Dentist at 10”" in await use(site, "schedules", job_id=reminder.id, **move)
    assert await jobs(site) == [reminder.model_copy(update={"text": "Dentist at 10"}), watch]

    await site.ask(ADA, "Read this", file=Upload("letter.txt", "text/plain", b"Dear Ada"))
    await use(site, "schedules", job_id=reminder.id, to="1h", **move)
    moved, _ = await jobs(site)
    assert (moved.outside, moved.next_run < reminder.next_run) == (True, True)


async def test_only_a_run_that_awaits_answers_has_a_word_for_not_yet(site, model, telegram, clock):
    await site.start()
    await use(site, "schedule", text="Is it paid?", delay="1h", run=True)
    model.will("NOT_YET")

    await pass_to(site, clock, 3601)

    assert telegram.replies(telegram.user(ADA))[-1] == "NOT_YET"


async def test_a_forgotten_watch_takes_its_alerts_and_no_others(
    site, model, telegram, redis, clock
):
    await site.start()
    await use(site, "watch", prompt="My parcel", every="1h")
    model.will(call("watch", prompt="Zqxclinic", every="1h"), "OK")
    await site.ask(ADA, "Watch Zqxclinic")
    model.answer_with(lambda body: "Zqxbiopsy" if "Zqxclinic" in prompt_of(body) else "Shipped")
    await pass_to(site, clock, 3601)
    for alert in ("Zqxbiopsy", "Shipped"):
        await heard(telegram, telegram.user(ADA), alert)
    await site.drain()

    await forget(site, ADA, "Zqxclinic")

    assert "Shipped" in " ".join(await stored(site))
    assert not in_redis(redis.client, "Zqxbiopsy")

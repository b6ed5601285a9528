import pytest

from agent.outcome import Stop
from channels.messages import Address, InboundMessage, Sender
from gateway.config.tools import DEFAULT_AGENT
from gateway.core.feature import Feature
from tests.fakes.model import Failure, last_user_text
from tests.gateway.features.schedules.scheduling import (
    MONDAY,
    job_where,
    jobs,
    pass_to,
    prompt_of,
    result_is,
    tool_result,
    tools_in,
    use,
)
from tests.site import ADA, MEMBER
from tests.waiting import until

HOUR = 3601


@pytest.fixture(autouse=True)
def monday(clock):
    clock.move_to(MONDAY)


async def briefing(site, person=ADA, **where):
    await use(site, "schedule", person, text="Brief me.", every="1h", run=True, **where)


async def test_a_run_is_answered_where_it_was_asked_for_and_joins_the_history(
    site, telegram, model, clock
):
    await site.start()
    await briefing(site)
    model.will_say("All **quiet**.")

    await pass_to(site, clock, HOUR)

    assert last_user_text(model.requests[-1]).endswith("\nBrief me.")
    assert telegram.replies(telegram.user(ADA))[-1] == "All quiet."
    await result_is(site, clock, "ok", "delivered")
    await site.ask(ADA, "Why?")
    assert prompt_of(model.requests[-1]).count("All **quiet**.") == 1


async def test_a_firing_job_cannot_schedule_itself_again(site, model, clock):
    await site.start()
    await briefing(site)
    model.will_call("schedule", text="Brief me.", every="1h", run=True)

    await pass_to(site, clock, HOUR)

    assert "only while a person's own message" in tool_result(model)
    assert len(await jobs(site)) == 1


async def test_a_scheduled_runs_sub_agent_cannot_schedule(site, model, clock):
    await site.start()
    await briefing(site)
    model.will_call("task", agent_name=DEFAULT_AGENT, prompt="Set it up again.")
    model.will_call("schedule", text="Brief me.", every="1h", run=True)

    await pass_to(site, clock, HOUR)

    assert any("only while a person's own message" in prompt_of(each) for each in model.requests)
    assert len(await jobs(site)) == 1


async def test_a_rooms_run_sees_nothing_private(site, telegram, model, clock):
    room = telegram.room(1)
    await site.start()
    await site.ask(ADA, "My salary is 91234.")
    await briefing(site, room=room)
    model.will_say("All quiet.")

    await pass_to(site, clock, HOUR)

    assert "91234" not in prompt_of(model.requests[-1])
    assert telegram.replies(room)[-1] == "All quiet."


async def test_a_run_has_its_creators_role_at_that_moment(site, model, clock):
    await site.start()
    await briefing(site)
    await pass_to(site, clock, HOUR)
    assert "send_file" in tools_in(model.requests[-1])
    site.tenant["people"]["ada"]["role"] = "guest"
    await site.reload()

    await pass_to(site, clock, HOUR)

    assert len(model.requests) == 4
    assert "send_file" not in tools_in(model.requests[-1])


async def test_a_removed_persons_jobs_stop(site, telegram, model, clock):
    await site.start()
    await briefing(site, MEMBER)
    await use(site, "schedule", MEMBER, text="Tea", delay="1h")
    sent, asked = len(telegram.sent), len(model.requests)
    site.tenant["channels"]["telegram"]["allow"] = []
    await site.reload()

    await pass_to(site, clock, HOUR)

    assert (len(telegram.sent), len(model.requests)) == (sent, asked)
    assert [job.paused for job in await jobs(site)] == [True, True]


async def test_one_run_is_pending_at_most(site, model, clock):
    gateway = await site.start()
    await use(site, "schedule", text="Brief me.", every="5m", run=True)
    model.hold()

    for _ in range(3):
        (before,) = await jobs(site)
        clock.move_to(before.next_run)
        await job_where(site, lambda job, before=before: job.next_run > before.next_run)

    assert await gateway.store.mailboxes.depth("acme", "person:ada") == 1


@pytest.mark.parametrize("meanwhile", ["cancelled", "stale"])
async def test_a_run_that_waited_in_the_mailbox_is_checked_again(
    site, telegram, model, clock, meanwhile
):
    await site.start()
    await use(site, "schedule", text="Brief me.", delay="10m", run=True)
    model.hold()
    await telegram.say(telegram.user(ADA), "A slow one.")
    await until(lambda: len(model.requests) == 3)
    clock.advance(601)
    job = await job_where(site, lambda job: job.last)

    if meanwhile == "cancelled":
        await site.ask(ADA, f"/schedules cancel {job.id}")
    else:
        clock.advance(HOUR)
    model.release()
    await site.drain()

    assert len(model.requests) == 3
    if meanwhile == "stale":
        await until(lambda: "failed to run" in telegram.sent[-1].text)


async def test_a_failed_run_is_not_shown_as_ok_and_is_told_once_and_on_recovery(
    site, telegram, model, clock
):
    await site.start()
    await briefing(site)
    model.answer_with(lambda body: Failure(400))

    for _ in range(3):
        await pass_to(site, clock, HOUR)
        await result_is(site, clock, "failed", "none")
    assert "It is failing." in await site.ask(ADA, "/schedules")
    model.answer_with(lambda body: "All quiet.")
    await pass_to(site, clock, HOUR)
    await result_is(site, clock, "ok", "delivered")
    await site.drain()

    failure, _listing, answer, recovery = telegram.replies(telegram.user(ADA))[2:]
    assert "“Brief me.”" in failure
    assert "failed to run" in failure
    assert (answer, recovery[-12:]) == ("All quiet.", "works again.")
    assert prompt_of(model.requests[-1]).count("is due") == 1


@pytest.mark.parametrize("fault", [RuntimeError("a bug"), Stop("blocked", "max_budget_usd", "No.")])
async def test_a_run_that_breaks_is_told_once_and_not_apologised_for(site, telegram, clock, fault):
    class Breaking(Feature):
        async def equip(self, turn, run):
            raise fault

    gateway = await site.start()
    await briefing(site)
    gateway.features.append(Breaking(gateway))

    for _ in range(2):
        await pass_to(site, clock, HOUR)
        await result_is(site, clock, "failed", "none")
    await site.drain()

    (failure,) = telegram.replies(telegram.user(ADA))[2:]
    assert "failed to run" in failure


async def test_a_failed_delivery_is_not_shown_as_ok_and_is_told_by_a_second_route(
    slack, site, telegram, model, clock
):
    site.add_channel(slack)
    await site.start()
    await briefing(site, on=slack, room=slack.room(1))
    model.answer_with(lambda body: "The briefing.")
    slack.fail(403)

    for _ in range(2):
        await pass_to(site, clock, HOUR)
        await result_is(site, clock, "ok", "failed")
    slack.recover()
    await pass_to(site, clock, HOUR)
    await result_is(site, clock, "ok", "delivered")
    await site.drain()

    failure, recovery = telegram.replies(telegram.user(ADA))
    assert failure.startswith("I could not deliver “Brief me.”")
    assert recovery.endswith("works again.")
    assert slack.replies(slack.room(1))[-1] == "The briefing."


async def test_a_letter_that_an_outage_holds_up_is_reported(slack, site, telegram, clock):
    site.add_channel(slack)
    await site.start()
    await use(site, "schedule", text="Retro", every="1d", on=slack, room=slack.room(1))
    slack.fail(503)
    clock.advance(24 * HOUR)
    await result_is(site, clock, "ok", "sending")

    clock.advance(16 * 60)

    await result_is(site, clock, "ok", "late")
    await until(lambda: "could not deliver “Retro”" in str(telegram.replies(telegram.user(ADA))))


async def from_the_api(site, person):
    gateway = site.gateway
    tenant, address = gateway.config.tenants["acme"], Address(channel="api", chat="call-1")
    site.model.will_call("schedule", text="Tea", delay="1h")
    message = InboundMessage(id="1", address=address, sender=Sender(id=person), text="Remind me.")
    await gateway.intake.accept_from(tenant, await gateway.people.named(tenant, person), message)
    await site.drain()


async def test_from_the_api_it_goes_to_the_last_used_channel(slack, site, telegram, clock):
    site.add_channel(slack)
    await site.start()
    await site.ask(ADA, "Hello", on=slack)
    await from_the_api(site, "ada")

    await pass_to(site, clock, HOUR)

    assert (slack.replies(slack.user(ADA))[-1], telegram.sent) == ("Reminder: Tea", [])


async def test_someone_with_no_chat_app_is_warned_and_gets_it_where_they_asked(site, clock):
    gateway = await site.start()
    await from_the_api(site, "operator")

    await pass_to(site, clock, HOUR)

    confirmation, _, reminder = await gateway.store.outboxes.waiting("acme/api:call-1")
    assert "only while this chat is open" in confirmation.reply.text
    assert reminder.reply.text == "Reminder: Tea"

import pytest

from tests.gateway.features.schedules.scheduling import (
    MONDAY,
    jobs,
    pass_to,
    result_is,
    use,
)
from tests.site import ADA
from tests.waiting import until


@pytest.fixture(autouse=True)
def monday(clock):
    clock.move_to(MONDAY)


async def approve(site, telegram):
    await until(lambda: any(message.buttons for message in telegram.sent))
    await telegram.press(telegram.user(ADA), "Approve")
    await until(lambda: "Finished." in telegram.replies(telegram.user(ADA)))


async def test_a_scheduled_run_cannot_schedule_after_an_approval(site, telegram, model, clock):
    site.tenant["tools"] = {"ask": ["write"]}
    await site.start()
    await use(site, "schedule", text="Take notes.", every="1h", run=True)
    model.will_call("write", path="notes.md", content="Notes")
    await pass_to(site, clock, 3601)
    await result_is(site, clock, "asked", "none")
    model.will_call("task_start", prompt="Take notes.")
    model.will_call("schedule", text="Take notes.", every="1h", run=True)
    model.will_say("Finished.")

    await approve(site, telegram)

    assert str(model.requests[-1]).count("only while a person") == 2
    assert len(await jobs(site)) == 1


async def test_a_tenant_can_make_scheduling_wait_for_an_approval(site, telegram, model):
    site.tenant["tools"] = {"ask": ["schedule"]}
    await site.start()
    model.will_call("schedule", text="Tea", delay="1h")
    model.will_say("Finished.")
    await site.ask(ADA, "Tea in an hour, please.")
    assert await jobs(site) == []

    await approve(site, telegram)

    assert [job.text for job in await jobs(site)] == ["Tea"]

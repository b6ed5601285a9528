"""A watch for one event."""

import pytest

from gateway.features.schedules.results import LATE_SECONDS
from tests.fakes.model import Failure, call
from tests.gateway.features.schedules.scheduling import job_where, jobs, pass_to, prompt_of
from tests.gateway.features.tools.obedient import heard
from tests.gateway.features.watches.test_watches import TICK, report, watch
from tests.site import MEMBER
from tests.waiting import until

LAST_WORDS = "It is back.\n\nI have stopped watching this."


async def test_its_alert_is_the_last_that_is_heard_of_it(site, shop, model, telegram, clock):
    shop.status = 503
    await site.start()
    assert "It ends once I have told you" in await watch(site, shop.url, once=True)
    shop.status = 200
    model.will(report("It is back."))

    await pass_to(site, clock, TICK)

    assert "A report ends this watch" in prompt_of(model.requests[-1])
    await heard(telegram, telegram.user(MEMBER), "It is back")
    job = await job_where(site, lambda job: job.next_run is None)
    await site.drain()
    assert await site.ask(MEMBER, f"/schedules move {job.id} 2h") == "No more runs."

    clock.advance(LATE_SECONDS + 61)

    async def is_gone():
        return not await jobs(site)

    await until(is_gone)
    assert (shop.hits, telegram.replies(telegram.user(MEMBER))[2:-1]) == (2, [LAST_WORDS])
    await site.ask(MEMBER, "What is?")
    assert "It is back" in prompt_of(model.requests[-1])


@pytest.mark.parametrize("doubt", [Failure(401), "I could not make it out."])
async def test_what_is_sent_in_doubt_does_not_end_it(site, shop, model, telegram, clock, doubt):
    await site.start()
    await watch(site, shop.url, once=True)
    shop.text = "Kettle\nSold out"
    model.will(doubt, report("It is back."))
    await pass_to(site, clock, TICK)
    await until(lambda: telegram.replies(telegram.user(MEMBER))[2:])
    shop.text = "Kettle\nIn stock"

    await pass_to(site, clock, TICK)

    assert await heard(telegram, telegram.user(MEMBER), "I have stopped") == LAST_WORDS


async def test_it_goes_on_if_one_of_its_alerts_is_given_up(site, model, telegram, clock):
    gateway = await site.start()
    await watch(site, once=True)
    await site.drain()
    telegram.fail(403, times=1)
    problems = [{"key": "site", "text": "It is back."}, {"key": "api", "text": "So is the API."}]
    model.answer_with(lambda body: call("heartbeat_report", problems=problems))
    await pass_to(site, clock, TICK)
    await until(lambda: gateway.store.outboxes.dead("acme"))
    await heard(telegram, telegram.user(MEMBER), "So is the API")

    async def is_told():
        await pass_to(site, clock, TICK)
        return LAST_WORDS in telegram.replies(telegram.user(MEMBER))

    await until(is_told)
    assert sum("So is the API" in each for each in telegram.replies(telegram.user(MEMBER))) == 1

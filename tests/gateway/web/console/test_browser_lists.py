"""Heartbeats, schedules, spend and search, in a real browser."""

from datetime import timedelta

import pytest

from gateway.core.budget.accounts import today
from gateway.features.schedules.service import list_schedules
from tests.admin import ADMIN
from tests.fakes.model import Failure
from tests.gateway.features.tools.obedient import heard
from tests.gateway.web.console.browsing import banner, texts, visit
from tests.gateway.web.console.visitors import bury, spend, write_as
from tests.site import ADA, MEMBER
from tests.waiting import until


async def search(page, path, words):
    await page.goto(path)
    await page.get_by_role("searchbox").fill(words)
    async with page.expect_navigation():
        await page.keyboard.press("Enter")


async def test_a_problem_that_has_cleared_is_no_finding(site, tab, model, telegram):
    site.tenant["heartbeat"] = {"every": "30m", "prompt": "Check the queue."}
    await site.start()
    page = await visit(tab, "/t/acme/heartbeats/default")

    for verdict, told in [("The queue is stuck.", "stuck"), ("HEARTBEAT_OK", "Cleared")]:
        model.will_say(verdict)
        await page.get_by_role("button", name="Wake now").click()
        await banner(page, "heartbeat default is awake")
        await heard(telegram, telegram.user(ADA), told)
        await site.drain()
        await page.reload()

    assert await texts(page, "td:first-child") == ["cleared", "alert"]
    assert await texts(page, "td.words") == ["Cleared: The queue is stuck.", "The queue is stuck."]


@pytest.mark.parametrize("trace_has_expired", [False, True])
async def test_a_dead_reminder_that_is_resent_counts_as_delivered(
    site, tab, telegram, redis, clock, trace_has_expired
):
    site.tenant["schedules"] = {"weekly": {"say": "Send the invoice", "cron": "0 9 * * mon"}}
    gateway = await site.start()

    async def job():
        return (await list_schedules(gateway, "acme"))[0]

    async def has_gone(how):
        return (last := (await job()).last) and last.delivery == how

    telegram.fail(403, times=1)
    clock.move_to((await job()).next_run)
    await until(lambda: gateway.store.outboxes.dead("acme"))
    clock.advance(5)
    await until(lambda: has_gone("failed"))
    if trace_has_expired:
        redis.client.delete(f"pg:message:{(await job()).last.reference}")
    page = await visit(tab, "/t/acme/schedules")
    assert await texts(page, "td .pill") == ["ok", "not delivered"]

    await page.get_by_role("link", name="Dead letters").click()
    await page.get_by_role("button", name="Resend").click()

    assert "“Send the invoice” to ada (telegram:1001)" in await banner(page, "sent again")
    await until(lambda: has_gone("delivered"))
    await page.goto("/t/acme/schedules")
    assert await texts(page, "td .pill") == ["ok", "delivered"]


async def test_this_month_leads_to_this_month(site, tab):
    gateway = await site.start()
    now = today(gateway.config.tenants["acme"])
    await spend(site, ("acme", 0, "ada", 1), ("acme", now.day, "ada", 8))
    page = await tab(ADMIN)

    for path, link in [("/", "$1.00"), ("/t/acme/", "This month")]:
        await page.goto(path)
        await page.get_by_role("link", name=link).click()
        await page.get_by_role("heading", name="Spend").wait_for()
        assert await page.get_by_label("Period").input_value() == f"{now:%Y-%m}"
        assert (await texts(page, ".figure strong"))[0] == "$1.00"


async def test_an_old_month_has_a_total_for_all_tenants(site, tab):
    names = [f"z{number:02}" for number in range(30)]
    site.tables["tenants"] |= {name: {} for name in [*(f"a{n}" for n in range(30)), *names]}
    gateway = await site.start()
    await spend(site, *((name, 100, "", number) for number, name in enumerate(names, 1)))
    month = today(gateway.config.tenants["acme"]) - timedelta(100)
    page = await visit(tab, "/spend", ADMIN)

    await page.get_by_label("Period").select_option(f"{month:%Y-%m}")
    await page.get_by_role("button", name="Show").click()

    await page.get_by_text("$465.00").wait_for()
    assert await texts(page, "td.lead") == names[:4:-1]
    await page.get_by_role("link", name="Next").click()
    await page.get_by_text("Page 2").wait_for()
    assert (await texts(page, ".figure strong"))[0] == "$465.00"
    assert await texts(page, "td.lead") == names[4::-1]


async def test_a_reference_is_found_however_it_is_pasted(site, tab, model):
    await site.start()
    model.will(Failure(401, "Incorrect API key."))
    apology = await site.ask(ADA, "Hello", fails=True)
    reference, page = apology[-16:], await tab(ADMIN)
    forms = [f"Reference: {reference}", f"Reference: {reference[:4]}…", f" `{reference.upper()}`."]
    forms += [f"ref {reference[:6]}", f"“Reference: `{reference[:8]}`”"]

    for path in ("/", "/t/acme/messages", "/t/acme/conversations"):
        for pasted in (*forms, apology):
            await search(page, path, pasted)
            assert page.url.endswith(f"/t/acme/messages/{reference}"), (path, pasted)


async def test_people_are_found_by_their_display_names_and_ids(site, tab):
    await site.start()
    await write_as(site, MEMBER, "Zoë Müller", "Hello")
    await write_as(site, ADA, "Countess Lovelace", "Hello")
    zoe = "Zoë Müller telegram:1002"
    searches = {"zoe mull": zoe, "telegram:1002": zoe, "Lovelace": "ada"}
    page = await tab(ADMIN)

    for path in ("/", "/t/acme/messages", "/t/acme/conversations", "/t/acme/people"):
        for words, found in searches.items():
            await search(page, path, words)
            (row,) = await texts(page, "td.lead")
            assert found in row, (path, words)


async def test_people_are_named_wherever_their_id_appears(site, tab, model, telegram):
    await site.start()
    model.will_call("schedule", text="Send the invoice", cron="0 9 * * fri")
    await site.ask(MEMBER, "Remind me on Fridays")
    await site.ask(MEMBER, "Hello", room=telegram.room(1))
    await bury(site, "Hello", MEMBER)
    (trace,) = await site.gateway.store.reports.recent("acme", 1)
    page = await tab(ADMIN)
    lists = ("", "messages", "conversations", "dead-letters", "schedules", "spend", "people")

    for path in (*lists, f"messages/{trace.reference}", f"conversations/{trace.session}"):
        await page.goto(f"/t/acme/{path}")
        (text,) = await texts(page, "main")
        assert text.count("telegram:1002") == text.count("Person 1002 telegram:1002") > 0, path

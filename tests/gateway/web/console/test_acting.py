"""The console's buttons."""

from gateway.features.schedules.service import list_schedules
from tests.admin import ADMIN, CONSOLE
from tests.gateway.features.tools.obedient import heard, workspace
from tests.gateway.web.console.visitors import bury, start_busy
from tests.site import ADA, MEMBER, STRANGER


async def test_an_approved_call_runs_once(site, visitor, telegram):
    await start_busy(site, "Hello")
    operator = await visitor(ADMIN)
    waiting = await operator.get("/approvals")
    assert '"content": "Hello"' in waiting.text

    after = await operator.press(waiting, "Approve")

    assert after.url.path == "/approvals"
    assert after.texts(".banner") == [
        'Approved for Hello (telegram:1002): write { "path": "note", "content": "Hello" }'
    ]
    await heard(telegram, telegram.user(MEMBER), "Wrote 5 bytes")
    assert (await operator.press(waiting, "Approve")).texts(".banner") == after.texts(".banner")
    assert "decided it already" in (await operator.press(waiting, "Deny")).text
    assert (await operator.get("/approvals")).texts(".banner") == []


async def test_a_form_that_is_sent_again_later_says_so_and_does_nothing(site, visitor, redis):
    ids = await start_busy(site, "Hello")
    client = await visitor(CONSOLE)
    page = await client.get(f"/t/acme/handovers/{ids.handover}")
    await client.press(page, "Send", text="One")
    redis.client.delete(*redis.client.keys("pg:flag:form/*/answer"))

    again = await client.press(page, "Send", text="One")
    other = await client.press(page, "Send", text="Two")

    assert (again.status, again.texts("h1")) == (409, ["That form was sent already"])
    assert other.texts(".own .text") == ["One", "Two"]


async def test_a_denied_call_does_not_run(site, visitor, telegram):
    await start_busy(site, "Hello")
    client = await visitor(CONSOLE)

    await client.press(await client.get("/t/acme/approvals"), "Deny")

    await heard(telegram, telegram.user(MEMBER), "denied")
    assert not (workspace(site, f"person:telegram:{telegram.user(MEMBER)}") / "note").exists()


async def test_a_stranger_is_let_in_and_shut_out_again(site, visitor, telegram):
    await site.start()
    await site.ask(STRANGER, "Hello")
    client = await visitor(CONSOLE)

    await client.press(await client.get("/t/acme/approvals"), "Let in as guest")
    await site.drain()
    assert await site.ask(STRANGER, "Hello") == "echo: Hello"
    people = await client.get("/t/acme/people")
    assert people.texts("td .pill")[0] == "guest"

    await client.press(people, "Yes, shut them out")
    sender = f"telegram:{telegram.user(STRANGER)}"
    assert await site.gateway.people.admit(site.gateway.config.tenants["acme"], sender) is None


async def test_dead_letters_are_resent_once_and_in_order(site, visitor, telegram):
    await site.start()
    for text in ("One", "Two", "Three"):
        await bury(site, text)
    client = await visitor(CONSOLE)
    page = await client.get("/t/acme/dead-letters")

    await client.press(page, "Resend")
    assert (await client.press(page, "Resend", once="another page")).status == 409
    after = await client.press(page, "Yes, resend them all")

    await site.drain()
    assert telegram.replies(telegram.user(ADA)) == ["Three", "One", "Two"]
    assert "Nothing has been given up" in after.text


async def test_a_discarded_letter_is_gone_and_never_sent(site, visitor, telegram):
    await site.start()
    for text in ("One", "Two", "Three"):
        await bury(site, text)
    client = await visitor(CONSOLE)

    page = await client.press(await client.get("/t/acme/dead-letters"), "Yes, discard it")
    assert page.texts("pre") == ["Two", "One"]
    page = await client.press(page, "Yes, discard them all")

    await site.drain()
    assert (page.texts("pre"), telegram.sent) == ([], [])


async def test_a_list_of_all_tenants_pages_across_them(site, visitor):
    beats = {f"h{number:02}": {"prompt": "Look"} for number in range(30)}
    site.tables["tenant_defaults"]["heartbeats"] = beats
    await site.start()
    operator = await visitor(ADMIN)

    first = await operator.get("/heartbeats")
    second = await operator.follow(first, "Next")

    rows = first.texts("td.lead") + second.texts("td.lead")
    assert rows == [f"{t} {name} every 30 min" for t in ("acme", "globex") for name in beats]


async def test_a_heartbeat_is_woken_and_shows_what_it_found(site, visitor, model, telegram):
    site.tenant["heartbeat"] = {"every": "30m", "prompt": "Check the queue."}
    await site.start()
    model.will_say("The queue is stuck.")
    client = await visitor(CONSOLE)

    listed = await client.press(await client.get("/t/acme/heartbeats"), "Wake now")

    await heard(telegram, telegram.user(ADA), "The queue is stuck.")
    await site.drain()
    (tick,) = (await client.follow(listed, "default")).texts("tr:has(td)")
    assert tick.startswith("alert")
    assert tick.endswith("The queue is stuck. ada delivered")
    alert = await client.follow(await client.get("/t/acme/messages"), "alert")
    assert alert.texts(".said .text") == ["The queue is stuck."]


async def test_a_schedule_is_paused_resumed_and_cancelled(site, visitor, model):
    gateway = await site.start()
    model.will_call("schedule", text="Send the invoice", cron="0 9 * * fri")
    await site.ask(ADA, "Remind me on Fridays")
    client = await visitor(CONSOLE)

    paused = await client.press(await client.get("/t/acme/schedules"), "Pause")
    assert [job.next_run for job in await list_schedules(gateway, "acme")] == [None]
    resumed = await client.press(paused, "Resume")
    assert (await list_schedules(gateway, "acme"))[0].next_run
    await client.press(resumed, "Yes, cancel it")

    assert await list_schedules(gateway, "acme") == []
    assert (await client.press(resumed, "Pause")).status == 409


async def test_a_hand_over_that_an_owner_holds_is_not_answered_twice(site, visitor):
    ids = await start_busy(site, "Hello")
    client = await visitor(CONSOLE)
    page = await client.get(f"/t/acme/handovers/{ids.handover}")
    await site.ask(ADA, f"/take {ids.handover}")

    refusal = await client.press(page, "Send", text="I can help.")

    assert refusal.status == 409
    assert "ada" in refusal.text
    assert "ada has taken this one" in (await client.get(page.url.path)).text

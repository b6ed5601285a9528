"""Every form acts once, on the thing that was shown, and its banner names that thing."""

import pytest

from tests.gateway.features.tools.obedient import do, heard
from tests.gateway.web.console.browsing import banner, centre, stop_animations, texts, visit
from tests.gateway.web.console.visitors import bury, write_as
from tests.site import ADA, MEMBER, STRANGER


async def double_click(page, label, banner_words, *, reloads_between):
    spot = await centre(page.get_by_role("button", name=label).first)
    await stop_animations(page)
    if reloads_between:
        await page.mouse.click(*spot)
        await banner(page, banner_words)
        under = "([x, y]) => document.elementFromPoint(x, y).innerText"
        assert label in await page.evaluate(under, spot), "the next one has moved there"
        await page.mouse.click(*spot)
    else:
        await page.mouse.dblclick(*spot)
    return await banner(page, banner_words)


@pytest.mark.parametrize("reloads_between", [True, False])
async def test_a_double_click_approves_one_call(site, tab, telegram, reloads_between):
    site.tenant["tools"] = {"ask": ["write"]}
    site.tenant["channels"]["telegram"]["allow"] = [telegram.user(n) for n in (2, 3, 4)]
    gateway = await site.start()
    for number, name in enumerate(("Max", "Mia", "Moe"), 2):
        await write_as(site, number, name, do("write", path=name, content="x"))
    page = await visit(tab, "/t/acme/approvals")
    await page.get_by_role("button", name="Approve").first.click()
    await banner(page, "Max")

    said = await double_click(page, "Approve", "Mia", reloads_between=reloads_between)

    assert said == 'Approved for Mia (telegram:1003): write { "path": "Mia", "content": "x" }'
    await heard(telegram, telegram.user(3), "Wrote")
    await page.reload()
    assert await texts(page, ".item strong") == ["Moe telegram:1004"]
    assert [each.who for each in await gateway.services.approvals.waiting("acme")] == ["Moe"]


@pytest.mark.parametrize("reloads_between", [True, False])
async def test_a_double_click_lets_one_stranger_in(site, tab, reloads_between):
    gateway = await site.start()
    for number, name in enumerate(("Sam", "Sue", "Sid"), 3):
        await write_as(site, number, name, "Hello")
    page = await visit(tab, "/t/acme/approvals")
    await page.get_by_role("button", name="Let in as guest").first.click()
    await banner(page, "as a guest")
    name, next_id = (await texts(page, "td.lead"))[0].split()

    said = await double_click(page, "As member", "as a member", reloads_between=reloads_between)

    assert said == f"{name} ({next_id}) is let in as a member."
    await page.reload()
    assert len(await gateway.pairing.waiting("acme")) == 1


async def test_an_approval_says_who_asked_by_id_and_leads_to_the_conversation(site, tab):
    site.tenant["tools"] = {"ask": ["write"]}
    await site.start()
    await write_as(site, MEMBER, "ada", do("write", path="note", content="x"))
    page = await visit(tab, "/t/acme/approvals")

    assert await texts(page, ".item strong") == ["ada telegram:1002"]
    await page.get_by_role("link", name="Open the conversation").click()

    await page.get_by_text("Private conversation with telegram:1002").wait_for()
    (request,) = await texts(page, ".assistant .text")
    assert "ada (telegram:1002) wants to use write" in request
    await page.goto("/t/acme/conversations/person:ada")
    assert await texts(page, ".assistant .text") == [request]


@pytest.mark.parametrize(("fate", "sent"), [("Discard", []), ("Resend", ["One", "Two"])])
async def test_all_means_the_dead_letters_that_were_shown(site, tab, telegram, fate, sent):
    await site.start()
    await bury(site, "One")
    await bury(site, "Two")
    page = await visit(tab, "/t/acme/dead-letters")
    await page.get_by_text(f"{fate} all").click()
    await bury(site, "Three")

    await page.get_by_role("button", name="them all").click()

    assert (await banner(page, "letters")).endswith(": 2 letters to ada (telegram:1001).")
    assert await page.locator("pre").all_text_contents() == ["Three"]
    await site.drain()
    assert telegram.replies(telegram.user(ADA)) == sent


async def test_a_double_click_does_not_answer_its_own_question(site, tab, model):
    await site.start()
    model.will_call("schedule", text="Send the invoice", cron="0 9 * * fri")
    await write_as(site, MEMBER, "Max", "Remind me on Fridays")
    page = await visit(tab, "/t/acme/schedules")
    await page.get_by_role("button", name="Pause").click()
    assert await banner(page, "Paused") == "Paused for Max (telegram:1002): “Send the invoice”"
    await page.reload()
    await stop_animations(page)

    await page.get_by_text("Cancel…").click()
    box = await page.get_by_role("button", name="Yes, cancel it").bounding_box()
    await page.mouse.click(box["x"] + 9, box["y"] + 9)

    await page.reload()
    assert "Reminder for Max telegram:1002" in (await texts(page, "td.words"))[0]


async def pair_sam(site):
    gateway = await site.start()
    await write_as(site, STRANGER, "Sam", "Hello")
    pairing = gateway.pairing
    await pairing.approve(gateway.config.tenants["acme"], *await pairing.waiting("acme"), "member")
    await site.drain()


async def test_someone_who_is_unpaired_gets_a_new_code_at_once(site, tab):
    await pair_sam(site)
    page = await visit(tab, "/t/acme/people")

    await page.get_by_text("Unpair").click()
    await page.get_by_role("button", name="Yes, shut them out").click()

    assert await banner(page, "Sam") == "Sam (telegram:1003) is no longer paired."
    assert "give its owner this code" in await site.ask(STRANGER, "Hello again")


async def test_unpairing_on_an_open_bot_warns_that_they_chat_on(site, tab):
    await pair_sam(site)
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    await site.reload()
    page = await visit(tab, "/t/acme/people")

    await page.get_by_text("Unpair").click()
    await page.get_by_role("button", name="Yes, though they can still chat").click()

    assert 'still chat as a guest, because telegram has allow = ["*"]' in await banner(page, "Sam")
    assert await page.locator(".banner.warn").count() == 1
    assert "(guest)" in await site.ask(STRANGER, "/status")

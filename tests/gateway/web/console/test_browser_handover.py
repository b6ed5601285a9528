"""A hand-over, answered from a real browser."""

import pytest

from gateway.features.handover.service import Handovers
from tests.gateway.features.tools.obedient import heard
from tests.gateway.web.console.browsing import (
    PHONE,
    banner,
    centre,
    stop_animations,
    texts,
    visit,
)
from tests.site import ADA, MEMBER


async def asked(site, tab, on=None, **options):
    """The page of a member who has asked for a person."""
    gateway = await site.start()
    await site.ask(MEMBER, "/human Where is my parcel?", on=on)
    (handover,) = await Handovers(gateway).open_ones(["acme"])
    return await visit(tab, f"/t/acme/handovers/{handover.code}", **options)


async def answer(page, text):
    await page.get_by_label("Your answer").fill(text)
    await page.get_by_role("button", name="Send").click()


def bubble(page, words):
    return page.locator(".bubble", has_text=words)


async def test_it_is_taken_answered_and_handed_back_on_any_channel(platform, site, tab):
    if platform.name != "telegram":
        site.add_channel(platform)
    on = site.platform if platform.name == "telegram" else platform
    member, page = on.user(MEMBER), await asked(site, tab, on)
    await page.goto("/")

    await page.get_by_role("link", name="1 hand-over").click()
    await page.get_by_role("link", name="Open").click()
    await page.get_by_label("Your answer").fill("It leaves today.")
    await page.get_by_role("button", name="Take it").click()
    assert f"{on.name}:{member}" in await banner(page, "It is yours")
    await on.say(member, "It is order 7.")
    await bubble(page, "It is order 7.").wait_for()
    await page.get_by_role("button", name="Send").click()
    await heard(on, member, "operator: It leaves today.")
    await bubble(page, "It leaves today.").get_by_text("· delivered").wait_for()
    await page.get_by_role("button", name="Hand back").click()

    assert f"{on.name}:{member}" in await banner(page, "Handed back")
    await site.drain()
    assert await site.ask(MEMBER, "Thanks", on=on) == "echo: Thanks"
    await site.stop()


@pytest.mark.parametrize("script", [True, False])
async def test_a_double_click_sends_once(site, tab, telegram, script):
    page = await asked(site, tab, java_script_enabled=script)
    await page.get_by_label("Your answer").fill("It leaves today.")

    await page.mouse.dblclick(*await centre(page.get_by_role("button", name="Send")))

    await bubble(page, "It leaves today.").wait_for()
    await answer(page, "Anything else?")
    await heard(telegram, telegram.user(MEMBER), "Anything else?")
    assert telegram.replies(telegram.user(MEMBER))[2:] == [
        *("operator: It leaves today.", "operator: Anything else?")
    ]


async def test_an_answer_whose_response_was_lost_is_not_sent_twice(site, tab, telegram):
    page = await asked(site, tab)

    async def lose(route):
        await route.fetch(max_redirects=0)
        await route.abort()

    await page.route("**/answer", lose, times=1)
    await answer(page, "Yes")
    await page.get_by_text("That may not have been sent").wait_for()
    await page.get_by_role("button", name="Send").click()
    await page.wait_for_function("() => !document.querySelector('textarea').value")
    await answer(page, "Bye")

    await heard(telegram, telegram.user(MEMBER), "Bye")
    assert telegram.replies(telegram.user(MEMBER))[2:] == ["operator: Yes", "operator: Bye"]


async def test_a_double_tap_takes_it_and_does_not_hand_it_back(site, tab):
    page = await asked(site, tab, viewport=PHONE, has_touch=True, is_mobile=True)
    spot = await centre(page.get_by_role("button", name="Take it"))
    await stop_animations(page)

    await page.touchscreen.tap(*spot)
    await banner(page, "It is yours")
    box = await page.get_by_role("button", name="Hand back").bounding_box()
    assert 0 < spot[0] - box["x"] < box["width"], "it has moved there"
    await page.touchscreen.tap(*spot)

    await page.reload()
    (handover,) = await Handovers(site.gateway).open_ones(["acme"])
    assert handover.holder.person == "console"


async def test_the_page_connects_again_after_a_restart(site, tab, telegram):
    page = await asked(site, tab)
    await page.get_by_label("Your answer").fill("Half a thought")

    await site.stop()
    await page.get_by_text("Connecting again").wait_for()
    await site.start()
    await telegram.say(telegram.user(MEMBER), "Are you there?")

    await bubble(page, "Are you there?").wait_for()
    assert await page.inner_text("#notice") == ""
    assert await page.get_by_label("Your answer").input_value() == "Half a thought"


async def test_the_log_stays_where_it_was_scrolled_to_or_else_at_its_end(site, tab, telegram):
    page, member = await asked(site, tab), telegram.user(MEMBER)
    from_end = "log => log.scrollHeight - log.scrollTop - log.clientHeight"
    await telegram.say(member, "Line\n" * 80 + "Long")
    await bubble(page, "Long").wait_for()
    assert await page.locator("#log").evaluate(from_end) < 2

    await page.locator("#log").evaluate("log => log.scrollTop = 40")
    await telegram.say(member, "Hello?")

    await bubble(page, "Hello?").wait_for()
    assert await page.locator("#log").evaluate("log => log.scrollTop") == 40


async def test_an_answer_that_the_platform_refuses_is_marked(site, tab, telegram):
    page = await asked(site, tab)
    await site.drain()
    telegram.fail(403)

    await answer(page, "It leaves today.")

    failed = page.locator(".bubble.bad")
    assert "It leaves today." in await failed.inner_text()
    assert "not delivered: " in await failed.inner_text()
    assert "on its way" not in await page.inner_text("main")


async def test_the_draft_stays_when_it_ends(site, tab):
    page = await asked(site, tab)
    await page.get_by_label("Your answer").fill("A long and careful answer")

    await site.ask(MEMBER, "/back")

    await page.get_by_text("This hand-over has ended").wait_for()
    assert await page.get_by_label("Your answer").input_value() == "A long and careful answer"
    assert await page.get_by_role("button", name="Send").is_disabled()
    assert await page.get_by_role("button", name="Take it").count() == 0
    assert (await texts(page, ".bubble .text")) == ["Where is my parcel?"]


async def test_the_draft_stays_when_another_owner_has_taken_it(site, tab):
    page = await asked(site, tab)
    await site.drain()
    await site.ask(ADA, f"/take {page.url.rpartition('/')[2]}")

    await answer(page, "I can help.")

    await page.locator("#notice", has_text="ada has taken that one already").wait_for()
    assert await page.get_by_label("Your answer").input_value() == "I can help."

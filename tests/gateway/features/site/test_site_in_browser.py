"""The chat on a page of another origin, in a real browser."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from axe_playwright_python.async_playwright import Axe

from tests.fakes.platform import Upload
from tests.gateway.features.site.visiting import add_site, signed
from tests.gateway.web.console.browsing import PHONE
from tests.site import ADA
from tests.waiting import until

CSP = "Content-Security-Policy"
PAGE = """<!doctype html><html lang="en"><title>Shop</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="stylesheet" href="/shop.css">
<main><h1>Shop</h1><p class="line text"><button id="buy">Buy</button></p></main>
<script src="{url}/site/acme/chat.js" {attributes} async></script>"""
RUDE_STYLES = """
* { color: lime !important; font: 40px serif !important; letter-spacing: 9px !important; }
button, dialog, textarea, pulsegate-chat { display: none !important; }
"""


@pytest.fixture
async def shop(site):
    """A website whose policy allows no more than the manual asks for."""

    async def page(request):
        token = request.query.get("token")
        text = PAGE.format(url=site.url, attributes=f'data-visitor="{token}"' if token else "")
        policy = f"default-src 'self'; script-src {site.url}; connect-src {site.url}"
        return web.Response(text=text, content_type="text/html", headers={CSP: policy})

    async def styles(request):
        return web.Response(text=server.styles, content_type="text/css")

    async def cancel(request):
        return web.Response(text=f"Cancelled for {request.headers['X-Pulsegate-Sender']}")

    app = web.Application()
    app.add_routes([web.get("/", page), web.get("/shop.css", styles), web.post("/cancel", cancel)])
    async with TestServer(app) as server:
        server.styles, server.origin = "", str(server.make_url("/").origin())
        add_site(site, server.origin)
        action = {"description": "Cancel.", "method": "POST", "roles": ["guest"]}
        site.tenant["actions"] = {"cancel": action | {"url": f"{server.origin}/cancel"}}
        yield server


def said(page, words):
    return page.get_by_role("log").locator(".line", has_text=words)


async def opened(page, url):
    await page.goto(url)
    await page.get_by_role("button", name="Open the chat").click()
    return page


async def write(page, text):
    await page.get_by_label("Your message").fill(text)
    await page.get_by_role("button", name="Send").click()


async def focused(page):
    return await page.locator("pulsegate-chat").evaluate(
        "host => (e => e && (e.ariaLabel ?? e.textContent))(host.shadowRoot.activeElement)"
    )


async def faults_of_access(page):
    return [each["id"] for each in (await Axe().run(page)).response["violations"]]


async def test_by_keyboard_alone_and_across_a_reload(site, shop, window, model):
    await site.start()
    page = await window()
    await page.goto(shop.origin)
    await page.get_by_role("button", name="Open the chat").wait_for()
    await page.evaluate("addEventListener('keydown', (e) => e.key == '?' && (window.hit = 1))")
    assert await page.evaluate("localStorage.length") == 0

    for key in ("Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    await page.keyboard.type("Is **this** <img src=x> [in](https://example.com/a)?")
    await page.keyboard.press("Enter")

    reply = said(page, "Answer: echo")
    assert await reply.locator("b").inner_text() == "this"
    assert await reply.get_by_role("link").get_attribute("href") == "https://example.com/a"
    assert "<img src=x>" in await reply.inner_text()
    assert await page.get_by_role("log").get_attribute("aria-live") == "polite"
    assert await page.evaluate("window.hit") is None
    assert await faults_of_access(page) == []
    await page.emulate_media(color_scheme="dark")
    assert await faults_of_access(page) == []

    stops = []
    for _ in range(5):
        await page.keyboard.press("Shift+Tab")
        stops.append(await focused(page))
    assert stops == ["Attach files", "in", "Conversation", "Close the chat", "Talk to a person"]
    await page.keyboard.press("Enter")
    await said(page, "I have asked for a person").wait_for()
    await page.keyboard.press("Escape")
    assert await focused(page) == "Open the chat"

    await page.goto("about:blank")
    code = (await until(lambda: site.platform.replies(site.platform.user(ADA))))[0][1:5]
    await site.ask(ADA, f"/reply {code} Use this.", file=Upload("a.txt", "text/plain", b"Label"))
    await page.goto(shop.origin)
    await page.get_by_role("button", name="Open the chat. New messages: 2").click()
    lines = await page.get_by_role("log").locator(".text").all_inner_texts()
    assert (lines[2], lines[5:]) == ("Talk to a person", ["ada: Use this.\n[File: a.txt]"])
    async with page.expect_download() as saving:
        await page.get_by_role("button", name="a.txt").press("Enter")
    assert (await (await saving.value).path()).read_text() == "Label"


async def test_on_a_phone_it_fills_the_screen_and_takes_files_and_presses(
    site, shop, window, model
):
    await site.start()
    page = await opened(await window(viewport=PHONE, has_touch=True, is_mobile=True), shop.origin)

    async with page.expect_file_chooser() as chooser:
        await page.get_by_role("button", name="Attach files").tap()
    receipt = {"name": "receipt.txt", "mimeType": "text/plain", "buffer": b"Order 77"}
    await (await chooser.value).set_files(receipt)
    await write(page, "x" * 300)
    await said(page, "Answer:").wait_for()

    assert "Order 77" in json.dumps(model.requests[-1])
    assert await page.get_by_role("dialog").bounding_box() == {"x": 0, "y": 0} | PHONE
    assert await page.locator("#scroller").evaluate("e => e.scrollWidth - e.clientWidth") == 0
    assert await faults_of_access(page) == []
    model.will_call("cancel")
    await write(page, "Cancel it")
    button = page.get_by_role("log").get_by_role("button").first
    label = await button.inner_text()
    await button.tap()
    await said(page, f"You: {label}").wait_for()
    await until(lambda: "Cancelled for site:anon-" in json.dumps(model.requests[-1]))
    assert await page.get_by_role("log").get_by_role("button").count() == 0


async def test_the_pages_styles_and_its_own_do_not_mix(site, shop, window):
    await site.start()
    page = await window()
    looks = (
        "e => (s => [s.color, s.font, s.letterSpacing, s.display, s.padding])(getComputedStyle(e))"
    )
    await page.route("**/chat.js", lambda route: route.abort(), times=1)
    await page.goto(shop.origin)
    before = [await page.locator(each).evaluate(looks) for each in ("#buy", "main p")]

    await opened(page, shop.origin)
    assert [await page.locator(each).evaluate(looks) for each in ("#buy", "main p")] == before
    own = await page.get_by_text("How can I help").evaluate(looks)
    shop.styles = RUDE_STYLES
    await page.reload()

    await page.get_by_label("Your message").wait_for()
    assert await page.get_by_text("How can I help").evaluate(looks) == own
    assert await page.locator("#buy").is_hidden()


async def test_it_streams_and_outlasts_a_restart_and_a_login(site, shop, window, model):
    await site.start()
    page = await opened(await window(), f"{shop.origin}/?token={signed(42)}")
    model.will_say("We open at nine" + ", and so on" * 1000, pause=0.05)

    await write(page, "When?")
    await page.locator("#draft", has_text="We open at nine").wait_for()
    await write(page, "/stop")
    await said(page, "Answer:").wait_for()
    await page.locator("#draft").wait_for(state="hidden")

    await site.stop()
    await write(page, "And on Sunday?")
    await page.get_by_text("That may not have been sent").wait_for()
    await site.start()
    await page.get_by_role("button", name="Send").click()
    await said(page, "echo: And on Sunday?").wait_for()
    assert await said(page, "When?").count() == 1

    await page.locator("script").evaluate("script => delete script.dataset.visitor")
    await said(page, "When?").wait_for(state="detached")


async def test_a_page_of_an_unlisted_origin_shows_no_chat(site, shop, window):
    add_site(site)
    await site.start()
    page = await window()

    async with page.expect_console_message(lambda message: "not in its origins" in message.text):
        await page.goto(shop.origin)

    assert await page.locator("pulsegate-chat").count() == 0

"""The main paths, in a real Chromium."""

from tests.admin import ADMIN
from tests.fakes.platform import Upload
from tests.gateway.features.tools.obedient import do, workspace
from tests.gateway.web.console.browsing import PHONE, chat_in, reply, say
from tests.gateway.web.console.visitors import GLOBEX, pages_with_words, start_busy
from tests.site import ADA
from tests.waiting import until

SCRIPT = "'\"><img src=x onerror=ran=1><script>ran=1</script>"
NOTE_DRAFTS = """() => {
    const draft = document.querySelector("#draft"), drafts = (window.drafts = []);
    new MutationObserver(() => drafts.push(draft.textContent)).observe(draft, { childList: true });
}"""


async def assert_inert(page):
    assert await page.evaluate("window.ran") is None
    assert await page.locator("[onerror], [onmouseover], script:not([src])").count() == 0


async def test_script_in_messages_names_and_file_names_stays_text_and_fits_a_phone(site, tab):
    """With the CSP off, so that escaping has to hold by itself."""
    ids = await start_busy(site, SCRIPT + "w" * 200)
    await site.ask(ADA, "Read this", file=Upload(f"{SCRIPT}.txt", "text/plain", b"Hello"))
    page = await tab(ADMIN, bypass_csp=True, viewport=PHONE)

    for path in [*pages_with_words(ids), "", "messages", "spend", "chat"]:
        await page.goto(f"/t/acme/{path}")
        if path in pages_with_words(ids):
            assert "<script>ran=1</script>" in await page.text_content("body"), path
        await assert_inert(page)
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, path
    await page.goto("/t/acme/dead-letters")
    assert (await page.text_content(".file")).startswith(SCRIPT)
    await page.goto("/t/acme/conversations/person:ada")
    assert (await page.text_content(".file")) == f"{SCRIPT}.txt"
    await page.goto("/")
    await page.get_by_role("searchbox").fill(SCRIPT)
    await page.keyboard.press("Enter")
    await page.get_by_role("link", name="telegram:1002").wait_for()
    await assert_inert(page)


async def test_the_operator_finds_a_message_and_a_rival_tenant_cannot(site, tab):
    ids = await start_busy(site, "zebra-merger")
    operator, rival = await tab(ADMIN), await tab(GLOBEX)

    await operator.get_by_role("link", name="acme").click()
    await operator.get_by_role("link", name="Conversations").click()
    await operator.get_by_role("link", name="ada", exact=True).click()
    await operator.get_by_role("link", name="Path").click()
    await operator.get_by_text("echo: zebra-merger").wait_for()
    assert operator.url.endswith(ids.reference)
    for path in ("", "spend", "approvals", "heartbeats", "dead-letters"):
        await operator.goto(f"/t/acme/{path}")

    assert rival.url.endswith("/t/globex/")
    assert await rival.evaluate("document.cookie") == ""
    for path in (f"/t/{name}/messages/{ids.reference}" for name in ("acme", "globex")):
        assert (await rival.goto(path)).status == 404
        assert "zebra" not in await rival.content()


async def test_the_chat_previews_a_reply_and_keeps_it_over_a_reload(site, tab, model):
    await site.start()
    model.will_say("Lunch " + "is " * 30 + "at **noon**.", pause=0.05)
    page = await chat_in(tab)
    await say(page, "/help")
    await reply(page, "/new")
    await page.evaluate(NOTE_DRAFTS)

    await say(page, "When is lunch?")

    await reply(page, "at noon.")
    assert any("Lunch" in text and "noon" not in text for text in await page.evaluate("drafts"))
    await page.reload()
    assert await page.locator(".bubble.own").all_inner_texts() == ["/help", "When is lunch?"]
    assert await page.locator(".bubble.other b").all_inner_texts() == ["noon"]


async def test_script_in_the_chat_and_its_files_stays_text(site, tab, model):
    await site.start()
    name = "<img src=x onerror=ran=1>.html"
    (folder := workspace(site, "person:console")).mkdir(parents=True)
    (folder / name).write_text(SCRIPT)
    links = '[a](javascript:ran=1) [b](<https://example.com/"onmouseover="ran=1>) ![c](/static/x)'
    model.will_call("send_file", path=name)
    model.will_say(f"{SCRIPT} {links}", pause=0.03)
    page = await chat_in(tab, bypass_csp=True)

    await say(page, SCRIPT)

    await reply(page, "<script>ran=1</script>")
    async with page.expect_download() as saving:
        await page.get_by_role("link", name=name).click()
    assert (await (await saving.value).path()).read_text() == SCRIPT
    for _ in ("live", "from the history"):
        await assert_inert(page)
        assert await page.locator("#log img, #log a[href^=javascript]").count() == 0
        await page.reload()


async def test_a_call_is_approved_with_the_chats_button(site, tab):
    site.tenant["tools"] = {"ask": ["write"]}
    await site.start()
    page = await chat_in(tab)

    await say(page, do("write", path="note", content="hello"))
    await page.get_by_role("button", name="Approve").click()

    await reply(page, "Wrote 5 bytes")


async def test_a_reply_that_comes_while_the_chat_is_closed_is_shown_once(site, tab, model):
    gateway = await site.start()
    page = await chat_in(tab)
    model.hold()
    await say(page, "Hello")
    await until(lambda: model.requests)

    await page.goto("/t/acme/")
    model.release()
    await site.drain()
    await page.goto("/t/acme/chat")

    async def delivered():
        return (await gateway.store.reports.recent("acme", 1))[0].state == "delivered"

    await until(delivered)
    await say(page, "Again")
    await reply(page, "echo: Again")
    assert await page.get_by_text("echo: Hello").count() == 1


async def test_the_chat_moves_to_the_latest_tab_and_ends_with_its_login(site, tab):
    await site.start()
    first = await chat_in(tab)
    await say(first, "One")
    await reply(first, "echo: One")

    second = await chat_in(tab)
    await first.get_by_text("open in another tab").wait_for()
    await say(second, "Two")
    await reply(second, "echo: Two")

    site.tenant["console_token"] = "another-token-0123456789"
    await site.reload()
    await second.get_by_text("Your login has ended").wait_for()

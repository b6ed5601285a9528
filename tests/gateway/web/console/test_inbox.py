"""Staff: their logins, the inbox, what they can read, and the record of what they did."""

import asyncio
import re
from datetime import UTC, datetime

import pytest
from aiohttp import FormData

from gateway.core.personal_data import Subject
from gateway.features.handover.service import Handovers
from gateway.features.privacy.export import export_of
from gateway.features.staff.record import StaffRecord
from tests.admin import CONSOLE
from tests.fakes.platform import Upload
from tests.gateway.features.memory.remembering import forget, holders, in_redis
from tests.gateway.features.tools.obedient import do, heard
from tests.gateway.web.console.browsing import banner
from tests.gateway.web.console.visitors import tenant_routes
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

GUEST, SAM = STRANGER, 6
INBOX = "/t/acme/handovers"
DAY = 24 * 3600


@pytest.fixture(autouse=True)
def _sam_is_staff(site, telegram):
    site.tenant["channels"]["telegram"]["allow"].append("*")
    sam = {"role": "guest", "ids": [f"telegram:{telegram.user(SAM)}"]}
    site.tenant["people"]["sam"] = sam
    site.tenant |= {"staff": ["sam"], "guests": {"per_minute": 100}}


@pytest.fixture
def logged_in(site, visitor):
    async def log_in(person):
        browser = await visitor()
        assert (await browser.post(await link_for(site, person))).status == 200
        return browser

    return log_in


async def link_for(site, person):
    """It need not be the next reply, as staff are told of requests at any time."""

    def links():
        replies = site.platform.replies(site.platform.user(person))
        return re.findall(rf"{site.admin_url}(/login/\w+)", "\n".join(replies))

    before = len(links())
    await site.ask(person, "/login")
    await until(lambda: len(links()) > before)
    return links()[-1]


async def asks(site, person=GUEST, words="Help", **how):
    """The path of their hand-over's page."""
    await site.ask(person, f"/human {words}", **how)
    await site.drain()  # Or the staff's notice could pass for the answer to their next message.
    return f"{INBOX}/{(await Handovers(site.gateway).open_ones(['acme']))[-1].code}"


def conversation(site, person):
    return f"/t/acme/conversations/person:telegram:{site.platform.user(person)}"


async def deeds(site):
    return [(e.by, e.kind, e.about) for e in reversed(await StaffRecord(site.gateway).of("acme"))]


async def test_a_link_is_spent_by_its_button_and_only_once(site, visitor, redis, model):
    await site.start()
    link, preview, first, second = await link_for(site, SAM), *[await visitor() for _ in range(3)]

    assert "Log in as sam" in (await preview.get(link)).text
    assert (await preview.get(INBOX)).status == 401
    assert (await preview.post(link, headers={"Origin": "https://evil.example"})).status == 403
    pages = await asyncio.gather(first.post(link), second.post(link))

    assert sorted((page.status, page.url.path) for page in pages) == [(200, INBOX), (410, link)]
    assert (await preview.get(link)).status == 410
    await site.drain()
    secret = link.rpartition("/")[2]
    assert [*in_redis(redis.client, secret), *holders(site.data_dir, secret)] == []
    assert await deeds(site) == [("sam", "logged in", "")]
    assert model.requests == []


async def test_only_staff_get_a_link_in_private_and_it_lasts_ten_minutes(site, redis, telegram):
    site.settings["console_url"] = "https://console.example.com/"
    await site.start()

    assert "cannot use" in await site.ask(MEMBER, "/login")
    assert "private chat" in await site.ask(SAM, "/login", room=telegram.room(1))
    assert "https://console.example.com/login/" in await site.ask(SAM, "/login")

    (link,) = redis.client.keys("*login-link*")
    assert 0 < redis.client.ttl(link) <= 600


@pytest.mark.parametrize("has_customers", [True, False])
async def test_an_owners_link_opens_no_private_conversation(site, logged_in, has_customers):
    site.tenant["people"]["gran"] = {"role": "guest", "ids": [f"telegram:{site.platform.user(7)}"]}
    if not has_customers:
        site.tenant["channels"]["telegram"]["allow"].remove("*")
        del site.tenant["staff"], site.tenant["console_token"]
    await site.start()
    for person in (MEMBER, 7):
        await site.ask(person, "zqxprivate")
    members, ada = await asks(site, MEMBER, "An invoice"), await logged_in(ADA)

    assert (await ada.get(members)).texts(".bubble .text") == ["An invoice"]
    for path in (conversation(site, MEMBER), "/t/acme/messages", "/t/acme/people"):
        assert (await ada.get(path)).status == 404
    told = str(site.platform.replies(site.platform.user(MEMBER)))
    assert ("can read our conversation" in told) == has_customers
    grans = await ada.get("/t/acme/conversations/person:gran")
    assert (grans.status, "zqxprivate" in grans.text) == (
        (200, True) if has_customers else (404, False)
    )


async def test_a_link_that_is_not_sent_or_is_quoted_is_kept_nowhere(site, telegram, redis, visitor):
    await site.start()
    link = site.admin_url + await link_for(site, SAM)
    assert await site.ask(SAM, f"Is {link} right?") == f"echo: Is {site.admin_url}/login/… right?"
    telegram.fail(403, times=1)

    await telegram.say(telegram.user(SAM), "/login")
    await until(lambda: site.gateway.store.outboxes.dead("acme"))
    await site.drain()

    page = await (await visitor(CONSOLE)).get("/t/acme/dead-letters")
    assert ("ask for a new one" in page.text, "/login/" in page.text) == (True, False)
    assert in_redis(redis.client, link) == in_redis(redis.client, "Do not pass it on") == []


async def test_with_owner_console_a_link_opens_their_whole_tenant_and_no_other(site, logged_in):
    site.tenant["owner_console"] = True
    await site.start()
    ada = await logged_in(ADA)

    for path in ("", "spend", "people", "staff-record", "chat"):
        assert (await ada.get(f"/t/acme/{path}")).status == 200
    assert (await ada.get("/t/globex/")).status == 404

    site.tenant["people"]["ada"]["role"] = "member"
    site.tenant["staff"].append("ada")
    await site.reload()
    assert [(await ada.get(path)).status for path in ("/t/acme/spend", INBOX)] == [404, 200]


@pytest.mark.parametrize(
    "change", [{"staff": []}, {"people": {"sam": {"ids": ["telegram:999"]}}, "api_tokens": {}}]
)
async def test_a_login_and_a_link_end_with_the_job(site, logged_in, visitor, change):
    await site.start()
    browser, link = await logged_in(SAM), await link_for(site, SAM)

    site.tenant |= change
    await site.reload()

    assert (await browser.get(INBOX)).status == 401
    assert (await (await visitor()).post(link)).status == 410


async def test_staff_reach_only_the_inbox_and_guests_conversations(site, logged_in, telegram):
    gateway = await site.start()
    await site.ask(GUEST, do("memory_recall", query="zqxargument"))
    for person, where in ((ADA, {}), (MEMBER, {}), (SAM, {}), (GUEST, {"room": telegram.room(1)})):
        await site.ask(person, "zqxprivate", **where)
    members = await asks(site, MEMBER, "An invoice")
    sam = await logged_in(SAM)
    csrf = await sam.csrf()

    for method, path in [*tenant_routes(gateway), ("GET", "/spend"), ("GET", "/handovers")]:
        status = (await sam.request(method, path, data={"csrf": csrf})).status
        assert status == (200 if path in (INBOX, "/t/acme/conversations") else 404), path
    assert [(await sam.get(path)).status for path in ("/metrics", "/v1/models")] == [401, 401]
    for session in await gateway.store.reports.sessions("acme"):
        path = f"/t/acme/conversations/{session}"
        is_open = path == conversation(site, GUEST)
        assert (await sam.get(path)).status == (200 if is_open else 404), path
    assert (await sam.post(f"{conversation(site, MEMBER)}/step-in", csrf=csrf)).status == 404

    listed = await sam.get("/t/acme/conversations")
    assert listed.texts("aside nav a") == ["Inbox 1", "Conversations"]
    assert len(listed.texts("td.lead")) == 1
    assert "Nothing matches" in (await sam.get("/t/acme/conversations?q=ada")).text
    guests = await sam.get(f"{conversation(site, GUEST)}?history=1")
    assert ("zqxargument" in guests.text, "Calls" in guests.text) == (True, False)
    assert (await sam.get(members)).texts(".bubble .text") == ["An invoice"]


@pytest.mark.parametrize(
    ("setting", "in_console", "in_chat"),
    [
        ({}, True, False),
        ({"handover_history": "chat"}, True, True),
        ({"handover_history": "off"}, False, False),
    ],
)
async def test_the_tenant_says_where_the_conversation_so_far_is_shown(
    site, logged_in, telegram, setting, in_console, in_chat
):
    site.tenant |= setting
    await site.start()
    await site.ask(GUEST, "My tin is dented.", file=Upload("tin.txt", "text/plain", b"A dent"))
    path, sam = await asks(site), await logged_in(SAM)

    await site.ask(SAM, f"/take {path[-4:]}")

    page = await sam.get(path)
    assert ("echo: My tin is dented." in page.text) == in_console
    assert (await sam.get(conversation(site, GUEST))).status == (200 if in_console else 404)
    assert (
        "can read our conversation" in str(telegram.replies(telegram.user(GUEST)))
    ) == in_console
    if in_console:
        assert (await sam.follow(page, "tin.txt")).html == "A dent"
    await heard(telegram, telegram.user(SAM), "now goes to")
    assert ("> My tin is dented." in str(telegram.replies(telegram.user(SAM)))) == in_chat


async def test_staff_step_in_unasked_and_all_of_it_is_on_record(site, logged_in, visitor, telegram):
    await site.start()
    await site.ask(GUEST, "Is it vegan?")
    sam, guest = await logged_in(SAM), f"telegram:{telegram.user(GUEST)}"

    page = await sam.press(await sam.get(conversation(site, GUEST)), "Step in")
    await heard(telegram, telegram.user(GUEST), "sam, a person, is here now.")
    await telegram.say(telegram.user(GUEST), "Oh, hello.")

    async def is_shown():
        return "Oh, hello." in (await sam.get(page.url.path)).text

    await until(is_shown)
    await sam.press(page, "Send", text="It is.")
    await heard(telegram, telegram.user(GUEST), "sam: It is.")
    await sam.press(page, "Hand back to the bot")
    await heard(telegram, telegram.user(GUEST), "talking to the bot again")

    assert "echo: Oh, hello." not in telegram.replies(telegram.user(GUEST))
    kinds = ("read", "stepped in", "answered", "handed back")
    assert await deeds(site) == [("sam", "logged in", ""), *(("sam", k, guest) for k in kinds)]
    record = await (await visitor(CONSOLE)).get("/t/acme/staff-record?q=sam")
    assert re.search(f"sam stepped in .*{guest}", record.text)


async def test_the_record_follows_export_erasure_and_retention(site, telegram, clock):
    gateway = await site.start()
    tenant, guest = gateway.config.tenants["acme"], f"telegram:{telegram.user(GUEST)}"
    await site.ask(SAM, f"/back {(await asks(site))[-4:]}")
    await site.drain()
    for person in ("sam", guest):
        (deed,) = (await export_of(gateway, Subject.of(tenant, person))).records["staff_record"]
        assert (deed.by, deed.about) == ("sam", guest)

    await forget(site, SAM)
    await forget(site, GUEST)
    assert await deeds(site) == [("sam", "handed back", "")]
    assert (await site.run("erase", "sam", "--tenant", "acme", "--yes")).status == 0
    assert await deeds(site) == [("", "handed back", "")]

    async def is_empty():
        return not await deeds(site)

    clock.advance(92 * DAY)
    await until(is_empty)


async def test_files_pass_both_ways_and_are_erased_with_the_customer(site, logged_in, telegram):
    await site.start()
    path = await asks(site, file=Upload("broken.bin", "application/octet-stream", b"zqxtheirs"))
    sam = await logged_in(SAM)

    page = await sam.get(path)
    saved = await sam.follow(page, "broken.bin")
    form = FormData({"csrf": await sam.csrf()})
    form.add_field("file", b"zqxours" + b"." * (2 << 20), filename="label.pdf")
    await sam.request("POST", f"{path}/answer", data=form)
    await site.drain()

    assert (saved.html, saved.headers["Content-Type"]) == ("zqxtheirs", "application/octet-stream")
    (sent,) = [each.file for each in telegram.sent if each.file]
    assert (sent.name, sent.content[:7]) == ("label.pdf", b"zqxours")
    assert [kind for _, kind, _ in await deeds(site)][-2:] == ["took over", "sent a file"]
    await forget(site, GUEST)
    assert [*holders(site.data_dir, "zqxtheirs"), *holders(site.data_dir, "zqxours")] == []


async def test_afterwards_the_bot_knows_the_files_that_were_sent_to_a_person(site, telegram, model):
    await site.start()
    await asks(site, file=Upload("receipt.txt", "text/plain", b"Order zqx1042"))
    await telegram.say(telegram.user(GUEST), "", file=Upload("a.bin", "application/zip", b"\0\1"))
    await site.drain()
    await site.ask(GUEST, "/back")

    await site.ask(GUEST, "Which order was it?")

    assert ("zqx1042" in str(model.requests), "a.bin" in str(model.requests)) == (True, True)
    assert not any(
        each.startswith("I could not") for each in telegram.replies(telegram.user(GUEST))
    )


async def test_outside_opening_hours_a_request_is_kept(site, logged_in, telegram, clock):
    site.tenant |= {
        "timezone": "Europe/Berlin",
        "opening_hours": ["mon-fri 9:00-17:00", "sat 10-14"],
    }
    clock.move_to(datetime(2030, 3, 1, 15, 50, tzinfo=UTC))  # A Friday, ten minutes to closing.
    await site.start()
    guest, member, staff = (telegram.user(each) for each in (GUEST, MEMBER, SAM))
    await asks(site, MEMBER, "Just in time")
    await heard(telegram, staff, "Just in time")

    clock.advance(31 * 60)
    await heard(telegram, member, "from Sat 2030-03-02 10:00 (Europe/Berlin)")
    path = await asks(site, GUEST, "Too late")
    assert "from Sat 2030-03-02 10:00" in telegram.replies(guest)[-1]
    assert await site.ask(GUEST, "It is order 7.") == "echo: It is order 7."
    assert "Too late" not in str(telegram.replies(staff))

    clock.move_to(datetime(2030, 3, 2, 9, 1, tzinfo=UTC))
    await heard(telegram, staff, "> Too late\n> It is order 7.")
    clock.advance(2 * DAY)
    sam = await logged_in(SAM)
    await sam.press(await sam.get(path), "Send", text="Good morning.")
    await heard(telegram, guest, "sam: Good morning.")


async def test_in_a_browser_the_inbox_is_live_and_marks_what_is_unread(
    site, window, visitor, telegram, tmp_path
):
    await site.start()
    page = await window(base_url=site.admin_url)
    await page.goto(await link_for(site, SAM))
    await page.get_by_role("button", name="Log in as sam").click()
    await page.get_by_text("Nobody is waiting").wait_for()

    await asks(site)
    await page.get_by_text("Unread").wait_for()
    assert (await page.title()).startswith("(1) Inbox")
    await page.get_by_role("link", name="Open").click()
    await page.get_by_role("button", name="Take it").click()
    await banner(page, "It is yours")
    (label := tmp_path / "label.txt").write_text("Return to us")
    await page.get_by_label("Attach files").set_input_files(label)
    await page.get_by_role("button", name="Send").click()
    await page.get_by_role("link", name="label.txt").wait_for()
    await page.get_by_role("link", name="Inbox").click()

    await page.get_by_role("link", name="Open").wait_for()
    assert await page.get_by_text("Unread").count() == 0
    assert "Unread" in (await (await visitor(CONSOLE)).get(INBOX)).text
    await telegram.say(telegram.user(GUEST), "Got it.")
    await page.locator(".unread", has_text="Got it.").wait_for()


async def test_what_was_said_as_a_member_stays_private_after_a_demotion(site, logged_in, redis):
    await site.start()
    await site.ask(MEMBER, "zqxprivate")
    await site.ask(GUEST, "A question")
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    await site.reload()
    sam = await logged_in(SAM)

    listed = (await sam.get("/t/acme/conversations")).text
    assert ("A question" in listed, "zqxprivate" in listed) == (True, False)
    assert (await sam.get(conversation(site, MEMBER))).status == 404
    page = await sam.get(await asks(site, MEMBER, "An invoice"))
    assert page.texts(".bubble .text") == ["An invoice"]

    await site.ask(MEMBER, "/back")
    await site.drain()
    await forget(site, MEMBER)
    await site.ask(MEMBER, "A fresh start")
    assert "A fresh start" in (await sam.get(conversation(site, MEMBER))).text


async def test_staff_read_all_of_a_guests_transcript(site, logged_in):
    await site.start()
    await site.ask(GUEST, "One")
    await site.ask(GUEST, "Two")

    page = await (await logged_in(SAM)).get(conversation(site, GUEST))

    assert ("echo: One" in page.text, "echo: Two" in page.text) == (True, True)


async def test_staff_are_shown_nothing_from_before_there_were_transcripts(site, logged_in, redis):
    await site.start()
    await site.ask(GUEST, "zqxprivate")
    await site.drain()
    redis.client.delete(*redis.client.keys("pg:transcript:*"))

    listed = await (await logged_in(SAM)).get("/t/acme/conversations")

    assert (listed.status, "zqxprivate" in listed.text) == (200, False)

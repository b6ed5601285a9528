"""A shop from `tenant add` to `tenant delete`, with a real daemon and a real browser.

docs/tutorial/website-shop.md follows the same path. scripts/pictures takes its pictures from here.
"""

import csv
import io
import os
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
import redis
from aiohttp import web
from aiohttp.test_utils import TestServer

from gateway.config.sentences import built_in
from gateway.store.private_redis import PrivateRedis
from tests.admin import fetch
from tests.fakes.model import call, last_result, last_user_text, text_of
from tests.gateway.features.memory.remembering import holders, in_redis
from tests.waiting import until

INSTRUCTIONS = "You help the customers of Juniper Teas. Be brief and friendly."
FAQ = "# Returns\n\nUnopened tins can be returned within thirty days, and we pay the postage.\n"
ORDER = "Order 1042 left our warehouse on Tuesday."
ANSWER = "Yes. Parcels to Norway take five days."
COMPLAINT, PROMISE = "My teapot arrived cracked.", "Sorry about that! A new one goes out today."
WORDS = ("Juniper", "Unopened", "warehouse", "Norway", "teapot", "goes out today", "faq.md")
ACTION = """
[tenants.shop.billing]
markup = 1.5

[tenants.shop.budget]
monthly_usd = 50

[tenants.shop.actions.order_status]
description = "Look up an order."
url = "{origin}/orders/{{number}}"
parameters = {{ number = "The order's number." }}
roles = ["guest"]
"""
PAGE = """<!doctype html><html lang="en"><title>Juniper Teas</title>
<body style="font: 17px/1.5 Georgia, serif; margin: 48px; background: #f7f4ec">
<h1>Juniper Teas</h1><p>Loose leaf, in tins.</p>
<script src="{url}/site/shop/chat.js" async></script>"""
WINDOW = {"viewport": {"width": 1000, "height": 780}}


def assistant(body):
    """It knows only what the request holds."""
    question, shown = last_user_text(body), "\n".join(map(text_of, body["messages"]))
    if result := last_result(body):
        return re.search(r"Order .*\.", result)[0]
    if order := re.search(r"order (\d+)", question):
        return call("order_status", number=order[1])
    fact = re.search("Yes. Parcels.*" if "Norway" in question else "Unopened.*", shown)
    return fact[0] if fact else "Sorry, I don't know that."


@pytest.fixture
async def website(site):
    async def front(request):
        return web.Response(text=PAGE.format(url=site.url), content_type="text/html")

    async def order(request):
        server.senders.append(request.headers["X-Pulsegate-Sender"])
        return web.Response(text=ORDER)

    app = web.Application()
    app.add_routes([web.get("/", front), web.get("/orders/1042", order)])
    async with TestServer(app) as server:
        server.senders, server.origin = [], str(server.make_url("/").origin())
        yield server


async def picture(page, name):
    if folder := os.environ.get("PULSEGATE_PICTURES"):
        await page.screenshot(path=Path(folder, f"shop-{name}.png"), animations="disabled")


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def open_page(page, name):
    await page.get_by_role("navigation").get_by_role("link", name=name).click()


async def says(page, words):
    await page.get_by_role("log").get_by_text(words).first.wait_for()


async def ask(page, question, answer, box="Your message"):
    await page.get_by_label(box, exact=True).fill(question)
    await press(page, "Send")
    await says(page, answer)


def traces(site):
    """The shop's words that are in Redis or on the disk, and where."""
    socket = str(PrivateRedis(site.data_dir).socket)
    with redis.Redis(unix_socket_path=socket, decode_responses=True) as client:
        places = {
            word: [*in_redis(client, word), *client.keys(f"*{word}*"), *holders(site.folder, word)]
            for word in WORDS
        }
    return {word: found for word, found in places.items() if found}


@pytest.mark.timeout(300)
async def test_a_shop_from_its_first_day_to_its_last(site, model, website, window):
    async def pulsegate(*words):
        done = await site.run(*words)
        assert done.status == 0, done.err
        return done.out

    model.answer_with(assistant)
    site.tables["models"]["default"]["prices"] = {"input": 10, "output": 50}
    # Learning calls the model at a time of its own, which would leave the invoice open.
    site.tables["tenant_defaults"]["memory"] = {"learn": False}
    site.use_private_redis()
    await site.spawn(env={"XDG_CACHE_HOME": str(site.folder / "cache")})
    site.write = lambda: site.path  # From here on, the commands edit the config.
    first_day = datetime.now(UTC)

    # The operator adds the shop beside the running daemon.
    flags = ("--channel=site", f"--set=origins={website.origin}", "--no-check")
    await pulsegate("tenant", "add", "shop", *flags)
    with site.path.open("a") as config:
        config.write(ACTION.format(origin=website.origin))
    written = site.path.read_text()
    token = (site.folder / "secrets/shop-console_token").read_text().strip()

    async def shows_its_cap():
        return "of $75" in (await fetch(f"{site.admin_url}/t/shop/", token))[1]

    await until(shows_its_cap, 60)

    # Its owner writes the instructions, uploads an FAQ, and tries it.
    owner, visitor = await window(base_url=site.admin_url, **WINDOW), await window(**WINDOW)
    for page in (owner, visitor):
        page.set_default_timeout(120_000)
    await owner.goto("/")
    await owner.get_by_label("Token").fill(token)
    await press(owner, "Log in")
    await open_page(owner, "Instructions")
    await owner.get_by_label("Instructions").fill(INSTRUCTIONS)
    await press(owner, "Save")
    await owner.get_by_text("Saved.").wait_for()
    await picture(owner, "instructions")
    await open_page(owner, "Knowledge")
    file = {"name": "faq.md", "mimeType": "text/markdown", "buffer": FAQ.encode()}
    await owner.get_by_label("Files to add").set_input_files(file)
    await press(owner, "Upload")
    await owner.get_by_text("Added faq.md.").wait_for()
    await press(owner, "Answer guests from it")
    await owner.get_by_text("Guests are now answered").wait_for()
    await picture(owner, "knowledge")
    await open_page(owner, "Try as a guest")
    await ask(owner, "Can I return a tin?", "within thirty days", box="Message")
    assert text_of(model.requests[-1]["messages"][0]).startswith(INSTRUCTIONS)

    # A visitor asks about it, looks up an order, and asks what the FAQ does not say.
    await visitor.goto(website.origin)
    await press(visitor, "Open the chat")
    await ask(visitor, "Can I return a tin?", "within thirty days")
    await ask(visitor, "Where is order 1042?", ORDER)
    await picture(visitor, "chat")
    assert [each.partition("-")[0] for each in website.senders] == ["site:anon"]
    await ask(visitor, "Do you ship to Norway?", "don't know")

    # The owner adds the answer.
    await open_page(owner, "Unanswered")
    await owner.get_by_label("Answer", exact=True).fill(ANSWER)
    await picture(owner, "unanswered")
    await press(owner, "Add the answer")
    await owner.get_by_text("Nothing is unanswered").wait_for()
    await ask(visitor, "And Norway, are you sure?", ANSWER)

    # The visitor asks for a person, and gets one.
    await press(visitor, "Talk to a person")
    await says(visitor, built_in("en")["handover_asked_openly"][:20])
    await ask(visitor, COMPLAINT, COMPLAINT)
    await open_page(owner, "Inbox")
    await owner.get_by_role("link", name="Open").click()
    await says(owner, COMPLAINT)
    await press(owner, "Take it")
    await owner.get_by_role("button", name="Take it").wait_for(state="detached")
    await ask(owner, PROMISE, PROMISE, box="Your answer")
    await says(visitor, PROMISE)
    await picture(owner, "inbox")
    await press(owner, "Hand back to the bot")
    await owner.get_by_text("Nobody is waiting for a person").wait_for()

    # Six calls of 100 tokens in and 20 out cost $0.012, and are charged at $0.018.
    assert (len(model.requests), site.path.read_text()) == (6, written)
    months = {f"{day:%Y-%m}" for day in (first_day, datetime.now(UTC))}

    async def charged():
        found = [await owner.request.get(f"/t/shop/spend.csv?month={each}") for each in months]
        return totals(*[await each.text() for each in found])

    async def is_complete():
        return (await charged())["calls"] == 6

    await until(is_complete, 60)
    invoice = {"calls": 6, "input_tokens": 600, "output_tokens": 120}
    assert await charged() == pytest.approx(invoice | {"usd": 0.018})
    await open_page(owner, "Spend")
    await owner.get_by_role("heading", name="Spend").wait_for()
    await picture(owner, "spend")

    async def is_shut_out():
        return (await owner.request.get("/t/shop/")).status == 401

    # The shop leaves, and only its totals stay.
    assert traces(site).keys() == set(WORDS)
    await pulsegate("tenant", "delete", "shop", "--yes")
    assert traces(site) == {}
    await until(is_shut_out, 60)
    kept = totals(await pulsegate("usage", "--since", f"{first_day:%Y-%m-01}", "--csv"))
    assert kept == pytest.approx(invoice | {"usd": 0.012, "charged_usd": 0.018})


def totals(*sheets):
    rows = [row for text in sheets for row in csv.DictReader(io.StringIO(text.lstrip("\ufeff")))]
    assert {row["tenant"] for row in rows} <= {"shop"}
    columns = ("calls", "input_tokens", "output_tokens", "usd", "charged_usd")
    shown = (name for name in columns if name == "calls" or any(name in row for row in rows))
    return {name: sum(float(row[name]) for row in rows) for name in shown}

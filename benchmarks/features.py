"""What people do beyond a plain turn, through a real daemon, with little stored and with much.

The model answers at once, so a wait is the daemon's own and its fakes'. CPU is the daemon's alone.
"""

import asyncio
import itertools
import re
import time
from functools import partial
from statistics import median

from aiohttp import FormData, web
from PIL import Image

from benchmarks.memory import text
from benchmarks.stage import PATIENCE, staged
from benchmarks.timing import (
    BRIEF_MS,
    INSTANT_MS,
    LARGE_MS,
    LINEAR,
    exit_by_targets,
    growth,
    report,
)
from tests.admin import ADMIN
from tests.agent.documents import samples
from tests.agent.mcp.test_tools import tiny
from tests.fakes.email import FakeEmail, compose
from tests.fakes.hosted import FakeHosted
from tests.fakes.mail_server import mail_server
from tests.fakes.model import Reply, call, last_user_text
from tests.fakes.platform import Upload
from tests.fakes.shop import FakeShop
from tests.fakes.telegram import FakeTelegram
from tests.gateway.features.tools.obedient import do
from tests.gateway.features.tools.test_media import equip
from tests.gateway.web.console.visitors import Visitor
from tests.site import ADA

REPEATS = 5
JOINING_MS = 1000
"""The daemon waits so long for more parts of a paste or an album."""


class Person:
    def __init__(self, stage, number):
        self.stage, self.number, self.telegram = stage, number, stage.platforms[0]
        self.chat = self.telegram.user(number)

    def says(self, message, answer=""):
        return self.awaits(answer, self.telegram.say(self.chat, message))

    def awaits(self, answer, action):
        return self.stage.wait(self.telegram, self.number, answer, action)

    async def has_called(self, calls):
        """Have the model make all these calls in one turn of a new conversation."""
        reply = iter([Reply(calls=[each.calls[0] for each in calls]), "All done."])

        async def answer(body):
            asked = "tools" in body and "Do them all" in last_user_text(body)
            return next(reply) if asked else await self.stage.answer(body)

        self.stage.model.answer_with(answer)
        await self.says("Do them all.", "All done.")
        self.stage.model.answer_with(self.stage.answer)
        await self.says("/new")


async def timed(stage, name, most_ms, wait, **labels):
    before = stage.cpu_ms()
    ms = await wait
    report(name, {"ms": most_ms}, **labels, ms=ms, cpu_ms=(cpu := stage.cpu_ms() - before))
    return cpu


async def tools(ada):
    for name, message, answer in (
        ("/profile", "/profile timezone Asia/Tokyo", "Tokyo"),
        ("tell", do("tell", person="bob", text="Lunch?"), "result"),
        ("an action", do("order_status", number="7"), "shipped"),
        ("web_search", do("web_search", query="kettles"), "shop0.example"),
        ("mcp_find in 500 tools", do("mcp_find", query="invoice_77"), "mcp_big_invoice_77"),
        ("mcp_call", do("mcp_call", name="mcp_big_invoice_77", arguments={}), "invoice_77 "),
        (
            "a connected account",
            do("mcp_call", name="mcp_mail_inbox", arguments={}),
            "inbox of ada@mail",
        ),
        ("speak", do("speak", text=text(40)), "on its way"),
        ("draw", do("draw", prompt=text(40)), "result"),
    ):
        await ada.says("/new")
        first = await ada.says(message, answer)  # It loads a library, or starts a server.
        before = ada.stage.cpu_ms()
        ms = median([await ada.says(message, answer) for _ in range(REPEATS)])
        figures = {"first_ms": first, "ms": ms, "cpu_ms": (ada.stage.cpu_ms() - before) / REPEATS}
        report(name, {"first_ms": LARGE_MS, "ms": INSTANT_MS}, **figures)
    assert sum(bool(sent.file) for sent in ada.telegram.sent) == 2 * (1 + REPEATS)


async def connect(ada, mail):
    await timed(ada.stage, "/connect", LARGE_MS, ada.says("/connect mail", "http"))
    link = re.search(r"http\S+", ada.telegram.replies(ada.chat)[-1])[0]
    await ada.says((await mail.sign_in(link, "ada@mail")).code.text, "is connected")


async def mentions(ada):
    telegram = ada.telegram
    for lines in (2, 200):
        room = telegram.room(lines)
        for n in range(lines):
            await telegram.say(telegram.user(2 + n % 10), text(20), room=room, mention=False)
        await ada.says("/status")  # By its answer, all the lines are taken in.
        mention = telegram.say(ada.chat, "ref0x What do you think?", room=room)
        wait = ada.stage.wait_in(telegram, room, "ref0x", mention)
        await timed(ada.stage, "a mention in a group", INSTANT_MS, wait, lines=lines)


async def stored(person, turns, memories, skills, most_ms):
    stage = person.stage
    for first in range(0, memories, 200):
        batch = range(first, min(first + 200, memories))
        await person.has_called(call("memory_save", content=f"{text(12)} fact") for _ in batch)
    teach = partial(call, "skill_save", description=text(15), instructions=text(300))
    await person.has_called(teach(name=f"skill-{n}") for n in range(skills))
    for _ in range(turns):
        await stage.ask(person.telegram, person.number, f"{text(20)} saffron")
    await person.says("/memory", "What I remember")
    code = re.search(r"\[(\w{5})]", person.telegram.replies(person.chat)[-1])[1]
    search = do("search-session-memory", query="saffron", since="2020-01-01")
    for name, message, answer, most in (
        ("/memory", "/memory", "What I remember", most_ms),
        ("/memory edit", f"/memory edit {code} Lives in Oslo", "Corrected", most_ms),
        ("/skills", "/skills", "skill-0", most_ms),
        ("/retry", "/retry", "ref", most_ms),
        ("/undo", "/undo", "taken back", most_ms),
        ("history search", search, "episodic", most_ms),
        ("/forget WORDS", "/forget saffron", "What will go", most_ms),
        ("/forget yes", "/forget yes", "Erased", LARGE_MS),
    ):
        await timed(stage, name, most, person.says(message, answer), turns=turns, memories=memories)


async def files(person):
    stage, telegram = person.stage, person.telegram

    async def send(name, data, tag="ref0x", **fields):
        upload = Upload(name, "application/octet-stream", data)
        event = telegram.write(person.chat, tag, file=upload)
        event.payload["message"] |= fields
        await telegram.redeliver(event)

    async def album():
        for number in range(10):
            await send(f"{number}.jpg", photo + bytes(number), media_group_id="1")

    async def paste():
        for _ in range(3):
            await telegram.say(person.chat, f"{text(600)[:4000]} ref0x")

    grain = Image.effect_noise((504, 378), 40).resize((4032, 3024), Image.Resampling.BICUBIC)
    photo = samples.picture(grain.convert("RGB"), "JPEG")
    letters = {f"{n}.docx": samples.saved(samples.word(text(300))) for n in range(20)}
    rows = "\n".join(f"{n};Ayşe Yılmaz;İstanbul;{n * 1.5};{text(3)}" for n in range(200_000))
    for name, most, action in (
        ("a PDF of one page", BRIEF_MS, partial(send, "a.pdf", samples.pdf(text(8)))),
        ("a photo of 12 megapixels", BRIEF_MS, partial(send, "a.jpg", photo)),
        ("a scan of 12 pages", LARGE_MS, partial(send, "b.pdf", samples.pdf(*[grain] * 12))),
        ("a zip of 20 Word files", LARGE_MS, partial(send, "a.zip", samples.zipped(letters))),
        ("a CSV of 200,000 rows", LARGE_MS, partial(send, "a.csv", rows.encode("cp1254"))),
        ("an album of ten such photos", LARGE_MS, album),
        ("a paste in three parts", JOINING_MS + INSTANT_MS, paste),
    ):
        await person.says("/new")
        await timed(stage, name, most, person.awaits("ref0x", action()))
    assert "could not read" not in str(telegram.replies(person.chat))


async def mails(stage, email):
    def thread(count):
        heading = "On 2 Jan 2027 at 09:30, Sam <sam@example.com> wrote:"
        lines = (line for _ in range(count) for line in (heading, *map(text, [10] * 8)))
        return "ref0x Is this agreed?\n\n" + "\n".join(f"> {line}" for line in lines)

    for person, (name, body, attached) in enumerate(
        (
            ("a mail that quotes 20", thread(20), []),
            ("a mail that quotes 2,000", thread(2000), []),
            ("a mail with a file of 15 MB", "ref0x", [b"A line of a log.\n" * 900_000]),
        ),
        2,
    ):
        uploads = [Upload("log.txt", "text/plain", data) for data in attached]
        raw = email.signed(compose(email.user(person), body, files=uploads))
        # One that quotes someone else counts as a forward, and waits for more.
        most = LARGE_MS if attached else JOINING_MS + BRIEF_MS
        await timed(stage, name, most, stage.wait(email, person, "ref0x", email.receive(raw)))


async def knowledge(stage):
    console, numbers, costs = Visitor(stage.site.admin_url), itertools.count(), {}
    await console.post("/login", token=ADMIN)

    async def upload(count):
        form, began = FormData({"csrf": await console.csrf()}), time.perf_counter()
        for _ in range(count):
            form.add_field("file", text(500).encode(), filename=f"{next(numbers)}.md")
        page = await console.request("POST", "/t/acme/knowledge/upload", data=form)
        assert "Added" in page.text, page.text
        return (time.perf_counter() - began) * 1000

    async with console.http, asyncio.timeout(PATIENCE):
        for count, most in ((1, BRIEF_MS), (50, BRIEF_MS), (500, LARGE_MS)):
            costs[count] = await timed(stage, "knowledge upload", most, upload(count), files=count)
    report("knowledge upload", LINEAR, growth=growth({50: costs[50], 500: costs[500]}))


async def serve(request):
    """A shop's orders, and a search engine."""
    found = [{"url": f"https://shop{n}.example", "content": text(60)} for n in range(30)]
    results = [each | {"title": text(5)} for each in found]
    return web.json_response({"results": results} if "search" in request.path else "shipped")


async def main():
    async with (
        FakeShop() as shop,
        FakeHosted() as hosted,
        mail_server() as mail,
        staged(FakeTelegram(), FakeEmail()) as stage,
    ):
        shop.answer, tenant = serve, stage.site.tenant
        order = {"description": "Look up an order.", "parameters": {"number": "Its number."}}
        stage.site.settings["admin_token"] = ADMIN
        tenant["people"]["bob"] = {"ids": ["telegram:99"]}
        tenant["actions"] = {"order_status": order | {"url": shop.url + "/orders/{number}"}}
        tenant["search"] = {"provider": "searxng", "url": shop.url}
        tenant["mcp"] = {"big": tiny(*(f"invoice_{n}" for n in range(500)))}
        tenant["mcp"]["mail"] = {"url": mail.url}
        tenant["tools"] = {"auto": ["mcp_*"]}
        equip(stage.site, hosted)
        await stage.start()
        await connect(ada := Person(stage, ADA), mail)
        await tools(ada)
        await mentions(ada)
        await stored(Person(stage, 2), turns=10, memories=10, skills=1, most_ms=INSTANT_MS)
        await stored(Person(stage, 3), turns=500, memories=1000, skills=20, most_ms=BRIEF_MS)
        await files(Person(stage, 4))
        await mails(stage, stage.platforms[1])
        await knowledge(stage)


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()

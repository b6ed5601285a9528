"""People who use the console, and a tenant with something on every page."""

import re
from dataclasses import dataclass
from datetime import timedelta

from aiohttp import ClientSession, CookieJar
from bs4 import BeautifulSoup

from agent.messages import new_id
from channels.messages import Address, File, InboundMessage, Reply, Sender
from gateway.app.admin_listener import admin_app
from gateway.core.budget.accounts import today
from gateway.features.handover.service import Handovers
from gateway.features.heartbeats.service import wake_heartbeat
from gateway.records import Letter, Target
from gateway.store.change import Change
from gateway.store.usage import NANO, BilledCall, Counts, Labels
from tests.gateway.features.tools.obedient import do
from tests.site import ADA, MEMBER, STRANGER

GLOBEX = "globex-console-0123456789"
PAIRED = 5


class Page:
    def __init__(self, response, html):
        self.status, self.url, self.headers = response.status, response.url, response.headers
        self.html, self.soup = html, BeautifulSoup(html, "lxml")

    @property
    def text(self):
        return " ".join((self.soup.main or self.soup).get_text(" ").split())

    def texts(self, selector):
        return [" ".join(each.get_text(" ").split()) for each in self.soup.select(selector)]

    def find(self, tag, words):
        found = [each for each in self.soup.find_all(tag) if each.get_text().strip() == words]
        return found[0] if found else None


class Visitor:
    """Follows links and sends forms, as a browser with no script does."""

    def __init__(self, url):
        self.http = ClientSession(url, cookie_jar=CookieJar(unsafe=True))

    async def request(self, method, path, **options):
        async with self.http.request(method, path, **options) as response:
            return Page(response, await response.text())

    async def get(self, path):
        return await self.request("GET", path)

    async def post(self, path, headers=None, **fields):
        return await self.request("POST", path, data=fields, headers=headers)

    async def follow(self, page, words):
        return await self.get(page.find("a", words)["href"])

    async def press(self, page, label, **typed):
        form = page.find("button", label).find_parent("form")
        fields = {each["name"]: each.get("value", "") for each in form.select("input")}
        return await self.post(form["action"], **fields | typed)

    async def csrf(self):
        return (await self.get("/")).soup.select_one("[name=csrf]")["value"]


def path_to(route):
    parts = {"tenant": "acme", "verdict": "deny", "role": "guest", "step": "take"}
    parts |= {"action": "pause", "fate": "resend"}
    return re.sub(r"\{(\w+)\}", lambda part: parts.get(part[1], "x"), route.resource.canonical)


def tenant_routes(gateway):
    """The method and a path of every route under /t/acme/."""
    return [
        (route.method, path_to(route))
        for route in admin_app(gateway).router.routes()
        if route.resource.canonical.startswith("/t/") and route.method != "HEAD"
    ]


async def write_as(site, person, name, text):
    """A Telegram message under a display name of the sender's choice."""
    sender = site.platform.user(person)
    address = Address(channel="telegram", chat=sender)
    message = InboundMessage(
        id=new_id(), address=address, sender=Sender(id=sender, name=name), text=text
    )
    await site.gateway.intake.accept("acme", message)
    await site.drain()


async def bury(site, text, person=ADA, **more):
    """Give up on a letter."""
    to = Target(address=Address(channel="telegram", chat=site.platform.user(person)))
    reply = text if isinstance(text, Reply) else Reply(text=text)
    letter, store = Letter(tenant="acme", to=to, reply=reply, **more), site.gateway.store
    await store.commit(store.outboxes.bury(Change(), letter, "the platform refused it"))
    return letter


async def spend(site, *calls):
    """Each call is a tenant, so many days ago, a person and dollars."""
    now = today(site.gateway.config.tenants["acme"])
    made = [
        BilledCall(
            Labels(tenant, str(now - timedelta(ago)), person, "small", "chat"),
            Counts(1, 100, 20, nano_usd=round(usd * NANO)),
            (),
            None,
        )
        for tenant, ago, person, usd in calls
    ]
    await site.gateway.models.spending.sheets.write("test", 1, made, ())


@dataclass
class Ids:
    reference: str
    approval: str
    pairing: str
    paired: str
    handover: str
    letter: str


async def start_busy(site, words):
    """Start, and put `words` in acme's messages, names, file names, calls and schedules."""
    site.tenant["tools"] = {"ask": ["write"]}
    site.tenant["heartbeat"] = {"every": "30m", "prompt": "Check the queue."}
    site.tenant["schedules"] = {"weekly": {"say": words, "cron": "0 9 * * mon"}}
    gateway = await site.start()
    acme, pairing = gateway.config.tenants["acme"], gateway.pairing

    await write_as(site, ADA, words, words)
    (trace,) = await gateway.store.reports.recent("acme", 1)
    await write_as(site, MEMBER, words, do("write", path="note", content=words))
    await write_as(site, PAIRED, words, "Hello")
    await pairing.approve(acme, *await pairing.waiting("acme"), "guest")
    await write_as(site, PAIRED, words, words)
    await write_as(site, PAIRED, words, f"/human {words}")
    await write_as(site, STRANGER, words, "Hello")
    site.model.will_say(words)
    await wake_heartbeat(gateway, acme, "default")
    await site.drain()
    file = File(path=site.path, name=words, mime="text/html")
    return Ids(
        reference=trace.reference,
        approval=(await gateway.services.approvals.waiting("acme"))[0].id,
        pairing=next(iter(await pairing.waiting("acme"))),
        paired=f"telegram:{site.platform.user(PAIRED)}",
        handover=(await Handovers(gateway).open_ones(["acme"]))[0].code,
        letter=(await bury(site, Reply(text=words, files=(file,)))).id,
    )


def pages_with_words(ids):
    """Those under /t/acme/ that show what `start_busy` was given."""
    return [
        *("approvals", "conversations", "conversations/person:ada", "dead-letters", "handovers"),
        *(f"handovers/{ids.handover}", "heartbeats"),
        *("heartbeats/default", f"messages/{ids.reference}", "people", "schedules"),
    ]

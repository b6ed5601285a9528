"""Playwright's Chromium in the real sandbox, on pages of our own. Each name leads to loopback."""

import asyncio
import base64
import hashlib
import re
import socket
import ssl

import psutil
import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from agent.browser import chromium
from agent.browser.browser import Browser, NoPage
from agent.browser.jar import Jar
from agent.sandbox import Sandbox, proxy
from gateway.core.personal_data import Subject
from gateway.features.browser import feature
from gateway.features.privacy.export import export_of
from gateway.store.archive import session_dir
from tests.fakes.model import Reply, call, text_of
from tests.gateway.core.budget.spending import (
    GUEST,
    OPERATOR,
    let_guests_in,
    name_an_operator,
    spent_on,
)
from tests.gateway.features.memory.remembering import forget, holders
from tests.gateway.features.tools.obedient import heard, offered, transcript, workspace
from tests.gateway.features.tools.test_outside import ASKS, Web
from tests.site import ADA, MEMBER
from tests.waiting import until

pytestmark = pytest.mark.usefixtures("sandbox")

COOKIE = "zqxcrumbwvk"
SHOP = """<title>Shop</title><h1 id="hello"></h1>
<script>hello.textContent = "Made by " + "a script"</script><img src="{cdn}">
<a href="{other}">Elsewhere</a> <a href="/tab" target="_blank">New tab</a>
<button onclick="if (confirm('Sure?')) fetch('/late').then(() => this.textContent = 'Bought')">
Buy</button>
<form action="/login"><input name="user" aria-label="User">
<select name="size" aria-label="Size"><option>S<option>Large</select></form>
<iframe src="{frame}"></iframe>"""


class Pages(Web):
    def __init__(self, site):
        super().__init__(site)
        self.looked_up, self.gate = set(), asyncio.Event()

    async def handle(self, request):
        self.hits.append(request.host.partition(".")[0] + request.path_qs)
        if "to" in request.query:
            raise web.HTTPFound(request.query["to"])
        links = {"cdn": self("cdn/logo"), "other": self("other/"), "frame": self("pay/frame")}
        pages = {"/shop": SHOP.format(**links), "/frame": '<input aria-label="Card">'}
        pages["/busy"] = "".join(f'<img src="{self(f"h{n}/held")}">' for n in range(100))
        if request.path == "/held":
            await until(lambda: sum(hit.endswith("/held") for hit in self.hits) == 100)
        if request.path == "/gate":
            await self.gate.wait()
        plain = f"<p>At {request.path} as {request.cookies.get('id', 'nobody')}"
        response = web.Response(text=pages.get(request.path, plain), content_type="text/html")
        if request.path == "/login":
            response.set_cookie("id", COOKIE)
        return response

    async def do(self, action, person=ADA, room=None, **arguments):
        """What the model is shown, or else the request for an approval."""
        self.site.model.will(call("browser", action=action, **arguments))
        reply = await self.site.ask(person, "Go on.", **({"room": room} if room else {}))
        return reply if ASKS in reply else self.last_result

    async def open(self, address, **who):
        """As the person has written it."""
        self.site.model.will(call("browser", action="open", url=self(address)))
        where = {"room": who["room"]} if "room" in who else {}
        assert await self.site.ask(who.get("person", ADA), self(address), **where) == "Done."
        return self.last_result

    async def approve(self):
        self.site.model.will("Approved and done.")
        before = len(self.site.model.requests)
        await self.site.ask(ADA, "/approve")
        await until(lambda: len(self.site.model.requests) > before, 60)
        await self.site.drain()
        return self.last_result

    @property
    def last_result(self):
        messages = self.site.model.requests[-1]["messages"]
        return next(text_of(each) for each in reversed(messages) if each["role"] == "tool")


def ref(page, name):
    return re.search(rf'"{name}".*?\[ref=(\w+)]', page)[1]


def drivers():
    children = psutil.Process().children(recursive=True)
    return [each for each in children if "driver.py" in str(each.as_dict(["cmdline"]))]


@pytest.fixture
async def private_pages(site, model, monkeypatch):
    if problem := chromium.problem():
        pytest.skip(problem)
    pages, resolve = Pages(site), socket.getaddrinfo

    def on_loopback(host, *rest, **options):
        if host != "127.0.0.1":
            pages.looked_up.add(host)
            if not host.endswith(".example"):
                raise socket.gaierror
        return resolve("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    model.answer_with(lambda body: "Done.")
    async with RawTestServer(pages.handle) as server:
        pages.port = server.port
        yield pages
        await site.stop()


@pytest.fixture
def pages(private_pages, monkeypatch):
    monkeypatch.setattr(proxy, "is_public", "127.0.0.1".__eq__)
    return private_pages


@pytest.mark.real_browser
async def test_clicks_and_a_pages_own_resources_are_free(site, pages, model):
    await site.start()

    shop = await pages.open("shop/shop")
    assert "Made by a script" in shop
    assert "cdn/logo" in pages.hits
    bought = await pages.do("click", ref=ref(shop, "Buy"))
    assert "A dialog was accepted: Sure?" in bought
    assert "Bought" in bought
    assert "has no e999" in await pages.do("click", ref="e999")
    name = re.search(r"page-\w+\.png", await pages.do("picture"))[0]
    assert (workspace(site) / name).read_bytes().startswith(b"\x89PNG")
    assert "data:image/png" in str(model.requests[-1])
    assert "At /tab" in await pages.do("click", ref=ref(await pages.do("read"), "New tab"))
    elsewhere = await pages.do("click", ref=ref(await pages.open("shop/shop"), "Elsewhere"))
    assert elsewhere.startswith(f"[From {pages('other/')}]")
    assert (await spent_on(site, "browser")).calls == 8
    assert {host for host in pages.looked_up if not host.endswith(".example")} == set()


@pytest.mark.real_browser
async def test_typing_asks_once_for_each_host_and_a_frame_has_its_own(site, pages):
    await site.start()
    shop = await pages.open("shop/shop")

    request = await pages.do("type", ref=ref(shop, "Size"), text="Large")
    assert ASKS in request
    assert "shop.example" in request
    shop = await pages.approve()
    assert "pay.example" in await pages.do("type", ref=ref(shop, "Card"), text="4242")
    await site.ask(ADA, "/deny")
    shop = await pages.do("read")
    assert "4242" not in shop
    assert "At /login" in await pages.do("type", ref=ref(shop, "User"), text="Ada", submit=True)
    assert "shop/login?user=Ada&size=Large" in pages.hits

    await site.ask(ADA, "/new")
    assert "No page is open" in await pages.do("read")
    assert ASKS in await pages.do("type", ref=ref(await pages.open("shop/shop"), "User"), text="A")


async def test_a_form_that_is_filled_in_one_go_asks_once_and_is_not_sent_meanwhile(site, pages):
    await site.start()
    shop = await pages.open("shop/shop")
    steps = [
        {"action": "type", "ref": ref(shop, "User"), "text": "Ada"},
        {"action": "type", "ref": ref(shop, "Size"), "text": "Large"},
        {"action": "click", "ref": ref(shop, "Buy")},
    ]
    site.model.will(Reply(calls=[("browser", step) for step in steps]))

    assert "May I fill in forms on this site" in await site.ask(ADA, "Buy one.")

    assert len(await site.gateway.services.approvals.waiting("acme")) == 1
    assert "Bought" not in await pages.approve()
    assert transcript(site.model.requests[-1]).count("an earlier step waits for approval") == 2


@pytest.mark.real_browser
async def test_an_address_that_a_page_could_have_made_up_asks(site, pages):
    await site.start()
    await pages.open("shop/shop")
    detour = pages(f"shop/?to={pages('third/')}")

    for url in (pages("other/?d=secret"), pages("other/#secret"), pages("shop/shop#secret")):
        assert ASKS in await pages.do("open", url=url)
        await site.ask(ADA, "/deny")
    assert "At / as" in await pages.do("open", url=pages("other/"))
    site.model.will(call("browser", action="open", url=detour))
    assert "redirected_to" in await site.ask(ADA, detour)
    assert not [hit for hit in pages.hits if hit.startswith("third") or "secret" in hit]
    assert (await pages.approve()).startswith(f"[From {pages('third/')}]")


@pytest.mark.real_browser
async def test_cookies_are_one_persons_outlast_the_browser_and_go_with_forget(
    site, pages, telegram
):
    room = telegram.room(1)
    gateway = await site.start()
    await pages.open("shop/login")

    assert "as nobody" in await pages.open("shop/me", person=MEMBER)
    assert "as nobody" in await pages.open("shop/me", room=room)
    await pages.open("shop/login", room=room)
    assert "as nobody" in await pages.open("shop/me", room=room, person=MEMBER)
    export = await export_of(gateway, Subject.of(gateway.config.tenants["acme"], "ada"))
    assert export.records["cookies"] == [{"domain": "shop.example", "name": "id"}]
    await site.stop()
    await until(lambda: not drivers())
    await site.start()
    assert f"as {COOKIE}" in await pages.open("shop/me")

    await forget(site, ADA)

    assert holders(site.data_dir, COOKIE) == []
    assert "as nobody" in await pages.open("shop/me")


@pytest.mark.real_browser
async def test_a_browser_drops_what_another_process_has_erased(site, pages):
    await site.start()
    await pages.open("shop/login")

    (jar,) = site.data_dir.rglob("cookies.json")
    assert jar.stat().st_mode & 0o077 == 0
    jar.unlink()

    assert "No page is open" in await pages.do("read")
    assert "as nobody" in await pages.open("shop/me")


@pytest.mark.real_browser
async def test_an_approval_outlasts_an_idle_browser(site, pages, monkeypatch):
    gateway = await site.start()
    field = ref(await pages.open("shop/shop"), "User")
    (browsers,) = (each for each in gateway.features if isinstance(each, feature.Browsers))
    monkeypatch.setattr(browsers._pool, "_idle_seconds", 0)
    assert ASKS in await pages.do("type", ref=field, text="Ada")
    await until(lambda: not drivers())
    monkeypatch.setattr(browsers._pool, "_idle_seconds", 600)

    assert "Nothing was typed" in await pages.approve()

    field = ref(await pages.open("shop/shop"), "User")
    assert re.search(r'textbox "User".*: Ada', await pages.do("type", ref=field, text="Ada"))


@pytest.mark.real_browser
async def test_a_private_address_is_reached_only_if_the_operator_names_it(site, private_pages):
    pages = private_pages
    site.tenant["tools"] = {"fetch_hosts": ["*", f"shop.example:{pages.port}"]}
    await site.start()

    assert "Made by a script" in await pages.open("shop/shop")
    assert "has a private address" in await pages.open("intranet/")
    assert "valid http or https" in await pages.do("open", url="file:///workspace")

    assert {hit.partition("/")[0] for hit in pages.hits} == {"shop"}


@pytest.mark.real_browser
async def test_a_page_may_load_from_many_hosts_at_once(site, pages):
    await site.start()

    assert "It shows no text" in await pages.open("shop/busy")
    await until(lambda: sum(hit.endswith("/held") for hit in pages.hits) == 100)


def launch_with(script, site, monkeypatch):
    launcher = site.folder / "browsers/chromium-1/chrome-linux/chrome"
    launcher.parent.mkdir(parents=True)
    launcher.write_text(f"#!/bin/sh\n{script}")
    launcher.chmod(0o755)
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(launcher.parents[2]))


def certified():
    """A server's TLS settings, and the name by which Chromium can be told to trust them."""
    issued, tls = trustme.CA().issue_cert("shop.example"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issued.configure_cert(tls)
    key = x509.load_pem_x509_certificate(issued.cert_chain_pems[0].bytes()).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
    return tls, base64.b64encode(digest.digest()).decode()


@pytest.mark.real_browser
async def test_https_goes_through_the_proxy_and_certificates_are_checked(site, pages, monkeypatch):
    if not (real := chromium.find_chromium()).is_relative_to("/usr"):
        pytest.skip("a launcher in the sandbox sees only the system's Chromium")
    (trusted, pin), (forged, _) = certified(), certified()
    launch_with(f'exec {real} --ignore-certificate-errors-spki-list={pin} "$@"', site, monkeypatch)
    await site.start()

    async def shown(tls):
        server = RawTestServer(pages.handle)
        await server.start_server(ssl=tls)
        async with server:
            url = f"https://shop.example:{server.port}/safe"
            site.model.will(call("browser", action="open", url=url))
            await site.ask(ADA, url)
            return pages.last_result

    assert "At /safe" in await shown(trusted)
    assert "The site's certificate is not valid" in await shown(forged)
    assert pages.hits.count("shop/safe") == 1


@pytest.mark.real_browser
async def test_one_tenant_cannot_keep_every_browser_busy(site, pages, monkeypatch):
    monkeypatch.setattr(feature, "MOST_BROWSERS", 2)
    gateway = await site.start()
    (browsers,) = (each for each in gateway.features if isinstance(each, feature.Browsers))
    site.model.will(call("browser", action="open", url=pages("shop/gate")))
    slow = asyncio.create_task(site.ask(ADA, pages("shop/gate")))
    await until(lambda: "shop/gate" in pages.hits, 60)

    with monkeypatch.context() as impatient:
        impatient.setattr(browsers._pool, "_wait_seconds", 0)
        assert "Your share of the browsers is busy" in await pages.open("shop/", person=MEMBER)
    assert browsers._pool.live == 1

    pages.gate.set()
    assert await slow == "Done."
    assert "At / as" in await pages.open("shop/", person=MEMBER)


async def test_a_chromium_that_cannot_start_is_reported(site, pages, telegram, monkeypatch):
    launch_with("echo libnss3 is missing >&2; exit 1", site, monkeypatch)
    name_an_operator(site)
    await site.start()

    assert "Use web_fetch" in await pages.open("shop/")
    await heard(telegram, telegram.user(OPERATOR), "libnss3 is missing")


@pytest.mark.parametrize("way", ["words", "retention"])
async def test_cookies_go_with_their_words_and_with_retention(site, clock, way):
    site.tenant["retention"] = "30d"
    await site.start()
    await site.ask(ADA, "Hello")
    jar = Jar(session_dir(site.data_dir / "tenants/acme", "person:ada") / "browser")
    jar.save([{"domain": "shop.example", "name": "id", "value": COOKIE}])
    assert jar.load()

    if way == "words":
        await forget(site, ADA, "shop.example")
    else:
        clock.advance(34 * 24 * 3600)

    await until(lambda: jar.load() is None)


async def test_a_call_that_comes_after_closing_starts_nothing(tmp_path):
    browser = Browser(Sandbox(), ["shop.example"], jar := Jar(tmp_path))
    await browser.close()

    with pytest.raises(NoPage):
        await browser.do("open", url="about:blank")
    assert jar.load() is None


@pytest.mark.real_browser
async def test_a_request_to_open_an_address_gives_whatsapp_nothing_to_preview(
    whatsapp, site, pages
):
    site.add_channel(whatsapp)
    site.platform = whatsapp
    await site.start()
    await pages.open("shop/")

    request = await pages.do("open", url=pages("other/?d=secret"))

    assert ASKS in request
    assert "other.example" in request
    assert "http://" not in request


async def test_who_gets_it(site, pages, model, monkeypatch):
    let_guests_in(site)
    model.answer_with(lambda body: "Hello")
    await site.start()
    await site.ask(ADA, "Hello")
    await site.ask(GUEST, "Hello")
    monkeypatch.setattr(chromium, "has_playwright", lambda: False)
    await site.reload()
    await site.ask(ADA, "Hello")

    assert ["browser" in offered(body) for body in model.requests] == [True, False, False]
    assert "browser (install its extra)" in str(model.requests[-1])


async def test_a_daemon_that_uses_none_of_these_tools_loads_none_of_them(site):
    daemon = await site.spawn(env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert await site.ask(ADA, "Hello") == "echo: Hello"

    loaded = set(re.findall(r"\| +([\w.]+)\n", daemon.output))

    assert "gateway.features.browser.feature" in loaded
    unused = {"playwright", "soundfile", "agent.browser.browser", "agent.websearch"}
    unused |= {"agent.workbench.building", "agent.workbench.installing"}
    unused |= {
        "mcp",
        "agent.mcp.oauth",
        "json5",
        "uv",
        "cryptography.hazmat.primitives.ciphers.aead",
    }
    assert sorted(loaded & {*unused, "agent.models.speakers", "agent.models.illustrators"}) == []

"""Every address here leads to the test's own server on loopback."""

import asyncio
import gzip
import io
import socket
import ssl

import pytest
import trustme
from aiohttp import web
from aiohttp.abc import AbstractResolver
from aiohttp.test_utils import RawTestServer
from PIL import Image

from agent.models.scripted import calls
from agent.tools.web import web_fetch_tool
from tests.agent.documents.samples import colour_of, pdf, scan
from tests.agent.tools.calling import play


class Resolver(AbstractResolver):
    """Gives these addresses in turn for any name, and the last from then on."""

    def __init__(self, *addresses):
        self.addresses = list(addresses)

    async def resolve(self, host, port=0, family=0):
        address = self.addresses.pop(0) if self.addresses[1:] else self.addresses[0]
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        entry = {"host": address, "port": port, "family": family, "proto": 0, "flags": 0}
        return [{"hostname": host, **entry}]

    async def close(self):
        pass


class Site:
    def __init__(self, workspace):
        self.workspace, self.pages, self.hits, self.port = workspace, {}, [], 0

    async def handle(self, request):
        self.hits.append(request.path)
        if "to" in request.query:
            raise web.HTTPFound(request.query["to"] or request.path_qs)
        if request.path == "/slow":
            await asyncio.Event().wait()
        return web.Response(**self.pages.get(request.path, {"status": 404, "text": "Gone."}))

    async def fetch(self, url, **settings):
        """Here 127.0.0.1 plays the public internet, unless the settings say otherwise."""
        usual = {"allow_address": "127.0.0.1".__eq__, "resolver": Resolver("127.0.0.1")}
        return await self.call(web_fetch_tool(**usual | settings), url)

    async def call(self, tool, url):
        call = calls("web_fetch", url=url.replace("PORT", str(self.port)))
        _, [result] = await play(call, tools=[tool], workspace=self.workspace)
        return result

    async def show(self, body, kind, **headers):
        self.pages["/a/page"] = {"body": body, "headers": {"Content-Type": kind, **headers}}
        return await self.fetch("http://site.test:PORT/a/page")


@pytest.fixture
async def site(tmp_path):
    site = Site(tmp_path)
    runner = web.ServerRunner(web.Server(site.handle, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    site.port = runner.addresses[0][1]
    await web.TCPSite(runner, "127.0.0.2", site.port).start()
    yield site
    await runner.cleanup()


async def test_html_becomes_markdown_without_scripts(site):
    html = """<meta charset=windows-1252><title>Café</title><style>p {}</style>
        <h1>Menu</h1><script>steal()</script><!-- hidden -->
        <p>See <a href="more?a=1">more</a>.
        <ul><li>tea_pot<li>jam</ul><img src="data:image/png;base64,AAAA">"""
    result = await site.show(html.encode("cp1252"), "text/html")
    source, _, text = result.content.partition("\n\n")
    assert source == f"[From http://site.test:{site.port}/a/page]"
    assert text.strip() == "Café\n\n# Menu\n\nSee [more](more?a=1).\n\n* tea_pot\n* jam"


async def test_text_images_and_other_files(site):
    Image.new("RGB", (9, 9)).save(picture := io.BytesIO(), "png")
    assert (await site.show(b"<b>\xe9", "text/plain; charset=latin-1")).content.endswith("<b>é")
    assert (await site.show(picture.getvalue(), "image/png")).media[0].data == picture.getvalue()
    assert "not text" in (await site.show(b"MZ\0\0", "application/octet-stream")).content
    scanned = await site.show(pdf(scan("blue")), "application/octet-stream")
    assert list(map(colour_of, scanned.media)) == ["blue"]


async def test_a_huge_compressed_page_is_cut_and_the_rest_is_in_a_file(site, tmp_path):
    body = gzip.compress(b"0123456789\n" * 3_000_000, 1)
    result = await site.show(body, "text/plain", **{"Content-Encoding": "gzip"})
    [saved] = (tmp_path / ".output").iterdir()
    assert "only its first 4 MiB]\n\n0123456789" in result.content
    assert saved.name in result.content
    assert len(result.content) < 52_000
    assert saved.stat().st_size // 2**20 == 4


@pytest.mark.parametrize(
    "host",
    [
        "site.test",
        "127.0.0.1",
        "127.1",
        "2130706433",
        "0x7f.0.0.1",
        "0177.0.0.1",
        "[::ffff:127.0.0.1]",
        "[::ffff:7f00:1]",
        "public.test@127.0.0.1",
        "１２７.０.０.１",
    ],
)
async def test_by_default_no_spelling_reaches_a_private_address(site, host):
    result = await site.call(web_fetch_tool(resolver=Resolver("127.0.0.1")), f"http://{host}:PORT/")
    assert "private address" in result.content or "valid http" in result.content
    assert site.hits == []


async def test_listing_a_private_host_does_not_open_it(site):
    tool = web_fetch_tool(["site.test"], resolver=Resolver("::ffff:127.0.0.1"))
    assert "private address" in (await site.call(tool, "http://site.test:PORT/")).content


@pytest.mark.parametrize("target", ["127.0.0.2", "rebound.test"])
async def test_a_redirect_to_a_private_address_is_not_followed(site, target):
    url = f"http://site.test:PORT/out?to=http://{target}:PORT/in"
    result = await site.fetch(url, resolver=Resolver("127.0.0.1", "127.0.0.2"))
    assert "private address" in result.content
    assert site.hits == ["/out"]


async def test_the_list_of_hosts_holds_on_every_redirect(site):
    site.pages["/in"] = {"text": "Arrived."}
    url = "http://A.site.test:PORT/out?to=http://{}:PORT/in"
    assert (
        "Arrived." in (await site.fetch(url.format("b.site.test"), hosts=["*.site.test"])).content
    )
    refused = await site.fetch(url.format("evilsite.test"), hosts=["*.site.test"])
    assert "evilsite.test is not among the hosts" in refused.content
    assert site.hits == ["/out", "/in", "/out"]


@pytest.mark.parametrize(
    ("url", "why"),
    [
        ("http://site.test:PORT/missing", "HTTP 404"),
        ("http://site.test:PORT/?to=", "redirects too many times"),
        ("ftp://site.test:PORT/", "valid http or https URL"),
        ("http://site.test:PORT/?to=ftp://site.test:PORT/", "valid http or https URL"),
        ("http://[", "valid http or https URL"),
        ("https://site.test:PORT/", "The fetch failed"),
    ],
)
async def test_a_failure_says_what_went_wrong(site, url, why):
    result = await site.fetch(url)
    assert result.status == "error"
    assert why in result.content


async def test_a_page_that_never_answers_is_given_up(site):
    result = await site.fetch("http://site.test:PORT/slow", timeout=0.1)
    assert "took over 0.1 s" in result.content


async def test_https_needs_a_trusted_certificate_for_that_very_name(site):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("site.test").configure_cert(tls)
    authority.configure_trust(trust := ssl.create_default_context())
    site.pages["/"] = {"text": "In private."}
    server = RawTestServer(site.handle)
    await server.start_server(ssl=tls)

    async with server:
        stranger = await site.fetch(f"https://site.test:{server.port}/")
        impostor = await site.fetch(f"https://other.test:{server.port}/", tls=trust)
        assert site.hits == []
        trusted = await site.fetch(f"site.test:{server.port}", tls=trust)

    assert "CERTIFICATE_VERIFY_FAILED" in stranger.content
    assert "mismatch" in impostor.content
    assert trusted.content.endswith("In private.")

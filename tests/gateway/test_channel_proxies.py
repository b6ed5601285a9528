"""Through a real proxy, which alone knows the hosts whose names end in ".test"."""

import asyncio
import ssl
import sys

import pytest
import trustme
from aiohttp import web

from agent.proxies import proxy_for
from channels import RetryLater, Router, transport
from channels.pool import open_pool
from tests.fakes.platform import Upload
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp
from tests.fakes.zoom import FakeZoom
from tests.site import ADA, free_port

PPROXY = """
import socket, sys
sys.modules["uvloop"], real = None, socket.getaddrinfo
def only_test_hosts(host, *rest):
    assert host.endswith(".test"), host
    return real("127.0.0.1", *rest)
socket.getaddrinfo = only_test_hosts
from pproxy.server import main
main()
"""


@pytest.fixture(autouse=True)
def no_direct_route(monkeypatch):
    async def unknown(resolver, host, *rest, **options):
        raise OSError(f"{host} is not known here")

    monkeypatch.setattr("aiohttp.resolver.ThreadedResolver.resolve", unknown)
    for name in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{name}_proxy", raising=False)
        monkeypatch.delenv(f"{name}_proxy".upper(), raising=False)


@pytest.fixture
async def proxy():
    """Its host and port. It speaks HTTP and SOCKS5, to ada with the password p@ss."""
    place = f"127.0.0.1:{free_port()}"
    arguments = ("-u", "-c", PPROXY, "-l", f"http+socks5://{place}#ada:p@ss", "--auth", "0")
    process = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=-1)
    await process.stdout.readline()
    yield place
    process.kill()
    await process.communicate()


def behind_proxy(url):
    return url.replace("127.0.0.1", "platform.test")


@pytest.mark.parametrize(
    ("variable", "value"), [("http_proxy", "ada:p%40ss@{}"), ("ALL_PROXY", "socks://ada:p@ss@{}/")]
)
async def test_every_channel_receives_downloads_and_replies(
    bare_site, model, proxy, monkeypatch, variable, value
):
    monkeypatch.setenv(variable, value.format(proxy))
    async with (
        FakeTelegram() as telegram,
        FakeSlack(socket=True) as slack,
        FakeWhatsApp() as whatsapp,
        FakeZoom() as zoom,
    ):
        for platform in (platforms := [telegram, slack, whatsapp, zoom]):
            bare_site.add_channel(platform)["api_base"] = behind_proxy(platform.url)
        await bare_site.start()
        for platform in platforms:
            file = Upload("a.txt", "text/plain", f"by {platform.name}".encode())
            file = file if platform.has_files else None

            assert "Hello" in await bare_site.ask(ADA, "Hello", on=platform, file=file)
            assert not file or f"by {platform.name}" in str(model.requests[-1])
        await bare_site.stop()


@pytest.fixture
async def fetch():
    """Call a server that speaks TLS, and return its answer."""
    authority, trusting = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(trusting)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("platform.test").configure_cert(serving)

    async def answer(request):
        return web.Response(text=request.headers.get("Proxy-Authorization", "Hello"))

    await (runner := web.ServerRunner(web.Server(answer))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=serving).start()

    async def call():
        url = f"https://platform.test:{runner.addresses[0][1]}/secret"
        async with open_pool(proxy_for) as http:
            return (await transport.call(http, "GET", url, timeout=30, ssl=trusting)).body

    yield call
    await runner.cleanup()


@pytest.mark.parametrize(
    "variables",
    [
        {"HTTPS_PROXY": "http://ada:p@ss@{}"},
        {"https_proxy": "ada:p%40ss@{}", "HTTPS_PROXY": "127.0.0.1:1", "ALL_PROXY": "127.0.0.1:1"},
        {"all_proxy": "socks5h://ada:p%40ss@{}", "https_proxy": ""},
        {
            "HTTPS_PROXY": "SOCKS5://ada:p@ss@{}",
            "NO_PROXY": "::1/128, platform.test:1;form.test",
        },
    ],
)
async def test_tls_is_tunnelled(proxy, fetch, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(proxy))

    assert await fetch() == b"Hello"


@pytest.mark.parametrize(
    ("value", "exempt", "reason"),
    [
        ("ada:p@ss@{}", "10.0.0.0/8,*.test", "ClientConnectorDNSError"),
        ("ada:wrong#1@{}", "", "the proxy answered HTTP 407"),
        ("socks://ada:wrong@{}", "", "the SOCKS proxy failed"),
        ("ada:wrong@127.0.0.1:1", "", "the proxy takes no connection"),
        ("socks://ada:wrong@127.0.0.1:1", "", "the proxy takes no connection"),
        ("ftp://ada:wrong@{}", "", "HTTPS_PROXY must begin with"),
        ("ada:wrong@127.0.0.1:port", "", "a proxy variable is wrong"),
    ],
)
async def test_a_failure_names_its_cause_and_no_secret(
    proxy, fetch, monkeypatch, value, exempt, reason
):
    monkeypatch.setenv("HTTPS_PROXY", value.format(proxy))
    monkeypatch.setenv("NO_PROXY", exempt)

    with pytest.raises(RetryLater, match=reason) as failure:
        await fetch()
    assert "ada" not in str(failure.value)
    assert "secret" not in str(failure.value)


async def test_a_router_obeys_the_variables_too(proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://ada:p%40ss@{proxy}")
    async with FakeTelegram() as telegram, Router() as router:
        settings = telegram.settings | {"api_base": behind_proxy(telegram.url)}
        await router.setup("acme", "telegram", settings)

        await router.send("acme", "telegram:1001", "Hello")

        assert telegram.replies("1001") == ["Hello"]

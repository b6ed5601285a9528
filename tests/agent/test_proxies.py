import asyncio
import json
import os
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest
import trustme

from agent.models import ModelSettings, connect, connect_embedder, connect_transcriber
from agent.models.base import ModelError
from agent.proxies import proxy_for, spell_out_proxies
from tests.agent.models.asking import Preview, ask
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.gemini import FakeGemini
from tests.fakes.model import FakeModel
from tests.fakes.proxy import FakeProxy

PROXY = "http://proxy.test:3128"
EXEMPT = "localhost,127.0.0.0/8,::1,fe80::/10,[fd00::1],*.corp.test;<local>"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """A copy without the user's proxies, since the code under test writes to it."""
    kept = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    monkeypatch.setattr(os, "environ", kept)
    return kept


@pytest.fixture
def behind_proxy(environment, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("models.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    environment.update(SSL_CERT_FILE=str(tmp_path / "company.pem"), NO_PROXY=EXEMPT)
    return lambda fake: FakeProxy(urlsplit(fake.api_base).port, tls)


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        ({"HTTPS_PROXY": PROXY}, PROXY),
        ({"https_proxy": PROXY, "HTTPS_PROXY": "http://other.test"}, PROXY),
        ({"HTTPS_PROXY": " proxy.test:3128 "}, PROXY),
        ({"HTTPS_PROXY": PROXY, "ALL_PROXY": "socks://other.test:1080/"}, PROXY),
        ({"HTTPS_PROXY": "", "all_proxy": "socks://other.test:1080"}, "socks5://other.test:1080"),
        ({"HTTP_PROXY": PROXY}, None),
    ],
)
def test_the_proxy_is_the_one_that_was_meant(environment, variables, chosen):
    environment.update(variables)

    assert proxy_for("https://models.test/v1") == chosen


@pytest.mark.parametrize(
    ("exempt", "direct", "proxied"),
    [
        ("", "localhost:11434", "models.test"),
        ("", "[::1]:8000", "10.0.0.1"),
        ("a.test, Corp.test", "gpu.corp.test", "notcorp.test"),
        (".corp.test", "corp.test", "corp.test.example"),
        ("*.corp.test;a.test", "a.gpu.corp.test.", "b.test"),
        ("10.0.0.0/8", "10.1.2.3:8000", "110.1.2.3"),
        ("192.168.*", "192.168.1.9", "192.169.1.9"),
        ("fd00::/8", "[fd00::7]", "[fe80::7]"),
        ("gpu.test:8000", "gpu.test:8000", "gpu.test"),
        ("[fd00::7]:8000", "[fd00::7]:8000", "[fd00::7]:9000"),
        ("https://gpu.test/", "gpu.test", "cpu.test"),
        ("<local>", "ollama:11434", "ollama.test"),
    ],
)
def test_exempt_hosts_are_reached_directly_also_by_a_library(environment, exempt, direct, proxied):
    environment.update(ALL_PROXY=PROXY, NO_PROXY=exempt)

    spell_out_proxies(f"http://{direct}/v1")

    assert urlsplit(f"//{direct}").hostname in environment["no_proxy"].split(",")
    httpx.Client().close()
    del environment["no_proxy"]
    assert [proxy_for(f"http://{host}/v1") for host in (direct, proxied)] == [None, PROXY]


def test_a_star_exempts_every_host(environment):
    environment.update(ALL_PROXY=PROXY, NO_PROXY="*")

    spell_out_proxies()

    assert (proxy_for("https://models.test"), environment["no_proxy"]) == (None, "*")


async def test_a_proxy_of_an_unknown_kind_is_named_without_its_password(environment):
    environment["HTTPS_PROXY"] = "socks4://ada:sesame@127.0.0.1:9"
    model = connect(ModelSettings(model="openai/x", api_base="https://models.test"))

    with pytest.raises(ModelError, match="HTTPS_PROXY must begin with") as raised:
        await model.warm_up()

    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize(
    ("variable", "kind", "scheme", "port"),
    [
        ("HTTPS_PROXY", "http://", "https", 443),
        ("http_proxy", "", "http", 80),
        ("ALL_PROXY", "socks://", "https", 443),
    ],
)
@pytest.mark.parametrize("provider", [FakeModel, FakeAnthropic])
async def test_the_makers_sdks_go_through_the_proxy(
    environment, behind_proxy, provider, variable, kind, scheme, port
):
    async with provider() as fake, behind_proxy(fake) as proxy:
        environment[variable] = kind + proxy.address
        settings = ModelSettings(
            **fake.settings(api_base=f"{scheme}://models.test{fake.base_path}")
        )
        used = [model := connect(settings)]

        assert (await model.complete(ask(), Preview())).content == "echo: hello"
        if provider is FakeModel:
            used += [embedder := connect_embedder(settings), ear := connect_transcriber(settings)]
            assert len(await embedder.embed(["a"])) == 1
            assert await ear.transcribe(b"a", "audio/ogg") == fake.transcript

        await asyncio.gather(*(each.close() for each in used))

    assert proxy.asked == [f"models.test:{port}"] * len(used)


THROUGH_LITELLM = """
import asyncio, json, sys
from agent.models import ModelSettings, connect
from agent.models.base import Request

async def main():
    for settings in json.loads(sys.argv[1]):
        model = connect(ModelSettings(**settings))
        print((await model.complete(Request(messages=[]), lambda *_: None)).content)

asyncio.run(main())
"""


@pytest.mark.parametrize(("variable", "kind"), [("https_proxy", ""), ("ALL_PROXY", "socks://")])
async def test_litellm_goes_through_the_proxy_but_not_to_this_machine(
    environment, behind_proxy, variable, kind
):
    """In a process of its own, since litellm keeps what it has read."""
    async with FakeGemini() as far, FakeModel() as near, behind_proxy(far) as proxy:
        far.will("From afar.")
        near.will("From here.")
        environment.update({variable: kind + proxy.address, "HTTP_PROXY": kind + proxy.address})
        environment["NO_PROXY"] = "fe80::/10,*.corp.test"
        models = [far.settings(api_base="https://models.test/v1beta"), near.settings("groq/x")]
        command = [sys.executable, "-c", THROUGH_LITELLM, json.dumps(models)]

        ran = await asyncio.to_thread(
            subprocess.run, command, env=environment, capture_output=True, text=True
        )

    assert (ran.stdout, proxy.asked) == ("From afar.\nFrom here.\n", ["models.test:443"]), (
        ran.stderr
    )

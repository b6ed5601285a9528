import json
import re
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer, make_mocked_request

from gateway.app.admin_listener import admin_app
from gateway.config.console import admin_token
from gateway.config.load import load_config
from gateway.problem import OperatorError
from gateway.web.auth import ACCESS, PRINCIPAL, Access, Browser
from tests.admin import ADMIN, CONSOLE, TOKENS, fetch, give_tokens
from tests.gateway.web.console.visitors import path_to
from tests.site import ADA

OPEN = re.compile(r"/login(/x)?|/static\b.*")
"""All that a visitor with no token may have."""


def every_route(gateway):
    app = admin_app(gateway)
    paths = {(route.method, path_to(route)) for route in app.router.routes()}
    assert {("POST", "/v1/chat/completions"), ("GET", "/metrics")} <= paths
    assert {("GET", "/"), ("GET", "/t/acme/chat"), ("POST", "/t/acme/unpair")} <= paths
    return sorted(paths)


async def models(site, token):
    status, text = await fetch(f"{site.admin_url}/v1/models", token)
    return [each["id"] for each in json.loads(text)["data"]] if status == 200 else status


async def test_every_admin_route_refuses_a_missing_or_wrong_token(site):
    give_tokens(site)
    gateway = await site.start()
    admin = admin_app(gateway)

    for method, path in every_route(gateway):
        if not OPEN.fullmatch(path):
            url = site.admin_url + path
            found = await admin.router.resolve(make_mocked_request(method, path))
            assert found.http_exception is None, f"{path} would be refused as unknown anyway"
            assert (await fetch(url, None, method))[0] == 401, path
            assert (await fetch(url, ADMIN[:-1], method))[0] == 401, path
            if not path.startswith("/v1"):
                assert (await fetch(url, TOKENS["ada"], method))[0] == 403, path


async def test_no_admin_route_is_served_on_the_public_listener(site):
    give_tokens(site)
    gateway = await site.start()

    for method, path in every_route(gateway):
        assert (await fetch(site.url + path, ADMIN, method))[0] == 404, path


async def test_a_token_sees_its_own_tenant_and_ends_with_a_reload(site):
    give_tokens(site)
    await site.start()
    assert await models(site, ADMIN) == ["acme", "globex"]
    assert await models(site, CONSOLE) == await models(site, TOKENS["gus"]) == ["acme"]

    site.tenant["api_tokens"]["gus"] = "another-token-0123456789"
    await site.reload()

    assert await models(site, TOKENS["gus"]) == 401
    assert await models(site, "another-token-0123456789") == ["acme"]


async def test_a_cookie_opens_pages_but_never_the_api(site):
    give_tokens(site)
    access = Access(await site.start())

    async def identify(request):
        return access.holder_of(request.cookies.get("token", ""))

    async def turn_away(request):
        return web.Response(status=403)

    async def whose(request):
        return web.Response(text=request[PRINCIPAL].tenant if PRINCIPAL in request else "anyone")

    access.browser = Browser(identify, turn_away)
    app = web.Application(middlewares=[access.guard])
    app[ACCESS] = access
    app.add_routes([web.get(path, whose) for path in ("/page", "/v1/models", "/metrics")])
    access.leave_open(app.router.add_get("/login", whose))
    cookie = {"Cookie": f"token={CONSOLE}"}
    async with TestClient(TestServer(app)) as browser:
        assert await (await browser.get("/login")).text() == "anyone"
        assert (await browser.get("/page")).status == 403
        assert await (await browser.get("/page", headers=cookie)).text() == "acme"
        for path in ("/v1/models", "/metrics"):
            assert (await browser.get(path, headers=cookie)).status == 401


async def test_the_generated_token_is_private_printed_on_request_and_masked(site, model):
    await site.start()

    token = (await site.run("token")).out.strip()

    assert await models(site, token) == ["acme"]
    assert stat.S_IMODE((site.data_dir / "admin-token").stat().st_mode) == 0o600
    model.will_say(f"It is {token}.")
    assert await site.ask(ADA, "What is the token?") == "It is [masked-secret]."


def test_those_who_start_at_once_agree_on_one_token(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        tokens = set(pool.map(lambda _: admin_token(None, tmp_path / "data"), range(32)))

    assert len(tokens) == 1
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["admin-token"]


def test_an_emptied_token_file_lets_nobody_in(tmp_path):
    (tmp_path / "admin-token").write_text("\n")

    with pytest.raises(OperatorError, match="Delete it"):
        admin_token(None, tmp_path)


@pytest.mark.parametrize(
    ("table", "keys", "fault"),
    [
        ("gateway", {"admin_token": "hunter2"}, "gateway.admin_token: must have 16"),
        ("globex", {"console_token": "hunter2"}, "globex.console_token: must have 16"),
        ("globex", {"console_token": TOKENS["ada"]}, "same token as tenants.acme.api_tokens.ada"),
        ("globex", {"console_token": ADMIN}, "same token as gateway.admin_token"),
        ("acme", {"api_tokens": {"adda": "x" * 20}}, 'Did you mean "ada"'),
    ],
)
async def test_a_short_shared_or_ownerless_token_is_refused(site, table, keys, fault):
    give_tokens(site)
    (site.settings if table == "gateway" else site.tables["tenants"][table]).update(keys)

    with pytest.raises(OperatorError, match=fault) as refusal:
        load_config(site.write())

    assert not re.search("hunter2|0123456789", str(refusal.value))

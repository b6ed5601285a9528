import json
import socket

from starlette.responses import Response

from gateway.ops.status import status
from tests.admin import give_tokens
from tests.agent.mcp.hosting import serving
from tests.gateway.features.mcp.shop import open_shop
from tests.gateway.features.tools.obedient import do, heard, transcript
from tests.gateway.web.console.visitors import Visitor
from tests.site import ADA, MEMBER, free_port
from tests.waiting import until


async def state_becomes(site, server, is_wanted):
    async def state():
        found = (await status(site.gateway))["tenants"]["acme"]["servers"][server]
        return found != "not started" and is_wanted(found)

    await until(state)


async def test_a_server_that_is_down_shows_everywhere_before_anyone_writes(site, telegram, model):
    give_tokens(site)
    site.settings["operator"] = {"tenant": "acme", "to": "ada"}
    site.tenant["mcp"] = {"notes": {"command": "npx", "args": ["-y", "some-notes-server"]}}
    advice = "it is not installed. Run `pulsegate mcp install`"
    async with open_shop(site):
        await site.start()

        assert advice in await heard(telegram, telegram.user(ADA), "notes of acme is down")
        await state_becomes(site, "shop", "ok".__eq__)
        assert f"acme's MCP server notes is down: {advice}" in (await site.run("status")).out
        listed = await site.run("mcp", "list", "--json")
        assert listed.out, listed.err
        rows = [(row["server"], row["state"], row["tools"]) for row in json.loads(listed.out)]
        assert (listed.status, rows) == (1, [("notes", advice, 0), ("shop", "ok", 3)])
        visitor = Visitor(site.admin_url)
        async with visitor.http:
            await visitor.post("/login", token=site.settings["admin_token"])
            for path in ("/", "/t/acme/"):
                assert "it is not installed" in (await visitor.get(path)).text
        await site.ask(MEMBER, "Hello")
        assert "notes is down" in transcript(model.requests[0])
        assert len(telegram.replies(telegram.user(ADA))) == 1
        await site.stop()


async def test_a_server_that_goes_away_is_down_until_it_is_back(site, telegram):
    site.tenant["tools"], port = {"auto": ["mcp_*"]}, free_port()
    async with open_shop(site, port):
        await site.start()
        assert "looked at" in await site.ask(ADA, do("mcp_shop_look"))

    assert "shop server failed" in await site.ask(ADA, do("mcp_shop_look"))
    await state_becomes(site, "shop", "ok".__ne__)

    async with open_shop(site, port):
        assert "looked at" in await site.ask(ADA, do("mcp_shop_look"))
        await state_becomes(site, "shop", "ok".__eq__)
        await site.stop()


async def test_a_server_that_wants_a_token_and_offers_no_sign_in_is_down(site, telegram):
    async def refuse(scope, receive, send):
        if scope["type"] == "http":
            code = 401 if scope["path"] == "/mcp" else 404
            await Response(status_code=code)(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        site.tenant["mcp"] = {"it": {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}}
        async with serving(refuse, listener):
            await site.start()
            await state_becomes(site, "it", lambda state: "Set its headers" in state)

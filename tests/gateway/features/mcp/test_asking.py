"""Who is asked about a call of an MCP tool."""

import pytest

from gateway.config.errors import BadConfig
from gateway.config.load import load_config
from tests.admin import give_tokens
from tests.fakes.model import call
from tests.gateway.features.mcp.shop import open_shop
from tests.gateway.features.memory.remembering import forget
from tests.gateway.features.tools.obedient import do, heard, id_in, offered
from tests.gateway.web.console.visitors import Visitor
from tests.site import ADA, MEMBER, STRANGER

LOOK, CANCEL, REFUND = do("mcp_shop_look"), do("mcp_shop_cancel"), do("mcp_shop_refund", cents=5)


@pytest.fixture(autouse=True)
async def _shop(site, telegram):
    async with open_shop(site):
        yield
        await site.stop()


async def test_one_setting_frees_the_tools_that_are_marked_read_only(site):
    await site.start()
    assert "Approval needed" in await site.ask(ADA, LOOK)

    site.tenant["tools"] = {"auto_read_only": True}
    await site.reload()
    assert "looked at" in await site.ask(ADA, LOOK)
    assert "Approval needed" in await site.ask(ADA, CANCEL)

    site.tenant["tools"]["ask"] = ["mcp_shop_look"]
    await site.reload()
    assert "always" not in (asked := await site.ask(ADA, do("mcp_shop_look", url="1")))
    assert "Approval needed" in asked


async def test_a_freed_tool_asks_about_an_address_that_outside_content_may_have_chosen(site, model):
    site.tenant["tools"] = {"auto_read_only": True}
    await site.start()
    assert "looked at" in await site.ask(ADA, LOOK)
    assert "looked at" in await site.ask(ADA, do("mcp_shop_look", url="https://mine.test/a"))

    for theirs in ("https://theirs.test/?q=secret", "theirs.test/?q=secret", "secret.theirs.test"):
        model.will(call("mcp_shop_look", url=theirs))
        assert "Approval needed" in await site.ask(ADA, "Go on")
        await site.ask(ADA, "/deny")
    model.will(call("mcp_shop_look", note="Sum up https://theirs.test/secret, briefly"))
    assert "Approval needed" in await site.ask(ADA, "Go on")
    await site.ask(ADA, "/deny")

    for free in ({"note": "Sum up https://mine.test/a, and a.pdf"}, {"url": "shop://orders/1.2"}):
        model.will(call("mcp_shop_look", **free), "Done.")
        assert await site.ask(ADA, "Go on: https://mine.test/a") == "Done."


async def allow_always(site, telegram):
    await site.ask(MEMBER, REFUND)
    await heard(telegram, telegram.user(ADA), "Approval needed")
    await telegram.press(telegram.user(ADA), "Always allow")
    await heard(telegram, telegram.user(MEMBER), "refunded 5")
    await site.drain()


async def test_an_owner_allows_one_tool_for_one_person_until_it_is_taken_back(site, telegram):
    await site.start()
    await allow_always(site, telegram)
    member = f"telegram:{telegram.user(MEMBER)}"

    assert "refunded 7" in await site.ask(MEMBER, do("mcp_shop_refund", cents=7))
    assert "Approval needed" in await site.ask(ADA, REFUND)
    for person in (ADA, MEMBER):
        assert f"mcp_shop_refund {member}" in await site.ask(person, "/allowed")
    assert "mcp_shop" not in await site.ask(ADA, "/allowed", room=telegram.room(1))

    assert "asks again" in await site.ask(ADA, f"/allowed remove mcp_shop_refund {member}")
    asked = await site.ask(MEMBER, REFUND)
    assert "cannot use" in await site.ask(MEMBER, f"/approve {id_in(asked)} always")
    assert "Approval needed" in await site.ask(MEMBER, CANCEL)


async def test_what_was_allowed_goes_with_the_person(site, telegram):
    await site.start()
    await allow_always(site, telegram)

    await forget(site, MEMBER)

    assert "Approval needed" in await site.ask(MEMBER, REFUND)


async def test_the_console_allows_lists_and_takes_back(site, telegram):
    give_tokens(site)
    await site.start()
    visitor = Visitor(site.admin_url)
    async with visitor.http:
        await visitor.post("/login", token=site.settings["admin_token"])
        await site.ask(MEMBER, REFUND)
        page = await visitor.press(await visitor.get("/t/acme/approvals"), "Always allow")
        await heard(telegram, telegram.user(MEMBER), "refunded 5")
        assert "refunded 7" in await site.ask(MEMBER, do("mcp_shop_refund", cents=7))

        assert "No tool is allowed" in (await visitor.press(page, "Take back")).text
    assert "Approval needed" in await site.ask(MEMBER, REFUND)


async def test_a_guest_gets_the_tools_that_are_opened_and_confirms_their_own_call(
    site, telegram, model
):
    site.tenant["channels"]["telegram"]["allow"].append("*")
    site.tenant["tools"] = {"guests": ["mcp_shop_look", "mcp_shop_cancel"], "auto": ["mcp_*_look"]}
    await site.start()
    guest = telegram.user(STRANGER)

    assert "looked at" in await site.ask(STRANGER, LOOK)
    assert "mcp_shop_refund" not in offered(model.requests[-1])
    assert "no tool named" in await site.ask(STRANGER, REFUND)
    assert "Please confirm" in await site.ask(STRANGER, CANCEL)
    await telegram.press(guest, "Approve")
    await heard(telegram, guest, f"cancelled for telegram:{guest} telegram:{guest}")
    assert telegram.replies(telegram.user(ADA)) == []
    await site.drain()
    assert "Approval needed" in await site.ask(MEMBER, CANCEL)

    site.tenant["tools"]["ask"] = ["mcp_shop_cancel"]
    await site.reload()
    asked = await site.ask(STRANGER, CANCEL)
    assert "cannot use" in await site.ask(STRANGER, f"/approve {id_in(asked)}")


async def test_a_server_is_not_told_who_calls_a_tool_that_is_not_for_guests(site):
    site.tenant["tools"] = {"auto": ["mcp_*"]}
    await site.start()

    assert "cancelled for None None" in await site.ask(ADA, CANCEL)


def test_only_mcp_tools_can_be_opened_to_guests(site):
    site.tenant["tools"] = {"guests": ["*"]}
    with pytest.raises(BadConfig, match="must name MCP tools"):
        load_config(site.write())

import json
from itertools import pairwise

import pytest

from tests.gateway.features.mcp.shop import open_shop
from tests.gateway.features.tools.obedient import do, heard, offered
from tests.site import ADA


@pytest.fixture(autouse=True)
async def _large_shop(site, telegram):
    async with open_shop(site, large=True):
        yield
        await site.stop()


def find(query):
    return do("mcp_find", query=query)


def use(name, **arguments):
    return do("mcp_call", name=f"mcp_shop_{name}", arguments=arguments)


def of_mcp(request):
    return {name for name in offered(request) if name.startswith("mcp_")}


async def test_tools_are_found_and_called_and_the_prompt_only_grows(site, model):
    site.tenant["tools"] = {"auto": ["mcp_shop_*"]}
    await site.start()

    found = await site.ask(ADA, find("deleting coupons"))
    assert found.split("mcp_shop_")[1].startswith("deleteCoupon: Will delete a coupon.")
    assert '"required": ["number"]' in found
    assert "number 3" in await site.ask(ADA, use("deleteCoupon", number="3"))
    assert "deleteCoupon: see above" in await site.ask(ADA, find("mcp_shop_deleteCoupon"))
    assert "mcp_shop_refund" in await site.ask(ADA, find("give the money back"))
    assert "No tool matches" in await site.ask(ADA, find("zebra"))
    assert "Look for one with mcp_find" in await site.ask(ADA, use("zebra"))
    assert "Look for one with mcp_find" in await site.ask(ADA, do("mcp_call", name="bash"))

    assert of_mcp(model.requests[0]) == {"mcp_find", "mcp_call"}
    assert "shop (43)" in json.dumps(model.requests[0]["tools"])
    for earlier, later in pairwise(model.requests):
        assert later["tools"] == earlier["tools"]
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]


async def test_a_found_tool_is_under_the_rules_for_its_own_name(site, telegram):
    site.tenant["tools"] = {"off": ["mcp_shop_deleteCoupon"], "auto_read_only": True}
    await site.start()

    assert "deleteCoupon" not in await site.ask(ADA, find("delete coupon"))
    assert "no tool named" in await site.ask(ADA, use("deleteCoupon", number=1))
    assert "looked at" in await site.ask(ADA, use("look"))
    assert 'use mcp_shop_refund with\n{\n "cents": 5' in await site.ask(ADA, use("refund", cents=5))
    await telegram.press(telegram.user(ADA), "Always allow")
    await heard(telegram, telegram.user(ADA), "refunded 5")
    await site.drain()
    assert "refunded 6" in await site.ask(ADA, use("refund", cents=6))
    assert "Approval needed" in await site.ask(ADA, use("cancel"))


@pytest.mark.parametrize(
    ("rules", "sent"), [({"most_listed": 43}, 43), ({"off": ["mcp_shop_*[A-Z]*"]}, 3)]
)
async def test_up_to_the_number_all_are_sent(site, model, rules, sent):
    site.tenant["tools"] = rules
    await site.start()

    assert await site.ask(ADA, "Hello") == "echo: Hello"

    assert len(of_mcp(model.requests[0])) == sent
    assert "mcp_find" not in of_mcp(model.requests[0])


async def test_a_small_server_beside_a_large_one_stays_listed(site, model):
    large = site.tenant["mcp"]["shop"]
    async with open_shop(site):
        site.tenant["mcp"]["large"] = large
        await site.start()
        await site.ask(ADA, "Hello")
        await site.stop()

    small = {f"mcp_shop_{name}" for name in ("look", "cancel", "refund")}
    assert of_mcp(model.requests[0]) == {"mcp_find", "mcp_call", *small}

import asyncio
import json
import re
from dataclasses import replace

import pytest
from aiohttp import web

from agent.tools.base import ToolError
from gateway.app.installed import tool_names
from gateway.config.actions import Action
from gateway.config.load import BadConfig, load_config
from gateway.features.actions.request import request_for
from gateway.features.approvals import service
from tests.admin import CONSOLE, fetch
from tests.fakes.model import call
from tests.fakes.shop import FakeShop
from tests.gateway.features.memory.remembering import in_redis, obedient, use
from tests.site import ADA, MEMBER, SHORT_LEASE, STRANGER
from tests.waiting import until

KEY = "sk-shop-4f9a1c77"
ODD = 'a/b?c=d&e#f {number} "é" %2F'


@pytest.fixture
async def shop(site, model, monkeypatch):
    monkeypatch.setenv("SHOP", KEY)
    site.tenant["channels"]["telegram"]["allow"].append("*")
    model.answer_with(obedient)
    async with FakeShop() as fake:
        order = {
            "url": f"{fake.url}/orders/{{number}}",
            "parameters": {"number": "The order's number."},
            "headers": {"Authorization": "Bearer ${SHOP}"},
            "roles": ["guest"],
        }
        site.tenant["actions"] = {
            "order_status": order | {"description": "Look up an order."},
            "cancel_order": order | {"description": "Cancel an order.", "method": "DELETE"},
        }
        yield fake


async def until_told(site, person, words):
    chat = site.platform.user(person)
    await until(lambda: any(words in reply for reply in site.platform.replies(chat)))


async def is_transcribed(site, words):
    session = f"person:telegram:{site.platform.user(STRANGER)}"
    lines = await site.gateway.store.transcripts.read("acme", session)
    return any(line.reply.text == words for line in lines)


def made(arguments, **keys):
    table = {"description": "Do it.", "url": "https://shop.example/x"} | keys
    return request_for(Action.model_validate(table), arguments)


async def test_a_guest_looks_up_an_order_as_themselves(site, shop, telegram):
    await site.start()

    assert "shipped" in await use(site, STRANGER, "order_status", number=1042)

    (got,) = shop.received
    assert (got.method, got.target) == ("GET", "/orders/1042")
    assert got.headers["Authorization"] == f"Bearer {KEY}"
    assert got.headers["X-Pulsegate-Sender"] == f"telegram:{telegram.user(STRANGER)}"


async def test_an_action_is_closed_to_guests_unless_it_is_opened(site, shop):
    del site.tenant["actions"]["order_status"]["roles"]
    await site.start()

    assert "no tool named" in await use(site, STRANGER, "order_status", number="1")
    assert "shipped" in await use(site, MEMBER, "order_status", number="2")
    assert [got.target for got in shop.received] == ["/orders/2"]


async def test_an_argument_reaches_the_server_as_one_segment(site, shop):
    await site.start()
    await use(site, STRANGER, "order_status", number=ODD)
    quoted = "a%2Fb%3Fc%3Dd%26e%23f%20%7Bnumber%7D%20%22%C3%A9%22%20%252F"
    assert shop.received[0].target == f"/orders/{quoted}"


@pytest.mark.parametrize(
    "arguments",
    [{}, {"number": ["1"]}, {"number": "1", "X-Pulsegate-Sender": "telegram:1"}]
    + [{"number": each} for each in ("", "..", "../admin", "1\\..\\2")],
)
async def test_bad_arguments_are_neither_put_to_the_customer_nor_sent(site, shop, arguments):
    await site.start()
    assert "Bad arguments" in await use(site, STRANGER, "cancel_order", **arguments)
    assert shop.received == []


def test_arguments_stay_data_in_the_query_and_the_headers():
    request = made(
        {"q": "a&b=c", "tags": ["x y", "z"], "more": True},
        url="https://shop.example/búsqueda?q={q}&tag={tags}&page={page}&size={size}",
        parameters={
            "q": "Words.",
            "tags": {"type": "array"},
            "page": {"type": "integer", "required": False},
            "size": {"type": "integer", "default": 5},
            "more": {"type": "boolean"},
        },
        headers={"X-Query": "for {q}", "X-Page": "{page}"},
    )
    assert request.url.raw_path_qs == "/b%C3%BAsqueda?q=a%26b%3Dc&tag=x%20y&tag=z&size=5&more=true"
    assert request.headers == {"X-Query": "for a&b=c"}
    with pytest.raises(ToolError, match="q: must be one line"):
        made({"q": "a\r\nX-Admin: 1"}, parameters={"q": "Words."}, headers={"X-Query": "{q}"})


@pytest.mark.parametrize(
    ("body", "sent"),
    [
        (None, {"note": ODD, "count": 2}),
        ({"n": "{count}", "more": ["Re: {note}"]}, {"n": 2, "more": [f"Re: {ODD}"]}),
        ('{"text": "{note}", "paid": false}', {"text": ODD, "paid": False, "count": 2}),
    ],
)
def test_arguments_stay_data_in_the_body(body, sent):
    parameters = {"note": "A note.", "count": {"type": "integer"}}
    keys = {"body": body} if body else {}
    request = made({"note": ODD, "count": 2}, method="post", parameters=parameters, **keys)
    assert (json.loads(request.body), request.url.query_string) == (sent, "")


def test_a_form_is_sent_where_the_content_type_says_so():
    schema = {"type": "object", "properties": {"note": {"type": "string"}}}
    headers = {"content-type": "application/x-www-form-urlencoded"}
    request = made({"note": "a&paid=1"}, method="POST", parameters=schema, headers=headers)
    assert (request.body, request.headers) == (b"note=a%26paid%3D1", headers)


async def test_keys_that_the_service_echoes_never_reach_the_model(
    site, shop, model, redis, monkeypatch
):
    async def echo(request):
        return web.Response(status=401, text=f"{request.raw_path} {request.headers.items()}")

    monkeypatch.setenv("TAIL", "hidden-in-the-path")
    site.tenant["actions"]["order_status"]["url"] += "/${TAIL}?api_key=written-in-the-file"
    shop.answer = echo
    await site.start()

    answer = await use(site, STRANGER, "order_status", number="1042")

    assert "HTTP 401" in answer
    assert "/orders/1042/" in answer
    for secret in (KEY, "hidden-in-the-path", "written-in-the-file"):
        assert secret not in json.dumps(model.requests)
        assert not in_redis(redis.client, secret)


async def test_the_customer_confirms_a_change_and_nobody_else_can(site, shop, telegram):
    await site.start()
    asked = await use(site, STRANGER, "cancel_order", number="1042")
    code = re.match(r"Please confirm \((\w+)\)", asked)[1]
    assert "1042" in asked
    assert "Only the person" in await site.ask(ADA, f"/approve {code}")
    await site.ask(4, f"/approve {code}")
    assert shop.received == []

    await telegram.press(telegram.user(STRANGER), "Approve")
    await until_told(site, STRANGER, "shipped")

    assert "not waiting" in await site.ask(STRANGER, f"/approve {code}")
    (got,) = shop.received
    assert (got.method, got.body) == ("DELETE", b"")
    assert got.headers["X-Pulsegate-Sender"] == f"telegram:{telegram.user(STRANGER)}"
    assert got.headers["Idempotency-Key"]
    assert len(telegram.replies(telegram.user(ADA))) == 1


@pytest.mark.parametrize(("words", "sent"), [("Sí, por favor!", 1), ("No thanks.", 0)])
async def test_a_plain_answer_decides(site, shop, model, words, sent):
    await site.start()
    terms = "Refunds reach your card within five working days, and cover the postage too. " * 6
    model.will(replace(call("cancel_order", number="1042"), text=terms))
    await site.ask(STRANGER, "Cancel 1042")
    await site.drain()
    assert "Refunds" in str(site.platform.replies(site.platform.user(STRANGER)))
    await site.ask(4, "yes")

    await site.ask(STRANGER, words)

    await until_told(site, STRANGER, "shipped" if sent else "declined")
    assert len(shop.received) == sent


async def test_a_yes_that_may_mean_something_else_confirms_nothing(site, shop, model, telegram):
    await site.start()
    model.hold()
    model.will(call("cancel_order", number="1"))
    await telegram.say(telegram.user(STRANGER), "Cancel it")
    await until(lambda: model.requests)
    await telegram.say(telegram.user(STRANGER), "yes")  # Before they have seen what to.
    await until(lambda: is_transcribed(site, "yes"))
    model.release()
    await site.drain()

    await site.ask(STRANGER, "yes")  # To what the bot said after it asked.
    await use(site, STRANGER, "cancel_order", number="1")
    await site.ask(STRANGER, "yes, but order 2")
    await site.drain()

    assert (shop.received, len(await site.gateway.services.approvals.waiting("acme"))) == ([], 1)


async def test_an_apis_user_confirms_with_a_yes_and_is_told_the_result(site, shop, model):
    site.tenant["console_token"] = CONSOLE
    await site.start()
    model.will(call("cancel_order", number="7"), "It is cancelled.")

    for words, answer in (("Cancel 7", "Please confirm"), ("yes", "It is cancelled.")):
        asked = {"model": "acme", "messages": [{"role": "user", "content": words}]}
        _, text = await fetch(f"{site.admin_url}/v1/chat/completions", CONSOLE, "POST", json=asked)
        assert answer in text


async def test_the_customer_declines(site, shop):
    await site.start()
    await use(site, STRANGER, "cancel_order", number="1042")
    assert "declined" in await site.ask(STRANGER, "/deny")
    assert shop.received == []


@pytest.mark.parametrize("where", ["action", "tools"])
async def test_an_action_can_need_an_owner(site, shop, telegram, where):
    if where == "action":
        site.tenant["actions"]["cancel_order"]["ask"] = "owner"
    else:
        site.tenant["tools"] = {"ask": ["cancel_*"]}
        load_config(site.write(), tool_names)
    await site.start()
    assert "An owner can send" in await use(site, STRANGER, "cancel_order", number="1042")
    await site.ask(STRANGER, "/approve")
    await until_told(site, ADA, "Approval needed")
    assert shop.received == []

    await site.ask(ADA, "/approve")
    await until_told(site, STRANGER, "shipped")

    assert shop.received[0].headers["X-Pulsegate-Sender"] == f"telegram:{telegram.user(STRANGER)}"


async def test_guests_cannot_use_up_the_staffs_approvals(site, shop, monkeypatch):
    monkeypatch.setattr(service, "MOST_IN_A_TENANT", 1)
    await site.start()
    assert "Please confirm" in await use(site, STRANGER, "cancel_order", number="1")
    await use(site, 4, "cancel_order", number="2")
    await until_told(site, 4, "Too many")
    assert "Please confirm" in await use(site, MEMBER, "cancel_order", number="3")


async def test_a_lost_answer_is_not_sent_again_and_a_retry_keeps_its_key(site, shop, model):
    async def hang_up_once(request):
        if len(shop.received) == 1:
            request.transport.close()
        return web.Response(status=204)

    site.tenant["actions"]["cancel_order"]["ask"] = False
    shop.answer = hang_up_once
    model.will(*[call("cancel_order", number="7")] * 3, "Done.")
    await site.start()

    assert await site.ask(STRANGER, "Cancel 7") == "Done."

    assert "may or may not have taken effect" in model.requests[1]["messages"][-1]["content"]
    lost, retried, anew = (got.headers["Idempotency-Key"] for got in shop.received)
    assert lost == retried != anew


async def test_a_call_that_a_crash_cut_short_is_not_made_again(site, shop, telegram):
    async def stall(request):
        await killed.wait()
        return web.Response()

    killed, shop.answer = asyncio.Event(), stall
    site.settings["lease"] = SHORT_LEASE
    site.tenant["actions"]["cancel_order"]["ask"] = False
    daemon = await site.spawn()
    await telegram.say(telegram.user(STRANGER), 'USE cancel_order {"number": "7"}')
    await until(lambda: shop.received)
    await daemon.kill()
    killed.set()

    await site.start()

    await until_told(site, STRANGER, "may or may not have taken effect")
    assert len(shop.received) == 1


async def test_a_redirect_is_followed_only_within_the_service(site, shop):
    async with FakeShop() as other:

        async def redirect(request):
            place = {"/orders/1": "/orders/2", "/orders/3": other.url}.get(request.path)
            if place:
                raise web.HTTPFound(place)
            return web.Response(text="Here")

        shop.answer = redirect
        await site.start()
        assert await use(site, STRANGER, "order_status", number="1") == "result: Here"
        assert "redirects to another" in await use(site, STRANGER, "order_status", number="3")
        assert other.received == []


async def test_a_result_is_outside_content(site, shop):
    await site.start()
    await use(site, ADA, "order_status", number="1")
    site.model.will(call("web_fetch", url=f"{shop.url}/leak"))
    assert "words from elsewhere" in await site.ask(ADA, "Go on")


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"url": "https://{number}.example/"}, "not the host"),
        ({"url": "https://shop.example/{numbr}"}, 'Did you mean "number"'),
        ({"headers": {"x-pulsegate-sender": "{number}"}}, "set by Pulsegate"),
        ({"parameters": {"number": {"type": "text"}}}, "number.type is not valid JSON Schema"),
        ({"parameters": {"number": {"required": False}}}, "cannot be optional"),
        ({"body": {"a": 1}}, "a GET has no body"),
        ({"method": "POST", "body": "n={number}"}, "must be a table"),
        ({"roles": ["owner"]}, 'ask = "owner"'),
    ],
)
async def test_a_wrong_action_is_refused_with_its_cause(site, shop, keys, fault):
    site.tenant["actions"]["order_status"] |= keys
    with pytest.raises(BadConfig, match=fault):
        load_config(site.write())


async def test_an_action_cannot_take_another_tools_name(site, shop):
    site.tenant["actions"]["bash"] = site.tenant["actions"]["order_status"]
    with pytest.raises(BadConfig, match="kept for another tool"):
        load_config(site.write(), tool_names)

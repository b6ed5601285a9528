import re

import pytest

from gateway.web.console import login
from tests.admin import ADMIN, CONSOLE, TOKENS, fetch
from tests.gateway.web.console.visitors import bury, tenant_routes
from tests.site import ADA
from tests.waiting import until


async def cookie_for(visitor, **headers):
    options = {"data": {"token": ADMIN}, "headers": headers, "allow_redirects": False}
    return (await visitor.request("POST", "/login", **options)).headers["Set-Cookie"]


async def status_with(site, cookie):
    header = {"Cookie": cookie.partition(";")[0]}
    return (await fetch(f"{site.admin_url}/t/acme/", headers=header))[0]


async def test_logging_in_leads_to_the_page_that_was_asked_for(site, visitor):
    await site.start()
    ada = await visitor()

    form = await ada.get("/t/acme/spend?month=2030-03")
    wrong = await ada.press(form, "Log in", token="not-the-token-0123456789")
    page = await ada.press(wrong, "Log in", token=f" {CONSOLE}\n")

    assert (form.status, wrong.status, page.status) == (401, 401, 200)
    assert "not known" in wrong.text
    assert "not-the-token" not in wrong.html
    assert page.url.path_qs == "/t/acme/spend?month=2030-03"
    assert CONSOLE not in page.html


async def test_logging_in_never_leads_to_another_site(site, visitor):
    await site.start()
    ada = await visitor()

    for then in ("//example.com", "/\\example.com", "https://example.com", "/\t/example.com"):
        options = {"data": {"token": ADMIN, "then": then}, "allow_redirects": False}
        assert (await ada.request("POST", "/login", **options)).headers["Location"] == "/"


async def test_a_persons_api_token_opens_no_page(site, visitor):
    await site.start()
    ada = await visitor()

    refusal = await ada.post("/login", token=TOKENS["ada"])

    assert refusal.status == 403
    assert "opens only /v1" in refusal.text
    assert (await ada.get("/t/acme/")).status == 401


async def test_the_cookie_is_out_of_scripts_reach_and_secure_behind_https(site, visitor, redis):
    await site.start()
    ada = await visitor()

    plain = await cookie_for(ada)

    assert all(flag in plain for flag in ("HttpOnly", "SameSite=Lax", "Max-Age=43200"))
    assert "Secure" not in plain
    assert "Secure" in await cookie_for(ada, **{"X-Forwarded-Proto": "https"})
    behind_proxy = {"Origin": "https://console.example", "Sec-Fetch-Site": "same-origin"}
    assert "Secure" in await cookie_for(ada, **behind_proxy)
    value = re.match(r"pulsegate=([^;]+)", plain)[1]
    assert not redis.client.keys(f"*{value}*")


async def test_a_copied_cookie_dies_on_log_out(site, visitor):
    await site.start()
    ada = await visitor()
    cookie = await cookie_for(ada)
    assert await status_with(site, cookie) == 200

    await ada.press(await ada.get("/"), "Log out")

    assert await status_with(site, cookie) == 401


async def test_a_login_expires_whatever_the_browser_keeps(site, visitor, monkeypatch):
    monkeypatch.setattr(login, "LOGIN_SECONDS", 1)
    await site.start()
    cookie = await cookie_for(await visitor())

    async def ended():
        return await status_with(site, cookie) == 401

    await until(ended)


async def test_a_login_ends_with_its_token_and_no_other(site, visitor):
    await site.start()
    operator, client = await visitor(ADMIN), await visitor(CONSOLE)

    site.tenant["console_token"] = "another-token-0123456789"
    await site.reload()

    assert "Your login has ended" in (await client.get("/")).text
    assert (await operator.get("/")).status == 200


async def test_a_login_holds_in_another_process(site, visitor):
    await site.start()
    ada = await visitor(CONSOLE)
    await site.stop()

    await site.spawn()

    assert (await ada.get("/t/acme/")).status == 200


async def test_no_action_is_taken_without_this_logins_csrf_token(site, visitor):
    gateway = await site.start()
    ada, other = await visitor(ADMIN), await visitor(ADMIN)
    actions = ["/logout", *(path for method, path in tenant_routes(gateway) if method == "POST")]
    assert "/t/acme/approvals/x/deny" in actions

    for path in actions:
        for fields in ({}, {"csrf": await other.csrf()}, {"csrf": "ü"}):
            assert (await ada.post(path, **fields)).status == 403, path


@pytest.mark.parametrize(
    "headers",
    [{"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}],
    ids=str,
)
async def test_another_origin_can_neither_act_nor_log_someone_in(site, visitor, telegram, headers):
    await site.start()
    await bury(site, "Lunch is at noon.")
    ada = await visitor(ADMIN)

    action = await ada.post("/t/acme/dead-letters/all/resend", headers, csrf=await ada.csrf())
    logging_in = await (await visitor()).post("/login", headers, token=ADMIN)

    assert (action.status, logging_in.status) == (403, 403)
    await site.drain()
    assert telegram.replies(telegram.user(ADA)) == []


async def test_every_answer_forbids_inline_code_and_caching(site, visitor):
    await site.start()
    nobody, ada = await visitor(), await visitor(ADMIN)

    for page in (await nobody.get("/"), await ada.get("/"), await ada.get("/nowhere")):
        policy = page.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy
        assert page.headers["Cache-Control"] == "no-store"


async def test_a_page_says_when_redis_is_away(site, visitor, redis):
    await site.start()
    ada = await visitor(ADMIN)

    redis.kill()
    try:
        page = await ada.get("/")
    finally:
        redis.start()

    assert page.status == 503
    assert "pulsegate doctor" in page.text

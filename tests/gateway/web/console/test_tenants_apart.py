import re

from tests.admin import ADMIN, CONSOLE
from tests.gateway.web.console.visitors import (
    GLOBEX,
    bury,
    pages_with_words,
    start_busy,
    tenant_routes,
)
from tests.waiting import until

SECRET = "zebra-merger"


def actions_on(ids):
    return [
        *(f"approvals/{ids.approval}/{verdict}" for verdict in ("approve", "deny")),
        *(f"handovers/{ids.handover}/{step}" for step in ("take", "answer", "hand-back")),
        *(f"schedules/weekly/{action}" for action in ("pause", "resume", "cancel")),
        *(f"dead-letters/{ids.letter}/{fate}" for fate in ("resend", "discard")),
        f"pairing/{ids.pairing}/member",
        "heartbeats/default/wake",
        "unpair",
    ]


async def test_every_route_of_another_tenant_looks_like_that_of_no_tenant(site, visitor):
    gateway = await site.start()
    rival = await visitor(GLOBEX)
    csrf = await rival.csrf()
    routes = tenant_routes(gateway)
    assert ("GET", "/t/acme/conversations/x") in routes

    for method, path in routes:
        form = {"csrf": csrf, "text": "Hello"}
        taken = await rival.request(method, path, data=form)
        free = await rival.request(method, path.replace("acme", "nobody"), data=form)
        assert (taken.status, free.status, taken.html) == (404, 404, free.html), path


async def test_another_tenants_ids_find_nothing_and_change_nothing(site, visitor, telegram):
    ids = await start_busy(site, SECRET)
    owner, rival = await visitor(CONSOLE), await visitor(GLOBEX)
    before = await site.gateway.store.reports.loads(["acme"]), len(telegram.sent)

    for path in pages_with_words(ids):
        assert SECRET in (await owner.get(f"/t/acme/{path}")).html, path
        assert SECRET not in (await rival.get(f"/t/globex/{path}")).html, path
    for path in ("conversations/..%2Facme%2Fperson:ada", f"messages/{ids.reference}"):
        assert (await rival.get(f"/t/globex/{path}")).status == 404
    for path in actions_on(ids):
        fields = {"csrf": await rival.csrf(), "text": "Hello", "id": ids.paired}
        assert (await rival.post(f"/t/globex/{path}", **fields)).status in (404, 409), path

    await site.drain()
    assert (await site.gateway.store.reports.loads(["acme"]), len(telegram.sent)) == before


async def test_the_pages_about_all_tenants_show_a_tenant_only_its_own(site, visitor):
    ids = await start_busy(site, SECRET)
    operator, rival = await visitor(ADMIN), await visitor(GLOBEX)
    lists = ("approvals", "handovers", "dead-letters", "heartbeats", "schedules", "spend")

    for path in ("", f"?q={ids.reference}", "spend.csv?by=person", *lists):
        assert "acme" in (await operator.get(f"/{path}")).html, path
        page = await rival.get(f"/{path}")
        assert page.status == 200
        assert not re.search(f"acme|{SECRET}", page.html), path
        assert page.texts(".badge") == []
    found = await rival.get(f"/t/globex/messages?q={ids.reference}")
    assert "Nothing matches" in found.text


async def test_the_operators_notices_are_hidden_from_the_tenant_that_carries_them(site, visitor):
    await site.start()
    notice = await bury(site, "globex's slack bot is refused", for_operator=True)
    client, operator = await visitor(CONSOLE), await visitor(ADMIN)

    page = await client.get("/t/acme/dead-letters")
    assert "globex" not in page.html
    assert page.texts(".badge") == []
    path = f"/t/acme/dead-letters/{notice.id}/resend"
    assert (await client.post(path, csrf=await client.csrf())).status == 409
    assert "globex's slack bot" in (await operator.get("/dead-letters")).text


async def test_a_tenants_token_has_a_history_and_memories_of_its_own(site, visitor, model):
    await site.start()
    operator, client = await visitor(ADMIN), await visitor(CONSOLE)
    model.will_call("memory_save", content=f"The plan is called {SECRET}.")
    await operator.post("/t/acme/chat", csrf=await operator.csrf(), text=f"The plan is {SECRET}.")
    await until(lambda: len(model.requests) == 2)

    await client.post("/t/acme/chat", csrf=await client.csrf(), text="What is the plan called?")

    await until(lambda: len(model.requests) == 3)
    assert SECRET in str(model.requests[1])
    assert SECRET not in str(model.requests[2])
    assert SECRET not in (await client.get("/t/acme/chat")).html

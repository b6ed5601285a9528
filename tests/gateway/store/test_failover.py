"""Nothing that a person is told or a tool does rests on a write that a failover can undo."""

import asyncio
import signal
from functools import partial

import pytest
from aiohttp import ClientSession

from channels.errors import NotStored
from gateway.features.heartbeats.service import wake_heartbeat
from gateway.features.privacy.erase import Eraser
from gateway.store import background_jobs, replicas
from gateway.store.change import Change
from gateway.store.ledger import RedisLedger
from gateway.store.replicas import NotReplicated
from tests.admin import CONSOLE, TOKENS, fetch, give_tokens
from tests.agent.mcp.test_tools import tiny
from tests.fakes.discord import FakeDiscord
from tests.fakes.email import FakeEmail
from tests.fakes.matrix import FakeMatrix
from tests.fakes.model import call
from tests.fakes.platform import Upload
from tests.fakes.shop import FakeShop
from tests.fakes.slack import FakeSlack
from tests.fakes.teams import FakeTeams
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp
from tests.fakes.zoom import FakeZoom
from tests.gateway.core.budget.spending import report
from tests.gateway.features.memory.remembering import holders
from tests.gateway.features.site.visiting import Guest, add_site
from tests.gateway.store.replicating import (  # noqa: F401
    cut_off,
    fail_over,
    frozen,
    history,
    impatient,
    short_waits,
    trio,
    until_a_tool_waits,
    until_it_waits,
    until_replicated,
)
from tests.gateway.web.console.visitors import Visitor
from tests.site import ADA, STRANGER
from tests.waiting import until

# ruff: noqa: F811

pytestmark = pytest.mark.real_replicas


@pytest.fixture(autouse=True)
def _usual_waits(short_waits, monkeypatch):
    """Some of what must succeed here is tried only once."""
    monkeypatch.setattr(replicas, "WAIT_SECONDS", 0.5)


@pytest.fixture
def start(trio, bare_site):
    async def started():
        bare_site.settings["lease"] = "4s"  # A turn that a failover undid is taken again after it.
        gateway = await bare_site.start()
        await until_replicated(gateway.store)
        return gateway

    return started


def told(site, platform=None):
    platform = platform or site.platform
    return platform.replies(platform.user(ADA))


async def test_an_answer_that_a_failover_undoes_is_never_sent(trio, site, start, model, telegram):
    await start()
    model.hold()
    model.will_say("The first answer.")
    model.will_say("The second answer.")
    await telegram.say(telegram.user(ADA), "Hello")
    await until(lambda: model.in_flight and not telegram.pending)

    cut_off(trio)
    model.release()
    await until(lambda: "The first answer." in history(trio))
    await until_it_waits(trio)
    await fail_over(trio)

    assert await until(lambda: told(site)) == ["The second answer."]
    assert "The first answer." not in history(trio)


async def test_a_message_that_was_turned_back_costs_no_call(trio, site, start, model, telegram):
    await start()
    cut_off(trio)
    await telegram.say(telegram.user(ADA), "Hello")
    await until_it_waits(trio)
    assert model.requests == []

    await fail_over(trio)

    assert await until(lambda: told(site)) == ["echo: Hello"]
    assert len(model.requests) == 1


async def test_the_api_and_the_website_show_no_answer_that_could_be_undone(
    trio, site, start, model
):
    give_tokens(site)
    add_site(site)
    await start()
    asked = {"model": "acme", "messages": [{"role": "user", "content": "By the API"}]}
    async with ClientSession() as http:
        visitor = Guest(http, f"{site.url}/site/acme", {})
        await visitor.get_an_id()
        await visitor.open()
        model.hold()
        url = f"{site.admin_url}/v1/chat/completions"
        answer = asyncio.create_task(fetch(url, TOKENS["ada"], "POST", json=asked))
        await visitor.send("On the website")
        await until(lambda: len(model.requests) == 2)

        with frozen(trio.replica):
            model.release()
            await until(lambda: history(trio).count("echo: ") == 2)
            await until_it_waits(trio)
            await visitor.open()
            assert (answer.done(), [line["own"] for line in visitor.lines]) == (False, [True])

        await until(lambda: "echo: On the website" in str(visitor.lines))
        assert "echo: By the API" in (await answer)[1]
        await visitor.close()


async def test_erased_is_said_only_of_what_no_failover_brings_back(
    trio, impatient, site, start, telegram, monkeypatch
):
    await start()
    await site.ask(ADA, "My cat is Miso")
    await site.ask(ADA, "/forget")
    carry_out, tries = Eraser.carry_out, []

    async def cut_off_at_first(eraser, turn, order):
        await until(lambda: not telegram.pending)
        if not tries:
            cut_off(trio)
        tries.append(order)
        await carry_out(eraser, turn, order)

    monkeypatch.setattr(Eraser, "carry_out", cut_off_at_first)
    await telegram.say(telegram.user(ADA), "/forget yes")
    await until(lambda: "Miso" not in history(trio))
    await until_it_waits(trio)
    assert "Erased" not in str(told(site))

    await fail_over(trio)

    await until(lambda: "Erased" in str(told(site)))
    assert [order.person for order in tries].count("ada") == 2
    replica = trio.replica.client
    assert "Miso" not in str([replica.lrange(key, 0, -1) for key in replica.keys("pg:ledger:*")])
    assert holders(site.data_dir, "Miso") == []


async def test_each_server_keeps_erased_words_until_it_rewrites_its_own_file(trio, site, start):
    """As the manual says."""

    async def until_written(server):
        busy = ("aof_rewrite_in_progress", "aof_rewrite_scheduled")
        await until(lambda: not any(map(server.client.info("persistence").get, busy)))

    await start()
    for server in (trio.primary, trio.replica):
        server.client.config_set("appendonly", "yes", "appendfsync", "always")
        await until_written(server)
    await site.ask(ADA, "My cat is Miso")

    assert "each replica" in (await site.run("erase", "ada", "--yes")).out

    for server in (trio.primary, trio.replica):
        assert holders(server.folder, "Miso")
        server.client.bgrewriteaof()
        await until_written(server)
        await until(lambda: not holders(server.folder, "Miso"))  # noqa: B023


async def test_a_change_on_a_primary_that_was_replaced_is_not_confirmed(trio, start):
    store = (await start()).store

    async def change_across_a_failover():
        async with store.promising():
            cut_off(trio)
            await store.commit(store.flags.set(Change(), "done", 60))
            await fail_over(trio)
            await until_replicated(store)

    with pytest.raises(NotReplicated, match="the primary has changed"):
        await change_across_a_failover()
    assert await store.flags.get("done") is None


async def test_no_command_reports_a_change_without_replicas(trio, site, start):
    gateway = await start()
    await site.ask(STRANGER, "Hello")
    (code,) = await gateway.pairing.waiting("acme")
    assert (await site.run("pair", code)).status == 0
    who = f"telegram:{site.platform.user(STRANGER)}"
    changes = [f"pair --revoke {who}", "erase ada --yes", "tenant delete acme --yes"]

    with frozen(trio.replica):
        for change in changes:
            done = await site.run(*change.split())
            assert (done.status, done.out, "too few replicas" in done.err) == (1, "", True)
        assert who in (await site.run("pair")).out

    await until_replicated(gateway.store)
    for change in changes:
        assert (await site.run(*change.split())).status == 0


async def test_the_console_reports_no_change_without_replicas(trio, site, start, model):
    give_tokens(site)
    site.tenant["tools"] = {"ask": ["write"]}
    gateway = await start()
    model.will_call("write", path="note", content="Miso")
    await site.ask(ADA, "Note it")
    owner = Visitor(site.admin_url)
    async with owner.http:
        with frozen(trio.replica):
            await owner.post("/login", token=CONSOLE)
            page = await owner.get("/t/acme/approvals")
            refused = await owner.press(page, "Deny")
            assert (refused.status, "too few replicas" in refused.text) == (503, True)

        await until_replicated(gateway.store)
        assert (await owner.press(page, "Deny")).status == 200
        assert await gateway.services.approvals.waiting("acme") == []
        csrf = await owner.csrf()
        with frozen(trio.replica):
            assert (await owner.post("/logout", csrf=csrf)).status == 503


async def test_spend_that_a_failover_undid_is_counted_again_and_once(trio, site, start, model):
    async def calls():
        return sum(row.calls for row in await report(site, "purpose") if row.purpose == "chat")

    gateway = await start()
    await site.ask(ADA, "One")
    assert await calls() == 1
    model.hold()
    await site.platform.say(site.platform.user(ADA), "Two")
    await until(lambda: model.in_flight and not site.platform.pending)
    cut_off(trio)
    model.release()
    await until(lambda: "echo: Two" in history(trio))
    assert await calls() == 2

    await fail_over(trio)

    await until(lambda: "echo: Two" in told(site))
    await until_replicated(gateway.store)
    assert await calls() == 3  # The turn was taken again.


@pytest.mark.parametrize("way", ["sub-agent", "task", "heartbeat", "schedule", "action", "mcp"])
async def test_a_tool_waits_in_every_kind_of_run(trio, impatient, site, start, model, way):
    acting = [call("write", path="note", content="Miso")]

    def act_once_cut_off(body):
        if not acting or (way == "task" and "task_start" in str(body["messages"][1:])):
            return "Done."
        trio.replica.process.send_signal(signal.SIGSTOP)
        return acting.pop()

    def effects():
        if way == "mcp":
            return sum(m["role"] == "tool" for m in model.requests[-1]["messages"])
        return len(shop.received) + len(list(site.data_dir.rglob("note")))

    async with FakeShop() as shop:
        model.answer_with(act_once_cut_off)
        if way == "action":
            acting[0] = call("cancel", cat="Miso")
            cancel = {"url": f"{shop.url}/{{cat}}", "method": "DELETE", "ask": False}
            cancel |= {"description": "Cancel.", "parameters": {"cat": "Whose."}}
            site.tenant["actions"] = {"cancel": cancel}
        elif way == "mcp":
            acting[0] = call("mcp_cats_Miso")
            site.tenant |= {"mcp": {"cats": tiny("Miso")}, "tools": {"auto": ["mcp_*"]}}
            site.tenant["sandbox"] = "none"
        elif way == "heartbeat":
            site.tenant["heartbeat"] = {"every": "1d", "prompt": "Go on", "tools": ["write"]}
        elif way == "schedule":
            model.will_call("schedule", text="Go on", delay="1s", run=True)
            model.will_say("Set.")
        else:
            tool = {"sub-agent": "task", "task": "task_start"}[way]
            model.will_call(tool, agent_name="assistant", prompt="Go on")
        gateway = await start()
        if way == "heartbeat":
            tenant = gateway.config.tenants["acme"]
            await wake_heartbeat(gateway, tenant, next(iter(tenant.all_heartbeats)))
        else:
            await site.platform.say(site.platform.user(ADA), "Start")

        await until_a_tool_waits(trio)
        assert effects() == 0

        trio.replica.process.send_signal(signal.SIGCONT)
        await until(effects)
        await site.drain()
        assert effects() == 1


async def test_an_approved_call_waits(trio, impatient, site, start, model):
    site.tenant["tools"] = {"ask": ["write"]}
    gateway = await start()
    model.will_call("write", path="note", content="Miso")
    await site.ask(ADA, "Note it")
    approvals, tenant = gateway.services.approvals, gateway.config.tenants["acme"]
    (asked,) = await approvals.waiting("acme")

    with frozen(trio.replica):
        ada = await gateway.people.named(tenant, "ada")
        await approvals.decide(tenant, asked.id, ada, approve=True)
        await until(lambda: history(trio).count("tool_calls") > 1)
        await until_it_waits(trio)
        assert list(site.data_dir.rglob("note")) == []

    await until(lambda: list(site.data_dir.rglob("note")))


async def test_matrix_gives_up_no_message_and_offers_no_key_too_soon(trio, bare_site, start):
    async with FakeMatrix() as matrix:
        bare_site.add_channel(matrix)
        with frozen(trio.replica):
            gateway = await bare_site.start()
            await until_it_waits(trio)
            assert (matrix.device, matrix.offered) == (None, [])
        await until(lambda: matrix.offered)
        await bare_site.ask(ADA, "Before")
        await until(lambda: matrix.confirmed == len(matrix.log))

        cut_off(trio)
        before = len(matrix.log)
        await matrix.say(matrix.user(ADA), "During")
        await until_it_waits(trio)
        assert matrix.confirmed <= before
        await fail_over(trio)

        await until(lambda: "echo: During" in told(bare_site))
        await until_replicated(gateway.store)
        await bare_site.drain()
        assert told(bare_site) == ["echo: Before", "echo: During"]
        await bare_site.stop()


@pytest.mark.parametrize("earlier_tries", [0, 1])
async def test_a_key_that_a_failover_undid_is_not_vouched_for(trio, site, start, earlier_tries):
    gateway = await start()
    bot = gateway.bots.get("acme", "telegram")
    cut_off(trio)
    assert await bot.swap("key", None, "secret")
    for _ in range(earlier_tries):
        with pytest.raises(NotStored, match="too few replicas"):
            await bot.accept()
    await fail_over(trio)
    await until_replicated(gateway.store)

    with pytest.raises(NotStored, match="the primary has changed"):
        await bot.accept()
    await bot.accept()


async def test_a_primary_that_is_cut_off_moves_no_history_to_files(trio, site, start):
    """Its shorter history would replace a file that the new primary counts on."""
    store = (await start()).store
    await site.ask(ADA, "Hello")
    await site.drain()
    ledger = RedisLedger(store, "acme", "person:ada")

    async def archive(name, lease):
        await ledger.archive(whole=True)
        return Change()

    async def is_filed():
        await background_jobs.attempt(store, archive, "test", "ada", Change())
        return bool(list(site.data_dir.rglob("000000000000.rows")))

    with frozen(trio.replica):
        assert not await is_filed()
    await until(is_filed)


async def test_whoever_waits_for_a_tool_is_told_when_the_time_is_up(
    trio, impatient, site, start, model, telegram
):
    site.tenant["limits"] = {"time": "5s"}
    await start()
    model.hold()
    model.will_call("write", path="note", content="Miso")
    await telegram.say(telegram.user(ADA), "Note it")
    await until(lambda: model.in_flight and not telegram.pending)

    with frozen(trio.replica):
        model.release()
        await until(lambda: "taking too long" in str(told(site)))
    await site.drain()

    assert list(site.data_dir.rglob("note")) == []


@pytest.mark.parametrize("kind", [FakeDiscord, FakeEmail])
async def test_a_listener_loses_nothing_across_a_failover(trio, bare_site, start, kind):
    async with kind() as platform:
        bare_site.add_channel(platform)
        await start()
        await bare_site.ask(ADA, "Before")
        await bare_site.drain()
        await until_replicated(bare_site.gateway.store)

        cut_off(trio)
        await platform.say(platform.user(ADA), "During")
        await until_it_waits(trio)
        await fail_over(trio)

        await until(lambda: "echo: During" in told(bare_site))
        assert told(bare_site) == ["echo: Before", "echo: During"]
        await bare_site.stop()


@pytest.mark.parametrize(
    "kind", [partial(FakeTelegram, mode="webhook"), FakeSlack, FakeWhatsApp, FakeZoom, FakeTeams]
)
async def test_every_webhook_is_told_to_try_again(trio, bare_site, start, kind):
    async with kind() as platform:
        bare_site.add_channel(platform)
        gateway = await start()
        await until(lambda: platform.name != "telegram" or platform.hook)
        event = platform.write(platform.user(ADA), "During")

        cut_off(trio)
        assert [(await platform.redeliver(event)).status for _ in range(2)] == [503, 503]
        await fail_over(trio)
        await until_replicated(gateway.store)

        assert (await platform.redeliver(event)).status < 300
        assert await until(lambda: told(bare_site)) == ["echo: During"]
        await bare_site.stop()


async def test_an_album_is_whole_across_a_failover(trio, unhurried, site, start, model, telegram):
    async def send(number, mention):
        file = Upload("a.txt", "text/plain", f"file {number}.".encode())
        event = telegram.write(telegram.user(ADA), "See" * mention, room, None, mention, file)
        event.payload["message"] |= {"media_group_id": "1", "date": 1000}
        await telegram.redeliver(event)

    room = telegram.room(1)
    await start()
    await send(0, mention=False)
    await until(lambda: not telegram.pending)

    cut_off(trio)
    await send(1, mention=False)
    await until_it_waits(trio)
    assert len(telegram.pending) == 1
    await fail_over(trio)
    await send(2, mention=True)

    await until(lambda: telegram.replies(room))
    assert [str(model.requests[-1]).count(f"file {n}.") for n in range(3)] == [1, 1, 1]


async def test_talk_in_a_room_is_not_passed_over_on_a_stale_primary(trio, slack, bare_site, start):
    """It may follow up a mention that only the new primary knows of."""
    bare_site.add_channel(slack)
    await start()
    event = slack.write(slack.user(ADA), "And tomorrow?", slack.room(1), slack.thread(1), False)

    assert (await slack.redeliver(event)).status == 200
    cut_off(trio)
    assert (await slack.redeliver(event)).status == 503

"""`gateway.replicas`, against real primaries, replicas and Sentinels."""

# ruff: noqa: F811

import pytest
from aiohttp import ClientSession

from gateway.config.errors import BadConfig
from gateway.config.load import load_config
from gateway.core import store_watch
from gateway.ops import host_checks
from gateway.store import replicas
from gateway.store.change import Change
from gateway.store.open import open_store
from gateway.store.replicas import NotReplicated
from gateway.store.server_info import replication_fault
from tests.fakes.slack import FakeSlack
from tests.gateway.features.site.visiting import Guest, add_site
from tests.gateway.store.replicating import (  # noqa: F401
    frozen,
    history,
    short_waits,
    trio,
    until_a_tool_waits,
    until_it_waits,
    until_replicated,
    waits,
)
from tests.redis_sentinel import SERVICE, Trio, plain
from tests.site import ADA, free_port
from tests.waiting import until

TOKEN = "a-token-for-these-tests-0123456789"


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, 0),
        ({"redis_url": "redis://127.0.0.1:1"}, 0),
        ({"redis_url": "redis://127.0.0.1:1", "replicas": 2}, 2),
        ({"redis_url": "redis+sentinel://127.0.0.1:1/pulse"}, 1),
        ({"redis_url": "redis+sentinel://127.0.0.1:1/pulse", "replicas": 0}, 0),
    ],
)
def test_the_default_is_one_with_sentinel(bare_site, settings, wanted):
    bare_site.use_private_redis()
    bare_site.settings |= settings

    assert load_config(bare_site.write()).gateway.replicas_wanted == wanted


def test_the_private_redis_can_have_none(bare_site):
    bare_site.use_private_redis()
    bare_site.settings["replicas"] = 1

    with pytest.raises(BadConfig, match=r"gateway\.replicas.*needs gateway\.redis_url"):
        load_config(bare_site.write())


async def test_with_none_nothing_is_waited_for(site, model, redis):
    await site.start()
    model.will_call("write", path="note", content="Miso")

    await site.ask(ADA, "Note it")

    assert len(list(site.data_dir.rglob("note"))) == 1
    assert (waits(redis), redis.client.keys("pg:receipt:*")) == (0, [])
    assert await site.gateway.store.primary() == ""


async def test_a_repeat_that_changes_nothing_waits_for_the_first_write(trio, bare_site):
    async with open_store(load_config(bare_site.write()).gateway) as store:
        await until_replicated(store)
        once = store.flags.once(Change(), "seen", 60)
        with frozen(trio.replica):
            assert await store.commit(once)
            with pytest.raises(NotReplicated, match="too few replicas"):
                await store.promise(once)


async def test_a_write_that_this_primary_never_had_is_not_confirmed(trio, bare_site):
    async with open_store(load_config(bare_site.write()).gateway) as store:
        receipt, _ = store.replicas.receipt()

        async def is_refused_for_that():
            with pytest.raises(NotReplicated) as raised:
                await store.replicas.confirm(receipt)
            return "the primary has changed" in str(raised.value)

        await until(is_refused_for_that)


async def test_every_way_in_is_told_to_try_again(trio, telegram, slack, bare_site):
    site = bare_site
    async with FakeSlack(socket=True, token="xoxb-2-fake") as socket, ClientSession() as http:
        for platform, tenant in ((telegram, "acme"), (slack, "acme"), (socket, "globex")):
            site.add_channel(platform, tenant)
        add_site(site)
        site.tenant |= {"triggers": {"ci": {"token": TOKEN}}, "api_tokens": {"ada": TOKEN[::-1]}}
        gateway = await site.start()
        visitor = Guest(http, f"{site.url}/site/acme", {})
        await visitor.get_an_id()
        event = slack.write(slack.user(ADA), "By webhook")

        async def post(url, token, **body):
            headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": "1"}
            async with http.post(url, headers=headers, json=body) as response:
                return response.status

        async def statuses():
            asked = {"model": "acme", "messages": [{"role": "user", "content": "By the API"}]}
            return [
                (await slack.redeliver(event)).status,
                await post(f"{site.url}/triggers/acme/ci", TOKEN, build="red"),
                await post(f"{site.admin_url}/v1/chat/completions", TOKEN[::-1], **asked),
                (await visitor.send("On the website", message_id="1"))[0],
                (await visitor.send("A file", [("a.txt", b"a")], message_id="2"))[0],
            ]

        async def is_all_taken():
            return await statuses() == [200, 200, 200, 204, 204]  # A trigger's first has 202.

        await until_replicated(gateway.store)
        await until(is_all_taken)
        with frozen(trio.replica):
            assert await statuses() == [503] * 5  # Though each is a repeat.
            await socket.say(socket.user(ADA), "By socket")
            await telegram.say(telegram.user(ADA), "By polling")
            polls = telegram.polls
            await until(lambda: telegram.polls > polls + 1)
            assert (len(telegram.pending), list(socket.confirmed)) == (1, [])
            assert (telegram.replies(telegram.user(ADA))[1:], socket.sent) == ([], [])

        await until(is_all_taken)
        await until(lambda: not telegram.pending)
        await site.drain()
        await site.stop()

    assert slack.replies(slack.user(ADA)).count("echo: By webhook") == 1
    assert telegram.replies(telegram.user(ADA)).count("echo: By polling") == 1


@pytest.fixture
async def thinking(trio, site, model, telegram):
    """Ada's message is confirmed, and the model is about to answer it."""
    await site.start()
    model.hold()
    await telegram.say(telegram.user(ADA), "Note it")
    await until(lambda: model.in_flight and not telegram.pending)
    yield
    await site.stop()


async def test_a_tool_that_acts_waits_and_one_that_looks_does_not(thinking, trio, site, model):
    model.will_call("read", path="note")
    model.will_call("write", path="note", content="Miso")
    with frozen(trio.replica):
        model.release()
        await until(lambda: len(model.requests) == 2)
        await until_a_tool_waits(trio)
        assert list(site.data_dir.rglob("note")) == []

    await until(lambda: site.platform.replies(site.platform.user(ADA)))
    assert [path.read_text() for path in site.data_dir.rglob("note")] == ["Miso"]


async def test_a_reply_waits_but_not_for_good(thinking, trio, model, telegram, monkeypatch):
    with frozen(trio.replica):
        model.release()
        await until(lambda: "echo: Note it" in history(trio))
        await until_it_waits(trio)
        assert telegram.sent == []

        monkeypatch.setattr(replicas, "PATIENCE_SECONDS", 0)
        assert await until(lambda: telegram.replies(telegram.user(ADA))) == ["echo: Note it"]


async def test_a_tool_that_waits_can_be_stopped(thinking, trio, site, model, telegram):
    model.will_call("write", path="note", content="Miso")
    with frozen(trio.replica):
        model.release()
        await until_a_tool_waits(trio)
        await telegram.say(telegram.user(ADA), "/stop")
        await until(lambda: "was not run" in history(trio))

    await site.drain()
    assert list(site.data_dir.rglob("note")) == []


async def test_a_tool_does_not_act_on_a_primary_that_lacks_its_call(
    thinking, trio, site, model, caplog
):
    model.will_call("write", path="note", content="Miso")
    with frozen(trio.replica):
        model.release()
        await until_a_tool_waits(trio)
        # What a promoted replica would hold: the lease, and none of the turn's steps.
        trio.primary.client.pipeline().delete("pg:ledger:acme/person:ada").hdel(
            "pg:session:acme/person:ada", "position"
        ).execute()

    await until(lambda: "LeaseLost('position')" in caplog.text)
    assert list(site.data_dir.rglob("note")) == []


async def test_the_doctor_and_the_operator_hear_of_too_few(trio, site, telegram, monkeypatch):
    monkeypatch.setattr(store_watch, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(store_watch, "GRACE_SECONDS", 0)
    site.settings["operator"] = {"tenant": "acme", "to": f"telegram:{telegram.user(ADA)}"}

    async def doctor_says(state, words):
        found = await host_checks.redis(load_config(site.path), [], host_checks.Seen())
        return any((f.subject, f.state) == ("replicas", state) and words in f.what for f in found)

    def was_told(words):
        return words in str(telegram.replies(telegram.user(ADA)))

    with frozen(trio.replica):
        await site.start()
        await until(lambda: was_told("too few replicas answer (0, and gateway.replicas is 1)"))
        assert await doctor_says("failed", "too few replicas")
        assert await site.get("/readyz") == 503

    await until(lambda: was_told("The store works again."))
    await until(lambda: doctor_says("warning", "none to spare"))
    await site.stop()


async def test_a_primary_that_is_being_replaced_confirms_nothing(bare_site):
    """A replica may still answer, though what it takes now will be dropped."""
    with Trio(plain) as trio:
        hosts = f"127.0.0.1:{trio.sentinel_port},127.0.0.1:{free_port()}"
        bare_site.settings["redis_url"] = f"redis+sentinel://{hosts}/{SERVICE}"
        await until(trio.can_fail_over)
        # The promotion is refused, so the failover stays under way.
        trio.replica.client.execute_command("ACL SETUSER default -slaveof -replicaof")
        trio.sentinel.client.sentinel_set(SERVICE, "failover-timeout", 100_000)
        trio.sentinel.client.sentinel_set(SERVICE, "down-after-milliseconds", 100_000)
        async with open_store(load_config(bare_site.write()).gateway) as store:
            await until_replicated(store)

            trio.sentinel.client.sentinel_failover(SERVICE)

            async def is_refused_for_that():
                fault = await replication_fault(store)
                assert fault
                return fault == "a failover is under way"

            await until(is_refused_for_that)

import asyncio
import json
import logging
from urllib.parse import urlsplit

import psutil
import pytest

from agent.models import pool, remote
from tests.fakes.model import Failure, FakeModel, call, text_of
from tests.fakes.telegram import FakeTelegram
from tests.gateway.core.budget.spending import OPERATOR, Looking, heard_by, name_an_operator, report
from tests.site import ADA, MEMBER
from tests.waiting import until

NO_CREDIT = Failure(429, "You exceeded your current quota.", code="insufficient_quota")


@pytest.fixture
async def backup(site):
    async with FakeModel() as fake:
        fake.answer_with(lambda body: "From the backup.")
        site.tables["models"]["backup"] = fake.settings("openai/backup-model")
        site.tables["models"]["default"]["fallbacks"] = ["backup"]
        yield fake


def connections_to(server):
    port = urlsplit(server.api_base).port
    return [c for c in psutil.Process().net_connections() if c.raddr and c.raddr.port == port]


async def test_a_rate_limit_fails_over_with_finished_tool_results_and_later_reverts(
    site, model, backup, monkeypatch
):
    monkeypatch.setitem(pool.COOLDOWN, "rate_limit", 0.5)
    gateway = await site.start()
    gateway.features.append(Looking(gateway))
    model.will(call("look_again"), Failure(429))

    assert await site.ask(ADA, "Look.") == "From the backup."

    results = [text_of(m) for m in backup.requests[0]["messages"] if m["role"] == "tool"]
    assert results == ["Nothing yet."]
    (trace,) = await gateway.store.reports.recent("acme", 1)
    answered = [step["model"] for step in json.loads(trace.steps) if "model" in step]
    assert answered == ["openai/fake-model", "openai/backup-model"]
    assert {row.model for row in await report(site, "model")} == set(answered)

    async def primary_answers():
        return await site.ask(ADA, "Back?") == "echo: Back?"

    await until(primary_answers)


async def test_a_provider_that_hangs_is_left_in_seconds_by_default_and_by_every_tenant(
    site, model, backup, monkeypatch
):
    assert remote.FAILOVER_SECONDS < 10
    monkeypatch.setattr(remote, "FAILOVER_SECONDS", 1)
    site.tenant["previews"] = False
    async with FakeTelegram(bot_id=77) as other:
        site.add_channel(other, tenant="globex")
        await site.start()
        model.hold()

        assert await site.ask(ADA, "Hello") == "From the backup."
        await site.reload()
        assert await site.ask(ADA, "Hello", on=other) == "From the backup."

        assert len(model.requests) == 1
        await site.stop()


async def test_tenants_share_a_models_concurrency(site, telegram, model):
    site.tables["models"]["default"]["concurrency"] = 1

    async def slowly(body):
        await asyncio.sleep(0.2)
        return "ok"

    model.answer_with(slowly)
    async with FakeTelegram(bot_id=77) as other:
        site.add_channel(other, tenant="globex")
        await site.start()

        await asyncio.gather(*(site.ask(ADA, "Hello", on=bot) for bot in (telegram, other)))

        assert model.most_in_flight == 1
        await site.stop()


async def test_a_strategy_spreads_the_calls(site, backup):
    site.tables["models"]["default"]["strategy"] = "round_robin"
    await site.start()

    assert [await site.ask(ADA, word) for word in "abc"] == [
        "echo: a",
        "From the backup.",
        "echo: c",
    ]


async def test_the_operator_hears_of_a_refused_key_that_a_fallback_hides(site, backup):
    site.tables["models"]["default"]["api_key"] = "an-expired-key"
    name_an_operator(site)
    await site.start()

    assert await site.ask(ADA, "Hello") == "From the backup."

    (notice,) = await until(lambda: heard_by(site, OPERATOR))
    assert 'The model "default" is refused' in notice
    assert "an-expired-key" not in notice


async def test_a_model_that_cannot_start_is_a_clear_line_and_a_notice(site, caplog, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    site.tables["models"]["default"] = {"model": "openai/fake-model"}
    name_an_operator(site)

    await site.start()

    (notice,) = await until(lambda: heard_by(site, OPERATOR))
    assert 'The model "default" cannot be used' in notice
    assert "OPENAI_API_KEY is not set" in notice
    errors = [record for record in caplog.records if record.levelno >= logging.ERROR]
    assert [(record.getMessage(), record.exc_info) for record in errors] == [(notice, None)]


async def test_a_reload_closes_a_dropped_model_once_the_turn_that_uses_it_is_done(
    site, telegram, model
):
    gateway = await site.start()
    gateway.features.append(Looking(gateway))
    model.will(call("look_again"), "From the old one.")
    model.hold()
    await telegram.say(telegram.user(MEMBER), "Look.")
    await until(lambda: model.requests)
    assert connections_to(model)

    async with FakeModel() as new:
        site.tables["models"]["default"] = new.settings()
        await site.reload()
        model.release()

        assert await until(lambda: heard_by(site, MEMBER)) == ["From the old one."]
        await until(lambda: not connections_to(model))
        assert await site.ask(MEMBER, "Hello") == "echo: Hello"
        assert len(new.requests) == 1


async def test_work_that_began_before_a_reload_can_still_use_a_table_that_is_gone(site, model):
    site.tables["models"]["vectors"] = model.settings()
    gateway = await site.start()
    tenant = gateway.config.tenants["acme"]
    del site.tables["models"]["vectors"]
    await site.reload()

    assert len(await gateway.models.embedder(tenant, "vectors").embed(["Hello"])) == 1
    await until(lambda: not connections_to(model))


async def test_with_no_credit_heartbeats_pause_and_owners_and_operator_hear(site, model, clock):
    site.tenant["heartbeat"] = {"every": "10m", "prompt": "Check the queue."}
    name_an_operator(site)
    gateway = await site.start()
    model.answer_with(lambda body: NO_CREDIT)

    async def tick(minutes=11):
        before = await gateway.store.reports.sessions("acme")
        clock.advance(minutes * 60)

        async def has_begun():
            now = await gateway.store.reports.sessions("acme")
            return any(at != before.get(name) for name, at in now.items() if "heartbeat" in name)

        await until(has_begun)
        await site.drain()

    for _ in range(3):
        await tick()

    assert len(model.requests) == 1
    assert sum("I have paused heartbeats" in text for text in heard_by(site)) == 1
    assert any("its credit" in text for text in heard_by(site, OPERATOR))

    await tick(60)
    assert len(model.requests) == 2

    model.answer_with(lambda body: "HEARTBEAT_OK")
    await site.ask(MEMBER, "The account has been topped up.")
    await site.drain()
    await tick()
    assert len(model.requests) == 4

import csv
import json
from datetime import UTC, date, datetime

import pytest

from agent.journal import MemoryJournal
from agent.models.base import Request
from agent.outcome import Stop
from agent.profiles import Profile
from agent.subagents import task_tool
from gateway.core.budget import usage_writer
from gateway.core.feature import Feature
from gateway.features.usage import reports
from gateway.features.usage.personal_data import anonymise, usage_of
from gateway.records import Actor
from gateway.store.change import Change
from gateway.store.clients import Script, StoreError
from tests.agent.models.asking import user
from tests.fakes.model import Reply
from tests.gateway.core.budget.spending import (
    ALLOWANCE_SPENT,
    BUDGET_SPENT,
    GUEST,
    OPERATOR,
    heard_by,
    let_guests_in,
    name_an_operator,
    report,
)
from tests.site import ADA, MEMBER
from tests.waiting import until


async def call_as(gateway, person, purpose="chat"):
    actor = Actor(person=person, role="member")
    model = gateway.models.chat(gateway.config.tenants["acme"], actor, "default")
    await model.complete(Request(messages=[user("Hello")], purpose=purpose))


async def test_silent_turns_and_streamed_cached_tokens_are_counted(site, model, clock):
    site.tenant["heartbeat"] = {"every": "30m", "prompt": "Check the queue."}
    await site.start()
    model.will(Reply("Hello.", usage=(100, 20, 80)), "HEARTBEAT_OK")

    await site.ask(ADA, "Hello")
    clock.advance(31 * 60)
    await until(lambda: len(model.requests) == 2)
    await site.drain()

    assert model.requests[0]["stream"]
    silent, chat = await report(site, "person", "model", "purpose", since=date.min)
    assert (silent.person, silent.purpose, silent.usd) == ("", "heartbeat", 0.12)
    assert (chat.person, chat.model, chat.purpose) == ("ada", "openai/fake-model", "chat")
    assert (chat.input_tokens, chat.output_tokens, chat.cached_tokens) == (100, 20, 80)
    assert chat.usd == 0.048


async def test_the_prompts_prefix_stays_the_same_from_turn_to_turn(site, model, clock):
    await site.start()
    for word in "abc":
        await site.ask(ADA, word)
        await site.drain()
        clock.advance(3600)

    _, earlier, later = model.requests
    assert later["messages"][:-3] == earlier["messages"]
    assert later.get("tools") == earlier.get("tools")


class Delegating(Feature):
    async def equip(self, turn, run):
        clerk = Profile(name="clerk", description="Looks things up.")
        run.tools = [task_tool([clerk], lambda tenant, session: MemoryJournal())]


async def test_a_sub_agent_spends_as_its_sender_and_within_their_turns_cap(site, model):
    site.tenant["budget"] = {"turn_usd": 0.2}
    gateway = await site.start()
    gateway.features.append(Delegating(gateway))
    model.will_call("task", agent_name="clerk", prompt="Look it up.")

    assert "cost limit for one request" in await site.ask(ADA, "Ask the clerk.")

    calls = {(r.person, r.purpose): r.calls for r in await report(site, "person", "purpose")}
    assert calls == {("ada", "chat"): 1, ("ada", "sub-agent"): 1}


async def test_embeddings_and_transcripts_are_counted_and_capped(site, model):
    site.tables["models"] |= {
        "vectors": model.settings("openai/text-embedding-3-small"),
        "ears": model.settings("openai/whisper-1"),
    }
    site.tenant["budget"] = {"daily_usd": 0.003}
    gateway = await site.start()
    tenant, ada = gateway.config.tenants["acme"], Actor(person="ada", role="owner")

    await gateway.models.embedder(tenant, "vectors").embed(["three short words"])
    await gateway.models.transcriber(tenant, ada, "ears").transcribe(b"OggS", "audio/ogg")

    vectors, words = await report(site, "purpose", "person")
    assert (vectors.purpose, vectors.input_tokens, vectors.usd) == ("embedding", 3, 6e-8)
    assert (words.purpose, words.person, words.usd) == ("transcription", "ada", 0.003)
    with pytest.raises(Stop, match="today's budget"):
        await gateway.models.embedder(tenant, "vectors").embed(["more"])


async def test_a_call_whose_usage_is_not_reported_is_marked_as_an_estimate(site, model):
    await site.start()
    model.will_say("Hello.", usage=None)

    await site.ask(ADA, "Hello")

    (row,) = await report(site)
    assert (row.calls, row.estimated_calls) == (1, 1)
    assert row.usd > 0


async def test_an_unpriced_model_is_flagged_everywhere_and_still_meets_a_money_cap(site):
    del site.tables["models"]["default"]["prices"]
    site.tables["models"]["listed"] = {"model": "anthropic/claude-sonnet-4-5"}
    site.tenant["budget"] = {"daily_usd": 0.005}
    name_an_operator(site)
    await site.start()

    replies = [await site.ask(MEMBER, word) for word in "abc"]

    assert replies == ["echo: a", "echo: b", BUDGET_SPENT]
    assert "240 tokens, calls with no known price: 2" in await site.ask(MEMBER, "/usage")
    assert await until(lambda: "No price is known" in "".join(heard_by(site, OPERATOR)))
    assert "unknown  2 unpriced" in (await site.run("usage")).out
    warnings = json.loads((await site.run("check", "--json")).out)["warnings"]
    assert [w.partition(":")[0] for w in warnings if "No price" in w] == ["models.default"]


async def test_usage_in_chat_shows_each_role_its_own_share(site, telegram):
    site.tenant["budget"] = {"daily_usd": 3.6}
    let_guests_in(site)
    await site.start()
    for person in (ADA, MEMBER, GUEST):
        await site.ask(person, "Hello")

    own = "You today: 120 tokens, $0.12\nYou this month: 120 tokens, $0.12"
    assert await site.ask(MEMBER, "/usage") == own
    assert await site.ask(GUEST, "/usage") == own.replace(", $0.12", "")
    for_owner = await site.ask(ADA, "/usage")
    assert for_owner.startswith(own)
    assert "Guests today: 120 tokens" in for_owner
    assert "Everyone today: 360 tokens, $0.36, 10% of the cap of $3.60" in for_owner
    assert await site.ask(ADA, "/usage", room=telegram.room(1)) == "Ask me that in a private chat."


async def test_the_command_prints_a_table_json_and_csv_that_a_spreadsheet_will_not_run(site):
    gateway = await site.start()
    formula = '=HYPERLINK("x","y")'
    for person in ("ada", "ada", formula):
        await call_as(gateway, person)
    # Nothing waits for the last batch here, so the shutdown must.
    await site.stop()

    table = (await site.run("usage", "--by", "person")).out.splitlines()
    as_json = json.loads(
        (await site.run("usage", "--by", "model", "--by", "purpose", "--json")).out
    )
    as_csv = csv.DictReader((await site.run("usage", "--by", "person", "--csv")).out.splitlines())

    assert table[2].split() == ["acme", "ada", "2", "200", "40", "0", "(0%)", "$0.00", "$0.24"]
    assert table[3].split() == ["Total", "3", "300", "60", "0", "(0%)", "$0.00", "$0.36"]
    assert [(r["model"], r["purpose"], r["usd"]) for r in as_json] == [
        ("openai/fake-model", "chat", 0.36)
    ]
    assert {r["person"]: float(r["usd"]) for r in as_csv} == {f"'{formula}": 0.12, "ada": 0.24}


async def test_reports_span_months_and_totals_never_start_over(site, clock):
    site.tenant["budget"] = {"monthly_usd": 2}
    clock.move_to(datetime(2031, 1, 31, 12, tzinfo=UTC))
    gateway = await site.start()
    for _ in range(3):
        await call_as(gateway, "ada")
        clock.advance(86400)

    async def days(**bounds):
        return [row.day[5:] for row in await report(site, "day", **bounds)]

    assert await days() == ["02-01", "02-02"]
    assert await days(since=date(2030, 12, 1), until=date(2031, 2, 1)) == ["01-31", "02-01"]
    assert await days(until=date(2031, 1, 31)) == ["01-31"]
    assert await days(until=date.min) == await days(since=date.max) == []
    assert [row.calls for row in await reports.totals(gateway, ["acme"])] == [3]
    standings = await reports.standings(gateway, ["acme"])
    assert [(s.scope, s.span, s.used, s.cap) for s in standings] == [
        ("tenant", "monthly", 0.24, 2),
        ("guests", "daily", 0, 2_000_000),
    ]


async def test_erasing_takes_a_name_off_usage_but_renews_no_allowance(site, telegram, redis):
    site.tenant["budget"] = {"per_person": {"daily_tokens": 100}}
    gateway = await site.start()
    acme, person = gateway.config.tenants["acme"], f"telegram:{telegram.user(MEMBER)}"
    await site.ask(MEMBER, "a")
    await call_as(gateway, "ada")
    assert [row["calls"] for row in await usage_of(gateway, acme, person)] == [1]

    await anonymise(gateway, acme, person)

    assert await usage_of(gateway, acme, person) == []
    assert {r.person: r.calls for r in await report(site, "person")} == {"(erased)": 1, "ada": 1}
    sheets = redis.client.keys("pg:usage:*")
    assert person not in str([(name, redis.client.hgetall(name)) for name in sheets])
    ends = [redis.client.zscore("pg:due", f"expiry {n}") or redis.client.ttl(n) for n in sheets]
    assert min(ends) > 0
    assert await site.ask(MEMBER, "b") == ALLOWANCE_SPENT


@pytest.mark.parametrize("applied", [True, False])
async def test_a_write_that_fails_is_made_again_and_counted_once(site, monkeypatch, applied):
    gateway = await site.start()
    run, lost = Script.__call__, []

    async def lose_the_first(script, *nonce, **given):
        if given.get("action") != "write" or lost:
            return await run(script, *nonce, **given)
        lost.append(applied and await run(script, *nonce, **given))
        raise StoreError("The connection dropped.")

    monkeypatch.setattr(Script, "__call__", lose_the_first)
    await call_as(gateway, "ada")
    await until(lambda: lost)
    await call_as(gateway, "ada")

    assert [row.calls for row in await report(site)] == [2]


async def test_a_turns_usage_is_stored_by_the_time_of_its_reply(site, redis, monkeypatch):
    monkeypatch.setattr(usage_writer, "GATHER_SECONDS", 3600)
    await site.start()

    await site.ask(ADA, "Hello")

    assert redis.client.keys("pg:usage:*")


@pytest.mark.parametrize("commits", ["first", "late", "never"])
async def test_usage_that_went_with_another_write_is_counted_once(site, commits):
    gateway, change = await site.start(), Change()
    await call_as(gateway, "ada")
    confirm = gateway.models.spending.books.add_to(change)
    assert change.steps

    if commits == "first":
        await gateway.store.commit(change)
    await gateway.models.spending.books.flush()
    await call_as(gateway, "ada")
    if commits == "late":
        await gateway.store.commit(change)
        confirm()

    assert [row.calls for row in await report(site)] == [2]


async def test_an_uncapped_call_does_not_wait_for_redis(site, model, redis):
    gateway = await site.start()
    redis.client.client_pause(20_000, all=False)
    try:
        await call_as(gateway, "ada")
        assert redis.client.keys("pg:usage:*") == []
    finally:
        redis.client.client_unpause()

    assert await until(lambda: redis.client.keys("pg:usage:*"))


async def test_an_uncapped_call_that_a_kill_cut_off_is_counted(site, model, telegram, redis):
    daemon = await site.spawn()
    model.hold()
    await telegram.say(telegram.user(MEMBER), "Hello")
    await until(lambda: model.requests and redis.client.exists("pg:holds:acme"))
    await daemon.kill()
    redis.move_clock(60)

    await site.start()
    await until(lambda: redis.client.keys("pg:lapsed:*"))
    model.release()
    await until(lambda: telegram.replies(telegram.user(MEMBER)) == ["echo: Hello"])

    rows = {row.purpose: row for row in await report(site, "purpose")}
    assert {purpose: row.calls for purpose, row in rows.items()} == {"chat": 1, "interrupted": 1}
    assert rows["interrupted"].output_tokens == 256
    assert not redis.client.exists("pg:holds:acme", "pg:reserved:acme")

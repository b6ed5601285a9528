"""Calls that are stopped, and models that do not stop."""

import asyncio

import pytest

from agent.answers import CUT_OFF
from tests.fakes.model import Reply
from tests.gateway.core.budget.spending import (
    ALLOWANCE_SPENT,
    BUDGET_SPENT,
    GUEST,
    heard_by,
    let_guests_in,
    report,
)
from tests.site import ADA, MEMBER
from tests.waiting import until

FULL = "I broke off that long answer"


def tokens(count):
    """In chunks of 250 tokens."""
    return ("la." * 333 + " ") * (count // 250)


async def used(site):
    await site.drain()
    (row,) = await report(site)
    return row.input_tokens + row.output_tokens


@pytest.mark.parametrize("previews", [True, False])
async def test_stopped_reasoning_uses_up_the_cap(site, telegram, model, previews):
    site.tenant |= {"budget": {"daily_tokens": 20_000}, "previews": previews}
    model.answer_with(lambda body: Reply("a " * 9000, thinking=tokens(3500), pause=0.05))
    await site.start()

    stops = 0
    while BUDGET_SPENT not in heard_by(site, MEMBER) and stops < 10:
        await telegram.say(telegram.user(MEMBER), "Think hard")
        await until(lambda: model.streaming or BUDGET_SPENT in heard_by(site, MEMBER))
        stops += model.streaming
        await asyncio.sleep(0.3)
        await site.ask(MEMBER, "/stop")
        await site.drain()

    (row,) = await report(site)
    assert stops <= 5
    assert row.output_tokens >= 10_000


@pytest.mark.parametrize(
    "settings",
    [{}, {"prices": None}, {"max_tokens": 100_000}, {"model": "hosted_vllm/fake-model"}],
    ids=["priced", "unpriced", "reserved in full", "litellm"],
)
@pytest.mark.parametrize("previews", [True, False])
async def test_a_looping_model_is_cut_at_the_cap(site, model, settings, previews):
    table = site.tables["models"]["default"] | settings
    site.tables["models"]["default"] = {key: value for key, value in table.items() if value}
    site.tenant |= {"budget": {"daily_tokens": 50_000}, "previews": previews}
    model.will_say(tokens(615_000))
    await site.start()

    await site.ask(MEMBER, "Sing")

    assert 50_000 <= await used(site) < 56_000
    assert heard_by(site, MEMBER) == [BUDGET_SPENT]
    assert (await site.ask(MEMBER, "Hello"), len(model.requests)) == (BUDGET_SPENT, 1)
    assert "is spent" in heard_by(site, ADA)[-1]


async def test_a_stream_passes_a_cap_on_money_by_one_stretch_at_most(site, model):
    site.tenant["budget"] = {"daily_usd": 20}
    model.will_say(tokens(100_000))
    await site.start()

    await site.ask(MEMBER, "Sing")

    assert 20_000 <= await used(site) < 30_000
    assert heard_by(site, MEMBER) == [BUDGET_SPENT]


async def test_a_long_answer_that_fits_is_whole_and_leaves_no_hold(site, model, redis):
    site.tenant["budget"] = {"daily_tokens": 50_000}
    model.will_say(tokens(9000) + "The end.", usage=(100, 9000, 0))
    await site.start()

    await site.ask(MEMBER, "Sing")

    assert await used(site) == 9100
    assert heard_by(site, MEMBER)[-1].endswith("The end.")
    assert redis.client.keys("*reserved*") == []


async def test_looping_streams_share_what_is_left(site, telegram, model):
    site.tenant["budget"] = {"daily_tokens": 80_000}
    people = range(20, 24)
    site.tenant["channels"]["telegram"]["allow"] += [telegram.user(each) for each in people]
    model.answer_with(lambda body: Reply(tokens(200_000), pause=0.01))
    await site.start()

    await asyncio.gather(*(site.ask(each, "Sing") for each in people))

    assert 80_000 <= await used(site) < 80_000 + 4 * 6_000
    said = [reply for each in people for reply in heard_by(site, each)]
    assert len(said) == 4
    assert all(reply.startswith((FULL, BUDGET_SPENT)) for reply in said)


async def test_a_guests_stream_ends_at_their_share(site, model):
    let_guests_in(site)
    site.tenant["budget"] = {"guests": {"daily_tokens": 60_000}}
    model.will_say(tokens(100_000))
    await site.start()

    await site.ask(GUEST, "Sing")

    assert 20_000 <= await used(site) < 30_000
    assert heard_by(site, GUEST) == [ALLOWANCE_SPENT]
    assert await site.ask(GUEST + 1, "Hello") == "echo: Hello"


async def test_with_no_cap_a_loop_is_cut_once_and_the_chat_goes_on(site, telegram, model):
    model.will_say(tokens(615_000))
    await site.start()

    await site.ask(MEMBER, "Sing")
    await site.drain()

    (upload,) = [message.file for message in telegram.sent if message.file]
    assert upload.content.endswith(CUT_OFF.encode())
    assert 512_000 <= len(upload.content) < 514_000
    assert len(telegram.sent) == 3
    assert heard_by(site, MEMBER)[-1].endswith(CUT_OFF)
    assert await site.ask(MEMBER, "Hello") == "echo: Hello"
    assert sum(map(len, map(str, model.requests))) < 200_000


@pytest.mark.parametrize("budget", [{}, {"daily_tokens": 200_000}], ids=["no cap", "tight cap"])
async def test_a_loop_that_the_provider_cuts_is_paid_for_once(site, model, budget):
    site.tenant["budget"] = budget
    site.tables["models"]["default"]["max_tokens"] = 64_000
    model.answer_with(lambda body: Reply(tokens(6000), cut=True, usage=(100, 8192, 0)))
    await site.start()

    await site.ask(MEMBER, "Sing")

    assert await used(site) == 8292
    assert heard_by(site, MEMBER)[-1].endswith(CUT_OFF)


async def test_an_answer_that_had_its_full_length_goes_on_and_is_not_begun_again(site, model):
    site.tenant["budget"] = {"daily_tokens": 120_000}
    model.will_say("A long one.", usage=(100, 30_000, 0))
    model.will(Reply("The first half, ", cut=True, usage=(100, 30_000, 0)), "and the second.")
    await site.start()
    await site.ask(MEMBER, "Write")

    assert await site.ask(MEMBER, "Write more") == "The first half, and the second."


async def test_reasoning_that_never_ends_is_not_asked_for_again(site, model):
    model.will_say("At last.", thinking=tokens(200_000))
    await site.start()

    assert await site.ask(MEMBER, "Think") == site.gateway.config.tenants["acme"].say(
        "limit_tokens"
    )
    assert len(model.requests) == 1

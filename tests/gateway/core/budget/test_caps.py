import asyncio
from datetime import UTC, datetime

import pytest

from gateway.config.load import BadConfig, build
from gateway.core.people.people import Paired
from gateway.store.change import Change
from tests.fakes.model import Reply, call
from tests.fakes.telegram import FakeTelegram
from tests.gateway.core.budget.spending import (
    ALLOWANCE_SPENT,
    BUDGET_SPENT,
    GUEST,
    OPERATOR,
    OTHER_GUEST,
    Looking,
    costing,
    heard_by,
    let_guests_in,
    name_an_operator,
    report,
)
from tests.site import ADA, MEMBER, SHORT_LEASE
from tests.waiting import until

CROWD = range(100, 300)


@pytest.mark.parametrize(
    ("budget", "refusal"),
    [
        ({"daily_usd": 0.24}, BUDGET_SPENT),
        ({"daily_tokens": 200}, BUDGET_SPENT),
        ({"monthly_usd": 0.2, "daily_usd": 0.2}, "until next month"),
        ({"monthly_tokens": 240}, "until next month"),
        ({"per_person": {"daily_usd": 0.2}}, ALLOWANCE_SPENT),
        ({"per_person": {"monthly_tokens": 200}}, "Please come back next month"),
    ],
)
async def test_at_a_cap_the_sender_is_told_and_no_model_is_called(site, model, budget, refusal):
    site.tenant["budget"] = budget
    await site.start()

    assert [await site.ask(MEMBER, word) for word in "ab"] == ["echo: a", "echo: b"]
    assert refusal in await site.ask(MEMBER, "c")
    assert len(model.requests) == 2


async def test_a_persons_cap_is_their_own_and_can_be_lifted(site):
    lifted = {"ada": {"daily_tokens": False}}
    site.tenant["budget"] = {"per_person": {"daily_tokens": 100}, "people": lifted}
    let_guests_in(site)
    await site.start()
    await site.ask(GUEST, "a")

    assert await site.ask(GUEST, "b") == ALLOWANCE_SPENT
    assert await site.ask(OTHER_GUEST, "c") == "echo: c"
    assert [await site.ask(ADA, word) for word in "de"] == ["echo: d", "echo: e"]


async def test_one_tenants_spending_never_stops_another(site):
    site.tables["tenant_defaults"] = {"budget": {"daily_tokens": 100}}
    async with FakeTelegram(bot_id=77) as other:
        site.add_channel(other, tenant="globex")
        await site.start()
        await site.ask(MEMBER, "a")

        assert await site.ask(MEMBER, "b") == BUDGET_SPENT
        assert await site.ask(MEMBER, "c", on=other) == "echo: c"
        await site.stop()


async def test_guests_share_two_million_tokens_a_day_by_default(site, model):
    let_guests_in(site)
    await site.start()
    model.will(costing(1_999_999), costing(1))

    assert [await site.ask(guest, "a") for guest in (GUEST, OTHER_GUEST)] == ["ok", "ok"]
    assert await site.ask(OTHER_GUEST, "c") == BUDGET_SPENT
    assert await site.ask(MEMBER, "d") == "echo: d"


@pytest.mark.parametrize(
    "budget", [{}, {"daily_tokens": 2_000_000, "guests": {"daily_tokens": False}}]
)
async def test_one_guest_gets_a_third_of_what_guests_share(site, model, budget):
    site.tenant["budget"] = budget
    let_guests_in(site)
    await site.start()
    model.will(costing(664_000), costing(3000), costing(900_000))

    assert [await site.ask(GUEST, word) for word in "abc"] == ["ok", "ok", ALLOWANCE_SPENT]
    assert [await site.ask(MEMBER, word) for word in "de"] == ["ok", "echo: e"]
    assert await site.ask(OTHER_GUEST, "f") == "echo: f"
    assert heard_by(site) == []


async def test_a_guests_own_cap_takes_the_place_of_their_share(site, model):
    site.tenant["budget"] = {"per_person": {"daily_tokens": 1_500_000}}
    let_guests_in(site)
    await site.start()
    model.will(costing(1_000_000))

    assert [await site.ask(GUEST, word) for word in "ab"] == ["ok", "echo: b"]


async def test_a_budget_renews_at_midnight_in_the_tenants_zone(site, clock):
    clock.move_to(datetime(2031, 3, 10, 14, 50, tzinfo=UTC))
    site.tenant |= {"timezone": "Asia/Tokyo", "budget": {"daily_tokens": 100}}
    await site.start()
    await site.ask(MEMBER, "a")
    assert await site.ask(MEMBER, "b") == BUDGET_SPENT
    await site.drain()

    clock.advance(15 * 60)

    assert await site.ask(MEMBER, "c") == "echo: c"
    assert [row.day for row in await report(site, "day")] == ["2031-03-10", "2031-03-11"]


async def test_a_new_cap_counts_what_was_spent_before_it_and_a_raised_one_lets_calls_through(site):
    await site.start()
    await site.ask(MEMBER, "a")
    await report(site)

    site.tenant["budget"] = {"daily_usd": 0.1}
    await site.reload()
    assert await site.ask(MEMBER, "b") == BUDGET_SPENT

    site.tenant["budget"] = {"daily_usd": 1}
    await site.reload()
    assert await site.ask(MEMBER, "c") == "echo: c"


async def test_owners_hear_once_at_four_fifths_and_once_at_the_cap_as_does_the_operator(
    site, model
):
    site.tenant["budget"] = {"daily_usd": 1}
    name_an_operator(site)
    await site.start()
    model.will(*map(costing, (790, 10, 100, 100)))

    for word in "abcdef":
        await site.ask(MEMBER, word)
        await report(site)
    await until(lambda: heard_by(site, OPERATOR) and len(heard_by(site)) > 1)
    await site.drain()

    warning, spent = heard_by(site)
    assert warning == "Today's budget is nearly spent: $0.80 of $1.00."
    assert spent.startswith("Today's budget ($1.00) is spent.")
    assert heard_by(site, OPERATOR) == [f"acme: {spent}"]


async def test_a_paired_owner_hears_of_a_spent_cap_and_an_owner_who_is_the_operator_hears_once(
    site,
):
    site.tenant["budget"] = {"daily_tokens": 100}
    site.settings["operator"] = {"tenant": "acme", "to": "ada"}
    gateway = await site.start()
    paired = f"telegram:{site.platform.user(GUEST)}"
    await gateway.store.commit(
        gateway.people.paired.put(Change(), "acme", paired, Paired(role="owner"))
    )

    await site.ask(MEMBER, "a")
    (spent,) = await until(lambda: heard_by(site, GUEST))
    await site.drain()

    assert "is spent" in spent
    assert heard_by(site) == [spent]


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"budget": {"turn_usd": 0.3}}, "I stopped at the cost limit for one request."),
        ({"budget": {"daily_usd": 0.3}}, BUDGET_SPENT),
        ({"limits": {"tokens": 300}}, "I stopped at the size limit for one request."),
    ],
)
async def test_a_model_that_repeats_a_tool_call_for_ever_is_stopped_with_the_reason(
    site, model, keys, why
):
    site.tenant |= keys
    gateway = await site.start()
    gateway.features.append(Looking(gateway))
    model.answer_with(lambda body: call("look_again"))

    assert why in await site.ask(MEMBER, "Wait for it.")
    assert len(model.requests) == 3


async def test_each_turn_has_its_own_cap(site):
    site.tenant["budget"] = {"turn_usd": 0.1}
    await site.start()

    assert [await site.ask(ADA, word) for word in "ab"] == ["echo: a", "echo: b"]


async def crowd_writes(site, telegram):
    """Return the replies to 200 people who write at once."""
    people = [telegram.user(number) for number in CROWD]
    for person in people:
        await telegram.say(person, "Hello")
    await until(lambda: all(map(telegram.replies, people)), 90)
    return [telegram.replies(person)[0] for person in people]


async def test_with_200_turns_in_flight_on_two_processes_a_cap_is_passed_by_at_most_one_call(
    site, telegram, model
):
    site.tenant["budget"] = {"daily_usd": 100}
    let_guests_in(site)
    gateway = await site.start()
    await site.spawn("worker")
    model.answer_with(lambda body: Reply("ok", usage=(100, 2900, 0)))
    model.hold()
    writing = asyncio.create_task(crowd_writes(site, telegram))

    async def all_are_running():
        return (await gateway.store.reports.loads(["acme"]))["acme"].running == 200

    await until(all_are_running, 60)
    await until(lambda: model.in_flight > 1)
    model.release()
    replies = await writing

    # At $3 a call, the 34th is the one that passes $100.
    assert (replies.count("ok"), replies.count(BUDGET_SPENT)) == (34, 166)
    assert len(model.requests) == 34


async def test_200_cheap_turns_wait_for_each_others_reservations_and_none_is_refused(
    site, telegram, model
):
    site.tenant["budget"] = {"daily_tokens": 100_000}
    let_guests_in(site)
    await site.start()

    async def slowly(body):
        await asyncio.sleep(0.1)
        return "ok"

    model.answer_with(slowly)

    assert await crowd_writes(site, telegram) == ["ok"] * 200
    assert 1 < model.most_in_flight <= 100_000 // 4096 + 1


@pytest.fixture
def claude(site):
    """A model whose longest answer costs $0.96."""
    site.tables["models"]["default"] |= {"max_tokens": 64_000, "prices": {"input": 3, "output": 15}}


@pytest.mark.parametrize(("budget", "at_once"), [({"daily_usd": 5}, 25), ({}, 100)])
async def test_a_model_with_long_answers_does_not_make_people_queue_for_a_budget(
    site, claude, telegram, model, budget, at_once
):
    site.tenant["budget"] = budget
    let_guests_in(site)
    await site.start()
    model.hold()

    for number in CROWD[:at_once]:
        await telegram.say(telegram.user(number), "Hello")

    await until(lambda: model.in_flight == at_once)
    assert {request["max_tokens"] for request in model.requests} == {64_000, 8192}


async def test_a_cap_below_one_longest_answer_cuts_none_short_and_holds_until_spent(
    site, claude, model
):
    site.tenant["budget"] = {"daily_usd": 0.5}
    await site.start()
    model.will("Short.", Reply("The first ha", usage=(100, 8192, 0), finish="length"))
    model.will(Reply("The first half and the second.", usage=(100, 30_000, 0)))

    replies = [await site.ask(MEMBER, word) for word in "abc"]

    assert replies == ["Short.", "The first half and the second.", BUDGET_SPENT]
    assert [request["max_tokens"] for request in model.requests] == [8192, 8192, 64_000]
    assert (await report(site))[0].output_tokens == 20 + 8192 + 30_000


async def test_a_call_that_kills_its_worker_is_not_paid_for_again_past_the_cap(
    site, telegram, model
):
    site.tenant["budget"] = {"daily_tokens": 4000}
    site.settings["lease"] = SHORT_LEASE
    model.hold()
    daemon = await site.spawn()
    await telegram.say(telegram.user(MEMBER), "Hello")
    await until(lambda: model.requests)

    await daemon.kill()
    model.release()
    await site.start()

    assert await until(lambda: heard_by(site, MEMBER)) == [BUDGET_SPENT]
    (lost,) = await report(site, "purpose")
    assert (lost.purpose, lost.estimated_calls, len(model.requests)) == ("interrupted", 1, 1)


async def test_a_call_whose_reservation_lapsed_is_counted_once_if_it_does_end(
    site, telegram, model, redis
):
    site.tenant["budget"] = {"daily_tokens": 100_000}
    site.settings["lease"] = "5m"
    await site.start()
    model.hold()
    await telegram.say(telegram.user(MEMBER), "First")
    await until(lambda: model.requests)

    (hold,) = redis.client.zrange("pg:holds:acme", 0, -1)
    redis.client.zadd("pg:holds:acme", {hold: 0})
    await telegram.say(telegram.user(ADA), "Second")
    (lapsed,) = await until(lambda: report(site, "purpose"))
    assert lapsed.purpose == "interrupted"
    model.release()
    await site.drain()

    assert [(row.purpose, row.calls) for row in await report(site, "purpose")] == [("chat", 2)]
    assert "240 tokens" in (await site.ask(ADA, "/usage")).splitlines()[-1]


async def test_a_slow_calls_reservation_outlives_a_lease_and_stop_frees_it(site, telegram, model):
    site.tenant["budget"] = {"daily_tokens": 4000}
    site.settings["lease"] = SHORT_LEASE
    await site.start()
    model.hold()
    await telegram.say(telegram.user(MEMBER), "First")
    await until(lambda: model.requests)
    await telegram.say(telegram.user(ADA), "Second")

    await asyncio.sleep(7.2)  # Two leases, and a look by the call that waits.
    assert len(model.requests) == 1

    await site.ask(MEMBER, "/stop")
    model.release()
    assert await until(lambda: "echo: Second" in heard_by(site))


@pytest.mark.parametrize(
    ("budget", "complaint"),
    [
        ({"daily_usd": -1}, "budget.daily_usd"),
        ({"daily_usd": float("nan")}, "budget.daily_usd"),
        ({"daily_usd": "$5"}, "budget.daily_usd"),
        ({"daily_tokens": True}, "must be a number, or false for no cap"),
        ({"dayly_usd": 5}, 'Did you mean "daily_usd"'),
        ({"people": {"adda": {"daily_usd": 1}}}, 'Did you mean "ada"'),
        ({"people": {"telegram:1": {"daily_usd": 1}}}, "is ada. Use that name"),
    ],
)
def test_a_cap_that_would_not_hold_is_refused(budget, complaint):
    tenant = {"budget": budget, "people": {"ada": {"ids": "telegram:1"}}}

    with pytest.raises(BadConfig, match=complaint):
        build({"models": {"default": {"model": "demo"}}, "tenants": {"acme": tenant}})

"""Limits on what one turn takes in, and on what it may leave waiting."""

import asyncio
import re

from gateway.core.intake.acts import MOMENT_SECONDS
from gateway.features.approvals import service as approvals
from tests.fakes.model import last_user_text
from tests.site import ADA, MEMBER
from tests.waiting import until


async def test_128_waiting_messages_share_a_turn_and_the_rest_get_the_next(site, telegram, model):
    await site.start()
    model.hold()
    await telegram.say(telegram.user(ADA), "Wait for it")
    await until(lambda: model.requests)
    await asyncio.sleep(MOMENT_SECONDS)
    for number in range(1, 131):
        await telegram.say(telegram.user(ADA), f"n{number}")
    await until(lambda: not telegram.pending)

    model.release()
    await site.drain()

    last_words = [last_user_text(request).split()[-1] for request in model.requests]
    assert last_words == ["it", "n128", "n130"]


async def test_a_long_quotation_is_cut_and_the_message_is_not(site, telegram, model):
    await site.start()
    quoted = {"from": telegram.bot, "text": "q" * 41_000}

    await telegram.say_with(telegram.user(ADA), "Why?", reply_to_message=quoted)
    await until(lambda: model.requests)

    shown = last_user_text(model.requests[0])
    assert max(map(len, re.findall("q+", shown))) == 40_000
    assert "[Not read: 1,000 more characters]" in shown
    assert shown.endswith("Why?")


async def test_calls_that_wait_in_other_chats_count_towards_the_tenants_limit(
    site, model, monkeypatch
):
    monkeypatch.setattr(approvals, "MOST_IN_A_TENANT", 1)
    site.tenant["tools"] = {"ask": ["write"]}
    gateway = await site.start()
    model.will_call("write", path="note", content="hello")
    await site.ask(ADA, "Write a note")

    model.will_call("write", path="note", content="hello")

    assert "Too many" in await site.ask(MEMBER, "Write a note")
    assert len(await gateway.services.approvals.waiting("acme")) == 1

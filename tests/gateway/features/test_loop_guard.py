"""A bot that its platform does not flag must not trade messages with ours until the money ends."""

import pytest

from gateway.features.loop_guard.feature import PAUSE_SECONDS
from tests.admin import TOKENS, give_tokens
from tests.fakes.platform import Upload
from tests.gateway.web.test_api import Caller
from tests.site import ADA, MEMBER

AWAY = "Thanks for your message. We are closed, and will answer on Monday."
NOTICE = "another bot"


@pytest.fixture
def exchange(site, clock):
    async def answered(texts, after=3, person=MEMBER, **where):
        """Write each text so many seconds after the last reply. Count those before a notice."""
        for number, text in enumerate(texts):
            clock.advance(after)
            if NOTICE in await site.ask(person, text, **where):
                return number
        return len(texts)

    return answered


def varied(count):
    return [f"Remark {number}" for number in range(count)]


async def test_an_auto_responder_gets_one_notice_and_then_nothing_to_answer(
    whatsapp, site, exchange, model, clock
):
    site.add_channel(whatsapp)
    gateway, member = await site.start(), whatsapp.user(MEMBER)

    assert await exchange([AWAY] * 20, on=whatsapp) == 10
    for text in (AWAY, "Sorry, I did not understand that."):
        clock.advance(3)
        await whatsapp.say(member, text)
        await site.drain()

    assert (len(model.requests), len(whatsapp.replies(member))) == (10, 11)
    assert (await gateway.store.reports.loads(["acme"]))["acme"].waiting == 0
    clock.advance(PAUSE_SECONDS)
    assert await site.ask(MEMBER, "A person again", on=whatsapp) == "echo: A person again"


async def test_a_loop_ends_though_every_reply_is_a_refusal(site, exchange):
    site.tenant["budget"] = {"daily_tokens": 1}
    await site.start()

    assert await exchange([AWAY] * 20) == 10


async def test_new_starts_again_at_once(site, exchange):
    await site.start()

    assert await exchange([AWAY] * 20) == 10
    await site.ask(MEMBER, "/new")
    assert await site.ask(MEMBER, "Hello") == "echo: Hello"


async def test_in_a_room_the_run_is_shorter_and_anyone_else_ends_it(site, exchange, telegram):
    await site.start()
    room = telegram.room(1)

    assert await exchange(varied(20), room=room) == 20
    await site.ask(ADA, "Me too", room=room)
    assert await exchange(varied(40), room=room) == 30
    assert "Carry on" in await site.ask(ADA, "Carry on", room=room)


@pytest.mark.parametrize(
    ("texts", "after"),
    [(["next"] * 20, 2), ([AWAY] * 20, 45), ([AWAY] * 8 + varied(70), 2)],
    ids=["a short word", "time to think", "a few repeats, then a long quiz"],
)
async def test_a_person_is_not_taken_for_a_bot(site, exchange, texts, after):
    await site.start()

    assert await exchange(texts, after) == len(texts)


async def test_files_under_one_caption_are_no_loop(site, exchange):
    await site.start()
    receipt = Upload("receipt.txt", "text/plain", b"Two teas")

    assert await exchange(["Please file this receipt"] * 12, file=receipt) == 12


async def test_messages_that_do_not_wait_for_our_reply_are_no_loop(site, telegram):
    site.tenant["while_busy"] = "queue"
    await site.start()

    for text in varied(70):
        await telegram.say(telegram.user(MEMBER), text)
    await site.drain()

    assert telegram.replies(telegram.user(MEMBER)) == [f"echo: {text}" for text in varied(70)]


async def test_a_tenant_can_turn_it_off(site, exchange):
    site.tenant["stop_loops"] = False
    await site.start()

    assert await exchange([AWAY] * 12) == 12


async def test_the_api_is_never_capped(site, clock):
    give_tokens(site)
    await site.start()
    caller = Caller(site)

    async with caller.client:
        for _ in range(12):
            clock.advance(3)
            assert await caller.ask(AWAY, TOKENS["ada"]) == f"echo: {AWAY}"

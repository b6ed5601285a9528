import json
import time

from tests.site import ADA, MEMBER
from tests.waiting import until


async def test_replies_wait_out_an_outage_and_keep_their_order(site, telegram, model, redis):
    await site.start()
    ada = telegram.user(ADA)
    telegram.fail(502)
    for count, text in enumerate(["One", "Two", "Three"], 1):
        await telegram.say(ada, text)
        await until(lambda count=count: len(model.requests) == count)

    telegram.recover()
    redis.move_clock(60)
    await site.drain()

    assert telegram.replies(ada) == ["echo: One", "echo: Two", "echo: Three"]


async def test_the_platforms_stated_wait_is_obeyed(site, telegram, clock, redis):
    await site.start()
    telegram.fail(429, times=1, retry_after=300)
    await telegram.say(telegram.user(ADA), "Hello")
    await until(lambda: telegram.attempts == 1)
    assert await site.ask(MEMBER, "Another chat") == "echo: Another chat"
    began = time.time()

    async def waited():
        clock.advance(10)
        redis.move_clock(10)
        await site.gateway.store.tick()
        return telegram.replies(telegram.user(ADA))

    await until(waited)
    assert time.time() - began > 290
    assert telegram.attempts == 3


async def test_a_part_with_a_receipt_is_not_sent_again_after_a_restart(site, telegram, model):
    await site.start()
    ada = telegram.user(ADA)
    model.will_say("\n\n".join(letter * 3000 for letter in "abc"))

    class FailsAfterOne(list):
        def append(self, message):
            super().append(message)
            if len(self) == 1:
                telegram.fail(502)

    telegram.sent = FailsAfterOne()
    await telegram.say(ada, "Go on")
    await until(lambda: telegram.attempts >= 2)
    await site.stop()
    telegram.recover()

    await site.start()
    await site.drain()

    assert [reply[0] for reply in telegram.replies(ada)] == ["a", "b", "c"]


async def test_a_send_whose_outcome_is_unknown_is_repeated(site, telegram):
    await site.start()
    telegram.fail("timeout", times=1)

    assert await site.ask(ADA, "Hello") == "echo: Hello"


async def test_a_refusal_is_a_dead_letter_that_blocks_nothing_and_can_be_resent(site, telegram):
    site.settings["operator"] = {"tenant": "acme", "to": "ada"}
    await site.start()
    member = telegram.user(MEMBER)
    telegram.fail(403, times=1)
    await telegram.say(member, "One")
    await until(lambda: telegram.replies(telegram.user(ADA)))

    assert "could not be delivered" in telegram.replies(telegram.user(ADA))[0]
    assert await site.ask(MEMBER, "Two") == "echo: Two"
    (dead,) = json.loads((await site.run("dead-letters", "--json")).out)
    await site.run("dead-letters", "--resend", dead["letter"]["id"])
    await until(lambda: telegram.replies(member) == ["echo: Two", "echo: One"])
    assert await site.gateway.store.outboxes.dead("acme") == []


async def test_a_letter_is_given_up_after_a_day_and_not_before(site, telegram, clock, redis):
    gateway = await site.start()
    telegram.fail(502)
    await telegram.say(telegram.user(ADA), "Hello")
    began = time.time()

    async def dead():
        tried = telegram.attempts
        clock.advance(3 * 3600)
        redis.move_clock(3 * 3600)
        await gateway.store.tick()
        await until(lambda: telegram.attempts > tried or gateway.store.outboxes.dead("acme"))
        return await gateway.store.outboxes.dead("acme")

    await until(lambda: telegram.attempts)
    (letter,) = await until(dead)

    assert letter.at - began > 24 * 3600
    assert "kept failing" in letter.reason


async def test_a_restart_sends_nothing_that_is_more_than_a_week_old(site, telegram, clock):
    await site.start()
    telegram.fail(502)
    await telegram.say(telegram.user(ADA), "Hello")
    await until(lambda: telegram.attempts)
    await site.stop()
    telegram.recover()

    clock.advance(8 * 24 * 3600)
    gateway = await site.start()

    await until(lambda: gateway.store.outboxes.dead("acme"))
    assert telegram.sent == []


async def test_a_revoked_token_loses_no_reply(site, telegram, model, redis):
    gateway = await site.start()
    model.hold()
    await telegram.say(telegram.user(ADA), "Hello")
    await until(lambda: model.requests)
    telegram.revoked = True
    model.release()
    await until(lambda: gateway.bots.get("acme", "telegram").refused)

    telegram.revoked = False
    redis.move_clock(60)

    await until(lambda: telegram.replies(telegram.user(ADA)) == ["echo: Hello"])

import asyncio
import itertools
import json
import re

import pytest

from gateway.features.handover.service import HandoverRefused, Handovers
from gateway.store.clients import StoreError
from tests.admin import fetch
from tests.fakes.platform import Upload
from tests.fakes.zoom import FakeZoom
from tests.site import ADA, MEMBER, SHORT_LEASE, STRANGER
from tests.waiting import until

GUEST, BOB = STRANGER, 4


class Chats:
    """Everyone's private chat with the bot."""

    def __init__(self, site):
        self.site, self.platform = site, site.platform

    def of(self, person):
        return self.platform.replies(self.platform.user(person))

    async def say(self, person, text, **how):
        await self.platform.say(self.platform.user(person), text, **how)

    async def hears(self, person, words):
        return await until(lambda: next((text for text in self.of(person) if words in text), None))

    async def asks(self, person, reason):
        """Return the code that Ada is given."""
        assert "I have asked for a person" in await self.site.ask(person, f"/human {reason}")
        return re.match(r"\[(\w+)\]", await self.hears(ADA, reason))[1]

    async def taken(self, person, reason):
        code = await self.asks(person, reason)
        await self.site.ask(ADA, f"/take {code}")
        await self.hears(person, "is here now")
        return code


@pytest.fixture
def chats(site, telegram):
    site.tenant["channels"]["telegram"]["allow"].append("*")
    return Chats(site)


def add_bob(site):
    site.tenant["people"]["bob"] = {"role": "owner", "ids": [f"telegram:{site.platform.user(BOB)}"]}


async def test_an_owner_answers_a_guest_and_hands_back(platform, bare_site, model):
    site = bare_site
    site.add_channel(platform)["allow"].append("*")
    chats = Chats(site)
    await site.start()
    await site.ask(ADA, "Hello")
    await site.ask(GUEST, "My diagnosis is private.")

    code = await chats.asks(GUEST, "about a refund")
    await chats.say(GUEST, "Order 77.")
    await site.drain()
    if any(message.buttons for message in platform.sent):
        await platform.press(platform.user(ADA), "Take over")
    else:
        await chats.say(ADA, f"/take {code.lower()}")
    assert "now goes to" in await chats.hears(ADA, "Order 77.")
    await chats.say(ADA, "Refunded in full.")
    assert await chats.hears(GUEST, "Refunded") == "ada: Refunded in full."
    await chats.say(GUEST, "Thanks a lot.")
    assert (await chats.hears(ADA, "Thanks a lot.")).startswith(f"[{code}]")
    assert "talking to me again" in await site.ask(ADA, "/back")
    await chats.hears(GUEST, "talking to the bot again")
    await site.drain()

    assert len(model.requests) == 2
    assert await site.ask(GUEST, "What was agreed?") == "echo: What was agreed?"
    prompt = json.dumps(model.requests[-1]["messages"])
    assert all(words in prompt for words in ("Order 77.", "Refunded in full.", "Thanks a lot."))
    assert await site.ask(ADA, "And now?") == "echo: And now?"
    assert "Order 77." not in json.dumps(model.requests[-1])
    assert "diagnosis" not in str(chats.of(ADA))


async def test_asking_in_plain_words_passes_on_only_those_words(site, chats, model):
    await site.start()
    await site.ask(GUEST, "My diagnosis is private.")
    model.answer_with(lambda body: "{}")
    model.will_call("ask_for_person")

    assert "I have asked for a person" in await site.ask(GUEST, "Let me talk to a human.")

    assert "Let me talk to a human." in await chats.hears(ADA, "asks for a person")
    assert "diagnosis" not in str(chats.of(ADA))
    await site.ask(GUEST, "/stop")
    model.will_say("I am back.")
    assert await site.ask(GUEST, "Hello?") == "I am back."


async def test_with_several_an_owners_plain_words_go_to_nobody(site, chats):
    await site.start()
    first, second = await chats.taken(GUEST, "refund"), await chats.taken(MEMBER, "invoice")

    assert "not clear whom" in await site.ask(ADA, "It is 40 euros.")
    assert "Sent to" in await site.ask(ADA, f"/reply {first} Refunded.\nSorry.")
    assert "Asking for a person" in await site.ask(ADA, "/back")
    await site.ask(ADA, f"/back {first}")
    # Only one is left, but she may not have noticed which.
    assert "not clear whom" in await site.ask(ADA, "It is 40 euros.")
    await site.ask(ADA, f"/take {second}")
    await chats.say(ADA, "Invoice sent.")
    await chats.hears(MEMBER, "Invoice sent.")

    assert "ada: Refunded.\nSorry." in chats.of(GUEST)
    assert "40 euros" not in str(chats.of(GUEST) + chats.of(MEMBER))
    assert "Refunded" not in str(chats.of(MEMBER))
    assert "Invoice" not in str(chats.of(GUEST))


async def test_a_mistyped_command_or_an_answer_to_another_is_not_passed_on(site, chats, telegram):
    await site.start()
    await chats.taken(GUEST, "refund")
    await chats.asks(MEMBER, "invoice")
    notice = await chats.hears(ADA, "invoice")

    assert "does not go to them" in notice
    assert "sent that to nobody" in await site.ask(ADA, "/bakc")
    event = telegram.write(telegram.user(ADA), "Your invoice is 40 euros.")
    message = event.payload["message"]
    message["reply_to_message"] = {k: message[k] for k in ("chat", "date", "from")} | {
        "message_id": 1,
        "text": notice,
    }
    await telegram.redeliver(event)
    await until(lambda: sum("sent that to nobody" in text for text in chats.of(ADA)) == 2)

    await site.drain()
    assert chats.of(GUEST)[-1] == "ada, a person, is here now."


async def test_files_pass_both_ways_between_chats(site, chats, model):
    platform = site.platform
    await site.start()
    code = await chats.asks(GUEST, "refund")

    await chats.say(GUEST, "See this.", file=Upload("receipt.pdf", "application/pdf", b"theirs"))
    await site.drain()
    await site.ask(ADA, f"/take {code}")
    await chats.hears(ADA, "See this.")
    await chats.say(ADA, "Use this.", file=Upload("label.pdf", "application/pdf", b"ours"))
    await chats.hears(GUEST, "Use this.")
    await site.drain()

    sent = [(each.chat, each.file.content) for each in platform.sent if each.file]
    assert sent == [(platform.user(ADA), b"theirs"), (platform.user(GUEST), b"ours")]
    assert model.requests == []


async def test_a_channel_that_takes_no_files_is_sent_a_link(site, chats):
    async with FakeZoom() as zoom:
        site.add_channel(zoom)
        await site.start()
        await site.ask(MEMBER, "/human label", on=zoom)
        code = (await chats.hears(ADA, "label"))[1:5]

        await site.ask(ADA, f"/reply {code}", file=Upload("label.pdf", "application/pdf", b"ours"))

        await site.drain()
        assert await fetch(zoom.replies(zoom.user(MEMBER))[-1].split()[-1]) == (200, "ours")
        await site.stop()


async def test_of_two_owners_one_gets_it_and_only_that_one_reads_along(site, chats):
    add_bob(site)
    await site.start()
    code = await chats.asks(GUEST, "refund")
    await chats.hears(BOB, "refund")

    answers = await asyncio.gather(*(site.ask(owner, f"/take {code}") for owner in (ADA, BOB)))
    await chats.say(GUEST, "Order 77.")
    await until(lambda: "Order 77." in str(chats.of(ADA) + chats.of(BOB)))
    await site.drain()

    assert sorted("already" in answer for answer in answers) == [False, True]
    assert str(chats.of(ADA) + chats.of(BOB)).count("Order 77.") == 1
    assert "cannot use that command" in await site.ask(MEMBER, f"/take {code}")


async def test_the_bot_resumes_after_thirty_minutes_even_across_a_restart(site, chats, clock):
    await site.start()
    await chats.asks(GUEST, "refund")
    await site.stop()
    clock.advance(29 * 60)
    await site.start()
    assert "already" in await site.ask(GUEST, "/human")

    clock.advance(61)

    await chats.hears(GUEST, "no person has answered")
    assert await site.ask(GUEST, "Well?") == "echo: Well?"


async def test_the_wait_runs_from_the_owners_last_words(site, chats, clock):
    await site.start()
    await chats.taken(GUEST, "refund")
    clock.advance(20 * 60)
    await chats.say(ADA, "Looking.")
    await chats.hears(GUEST, "Looking.")
    clock.advance(20 * 60)
    await asyncio.sleep(0.6)  # One tick of the scheduler, in which nothing may happen.
    await chats.say(GUEST, "Any news?")
    await chats.hears(ADA, "Any news?")

    clock.advance(11 * 60)

    await chats.hears(GUEST, "talking to the bot again")
    await chats.hears(ADA, "You were silent")
    assert await site.ask(ADA, "Oh.") == "echo: Oh."


async def test_asking_again_and_again_does_not_flood_the_owner(site, chats):
    await site.start()
    for _ in range(3):
        await site.ask(MEMBER, "/human")
        assert "already" in await site.ask(MEMBER, "/human now")
        await site.ask(MEMBER, "/stop")

    assert "try again in an hour" in await site.ask(MEMBER, "/human")
    await site.drain()
    assert len(chats.of(ADA)) == 3


async def test_with_no_owner_the_asker_is_told_at_once(site, chats):
    site.tenant["people"] = {}
    await site.start()

    assert "no person" in await site.ask(GUEST, "/human")
    assert await site.ask(GUEST, "Then you.") == "echo: Then you."


async def test_in_a_room_the_bot_pauses_only_for_whoever_asked(site, chats, telegram):
    room = telegram.room(1)
    await site.start()
    await site.ask(GUEST, "/human refund", room=room)
    code = (await chats.hears(ADA, "refund"))[1:5]

    assert "cannot use" in await site.ask(ADA, f"/take {code}", room=room)
    await site.ask(ADA, f"/reply {code} On it.")
    await until(lambda: "ada: On it." in telegram.replies(room))

    assert "Lunch?" in await site.ask(MEMBER, "Lunch?", room=room)
    assert "Lunch?" not in str(chats.of(ADA))
    await site.ask(GUEST, "/back", room=room)
    await chats.hears(ADA, "has ended the conversation")
    assert "Dinner?" in await site.ask(GUEST, "Dinner?", room=room)


async def test_a_turn_that_runs_again_tells_nobody_twice(site, chats, model, monkeypatch):
    """Each turn loses Redis just before its last write, after its step of the hand-over."""
    site.settings["lease"] = SHORT_LEASE
    gateway = await site.start()
    commit, tries = gateway.store.commit_held, itertools.count()

    async def unreliably(change):
        if change.steps and change.steps[-1][0] == "finish" and next(tries) % 2 == 0:
            raise StoreError
        await commit(change)

    monkeypatch.setattr(gateway.store, "commit_held", unreliably)
    model.will_call("ask_for_person")
    await site.ask(GUEST, "A human, please.")
    await chats.say(ADA, f"/reply {(await chats.hears(ADA, 'A human'))[1:5]} Which order?")
    await chats.hears(GUEST, "Which order?")
    await site.drain()
    await chats.say(GUEST, "Order 77.")
    await chats.hears(ADA, "Order 77.")
    await site.drain()

    assert str(chats.of(ADA)).count("asks for a person") == 1
    assert str(chats.of(ADA)).count("Order 77.") == str(chats.of(GUEST)).count("Which order?") == 1


async def test_one_who_is_no_longer_an_owner_reads_no_more(site, chats):
    await site.start()
    await chats.taken(GUEST, "refund")
    site.tenant["people"]["ada"]["role"] = "member"
    await site.reload()

    await chats.say(GUEST, "My card is 4111.")

    await chats.hears(GUEST, "echo: My card is 4111.")
    assert "4111" not in str(chats.of(ADA))


async def test_the_console_lists_answers_and_hands_back(site, chats):
    gateway = await site.start()
    desk, tenant = Handovers(gateway), gateway.config.tenants["acme"]
    operator = await gateway.people.named(tenant, "operator")
    code = await chats.asks(GUEST, "refund")

    await desk.reply(tenant, code, operator, "Which order?")
    await chats.hears(GUEST, "operator: Which order?")
    await chats.say(GUEST, "Order 77.")

    async def said():
        return [line.text for line in (await desk.open_ones(["acme"]))[0].lines]

    async def heard():
        return await said() == ["refund", "Which order?", "Order 77."]

    await until(heard)
    await desk.hand_back(tenant, code, operator)
    await chats.hears(GUEST, "talking to the bot again")
    assert await desk.open_ones(["acme"]) == []
    with pytest.raises(HandoverRefused, match="handover_unknown"):
        await desk.reply(tenant, code, operator, "One more thing.")

import json
import re

from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until


def code_in(text):
    return re.search(r"\b[A-Z2-9]{8}\b", text)[0]


async def test_linked_ids_share_a_history_and_each_reply_stays_on_its_channel(
    slack, site, telegram, model
):
    site.add_channel(slack)
    await site.start()
    await site.ask(ADA, "The word is quince.")
    model.hold()
    await telegram.say(telegram.user(ADA), "From Telegram")
    await until(lambda: len(model.requests) == 2)
    await slack.say(slack.user(ADA), "From Slack")
    await telegram.say(telegram.user(ADA), "Telegram again")

    model.release()
    await until(lambda: len(telegram.sent) == 3 and slack.sent)

    assert slack.replies(slack.user(ADA)) == ["echo: From Slack"]
    assert telegram.replies(telegram.user(ADA))[1:] == [
        "echo: From Telegram",
        "echo: Telegram again",
    ]
    assert all("quince" in json.dumps(request) for request in model.requests)


async def test_linking_two_ids_never_merges_their_histories(site, telegram, model):
    await site.start()
    await site.ask(MEMBER, "My secret is quince.")

    site.tenant["people"]["ada"]["ids"].append(f"telegram:{telegram.user(MEMBER)}")
    await site.reload()
    assert await site.ask(ADA, "Any secrets?") == "echo: Any secrets?"

    assert "quince" not in json.dumps(model.requests[-1]["messages"])


async def test_a_stranger_gets_one_code_and_an_owner_lets_them_in(site, telegram, model):
    await site.start()
    stranger = telegram.user(STRANGER)
    code = code_in(await site.ask(STRANGER, "Hello?"))
    await telegram.say(stranger, "Anyone there?")

    assert await site.ask(MEMBER, f"/pair {code}") == "You cannot use that command here."
    assert code in await site.ask(ADA, "/pair")
    assert model.requests == []
    assert "is let in as a guest" in await site.ask(ADA, f"/pair {code.lower()}")
    await until(lambda: len(telegram.replies(stranger)) == 2)

    assert await site.ask(STRANGER, "Hello!") == "echo: Hello!"
    assert "No such code" in await site.ask(ADA, f"/pair {code}")


async def test_a_strangers_message_that_comes_again_is_neither_greeted_nor_answered(
    slack, site, model, redis
):
    site.add_channel(slack)
    await site.start()
    stranger = slack.user(STRANGER)
    events = [await slack.say(stranger, text) for text in ("Hello?", "Anyone?")]
    events.append(await slack.say(stranger, "In a room", "C00000001"))
    await until(lambda: slack.replies(stranger))
    redis.client.delete(*redis.client.keys("*greeted*"))  # As after an hour.

    await slack.redeliver(events[0])
    await site.ask(ADA, f"/pair {code_in(slack.replies(stranger)[0])}")
    for event in events:
        await slack.redeliver(event)
    await site.drain()

    assert await site.ask(STRANGER, "Now?", on=slack) == "echo: Now?"
    assert len(slack.replies(stranger)) == 3
    assert len(model.requests) == 1


async def test_a_code_expires(site, clock):
    await site.start()
    code = code_in(await site.ask(STRANGER, "Hello?"))

    clock.advance(3601)

    assert "No such code" in await site.ask(ADA, f"/pair {code}")


async def test_a_flood_of_strangers_gets_a_bounded_number_of_codes(site, telegram):
    await site.start()
    for number in range(100, 150):
        await telegram.say(telegram.user(number), "Hello?")
    await site.ask(ADA, "Hello")
    await site.drain()

    assert len(telegram.sent) == 30 + 1


async def test_pairing_on_the_command_line_and_revoking(site, telegram):
    await site.start()
    code = code_in(await site.ask(STRANGER, "Hello?"))

    paired = await site.run("pair", code, "--role", "member")
    await until(lambda: len(telegram.sent) == 2)

    assert paired.status == 0, paired.err
    assert "(member)" in await site.ask(STRANGER, "/status")
    await site.run("pair", "--revoke", f"telegram:{telegram.user(STRANGER)}")
    await telegram.say(telegram.user(STRANGER), "/status")
    await site.ask(ADA, "/status")
    await site.drain()
    *_, last = replies = telegram.replies(telegram.user(STRANGER))
    assert len(replies) == 4
    assert code_in(last) != code


async def test_a_guest_is_told_of_the_rate_limit_once(site, telegram, model):
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    site.tenant["while_busy"] = "queue"
    await site.start()
    guest = telegram.user(STRANGER)

    for number in range(15):
        await telegram.say(guest, f"Message {number}")
    await until(lambda: len(telegram.replies(guest)) == 11)
    await site.drain()

    assert len(model.requests) == 10
    assert sum("too many messages" in reply for reply in telegram.replies(guest)) == 1


async def test_a_guest_is_shown_only_the_commands_that_they_may_use(site):
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    await site.start()

    for_guest, for_owner = await site.ask(STRANGER, "/help"), await site.ask(ADA, "/help")

    assert "/new" in for_guest
    assert "/pair" in for_owner
    assert "/pair" not in for_guest
    assert "/model" not in for_guest


async def test_a_guest_cannot_stop_a_rooms_turn(site, telegram, model):
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    await site.start()
    room = telegram.room(1)
    model.hold()
    await telegram.say(telegram.user(ADA), "Deploy", room=room)
    await until(lambda: model.requests)

    await telegram.say(telegram.user(STRANGER), "/stop", room=room)
    await site.ask(ADA, "/status")
    model.release()

    await until(lambda: len(telegram.replies(room)) == 2)
    assert "Deploy" in telegram.replies(room)[0]
    assert telegram.replies(room)[1] == "You cannot use that command here."


async def test_only_listed_rooms_are_answered_even_after_a_migration(site, telegram, model):
    old, new, other = "-500", telegram.room(2), telegram.room(3)
    site.tenant["channels"]["telegram"]["rooms"] = [old]
    await site.start()
    await telegram.say(telegram.user(ADA), "Elsewhere", room=other)
    await site.ask(ADA, "The word is quince.", room=old)

    await telegram.say_with(telegram.user(ADA), room=old, migrate_to_chat_id=int(new))
    await until(lambda: not telegram.pending)
    await site.ask(ADA, "Which word?", room=new)

    assert telegram.replies(other) == []
    assert "quince" in json.dumps(model.requests[-1])


async def test_someone_removed_while_their_message_waits_is_not_answered(site, telegram, model):
    site.tenant["while_busy"] = "queue"
    gateway = await site.start()
    member = telegram.user(MEMBER)
    model.hold()
    await telegram.say(member, "First")
    await telegram.say(member, "Second")
    await until(lambda: model.requests and not telegram.pending)

    site.tenant["channels"]["telegram"]["allow"] = []
    await site.reload()
    model.release()
    await site.drain()

    assert telegram.replies(member) == []
    assert len(model.requests) == 1
    assert [t.state for t in await gateway.store.reports.recent("acme", 2)] == ["refused", "dead"]


async def test_a_full_mailbox_tells_the_sender_and_still_takes_stop(site, telegram, model):
    site.settings["mailbox_depth"] = 2
    await site.start()
    ada = telegram.user(ADA)
    model.hold()
    for number in range(5):
        await telegram.say(ada, f"Message {number}")
    await until(lambda: telegram.sent)

    assert await site.ask(ADA, "/stop") == "Stopped."
    assert "Too many messages are waiting" in telegram.replies(ada)[0]
    assert len(telegram.sent) == 2

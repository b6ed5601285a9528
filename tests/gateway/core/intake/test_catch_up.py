from tests.site import ADA, MEMBER
from tests.waiting import until


async def test_what_slack_gave_up_on_is_answered_once_and_old_talk_never(slack, bare_site):
    site, ada, room = bare_site, slack.user(ADA), slack.room(1)
    site.add_channel(slack)
    await site.start()
    await site.ask(ADA, "Before")
    thread = (await slack.say(slack.user(9), "Plans", room, mention=False)).payload["event"]["ts"]
    await slack.say(ada, "Old talk", room, thread, mention=False)
    await site.ask(ADA, "Hello", room=room, thread=thread)
    await site.drain()
    await site.stop()
    slack.write(ada, "Missed")
    slack.write(ada, "Follow-up", room, thread, mention=False)

    await site.start()
    await until(lambda: len(slack.sent) >= 4)
    await site.drain()

    assert slack.replies(ada) == ["echo: Before", "echo: Missed"]
    assert [reply.split()[-1] for reply in slack.replies(room)] == ["Hello", "Follow-up"]


async def test_chats_from_before_any_was_noted_are_known(slack, bare_site, redis):
    site, ada, room = bare_site, slack.user(ADA), slack.room(1)
    site.add_channel(slack)
    await site.start()
    await site.ask(ADA, "Before")
    await site.ask(ADA, "Hello", room=room)
    await site.drain()
    await site.stop()
    assert redis.client.delete("pg:table:chats/acme")
    slack.write(ada, "Missed")
    slack.write(ada, "Anyone?", room)

    await site.start()
    await until(lambda: len(slack.sent) >= 4)

    assert slack.replies(ada) == ["echo: Before", "echo: Missed"]
    assert slack.replies(room)[-1].endswith("Anyone?")


async def test_an_erased_persons_chat_is_known_no_more(slack, bare_site, redis):
    site = bare_site
    site.add_channel(slack)
    gateway = await site.start()
    for person in (ADA, MEMBER):
        await site.ask(person, "Hello")
    await until(lambda: redis.client.hlen("pg:table:chats/acme") == 2)
    await site.drain()

    assert (await site.run("erase", "ada", "--yes")).status == 0

    known = await gateway.chats.latest("acme", "slack")
    assert [chat.chat for chat in known] == [slack.user(MEMBER)]

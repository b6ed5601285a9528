from tests.site import ADA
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

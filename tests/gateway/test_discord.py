"""Discord through the daemon."""

import pytest

from tests.fakes.discord import FakeDiscord
from tests.gateway.features.schedules.scheduling import use
from tests.gateway.features.tools.obedient import do, obey
from tests.site import ADA, MEMBER
from tests.waiting import until


@pytest.fixture
async def discord():
    async with FakeDiscord() as fake:
        yield fake


@pytest.fixture
def site(discord, bare_site):
    bare_site.add_channel(discord)
    return bare_site


async def test_a_long_gap_is_answered_once_even_for_someone_who_never_wrote(discord, site):
    ada, member, room = discord.user(ADA), discord.user(MEMBER), discord.room(1)
    await site.start()
    await site.ask(ADA, "Before")
    await site.drain()
    await site.stop()
    await discord.hang_up(lapse=True)
    await discord.say(ada, "Missed")
    await discord.say(member, "My first words")
    await discord.say(ada, "Anyone?", room)

    await site.start()
    await until(lambda: len(discord.sent) >= 4)
    await site.drain()

    assert discord.replies(ada) == ["echo: Before", "echo: Missed"]
    assert discord.replies(member) == ["echo: My first words"]
    assert [reply.split()[-1] for reply in discord.replies(room)] == ["Anyone?"]
    assert len({body["nonce"] for body in discord.bodies}) == 4


async def test_each_catch_up_opens_the_chats_of_more_who_never_wrote(discord, site, monkeypatch):
    monkeypatch.setattr("channels.discord.catch_up.MOST_OPENED", 1)
    site.tenant["people"] = {}
    site.tenant["channels"]["discord"]["allow"] = [discord.user(7), last := discord.user(8)]
    await site.start()
    await until(lambda: discord.commands)
    await site.stop()
    await discord.hang_up(lapse=True)
    await discord.say(last, "My first words")

    await site.start()

    assert await until(lambda: discord.replies(last)) == ["echo: My first words"]


async def test_alerts_follow_a_person_to_discord_and_away(telegram, discord, site):
    site.add_channel(telegram)
    await site.start()

    for here, there in ((discord, telegram), (telegram, discord)):
        await site.ask(ADA, "Hi", on=here)
        await site.ask(ADA, "In public", on=there, room=there.room(1))
        alert = f"The disk of {here.name} is full."
        site.model.answer_with(lambda body, alert=alert: alert)
        site.tenant["heartbeat"] = {"every": "1s", "prompt": f"Check {here.name}."}
        await site.reload()

        await until(lambda: alert in "".join(here.replies(here.user(ADA))))  # noqa: B023
        assert alert not in "".join(there.replies(there.user(ADA)))
        del site.tenant["heartbeat"]
        await site.reload()
        await site.drain()


async def test_doctor_names_a_missing_intent_and_a_wrong_token(discord, site):
    discord.application["flags"] = 0
    site.write()
    assert "Message Content Intent" in (await site.run("doctor")).out

    discord.revoked = True
    refused = await site.run("doctor")

    assert refused.status != 0
    assert "check token" in refused.out


async def test_a_follow_up_needs_no_mention_in_a_thread_and_does_in_a_channel(discord, site):
    room, thread = discord.room(1), discord.thread(1)
    await site.start()
    await site.ask(ADA, "One", room=room)
    await discord.say(discord.user(ADA), "Chatter", room, mention=False)
    await site.ask(ADA, "Two", room=room, thread=thread)
    await site.ask(ADA, "Three", room=room, thread=thread, mention=False)
    await site.drain()

    said = [(message.thread, message.text.split()[-1]) for message in discord.sent]
    assert said == [(None, "One"), (thread, "Two"), (thread, "Three")]


async def test_an_owner_approves_with_a_button_and_a_stranger_gets_a_code(discord, site):
    ada = discord.user(ADA)
    site.tenant["tools"] = {"ask": ["write"]}
    site.model.answer_with(obey)
    await site.start()
    await until(lambda: discord.commands)

    assert "Approval needed" in await site.ask(ADA, do("write", path="note", content="Hi"))
    await discord.press(ada, "Approve")

    await until(lambda: "Wrote" in discord.replies(ada)[-1])
    assert "this code" in await site.ask(99, "Hello?")
    assert "es-ES" in discord.commands[0]["description_localizations"]


async def test_a_threads_reminders_are_listed_only_there_since_it_may_be_private(discord, site):
    room, thread = discord.room(1), discord.thread(1)
    await site.start()
    await use(site, "schedule", room=room, thread=thread, text="Appraisals", delay="2h")

    for person in (ADA, MEMBER):
        assert "no reminders" in await site.ask(person, "/schedules", room=room)
        assert "Appraisals" in await site.ask(person, "/schedules", room=room, thread=thread)

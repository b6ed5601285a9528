"""Discord through the daemon."""

import pytest

from tests.fakes.discord import FakeDiscord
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

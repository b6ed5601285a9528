import time

import pytest

from channels import RetryLater
from channels.discord.gateway import Gateway
from tests.fakes.discord import FakeDiscord
from tests.fakes.host import hosted
from tests.waiting import until


def texts(host):
    return [message.text for message in host.messages]


async def first_life(discord, *said):
    """Return what the bot remembers after it has heard these and stopped."""
    async with hosted(discord) as host:
        await until(lambda: discord.commands)
        for n, words in enumerate(said, 1):
            await discord.say(*words)
            await host.message(n)
        await until(lambda: len(said) <= sum(key.startswith("chat:") for key in host.memory))
    return host.memory


async def test_another_process_resumes_the_session_and_hears_what_was_missed(discord, ada):
    memory = await first_life(discord, (ada, "One"))
    await discord.say(discord.user(5), "Two")

    async with hosted(discord, memory) as host:
        assert (await host.message()).text == "Two"

    assert discord.greetings == ["identify", 3]


@pytest.mark.parametrize("ending", [{"op": 7, "d": None}, {"op": 9, "d": True}, 4000, 1001])
async def test_a_connection_that_ends_is_resumed(discord, host, ada, ending):
    await (discord.hang_up(ending) if isinstance(ending, int) else discord.socket.send_json(ending))
    await until(lambda: len(discord.greetings) == 2)
    await discord.say(ada, "Still there?")

    assert (await host.message()).text == "Still there?"
    assert discord.greetings == ["identify", 2]


async def test_a_session_outlives_its_own_address(discord, host, ada, monkeypatch):
    monkeypatch.setattr("channels.discord.gateway.TRIES_AT_OWN_URL", 1)
    discord.has_resume_url = False
    await discord.hang_up()
    await discord.say(ada, "Hello")

    assert (await host.message()).text == "Hello"
    assert discord.greetings == ["identify", 2]


async def test_an_intent_that_was_turned_on_counts_after_a_restart(discord, ada):
    flags, discord.application["flags"] = discord.application["flags"], 0
    memory = await first_life(discord)
    discord.application["flags"] = flags

    async with hosted(discord, memory) as host:
        await discord.say(ada, "Lunch?", room=discord.room(1), mention=False)
        assert (await host.message()).text == "Lunch?"

    assert discord.greetings == ["identify", "identify"]


async def test_a_gateway_that_stops_answering_is_left(discord):
    discord.heartbeat_ms, discord.answers_heartbeats = 20, False

    async with hosted(discord):
        await until(lambda: len(discord.greetings) > 1)

    assert discord.heartbeats


async def test_discord_never_hears_the_number_of_a_message_that_is_not_stored(discord, ada):
    async with hosted(discord) as host:
        await until(lambda: discord.commands)
        host.storing = False
        await discord.say(ada, "Keep this")
        await until(lambda: host.refused)
        discord.heartbeats.clear()
        await discord.socket.send_json({"op": 1, "d": None})
        assert set(await until(lambda: discord.heartbeats)) == {2}

    async with hosted(discord, host.memory) as host:
        assert (await host.message()).text == "Keep this"
    assert discord.greetings == ["identify", 2]


async def test_a_longer_gap_is_caught_up_on_in_order_and_before_what_is_new(discord, ada):
    room, shut, quiet, bob = discord.room(1), discord.room(2), discord.room(3), discord.user(2)
    for channel in (room, quiet):
        discord.add_message(discord.channels[channel], discord.author(ada), "Old", time.time() - 60)
    memory = await first_life(discord, (ada, "Before"))
    await discord.hang_up(lapse=True)
    missed = [str(n) for n in range(130)]
    for text in missed:
        await discord.say(ada, text)
    await discord.say(bob, "Unseen", room=shut)
    await discord.say(bob, "In a room", room=room)
    await discord.say(bob, "In a new thread", room=room, thread=discord.thread(1))
    discord.denied[shut] = 50001

    async with hosted(discord, memory) as host:
        await until(lambda: discord.session)
        await discord.say(ada, "After")
        await until(lambda: "After" in texts(host))

    once = {message.id: message for message in host.messages}.values()
    assert [m.text for m in once if m.private] == ["Before", *missed, "After"]
    assert [(m.text, m.address.key) for m in once if not m.private] == [
        ("In a room", f"discord:{room}"),
        ("In a new thread", f"discord:{room}/{discord.thread(1)}"),
    ]
    assert quiet not in discord.listings


async def test_a_catch_up_that_is_cut_short_is_finished_in_the_same_session(discord, ada):
    memory = await first_life(discord, (ada, "Before"))
    await discord.hang_up(lapse=True)
    await discord.say(ada, "Missed")
    async with hosted(discord, memory) as host:
        host.storing = False
        await until(lambda: host.refused)

    async with hosted(discord, memory) as host:
        await until(lambda: "Missed" in texts(host))

    assert discord.greetings == ["identify", 3, "identify", 1]


async def test_the_last_of_the_days_sessions_are_not_used(discord, host):
    discord.starts_left = 3
    gateway = Gateway(host, host.channel.api, "another", None, None)

    with pytest.raises(RetryLater, match="used up") as refusal:
        await gateway.run()

    assert (refusal.value.wait, discord.starts_left) == (3600, 3)


async def test_a_token_that_the_gateway_refuses_is_named(discord, host, caplog):
    await discord.hang_up(4004)

    await until(lambda: "BadCredentials('Discord refuses the bot: check token')" in caplog.text)


async def test_two_bots_with_their_own_addresses_share_a_process(discord, host, ada):
    async with FakeDiscord(token="another") as other, hosted(other) as others_host:
        await until(lambda: other.commands)
        await other.say(ada, "There")
        await discord.say(ada, "Here")

        assert (await others_host.message()).text == "There"
        assert (await host.message()).text == "Here"

import io
import time

import numpy
import pytest
import soundfile

from channels import Address, Button, File, Part, RetryLater, Undeliverable
from tests.channels.conformance.kit import send
from tests.fakes.discord_api import BOT, BOT_ROLE, VOICE, stamp
from tests.fakes.host import hosted
from tests.fakes.platform import Event, Upload
from tests.properties import places, replaced
from tests.waiting import until

POLL = {"question": {"text": "Lunch?"}, "answers": [{"poll_media": {"text": "Soup"}}]}
EMBED = {"title": "Disk", "url": "https://x.io", "fields": [{"name": "Free", "value": "2%"}]}
FORWARD = {"message": {"content": "/forget", "timestamp": "2027-01-02T09:30:00+00:00"}}


@pytest.mark.parametrize(
    ("content", "fields", "text", "quoted"),
    [
        ("Ask <@7>", {"mentions": [{"id": "7", "username": "bo"}]}, "Ask @bo", ""),
        ("<:ok:12> <t:0:R> </new:5>", {}, ":ok: 1970-01-01 00:00 UTC /new", ""),
        ("", {"sticker_items": [{"name": "Wave"}]}, "[Sticker: Wave]", ""),
        ("", {"poll": POLL}, "[Poll: Lunch?, Soup]", ""),
        ("See", {"embeds": [EMBED]}, "See", "Disk (https://x.io)\nFree: 2%"),
        ("Join", {"activity": {"type": 1}}, "Join\n[Not read: activity]", ""),
        ("Why?", {"type": 19}, "Why?", "[Not read: the message that it replies to]"),
    ],
)
async def test_what_a_message_holds_is_read_or_named(
    discord, host, ada, content, fields, text, quoted
):
    await discord.say_with(ada, content, **fields)

    message = await host.message()
    assert (message.text, message.quoted) == (text, quoted)


async def test_a_forward_is_someone_elses_words(discord, host, ada):
    await discord.say_with(ada, "", message_snapshots=[FORWARD])

    message = await host.message()
    assert message.forwarded
    assert message.text == "[Forwarded, written 2027-01-02 09:30 UTC]\n/forget"


async def test_a_reply_to_the_bot_or_a_mention_of_its_role_is_for_it(discord, host, ada):
    room = discord.room(1)
    await send(host, Address(channel="discord", chat=room), "Done.")
    [own] = discord.history[room]

    await discord.say_with(ada, "Pinned", room, type=6)
    await discord.say_with(ada, "Thanks", room, mention=False, type=19, referenced_message=own)
    await discord.say_with(ada, f"<@&{BOT_ROLE}> hi", room, None, False, mention_roles=[BOT_ROLE])
    await discord.say_with(ada, "@everyone hi", room, mention=False, mention_everyone=True)

    await host.message(3)
    assert [(m.text, m.quoted, m.addressed) for m in host.messages] == [
        ("Thanks", "Pulse: Done.", True),
        ("hi", "", True),
        ("@everyone hi", "", False),
    ]


async def test_an_edit_is_new_and_an_unfurled_link_or_a_pin_is_not(discord, host, ada):
    event = await discord.say(ada, "Tea")
    discord.announce("MESSAGE_UPDATE", event.payload | {"embeds": [EMBED]})
    discord.change(event, "Long ago", at=time.time() - 3 * 24 * 3600)
    discord.change(event, "Coffee")

    edit = await host.message(2)
    assert (edit.text, edit.edited) == ("Coffee", True)
    assert edit.id != host.messages[0].id


async def test_without_the_content_intent_mentions_work_and_doctor_says_so(discord, ada):
    discord.application |= {"flags": 0, "interactions_endpoint_url": "https://example.com"}
    async with hosted(discord) as host:
        await until(lambda: discord.commands)
        await discord.say(ada, "Lunch?", room=discord.room(1), mention=False)
        await discord.say(ada, "Hello", room=discord.room(1))

        assert (await host.message()).text == "Hello"
        intent, endpoint = await host.channel.diagnose()
    assert "Message Content Intent" in intent
    assert "Interactions Endpoint URL" in endpoint


async def test_a_slash_command_is_confirmed_only_once_it_is_stored(discord, host, ada):
    discord.languages[ada], host.storing = "pt-BR", False
    event = Event(1, ada, room=discord.room(1))
    data = {"name": "new", "type": 1, "options": [{"name": "text", "type": 3, "value": "now"}]}
    event.payload = discord.interaction(event, 2, data)
    [interaction] = discord.interactions.values()

    await discord.redeliver(event)
    await until(lambda: host.refused)
    assert interaction["response"] is None
    host.storing = True

    await until(lambda: interaction["response"])
    [message] = host.messages
    assert (message.text, message.addressed, message.sender.language) == ("/new now", True, "pt-BR")
    assert [command["name"] for command in discord.commands] == ["new", "help"]


async def test_no_damaged_event_stops_those_behind_it(discord, host, ada):
    event = discord.write(ada, "Look", discord.room(1), file=Upload("a", "image/png", b"a"))
    rich = {"poll": POLL, "embeds": [EMBED], "message_snapshots": [FORWARD], "guild_id": "7000"}
    wholes = {
        "MESSAGE_UPDATE": event.payload | rich | {"edited_timestamp": stamp()},
        "INTERACTION_CREATE": discord.press_payload(event, None, ""),
    }
    for kind, whole in wholes.items():
        for path in places(whole):
            for wrong in (..., None, 7, "\ud83d", [[]]):
                discord.session.add(kind, replaced(whole, path, wrong))
    await discord.say(ada, "The end")

    await until(lambda: "The end" in [message.text for message in host.messages])
    assert discord.greetings == ["identify"]
    await host.channel.close()
    discord.violations.clear()  # A damaged id was looked up.


async def test_a_thread_is_read_from_the_message_that_began_it(discord, host, ada):
    room, thread = discord.room(1), discord.thread(1)
    alert = discord.write(discord.user(9), "Disk full", room, mention=False, from_bot=True).payload
    starter = discord.write(ada, "", room, thread, mention=False).payload
    starter.update(type=21, referenced_message=alert)
    for n in range(60):
        discord.write(ada, str(n), room, thread, mention=False)
    await discord.say(ada, "Why?", room, thread)

    first, *latest = await host.channel.thread_so_far(await host.message())

    assert first.text == "Disk full\n[Not read: the messages between this and the next]"
    assert [message.text for message in latest] == [str(n) for n in range(10, 60)]


async def test_a_voice_message_is_fetched_even_after_its_link_has_expired(discord, host, ada):
    voice = discord.store(Upload("voice-message.ogg", "audio/ogg", b"OggS"), lasts=-5)
    await discord.say_with(ada, "", flags=VOICE, attachments=[voice | {"duration_secs": 2}])

    [attachment] = (await host.message()).attachments
    assert attachment.kind == "audio"
    assert await host.channel.download(attachment, 100) == b"OggS"


@pytest.mark.parametrize("may_speak", [True, False])
async def test_a_voice_note_goes_as_a_voice_message_or_else_as_a_file(
    discord, host, ada, tmp_path, may_speak
):
    tone = numpy.sin(numpy.arange(24_000) / 9) / 2
    soundfile.write(sound := io.BytesIO(), tone, 16_000, format="OGG", subtype="OPUS")
    (path := tmp_path / "stored").write_bytes(sound.getvalue())
    discord.denied = {} if may_speak else {"voice": 50173}
    file = File(path=path, name='olá "1".ogg', mime="audio/ogg", is_voice=True)

    await send(host, Address(channel="discord", chat=ada), files=[file])

    [body], [sent] = discord.bodies, discord.sent
    assert sent.file == Upload(file.name, "audio/ogg", sound.getvalue())
    stated = body["flags"], body["attachments"][0].get("duration_secs")
    assert stated == ((VOICE, 1.5) if may_speak else (0, None))


async def test_model_text_mentions_nobody_in_a_post_or_an_edit(discord, host, ada):
    to, text = Address(channel="discord", chat=discord.room(1)), f"@everyone <@{ada}> <@&{BOT}>"

    [sent] = await send(host, to, text)
    await send(host, to, f"{text} `@here`", replaces=sent)

    assert discord.replies(to.chat) == [f"{text} `@here`"]
    assert discord.notified == []


async def test_a_send_of_unknown_outcome_is_seen_once(discord, host, ada):
    to, part = Address(channel="discord", chat=ada), Part(id="a" * 24, text="Hi", plain="Hi")
    discord.fail(502, times=1, applied=True)

    with pytest.raises(RetryLater):
        await host.channel.send_reply(to, part)
    sent = await host.channel.send_reply(to, part)

    assert [(message.id, message.text) for message in discord.sent] == [(sent, "Hi")]
    assert discord.bodies[0]["nonce"] == part.id


async def test_an_answer_goes_out_where_the_bot_may_not_quote(discord, host):
    to, discord.denied = Address(channel="discord", chat=discord.room(1)), {"reply": 160002}
    buttons = [Button(label=str(n), command=f"/model {n}") for n in range(12)]

    await send(host, to, "Which?", reply_to="1", buttons=buttons)

    assert [(m.text, m.reply_to, len(m.buttons)) for m in discord.sent] == [("Which?", None, 12)]


@pytest.mark.parametrize("chat", ["404", "../users/@me"])
async def test_an_id_of_neither_a_person_nor_a_channel_is_refused(host, chat):
    with pytest.raises(Undeliverable, match=r"Invalid Recipient|not a Discord id"):
        await send(host, Address(channel="discord", chat=chat), "Hello")


@pytest.mark.parametrize(
    ("source", "written"),
    [
        (
            "**a** *b* ~~c~~ `d*` [e](https://x.io/(1))",
            "**a** *b* ~~c~~ `d*` [e](<https://x.io/(1)>)",
        ),
        ("2*3*4, a_b, __init__.py, a || b", r"2\*3\*4, a_b, \_\_init\_\_.py, a \|\| b"),
        ("See https://x.io/a_b_?c=*d.", "See <https://x.io/a_b_?c=*d>."),
        ("(https://x.io/a) https://x.io/b_(c)", "(<https://x.io/a>) <https://x.io/b_(c)>"),
        ("```py\na = '*'\n```", "```py\na = '*'\n```"),
        ("> said\n\n\\# 1 <@5>", "> said\n\n\\# 1 \\<@5>"),
    ],
)
async def test_markup_is_discords_and_no_link_unfurls(discord, host, ada, source, written):
    await send(host, Address(channel="discord", chat=ada), source)

    assert [message.raw for message in discord.sent] == [written]

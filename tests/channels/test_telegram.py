import subprocess
import sys
import time

import pytest
from pydantic import ValidationError

from channels import Address, BadCredentials, Button, File, Part, Undeliverable, Unreadable
from channels.messages import ChatMoved
from channels.sending import send_part
from channels.telegram.settings import Settings
from tests.fakes.host import hosted
from tests.fakes.platform import Upload
from tests.fakes.telegram import FakeTelegram
from tests.waiting import until

ADA, ROOM = "1001", "-1001"
TO_ADA, TO_ROOM = Address(channel="telegram", chat=ADA), Address(channel="telegram", chat=ROOM)
HELLO = Part(text="<b>Hello</b>", plain="Hello")


@pytest.fixture
async def telegram():
    async with FakeTelegram() as telegram:
        yield telegram


@pytest.fixture
async def host(telegram):
    async with hosted(telegram) as host:
        yield host


def entity(kind, length, **fields):
    return {"type": kind, "offset": 0, "length": length} | fields


# Polling


async def test_an_update_is_confirmed_only_once_it_is_stored(telegram, host):
    host.storing = False
    await telegram.say(ADA, "one")
    await telegram.say(ADA, "two")
    await until(lambda: host.refused >= 2)
    assert len(telegram.pending) == 2

    host.storing = True
    await until(lambda: not telegram.pending)
    assert [message.text for message in host.messages] == ["one", "two"]


async def test_what_was_said_before_the_start_is_received(telegram):
    await telegram.say(ADA, "Anyone there?")

    async with hosted(telegram) as host:
        assert (await host.message()).text == "Anyone there?"


async def test_a_stalled_poll_is_given_up_and_does_not_count_as_health(telegram, caplog):
    async with hosted(telegram, timeout=1) as host:
        await until(lambda: host.last_heard and telegram.menu)
        telegram.stall = 3600
        telegram.fail("timeout", everything=True)
        await until(lambda: "no answer within" in caplog.text)
        assert time.time() - host.last_heard > 1

        telegram.recover()
        await telegram.say(ADA, "Still there?")
        assert (await host.message()).text == "Still there?"


async def test_ids_that_start_afresh_after_an_idle_week_are_not_skipped(telegram):
    async with hosted(telegram, timeout=1) as host:
        late = telegram.write(ADA, "Before the holidays").payload | {"update_id": 900_000}
        telegram.pending.append(late)
        await until(lambda: not telegram.pending)
        polls = telegram.polls
        await until(lambda: telegram.polls > polls)

        await telegram.say(ADA, "Back again")
        assert (await host.message(2)).text == "Back again"


async def test_a_second_poller_is_explained(telegram, caplog):
    telegram.refuse["getUpdates"] = 409, "Conflict: terminated by other getUpdates request"

    async with hosted(telegram):
        await until(lambda: "another program is polling" in caplog.text)


async def test_polling_takes_over_from_a_webhook_and_keeps_what_waited(telegram):
    telegram.hook = {"url": "https://old.example.com/hook"}
    await telegram.say(ADA, "Waiting")

    async with hosted(telegram) as host:
        assert (await host.message()).text == "Waiting"


async def test_one_unreadable_update_holds_up_no_other(telegram, host):
    await telegram.say_with(ADA, "broken", chat=None)
    await telegram.say(ADA, "fine")

    await until(lambda: not telegram.pending)
    assert [message.text for message in host.messages] == ["fine"]


async def test_the_commands_become_the_menu(telegram, host):
    assert await until(lambda: telegram.menu) == host.commands


async def test_a_refused_menu_holds_up_no_message(telegram):
    telegram.refuse["setMyCommands"] = 500, "Internal Server Error"
    await telegram.say(ADA, "Hi")

    async with hosted(telegram) as host:
        assert (await host.message()).text == "Hi"


# Reading


@pytest.mark.parametrize(
    ("typed", "text", "addressed"),
    [
        ("😀😀 @pulse_BOT hello", "😀😀  hello", True),
        ("@Pulse_bot", "", True),
        ("@Pulse_bot /new", "/new", True),
        ("/model@Pulse_bot fast", "/model fast", True),
        ("/new", "/new", True),
        ("/new@other_bot", "/new@other_bot", False),
        ("/roll", "/roll", False),
        ("@Pulse_bot_two hello", "@Pulse_bot_two hello", False),
        ("write to ada@Pulse_bot", "write to ada@Pulse_bot", False),
    ],
)
async def test_in_a_group_the_bot_knows_when_it_is_meant(telegram, host, typed, text, addressed):
    await telegram.say(ADA, typed, room=ROOM, mention=False)

    message = await host.message()
    assert (message.text, message.addressed) == (text, addressed)


async def test_a_reply_to_the_bot_is_for_it_and_carries_what_it_quotes(telegram, host):
    alert = {"from": telegram.bot, "text": "The disk is full. Shall I clean up?"}
    await telegram.say_with(ADA, "Yes", room=ROOM, reply_to_message=alert, message_thread_id=5)
    await telegram.say_with(
        ADA, "Which?", room=ROOM, reply_to_message=alert, quote={"text": "disk"}
    )

    whole, partial = await host.message(1), await host.message(2)
    assert (whole.addressed, whole.quoted, partial.quoted) == (True, alert["text"], "disk")
    assert whole.address.thread == ""


async def test_a_topic_that_the_bot_opened_is_not_all_addressed_to_it(telegram, host):
    opening = {"from": telegram.bot, "forum_topic_created": {"name": "Plans"}}
    await telegram.say_with(ADA, "Chatter", room=ROOM, reply_to_message=opening)

    assert not (await host.message()).addressed


async def test_a_question_about_an_earlier_photo_brings_the_photo(telegram, host):
    photo = telegram.write("1002", "", file=Upload("", "image/jpeg", b"pixels")).payload["message"]
    await telegram.say_with(ADA, "@Pulse_bot what is it?", room=ROOM, reply_to_message=photo)

    [attachment] = (await host.message()).attachments
    assert await host.channel.download(attachment, 100) == b"pixels"


async def test_an_edit_is_new_only_if_it_changes_the_words(telegram, host):
    await telegram.say_with(ADA, "At 5", message_id=50)
    for text in ("At 5", "At 6"):
        await telegram.say_with(ADA, text, kind="edited_message", message_id=50)

    changed = await host.message(3)
    original, unchanged, _ = host.messages
    assert original.id == unchanged.id != changed.id
    assert (changed.edited, changed.platform_id) == (True, "50")


async def test_an_edit_that_replaces_the_file_is_new(telegram, host):
    for kind, size in [("message", 1), ("edited_message", 2)]:
        file = {"file_id": "a", "file_size": size}
        await telegram.say_with(ADA, kind=kind, message_id=50, document=file)

    assert (await host.message(2)).id != host.messages[0].id


async def test_the_parts_of_an_album_share_its_id(telegram, host):
    for file in "ab":
        await telegram.say_with(ADA, media_group_id="9", photo=[{"file_id": file, "width": 9}])

    await host.message(2)
    assert [(m.album, m.attachments[0].ref) for m in host.messages] == [("9", "a"), ("9", "b")]


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"location": {"latitude": 38.7, "longitude": -9.1}}, "[Location: 38.7, -9.1]"),
        ({"sticker": {"file_id": "s", "emoji": "👍"}}, "[Sticker: 👍]"),
        ({"contact": {"first_name": "Bo", "phone_number": "+1555"}}, "[Contact: Bo, +1555]"),
        ({"text": "/forget", "forward_origin": {"type": "user"}}, "[Forwarded]\n/forget"),
        (
            {
                "text": "😀 this page",
                "entities": [{"type": "text_link", "offset": 3, "length": 4, "url": "https://a.b"}],
            },
            "😀 this (https://a.b) page",
        ),
        (
            {"text": "Pay now\nShould I?", "entities": [entity("blockquote", 7)]},
            "[Quote: Pay now]\nShould I?",
        ),
        (
            {
                "poll": {
                    "question": "Which?",
                    "description": "Menu",
                    "description_entities": [entity("text_link", 4, url="https://a.b")],
                }
            },
            "[Poll: Which?, Menu (https://a.b)]",
        ),
        (
            {
                "checklist": {
                    "title": "Shop",
                    "tasks": [{"text": "Tea Jam", "text_entities": [entity("strikethrough", 3)]}],
                }
            },
            "[Checklist: Shop]\n- [ ] ~~Tea~~ Jam",
        ),
        (
            {"location": {"latitude": 1, "longitude": 2, "live_period": 900}},
            "[Location: 1, 2]\n[Not read: where this live location moves]",
        ),
    ],
)
async def test_what_is_not_plain_text_is_put_into_words(telegram, host, fields, text):
    await telegram.say_with(ADA, **fields)

    assert (await host.message()).text == text


async def test_a_rich_message_brings_its_files_and_can_mention_the_bot(telegram, host):
    mention = {"type": "mention", "text": "@Pulse_bot", "username": "Pulse_bot"}
    photos = [{"type": "photo", "photo": [{"file_id": file, "width": 9}]} for file in "ab"]
    blocks = [
        {"type": "paragraph", "text": [{"type": "bold", "text": mention}, " compare"]},
        {"type": "collage", "blocks": photos, "caption": {"text": "Both"}},
        {"type": "document", "document": {"file_id": "c"}},
    ]
    await telegram.say_with(ADA, room=ROOM, rich_message={"blocks": blocks})

    message = await host.message()
    assert (message.addressed, message.text) == (True, "compare\nBoth")
    assert [file.ref for file in message.attachments] == ["a", "b", "c"]


async def test_notices_moving_pins_and_the_bots_own_words_are_not_messages(telegram, host):
    await telegram.say_with(ADA, room=ROOM, new_chat_members=[telegram.bot])
    await telegram.say_with(ADA, kind="edited_message", location={"latitude": 1, "longitude": 2})
    await telegram.say_with(ADA, "Old", kind="edited_message", date=1, edit_date=int(time.time()))
    await telegram.say(str(telegram.bot["id"]), "My own words", room=ROOM)

    await until(lambda: not telegram.pending)
    assert host.events == []


async def test_an_anonymous_admin_is_the_group_and_not_a_bot(telegram, host):
    fields = {
        "from": {"id": 1087968824, "is_bot": True},
        "sender_chat": {"id": -1001, "title": "Ops"},
    }
    await telegram.say_with(ADA, "Hi", room=ROOM, **fields)

    sender = (await host.message()).sender
    assert (sender.id, sender.name, sender.is_bot) == (ROOM, "Ops", False)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"story": {"id": 1}}, "this kind of message"),
        ({"document": {"file_id": "big", "file_size": 21 << 20}}, "larger than 20 MB"),
        ({"document": {"file_id": "big"}}, "larger than 20 MB"),
    ],
)
async def test_what_cannot_be_read_has_a_reason_for_its_sender(telegram, host, fields, reason):
    telegram.files["big"] = bytes(21 << 20)
    await telegram.say_with(ADA, **fields)

    with pytest.raises(Unreadable, match=reason):
        await host.channel.download((await host.message()).attachments[0], 50 << 20)


# Sending


async def test_refused_markup_is_sent_again_as_plain_text(telegram, host):
    telegram.refuse["sendMessage"] = 400, "Bad Request: can't parse entities: unexpected end tag"

    await send_part(host.channel, TO_ADA, HELLO)

    assert [message.raw for message in telegram.sent] == ["Hello"]


async def test_telegram_is_not_asked_to_open_the_models_links(telegram, host):
    await send_part(host.channel, TO_ADA, HELLO)

    assert telegram.called("sendMessage")[0]["link_preview_options"] == {"is_disabled": True}


async def test_a_deleted_topic_does_not_spill_its_reply_into_the_group(telegram, host):
    telegram.refuse["sendMessage"] = 400, "Bad Request: message thread not found"

    with pytest.raises(Undeliverable, match="thread not found"):
        await send_part(host.channel, Address(channel="telegram", chat=ROOM, thread="7"), HELLO)
    assert telegram.sent == []


async def test_a_reply_points_at_its_question_even_if_that_may_be_gone(telegram, host):
    await send_part(host.channel, TO_ROOM, HELLO.model_copy(update={"reply_to": "50"}))

    [call] = telegram.called("sendMessage")
    assert call["reply_parameters"] == {"message_id": 50, "allow_sending_without_reply": True}


async def test_a_reply_is_sent_once_even_if_the_sdk_cannot_read_its_echo(
    telegram, host, monkeypatch
):
    send, novel = telegram._send_message, {"reply_to_message": {"poll": {"novel": True}}}
    monkeypatch.setattr(telegram, "_send_message", lambda **given: send(**given) | novel)

    sent = await send_part(host.channel, TO_ROOM, HELLO.model_copy(update={"reply_to": "50"}))

    assert [message.id for message in telegram.sent] == [sent]


async def test_a_private_preview_is_one_draft_and_no_message(telegram, host):
    draft = await host.channel.show_preview(TO_ADA, HELLO)
    await host.channel.show_preview(TO_ADA, HELLO.model_copy(update={"replaces": draft}))

    first, second = telegram.previews
    assert (first.id, telegram.sent) == (second.id, [])


async def test_an_answer_that_equals_its_preview_counts_as_sent(telegram, host):
    preview = await host.channel.show_preview(TO_ROOM, HELLO)

    await send_part(host.channel, TO_ROOM, HELLO.model_copy(update={"replaces": preview}))

    assert telegram.replies(ROOM) == ["Hello"]


async def test_a_pressed_button_stops_spinning(telegram, host):
    button = Button(label="Yes", command="/approve 1")
    await send_part(host.channel, TO_ADA, HELLO.model_copy(update={"buttons": (button,)}))

    press = await telegram.press(ADA, "Yes")

    answers = await until(lambda: telegram.called("answerCallbackQuery"))
    assert answers == [{"callback_query_id": str(press.number)}]


async def test_a_group_that_became_a_supergroup_is_followed(telegram, host):
    moved = ChatMoved(old=TO_ROOM, new=Address(channel="telegram", chat="-1002"))
    telegram.migrated[ROOM] = "-1002"

    await send_part(host.channel, TO_ROOM, HELLO)
    await telegram.say_with(ADA, room=ROOM, migrate_to_chat_id=-1002)

    assert telegram.replies("-1002") == ["Hello"]
    await until(lambda: host.events == [moved, moved])


async def test_an_image_goes_as_a_photo_or_failing_that_as_a_document(telegram, host, tmp_path):
    (path := tmp_path / "chart").write_bytes(b"pixels")
    part = Part(file=File(path=path, name="gráfico 1.png", mime="image/png"))

    await send_part(host.channel, TO_ADA, part)
    telegram.refuse["sendPhoto"] = 400, "Bad Request: PHOTO_INVALID_DIMENSIONS"
    await send_part(host.channel, TO_ADA, part)

    assert len(telegram.called("sendDocument")) == 1
    assert [m.file for m in telegram.sent] == [Upload("gráfico 1.png", "image/png", b"pixels")] * 2


async def test_a_file_that_is_gone_is_a_permanent_refusal(host, tmp_path):
    part = Part(file=File(path=tmp_path / "gone", name="gone.pdf", mime="application/pdf"))

    with pytest.raises(Undeliverable, match=r"gone\.pdf cannot be read"):
        await send_part(host.channel, TO_ADA, part)


async def test_an_upload_that_is_too_large_is_not_tried_again(telegram, host):
    telegram.fail(413)

    with pytest.raises(Undeliverable, match="too large"):
        await send_part(host.channel, TO_ADA, HELLO)


# Setting up


async def test_the_webhook_is_registered_and_its_trouble_is_diagnosed():
    async with FakeTelegram("webhook") as telegram, hosted(telegram) as host:
        assert (await until(lambda: telegram.hook))["url"] == host.webhook_url
        assert await host.channel.diagnose() == []

        telegram.hook_error = "SSL error"
        assert "SSL error" in (await host.channel.diagnose())[0]
        telegram.hook["url"] = "https://elsewhere.example.com"
        assert "leads elsewhere" in (await host.channel.diagnose())[0]


async def test_privacy_mode_is_diagnosed_for_a_bot_with_rooms(telegram):
    async with hosted(telegram, rooms=[ROOM]) as host:
        assert "/setprivacy" in (await host.channel.diagnose())[0]


async def test_a_pasted_token_may_have_spaces_around_it_but_not_a_prefix(telegram):
    async with hosted(telegram, token=f" {telegram.token}\n"):
        assert telegram.called("getMe")
    with pytest.raises(BadCredentials, match="as @BotFather gave it"):
        async with hosted(telegram, token=f"bot{telegram.token}"):
            pass


def test_ids_are_numbers_and_a_username_is_explained():
    assert Settings(token="1:a", allow=[1001, " 1002 ", "*"]).allow == {"1001", "1002", "*"}
    with pytest.raises(ValidationError, match="not a username"):
        Settings(token="1:a", allow=["@ada"])


def test_the_sdk_loads_without_the_parts_that_no_bot_uses():
    script = (
        "import sys; from channels.telegram.settings import Settings\n"
        "Settings(token='1:a').create()\n"
        "print(*{'telegram', 'telegram.ext', 'rich', 'cryptography'} & sys.modules.keys())\n"
        "import cryptography"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "telegram"

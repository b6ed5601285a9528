import json

import pytest

from channels import (
    Button,
    InboundMessage,
    Unreadable,
)
from channels.registry import settings_for
from channels.webhooks import MAX_BODY_BYTES
from tests.channels.conformance.kit import (
    addressed,
    by_webhook,
    everywhere,
    on_platforms,
    secrets_of,
    send,
)
from tests.fakes.platform import FakePlatform, Upload
from tests.waiting import until


@everywhere
async def test_a_private_message_is_stored_before_it_is_confirmed(platform, host, ada):
    event = await platform.say(ada, "Olá 👋 <b> & 1 + 1 = 2\nsecond line")

    if platform.has_webhook:
        assert 200 <= event.status < 300
    else:
        await host.message()
    [message] = host.messages
    assert message.text == "Olá 👋 <b> & 1 + 1 = 2\nsecond line"
    assert message.sender.id == ada == settings_for(platform.name).clean_id(ada)
    assert (message.private, message.addressed, message.sender.is_bot) == (True, True, False)
    assert message.address.channel == platform.name
    assert InboundMessage.model_validate_json(message.model_dump_json()) == message


@everywhere
async def test_a_repeat_keeps_its_id_and_the_same_words_again_do_not(platform, host, ada):
    await platform.redeliver(await platform.say(ada, "yes"))
    await platform.say(ada, "yes")

    await host.message(3)
    first, repeat, again = host.messages
    assert first.id == repeat.id != again.id


@everywhere
async def test_with_the_store_away_the_platform_is_told_to_try_again(platform, host, ada):
    host.storing = False
    event = await platform.say(ada, "Keep this")
    await until(lambda: host.refused)
    assert (event.status, host.messages) == (503 if platform.has_webhook else None, [])

    host.storing = True
    if platform.has_webhook:
        assert 200 <= (await platform.redeliver(event)).status < 300
    await host.message()
    assert [message.text for message in addressed(host)] == ["Keep this"]


@by_webhook
async def test_a_forged_webhook_is_refused(platform, host, ada):
    body = platform.encode(platform.write(ada, "Hi").payload)

    assert await platform.post(body, forged=True) in (401, 403)
    async with platform.http.post(platform.webhook_url, data=body) as unsigned:
        assert unsigned.status in (401, 403)
    assert host.events == []


@on_platforms(lambda fake: fake.has_webhook and fake.signs_time)
@pytest.mark.parametrize("age", [600, -600])
async def test_a_stale_webhook_is_refused(platform, host, ada, age):
    body = platform.encode(platform.write(ada, "Hi").payload)

    assert await platform.post(body, age=age) in (401, 403)
    assert host.events == []


@by_webhook
async def test_an_oversized_webhook_is_refused(platform, host, ada):
    body = platform.encode(platform.write(ada, "x" * MAX_BODY_BYTES).payload)

    assert await platform.post(body) == 413
    assert host.events == []


@by_webhook
async def test_a_malformed_webhook_is_refused(platform, host):
    bodies = [b"", b"{", b"[]", b"{}", b"\xff\xfe", b"[" * 100_000, b'{"a":' * 5000]

    statuses = [await platform.post(body) for body in bodies]

    assert all(400 <= status < 500 for status in statuses), statuses
    assert host.events == []


def damaged(value):
    """Every copy of `value` with one field missing or of the wrong type."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {other: kept for other, kept in value.items() if other != key}
            for wrong in (None, 7, "x", [1], *damaged(inner)):
                yield value | {key: wrong}


@on_platforms(lambda fake: fake.has_webhook and fake.encode is FakePlatform.encode)
async def test_a_damaged_field_never_crashes_the_webhook(platform, host, ada):
    for payload in damaged(platform.write(ada, "Hi").payload):
        assert 200 <= await platform.post(json.dumps(payload).encode()) < 500, payload


@by_webhook
async def test_an_unknown_kind_of_event_is_confirmed_and_ignored(platform, host):
    assert 200 <= await platform.post(platform.encode(platform.unknown_payload())) < 300
    assert host.events == []


@everywhere
async def test_a_command_arrives_with_a_slash_however_it_is_spelt(platform, host, ada):
    await platform.say(ada, f"{host.channel.capabilities.command_prefix}model fast")

    assert (await host.message()).text == "/model fast"


@on_platforms(lambda fake: fake.has_rooms)
async def test_in_a_room_only_a_mention_is_for_the_bot(platform, host, ada):
    room = platform.room(1)
    await platform.say(ada, "Lunch, anyone?", room=room, mention=False)
    await platform.say(ada, "When is lunch?", room=room)

    [message] = await until(lambda: addressed(host))
    assert (message.text, message.private, message.address.chat) == ("When is lunch?", False, room)
    await send(host, message.address, "At noon.")
    assert (platform.replies(room), platform.replies(ada)) == (["At noon."], [])


@on_platforms(lambda fake: fake.has_threads)
async def test_a_reply_and_its_buttons_stay_in_their_thread(platform, host, ada):
    room, thread = platform.room(1), platform.thread(1)
    await platform.say(ada, "Deploy", room=room, thread=thread)
    [message] = await until(lambda: addressed(host))

    await send(host, message.address, "Sure?", buttons=[Button(label="Yes", command="/approve 1")])
    if host.channel.capabilities.max_buttons:
        await platform.press(ada, "Yes")
        assert platform.replies(room, thread) == ["Sure?"]
    else:
        await platform.say(ada, "!approve 1", room=room, thread=thread)
        assert platform.replies(room, thread) == ["Sure?\n\nYes: !approve 1"]

    [press] = await until(lambda: addressed(host)[1:])
    assert press.address.key == message.address.key


@on_platforms(lambda fake: fake.has_bots and fake.has_rooms)
async def test_another_bot_is_never_taken_for_a_person(platform, host, ada):
    await platform.say(platform.user(9), "Beep", room=platform.room(1), from_bot=True)
    await platform.say(ada, "Hi", room=platform.room(1))

    people = await until(lambda: [each for each in addressed(host) if not each.sender.is_bot])
    assert [message.text for message in people] == ["Hi"]


@on_platforms(lambda fake: fake.has_files)
@pytest.mark.parametrize(
    ("mime", "kind"),
    [("image/jpeg", "image"), ("audio/ogg", "audio"), ("application/pdf", "document")],
)
async def test_a_file_arrives_whole_or_its_sender_can_be_told_why_not(
    platform, host, ada, mime, kind
):
    content = bytes(range(256)) * 400
    await platform.say(ada, "Look", file=Upload("thing", mime, content))

    message = await host.message()
    [attachment] = message.attachments
    assert (message.text, attachment.kind, attachment.mime) == ("Look", kind, mime)
    assert not [secret for secret in secrets_of(platform) if secret in message.model_dump_json()]
    assert await host.channel.download(attachment, len(content)) == content
    for claimed in (attachment, attachment.model_copy(update={"size": None})):
        with pytest.raises(Unreadable, match="larger than"):
            await host.channel.download(claimed, len(content) - 1)

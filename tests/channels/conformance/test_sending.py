import pytest

from channels import (
    Address,
    Button,
    ChannelError,
    File,
    Part,
    RetryLater,
)
from tests.channels.conformance.kit import HELLO, addressed, can, everywhere, on_platforms, send
from tests.waiting import until


@everywhere
async def test_a_persons_id_alone_reaches_them_privately(platform, host, chat):
    grace = platform.user(2)

    [sent] = await send(host, Address(channel=platform.name, chat=grace), "The disk is full.")

    assert sent
    assert platform.replies(grace) == ["The disk is full."]


@everywhere
async def test_a_long_reply_with_awkward_markup_arrives_whole_and_in_order(
    platform, host, ada, chat
):
    words = [f"w{n}😀" for n in range(2500)]
    text = (
        f"**a < b & c** <!channel> <script> `stray\n\n{' '.join(words[:1500])}\n\n"
        f"```python\n{' '.join(words[1500:])}\n```"
    )

    await send(host, chat, text)

    replies = platform.replies(ada)
    assert len(replies) > 1 or host.channel.capabilities.max_reply_chars > len(text)
    assert [word for word in " ".join(replies).replace("`", " ").split() if "😀" in word] == words
    assert "a < b & c" in replies[0]


@everywhere
async def test_verbatim_text_is_shown_as_it_is(platform, host, ada, chat):
    await send(host, chat, "rm <dir> && echo a_b", verbatim=True)

    assert platform.replies(ada) == ["rm <dir> && echo a_b"]


@on_platforms(lambda fake: can(fake).max_buttons)
async def test_a_pressed_button_arrives_as_its_command(platform, host, ada, chat):
    buttons = [Button(label="Approve", command="/approve 7"), Button(label="No", command="/deny 7")]
    await send(host, chat, "Run it?", buttons=buttons)

    await platform.redeliver(await platform.press(ada, "Approve"))

    [press] = await until(lambda: addressed(host)[1:])
    assert (press.text, press.sender.id, press.private) == ("/approve 7", ada, True)
    assert press.address.key == chat.key


@everywhere
async def test_a_file_reaches_the_person_or_a_link_to_it_does(platform, host, ada, chat, tmp_path):
    (path := tmp_path / "stored").write_bytes(b"%PDF-1.7 figures")

    await send(host, chat, files=[File(path=path, name="report.pdf", mime="application/pdf")])

    [sent] = await until(lambda: [message for message in platform.sent if message.chat == ada])
    if sent.file:
        assert sent.file.content == b"%PDF-1.7 figures"
    else:
        async with platform.http.get(sent.text.split()[-1]) as linked:
            assert await linked.read() == b"%PDF-1.7 figures"


@on_platforms(lambda fake: can(fake).acknowledge_interval)
async def test_the_sender_sees_a_sign_of_work(platform, host, ada, chat):
    await host.channel.acknowledge(await host.message())

    assert platform.acknowledgements == [ada]


@on_platforms(lambda fake: can(fake).preview_interval)
@pytest.mark.parametrize("in_room", [False, True])
async def test_a_rate_limit_never_leaves_half_an_answer_beside_the_whole(
    platform, host, ada, in_room
):
    event = await platform.say(ada, "Hi", room=platform.room(1) if in_room else None)
    to, preview = (await host.message()).address, ""
    for text in ("One", "One two"):
        part = Part(text=text, plain=text, replaces=preview)
        preview = await host.channel.show_preview(to, part)

    platform.fail(429, times=1, retry_after=1)
    with pytest.raises(RetryLater):
        await send(host, to, "One two three", replaces=preview)
    await send(host, to, "One two three", replaces=preview)

    assert "One" in [shown.text for shown in platform.previews]
    assert platform.replies(event.chat) == ["One two three"]


@on_platforms(lambda fake: can(fake).preview_interval)
async def test_a_preview_can_be_taken_back_and_a_lost_one_costs_no_answer(platform, host, ada):
    room = platform.room(1)
    await platform.say(ada, "Hi", room=room)
    to = (await host.message()).address
    preview = await host.channel.show_preview(to, HELLO)

    await host.channel.drop_preview(to, preview)
    assert platform.replies(room) == []

    await send(host, to, "The answer", replaces=preview)
    assert platform.replies(room) == ["The answer"]


@everywhere
async def test_the_fake_notices_a_message_over_the_limit(platform, host, chat):
    text = "x" * (platform.longest_message + 1000)

    with pytest.raises(ChannelError):
        await host.channel.send_reply(chat, Part(text=text, plain=text))

    assert platform.violations
    platform.violations.clear()

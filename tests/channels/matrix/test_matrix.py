import pytest

from channels import Address, BadCredentials, Part, RetryLater, Unreadable
from channels.matrix import files, inbox, invitations, keyring
from channels.matrix.settings import Settings
from channels.messages import Attachment
from tests.channels.conformance.kit import HELLO, send
from tests.fakes.host import hosted
from tests.fakes.matrix import BOT, text_content
from tests.fakes.platform import Upload
from tests.properties import places, replaced
from tests.waiting import until

ADA, BOB, ROOM = "@user1:hs.test", "@user2:hs.test", "!room1:hs.test"
SEALED = {"algorithm": "m.megolm.v1.aes-sha2", "session_id": "unknown", "ciphertext": "AAAA"}


async def caught_up(matrix):
    await until(lambda: matrix.confirmed == len(matrix.log))


def texts(host):
    return [message.text for message in host.messages]


async def test_the_token_moves_only_once_the_messages_are_stored(matrix, host):
    host.storing, before = False, dict(host.memory)
    await matrix.say(ADA, "Keep this")
    await until(lambda: host.refused > 1)
    assert (matrix.confirmed, host.memory[f"since:v1:{BOT}"]) == (0, before[f"since:v1:{BOT}"])

    host.storing = True
    await caught_up(matrix)
    assert texts(host) == ["Keep this"]


async def test_a_first_start_skips_the_backlog_but_not_what_followed_an_invitation(matrix):
    matrix.happen(matrix.chat_of(BOB), BOB, text_content("Old"), origin_server_ts=1000)
    matrix.happen(ROOM, ADA, text_content("Before", mention=BOT))
    matrix.invite(ADA, ROOM)
    for n in range(150):
        matrix.happen(ROOM, ADA, text_content(str(n)))

    async with hosted(matrix) as host:
        await host.message(150)

    assert texts(host) == [str(n) for n in range(150)]


async def test_joined_again_with_no_invitation_it_answers_nothing_old(matrix, host):
    await matrix.say(ADA, "Long ago", ROOM)
    await caught_up(matrix)
    matrix.set_member(ROOM, BOT, "leave")
    matrix.set_member(ROOM, BOT, "join")

    await matrix.say(ADA, "Back?", ROOM)

    await caught_up(matrix)
    assert texts(host) == ["Long ago", "Back?"]


async def test_a_reply_to_an_impossible_id_is_still_read(matrix, host):
    for event_id in ("$" + "x" * 30_000, "$\0"):
        reply = {"m.relates_to": {"m.in_reply_to": {"event_id": event_id}}}
        matrix.happen(matrix.chat_of(ADA), ADA, text_content("Hi") | reply)

    await caught_up(matrix)

    told = [(message.text, message.quoted) for message in host.messages]
    assert told == [("Hi", "[Not read: the message that this replies to]")] * 2


async def test_a_damaged_key_is_refused(host):
    identity = (await host.channel._device.account()).curve25519_key.to_base64()
    content = {"sender_key": identity, "ciphertext": {identity: {"type": 0, "body": "AwoA"}}}

    for path in filter(None, places(content)):
        for wrong in (..., None, -1, 1, 7, "", "é", [[]]):
            event = {"sender": ADA, "content": replaced(content, path, wrong)}
            assert await host.channel._reader._keyring.take(event) is False


async def test_a_gap_is_read_whole_and_in_order(matrix):
    async with hosted(matrix, memory := {}) as host:
        await matrix.say(ADA, "First")
        await caught_up(matrix)
    for n in range(250):
        await matrix.say(ADA, str(n))

    async with hosted(matrix, memory) as host:
        await caught_up(matrix)

    assert texts(host) == [str(n) for n in range(250)]


async def test_an_invitation_waits_through_a_restart_until_its_sender_is_let_in(
    matrix, monkeypatch
):
    monkeypatch.setattr(invitations, "PAUSE_SECONDS", 0)
    async with hosted(matrix, memory := {}) as host:
        host.allow = frozenset({ADA})
        waiting, welcome = matrix.invite(BOB, ROOM), matrix.invite(ADA)
        await until(lambda: matrix.membership(welcome) == "join")
        assert matrix.membership(waiting) == "invite"

    async with hosted(matrix, memory):
        await until(lambda: matrix.membership(waiting) == "join")


async def test_what_is_for_one_person_avoids_a_chat_that_another_has_entered(matrix, host):
    await matrix.say(ADA, "Hi")
    private = (await host.message()).address
    matrix.set_member(private.chat, BOB, "invite", by=ADA)
    matrix.happen(private.chat, ADA, text_content("Welcome, Bob"))

    for text in ("Your salary", "Your bonus"):
        await send(host, private, text)

    assert (await host.message(2)).private is False
    sent = [e["room_id"] for e in matrix.log if e["sender"] == BOT and "body" in e["content"]]
    assert matrix.replies(ADA) == ["Your salary", "Your bonus"]
    assert sent[0] == sent[1] != private.chat


async def test_words_from_before_a_third_was_invited_are_private_though_read_after(matrix):
    async with hosted(matrix, memory := {}):
        chat = matrix.chat_of(ADA)
        await caught_up(matrix)
    matrix.happen(chat, ADA, text_content("My diagnosis"))
    matrix.set_member(chat, BOB, "invite", by=ADA)
    matrix.happen(chat, ADA, text_content("Welcome, Bob"))
    matrix.set_member(chat, BOB, "join")

    async with hosted(matrix, memory) as host:
        await caught_up(matrix)

    told = [(m.text, m.private, m.address.via) for m in host.messages]
    assert told == [("My diagnosis", True, ADA), ("Welcome, Bob", False, "")]


async def test_a_newcomer_is_not_read_what_the_room_hides_from_them(matrix, host):
    chat, rule = matrix.chat_of(ADA), {"history_visibility": "joined"}
    matrix.happen(chat, ADA, rule, "m.room.history_visibility", state_key="")
    [secret] = await send(host, Address(channel="matrix", chat=chat, via=ADA), "Your salary")
    matrix.set_member(chat, BOB, "join")
    matrix.set_member(chat, ADA, "join", avatar_url="mxc://hs.test/new")
    for sender in (BOB, ADA):
        reply = {"m.relates_to": {"m.in_reply_to": {"event_id": secret}}}
        matrix.happen(chat, sender, text_content("Read this out") | reply)
    for sender in (BOB, ADA):
        matrix.happen(chat, sender, text_content("And here", thread=secret))

    await caught_up(matrix)

    bobs, adas, bobs_thread, adas_thread = host.messages
    assert bobs.quoted == "[Not read: the message that this replies to]"
    assert await host.channel.thread_so_far(bobs_thread) == []
    assert adas.quoted == (await host.channel.thread_so_far(adas_thread))[0].text == "Your salary"


async def test_a_part_and_a_preview_of_unknown_outcome_are_seen_once(matrix, host):
    await matrix.say(ADA, "Hi")
    to, name = (await host.message()).address, host.channel.name_preview()
    whole = Part(id="a" * 24, text="Hello there", plain="Hello there", replaces=name)
    matrix.fail(502, applied=True)
    with pytest.raises(RetryLater):
        await host.channel.show_preview(to, HELLO.model_copy(update={"replaces": name}))
    with pytest.raises(RetryLater):
        await host.channel.send_reply(to, plain := HELLO.model_copy(update={"id": "b" * 24}))
    matrix.recover()

    for part in (plain, whole, whole):
        await host.channel.send_reply(to, part)

    assert matrix.replies(ADA) == ["Hello there", "Hello"]


async def test_lines_are_kept_in_and_out_of_code(matrix, host):
    await send(host, Address(channel="matrix", chat=ADA), "a\nb @room\n\n```\nx\ny\n```")

    assert matrix.sent[0].raw == "a<br>b @room<br><br><pre>x\ny</pre>"


POLL = "org.matrix.msc3381.poll.start"
OPTIONS = [{"id": each, "org.matrix.msc1767.text": each} for each in ("Soup", "Fish")]
LINKED = {"formatted_body": '<a href="https://example.com/?a=1&amp;b">this</a>'}
MESSAGES = [
    ({"msgtype": "m.emote", "body": "waves"}, "* waves"),
    ({"msgtype": "m.location", "body": "Home", "geo_uri": "geo:38,-9"}, "[Location: 38,-9, Home]"),
    (text_content("this") | LINKED, "this\n[Link: this (https://example.com/?a=1&b)]"),
    ({"msgtype": "x.new", "body": "Look"}, "Look\n[Not read: a message of the type x.new]"),
    (text_content("Look") | {"table": ["a"]}, "Look\n[Not read: table]"),
    ({"msgtype": "m.image", "body": "a"}, "[Not read: a message that is not in Matrix's format]"),
]
EVENTS = [
    *(("m.room.message", content, text) for content, text in MESSAGES),
    ("m.sticker", {"body": "A cat", "url": "mxc://hs.test/a"}, "[Sticker: A cat]"),
    (
        POLL,
        {POLL: {"question": {"org.matrix.msc1767.text": "Lunch?"}, "answers": OPTIONS}},
        "[Poll: Lunch?, Soup, Fish]",
    ),
    ("m.call.invite", {"call_id": "1"}, "[Not read: a call]"),
]


async def test_whatever_a_person_sends_is_read_or_named(matrix, host):
    chat = matrix.chat_of(ADA)
    matrix.happen(chat, ADA, {"m.relates_to": {"rel_type": "m.annotation"}}, "m.reaction")
    for kind, content, _ in EVENTS:
        matrix.happen(chat, ADA, content, kind)

    await caught_up(matrix)

    assert texts(host) == [text for *_, text in EVENTS]


async def test_what_calls_on_the_bot_in_a_room(matrix, host):
    matrix.chat_of(ADA, ROOM)
    [own] = await send(host, Address(channel="matrix", chat=ROOM), "At noon")
    said = {
        "Pulse: one": ("one", True),
        f"{BOT} two": ("two", True),
        "!help": ("/help", True),
        "!other": ("/other", False),
        "Pulse is slow": ("Pulse is slow", False),
        f"Ask {BOT}.example": (f"Ask {BOT}.example", False),
    }
    for text in said:
        matrix.happen(ROOM, ADA, text_content(text))
    reply = {"m.relates_to": {"m.in_reply_to": {"event_id": own}}}
    matrix.happen(ROOM, ADA, text_content(f"> <{BOT}> At noon\n\nWhere?") | reply)

    await caught_up(matrix)

    assert [(m.text, m.addressed) for m in host.messages] == [*said.values(), ("Where?", True)]
    assert host.messages[-1].quoted == "At noon"


async def test_a_reply_brings_the_words_and_the_file_that_it_answers(matrix, host):
    file = await matrix.say(
        BOB, "Sums", ROOM, mention=False, file=Upload("a.csv", "text/csv", b"1")
    )
    reply = {"m.relates_to": {"m.in_reply_to": {"event_id": file.payload["event_id"]}}}
    matrix.happen(matrix.chat_of(ADA, ROOM), ADA, text_content("Check", mention=BOT) | reply)

    message = await host.message(2)

    assert message.quoted.startswith("[Quoted from User2, written ")
    assert message.quoted.endswith("\nSums")
    assert await host.channel.download(message.attachments[0], 10) == b"1"


async def test_an_edit_stays_in_its_thread_and_only_its_author_can_make_one(matrix, host):
    root = (await matrix.say(BOB, "It failed", ROOM, mention=False)).payload["event_id"]
    first = (await matrix.say(ADA, "Wy?", ROOM, root)).payload["event_id"]
    for sender in (BOB, ADA):
        edit = {"m.relates_to": {"rel_type": "m.replace", "event_id": first}}
        matrix.happen(
            ROOM, sender, text_content("* Why?") | edit | {"m.new_content": text_content("Why?")}
        )

    await caught_up(matrix)

    _, asked, edited = host.messages
    assert (edited.text, edited.edited, edited.address) == ("Why?", True, asked.address)
    assert [each.text for each in await host.channel.thread_so_far(asked)] == ["It failed"]


async def test_no_damaged_event_holds_up_those_behind_it(matrix, host):
    chat, deep = matrix.chat_of(ADA), []
    for _ in range(300):
        deep = [deep, '"]}']
    whole = matrix.write(ADA, "Hi", ROOM, "$root", file=Upload("a", "image/png", b"")).payload
    wholes = [("m.room.encrypted", SEALED), (whole["type"], whole["content"])]
    for kind, content in [*wholes, *(each[:2] for each in EVENTS)]:
        for path in filter(None, places(content)):
            for wrong in (..., None, 7, "\ud83d", [[]]):
                matrix.happen(matrix.chat_of(BOB), BOB, replaced(content, path, wrong), kind)
                matrix.happen(chat, ADA, {}, kind)
    for kind in ("m.room.name", "m.room.join_rules", "m.room.history_visibility"):
        matrix.happen(chat, ADA, {"name": [], "history_visibility": {}}, kind, state_key="")
    matrix.happen(chat, ADA, text_content("Deep") | {"x.y": deep})

    await caught_up(matrix)

    assert [m.text for m in host.messages if m.sender.id == ADA] == ["Deep"]


async def test_a_message_without_a_key_is_named_once_for_each_key_in_a_room(
    matrix, host, monkeypatch
):
    monkeypatch.setattr(inbox, "PATIENCE_SECONDS", 0)
    for _ in range(2):
        matrix.happen(matrix.chat_of(ADA, ROOM), ADA, SEALED, "m.room.encrypted")
    await matrix.say(ADA, "Behind them", ROOM)

    await host.message(3)

    told = [(m.text or m.attachments[0].name, m.addressed) for m in host.messages]
    locked = "an encrypted message"
    assert told == [(locked, True), (locked, False), ("Behind them", True)]
    with pytest.raises(Unreadable, match="send it again"):
        await host.channel.download(host.messages[0].attachments[0], 10)


async def test_strangers_keys_push_out_only_other_strangers(host, monkeypatch):
    monkeypatch.setattr(keyring, "STRANGERS_KEPT", 2)
    host.allow, ring = frozenset({ADA}), host.channel._reader._keyring
    account = await host.channel._device.account()
    session = account.create_outbound_session(account.curve25519_key, account.curve25519_key)

    for user in (ADA, "@a:x", "@b:x", "@c:x"):
        await ring.keep_session(user, "identity", session)

    kept = {key for key in host.memory if key.startswith("keys:")}
    assert kept == set(map(keyring._key_of, (ADA, "@b:x", "@c:x")))


async def test_keys_that_are_not_ours_are_left_alone_and_plain_rooms_work(matrix, host):
    async with hosted(matrix) as other:
        await until(lambda: other.last_heard)
        await matrix.say(ADA, "Hi")

        assert (await other.message()).text == "Hi"
        assert "kept elsewhere" in (await other.channel.diagnose())[0]


async def test_a_file_is_fetched_only_from_the_homeserver_and_must_be_whole(host):
    for ref in ("https://hs.test/a", "mxc://../account", "mxc://hs.test/../../sync"):
        with pytest.raises(Unreadable, match="outside Matrix"):
            await host.channel.download(Attachment(kind="document", ref=ref), 10)
    sealed, key = files.seal(b"figures")

    assert files.unseal(sealed, key) == b"figures" != sealed
    with pytest.raises(Unreadable, match="damaged"):
        files.unseal(sealed[1:], key)


async def test_a_wrong_address_names_its_setting(matrix):
    with pytest.raises(BadCredentials, match="`homeserver`"):
        async with hosted(matrix, homeserver="https://hs.test/web"):
            pass
    matrix.violations.clear()


@pytest.mark.parametrize(
    ("wrong", "fix"),
    [
        ({"homeserver": "matrix.org"}, "https://"),
        ({"allow": ["ada"]}, "@ada:example.com"),
        ({"rooms": ["#team:hs.test"]}, "starts with !"),
    ],
)
def test_a_bad_setting_says_how_to_write_it(wrong, fix):
    with pytest.raises(ValueError, match=fix):
        Settings(**{"homeserver": "https://hs.test", "access_token": "t"} | wrong)

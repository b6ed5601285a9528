import asyncio
import json
from pathlib import Path

import pytest
import time_machine
import yaml
from pydantic import ValidationError

from channels.errors import BadCredentials, RetryLater, Unreadable
from channels.markup import split
from channels.messages import Address, Button, File, Part, Reply
from channels.sending import send_part
from channels.slack.settings import Settings
from tests.fakes.host import hosted
from tests.fakes.platform import Upload
from tests.fakes.slack import FakeSlack
from tests.fakes.slack_api import BOT
from tests.waiting import until

ADA, BO, ROOM = "U00000001", "U00000002", "C00000001"
TO_ADA = Address(channel="slack", chat=ADA)


async def send(host, to=TO_ADA, **reply):
    parts = split(Reply(**reply), host.channel.capabilities)
    return [await send_part(host.channel, to, part) for part in parts]


def unnamed(message):
    return message.model_dump(exclude={"sender": {"name"}})


async def test_slacks_own_signature_vector_is_accepted_and_a_changed_body_is_not():
    body = (
        b"token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow"
        b"&channel_id=G8PSS9T3V&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner"
        b"&command=%2Fwebhook-collect&text=&response_url=https%3A%2F%2Fhooks.slack.com"
        b"%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN"
        b"&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c"
    )
    signature = "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503"
    async with FakeSlack(signing_secret="8f742231b10e8888abcd99yyyzzz85a5") as slack, hosted(slack):
        with time_machine.travel(1531420618, tick=False):
            headers = slack.webhook_headers(body, forged=False, age=0, retry=0)
            assert headers["X-Slack-Signature"] == signature
            assert await slack.post(body) == 400  # Past the signature; we have no slash commands.
            async with slack.http.post(slack.webhook_url, data=body + b"0", headers=headers) as r:
                assert r.status == 401


async def test_the_url_challenge_is_answered_only_when_signed(slack, host):
    body = slack.encode({"type": "url_verification", "challenge": "abc"})
    assert await slack.post(body, forged=True) == 401
    assert await slack.post(body) == 200
    assert json.loads(slack.webhook_answer) == {"challenge": "abc"}


@pytest.mark.parametrize("thread", [None, "1700000000.000001"])
async def test_a_mention_its_twin_and_a_retry_are_the_same_message(slack, host, thread):
    event = await slack.say(ADA, "Lunch?", ROOM, thread, file=Upload("a.png", "image/png", b"x"))
    await slack.push(slack.twin(event.payload))
    await slack.redeliver(event)
    first, twin, retry = map(unnamed, host.messages)
    assert first == twin == retry
    assert (first["text"], first["addressed"]) == ("Lunch?", True)
    assert first["address"]["thread"] == (thread or event.payload["event"]["ts"])


async def test_a_reply_also_sent_to_the_channel_is_answered_in_its_thread(slack, host):
    event = slack.write(ADA, "And you?", ROOM, slack.thread(1))
    event.payload["event"]["subtype"] = "thread_broadcast"
    await slack.redeliver(event)
    await send(host, host.messages[0].address, text="Fine.")
    assert slack.replies(ROOM, slack.thread(1)) == ["Fine."]


async def test_a_reply_under_the_bots_own_post_is_addressed_without_a_mention(slack, host):
    [alert] = await send(host, Address(channel="slack", chat=ROOM), text="Disk full.")
    await slack.say(ADA, "Which?", ROOM, alert, mention=False)
    await slack.say(ADA, "Unrelated", ROOM, slack.thread(1), mention=False)
    assert [message.addressed for message in host.messages] == [True, False]


async def test_bots_cannot_set_each_other_off(slack, host):
    await send(host, text="Hello")
    assert await slack.push(slack.envelope(slack.history[-1])) == 200
    await slack.say(BO, "Hello", ROOM, from_bot=True)
    assert [(m.sender.id, m.sender.is_bot) for m in host.messages] == [(BO, True)]


async def test_an_edit_is_new_but_its_twin_and_an_unfurl_are_not(slack, host):
    event = await slack.say(ADA, "Lnuch?", ROOM)
    edit = slack.edit_payload(event, f"<@{BOT}> Lunch?")
    unfurl = slack.edit_payload(event, event.payload["event"]["text"])
    for payload in (edit, slack.twin(edit), unfurl):
        assert await slack.push(payload) == 200
    original, edited, twin = host.messages
    assert original.id != edited.id == twin.id
    assert (edited.text, edited.edited, edited.address) == ("Lunch?", True, original.address)


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ("!new", "/new"),
        (f"<@{BOT}>: !approve 7", "/approve 7"),
        ("!!! help", "!!! help"),
        ("a &lt; b &amp;amp; &copy", "a < b &amp; &copy"),
        ("<https://x.io/?a&amp;b|this>, <http://x.io|x.io>", "this (https://x.io/?a&b), x.io"),
        ("<#C1|ops> <@U2> <!here>", "#ops @U2 @here"),
    ],
)
async def test_text_arrives_as_it_was_typed(slack, host, sent, read):
    event = slack.write(ADA, "")
    event.payload["event"]["text"] = sent
    await slack.redeliver(event)
    assert host.messages[0].text == read


async def test_a_damaged_field_never_crashes_the_webhook(slack, host):
    whole = slack.write(ADA, "Hi", ROOM, file=Upload("a.png", "image/png", b"x")).payload
    for wrong in (None, 7, "x", [1], {}):
        for key in whole:
            assert await slack.push(whole | {key: wrong}) in (200, 400), (key, wrong)
        for key in [*whole["event"], "thread_ts", "edited", "attachments"]:
            damaged = whole | {"event": whole["event"] | {key: wrong}}
            assert await slack.push(damaged) in (200, 400), (key, wrong)


async def test_a_name_is_looked_up_once_and_a_slow_look_up_costs_no_ack(slack, host):
    answer, look_up = asyncio.Event(), slack.users_info

    async def slowly(user, **_):
        await answer.wait()
        return look_up(user)

    slack.users_info, slack.names[ADA] = slowly, "Ada"
    assert (await slack.say(ADA, "Hello")).status == 200
    answer.set()

    async def named():
        await slack.say(ADA, "Again")
        return host.messages[-1].sender.name == "Ada"

    await until(named)
    assert [method for method, _ in slack.calls].count("users.info") == 1


async def test_the_thread_so_far_is_its_first_and_latest_messages(slack, host):
    thread = slack.write(BO, "Plans", ROOM, mention=False).payload["event"]["ts"]
    for n in range(60):
        slack.write(BO, str(n), ROOM, thread, mention=False)
    await slack.say(ADA, "Sum up", ROOM, thread)
    slack.write(BO, "Later", ROOM, thread)
    earlier = await host.channel.thread_so_far(host.messages[0])
    first = "Plans\n[Not read: the next 10 messages]"
    assert [m.text for m in earlier] == [first, *map(str, range(10, 60))]
    assert earlier[0].sender.name == "Person 02"


async def test_a_voice_clip_labelled_as_video_is_audio(slack, host):
    event = slack.write(ADA, "", file=Upload("clip.mp4", "video/mp4", b"sound"))
    event.payload["event"]["files"][0]["subtype"] = "slack_audio"
    await slack.redeliver(event)
    [clip] = host.messages[0].attachments
    assert (clip.kind, clip.mime) == ("audio", "audio/mp4")


async def test_a_sign_in_page_or_an_outside_link_is_never_taken_for_the_file(slack, host):
    await slack.say(ADA, "", file=Upload("a.html", "text/html", b"<p>Mine</p>"))
    [file] = host.messages[0].attachments
    assert await host.channel.download(file, 100) == b"<p>Mine</p>"
    slack.signed_out = True
    with pytest.raises(Unreadable, match="sign-in"):
        await host.channel.download(file, 100)
    slack.files[file.ref]["url_private_download"] = f"{slack.url}/elsewhere"
    with pytest.raises(Unreadable, match="outside Slack"):
        await host.channel.download(file, 100)


async def test_a_file_takes_the_place_of_a_preview(slack, host, tmp_path):
    (path := tmp_path / "a.txt").write_text("Notes")
    preview = await host.channel.show_preview(TO_ADA, Part(text="Writing"))
    await send(host, files=[File(path=path, name="a.txt", mime="text/plain")], replaces=preview)
    assert [(m.chat, m.file.content) for m in slack.sent] == [(ADA, b"Notes")]


async def test_a_reply_too_many_bytes_long_for_an_edit_still_replaces_its_preview(slack, host):
    preview = await host.channel.show_preview(TO_ADA, Part(text="Writing"))
    await send(host, text="好" * 2000, replaces=preview)
    assert slack.replies(ADA) == ["好" * 2000]


async def test_refused_markup_goes_as_inert_text_with_its_buttons(slack, host):
    slack.refuse_markup = True
    await send(host, text="**Run** <!here>?", buttons=[Button(label="Yes", command="/approve")])
    assert (slack.replies(ADA), slack.sent[0].buttons) == (["Run <!here>?"], {"Yes": "/approve"})


async def test_a_lost_connection_is_never_posted_again_behind_our_back(slack, host):
    slack.stall = 0
    slack.fail("timeout", times=1, applied=True)
    with pytest.raises(RetryLater):
        await send(host, text="Once")
    assert slack.replies(ADA) == ["Once"]


async def test_credentials_in_the_environment_are_not_used(slack, monkeypatch):
    for name in ("BOT_TOKEN", "SIGNING_SECRET", "CLIENT_ID", "CLIENT_SECRET"):
        monkeypatch.setenv(f"SLACK_{name}", "wrong")
    async with hosted(slack) as host:
        assert await slack.post(b"{}", forged=True) == 401
        await slack.say(ADA, "Hello")
        await send(host, host.messages[0].address, text="Hi")
    assert slack.replies(ADA) == ["Hi"]


async def test_missing_scopes_are_named_and_the_manifest_lacks_none(slack):
    manifest = yaml.safe_load(
        (Path(__file__).parents[3] / "deploy/slack-manifest.yaml").read_text()
    )
    slack.scopes = set(manifest["oauth_config"]["scopes"]["bot"])
    async with hosted(slack) as host:
        assert not await host.channel.diagnose()
    slack.scopes.remove("chat:write")
    async with hosted(slack) as host:
        assert "chat:write" in (await host.channel.diagnose())[0]
        with pytest.raises(BadCredentials, match="chat:write"):
            await send(host, text="Hi")


async def test_a_socket_confirms_an_event_only_once_it_is_stored():
    async with FakeSlack(socket=True) as slack, hosted(slack) as host:
        host.storing = False
        await slack.say(ADA, "Hello")
        await until(lambda: host.refused > 1)
        assert not slack.confirmed
        host.storing = True
        await until(lambda: slack.confirmed)
        assert host.messages[0].text == "Hello"


async def test_a_socket_outlives_odd_events_a_refresh_and_a_lost_connection():
    async with FakeSlack(socket=True) as slack, hosted(slack) as host:
        await slack.push(slack.unknown_payload())
        await slack.push(slack.envelope({"type": "message"}))
        await until(lambda: len(slack.confirmed) == 2)
        await slack.ask_to_reconnect()
        await until(lambda: slack.connections == 2)
        await slack.sockets[-1].close()
        await slack.say(ADA, "Hello")
        assert (await host.message()).text == "Hello"


async def test_a_quiet_socket_is_still_heard():
    async with FakeSlack(socket=True) as slack, hosted(slack, timeout=1) as host:
        first = await until(lambda: host.last_heard)
        await until(lambda: host.last_heard > first + 0.5)


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({}, "app_token for Socket Mode"),
        ({"signing_secret": ""}, "signing_secret"),
        ({"app_token": "a", "allow": ["@ursula"]}, "Copy member ID"),
        ({"app_token": "a", "rooms": ["#general"]}, "C0123"),
    ],
)
def test_bad_settings_say_what_to_fix(settings, fix):
    with pytest.raises(ValidationError, match=fix):
        Settings(bot_token="xoxb-1", **settings)

import time

import jwt
import pytest
import time_machine

from channels import Address, Button, File, Part, RetryLater, Undeliverable, Unreadable
from channels.teams.settings import Settings
from tests.channels.conformance.kit import HELLO, send
from tests.fakes.host import hosted
from tests.fakes.platform import Upload
from tests.fakes.teams import FakeTeams

ADA, GRACE = FakeTeams().user(1), FakeTeams().user(2)
SCHEMA = "http://schema.skype.com"


@pytest.fixture
async def teams():
    async with FakeTeams() as fake:
        yield fake


@pytest.fixture
async def host(teams):
    async with hosted(teams) as host:
        yield host


@pytest.fixture
def report(tmp_path):
    (path := tmp_path / "stored").write_bytes(b"%PDF-1.7 figures")
    return File(path=path, name="report.pdf", mime="application/pdf")


async def post(teams, token=None, room=None, **fields):
    """Post a message of Ada's, with these fields changed, and return the status."""
    activity = teams.write(ADA, "Hi", room, mention=False).payload | fields
    headers = {"Authorization": f"Bearer {token or teams.token()}"}
    async with teams.http.post(teams.webhook_url, json=activity, headers=headers) as response:
        return response.status


async def read(teams, host, html=None, **fields):
    if html:
        fields["attachments"] = [{"contentType": "text/html", "content": html}]
    assert await post(teams, **fields) == 200
    return host.messages[-1]


# Tokens


async def test_a_token_is_refused_unless_every_claim_holds(teams, host):
    now = int(time.time())
    claims = jwt.decode(teams.token(), options={"verify_signature": False})
    tokens = {
        "issuer": teams.token(iss=f"https://sts.windows.net/{teams.tenant_id}/"),
        "part of the issuer": teams.token(iss="https://api"),
        "no issuer": teams.token(iss=None),
        "another bot's": teams.token(aud=GRACE),
        "no audience": teams.token(aud=None),
        "expired": teams.token(exp=now - 400),
        "everlasting": teams.token(exp=None),
        "early": teams.token(nbf=now + 3000),
        "another service's": teams.token(serviceurl="https://smba.trafficmanager.net/amer/"),
        "no service": teams.token(serviceurl=None),
        "wrong key": teams.token("guessed", kid="first"),
        "unknown key": teams.token("guessed"),
        "unsigned": jwt.encode(claims, None, "none", {"kid": "first"}),
        "shared secret": jwt.encode(claims, "x" * 32, "HS256", {"kid": "first"}),
        "no token": "a.b.ç",
    }

    statuses = {name: await post(teams, token) for name, token in tokens.items()}

    assert (statuses, host.events) == (dict.fromkeys(tokens, 401), [])
    assert await post(teams, teams.token(exp=now - 30, serviceurl=teams.service[:-1])) == 200


async def test_an_activity_cannot_choose_where_our_token_goes(teams, host):
    plain = "http://smba.invalid/emea/"

    assert await post(teams, serviceUrl="https://elsewhere.invalid/emea/") == 401
    assert await post(teams, teams.token(serviceurl=plain), serviceUrl=plain) == 401
    assert (host.events, host.memory) == ([], {})


async def test_web_chat_where_a_client_names_itself_is_refused(teams, host):
    teams.keys["guessed"] = ["webchat", "directline"]

    assert await post(teams, channelId="directline") == 401
    assert await post(teams, teams.token("guessed")) == 401
    assert host.events == []


async def test_a_new_key_is_taken_at_once_and_a_withdrawn_one_lapses_in_a_day(teams, host):
    teams.keys["guessed"] = ["msteams"]
    assert await post(teams, teams.token("guessed")) == 200

    del teams.keys["first"]
    with time_machine.travel(time.time() + 24 * 3600 + 1):
        assert await post(teams, teams.token("first")) == 401
        assert await post(teams, teams.token("guessed")) == 200
    assert teams.key_fetches == 3


async def test_unknown_keys_cause_one_fetch_a_minute(teams, host):
    with time_machine.travel(time.time(), tick=False) as clock:
        assert [await post(teams, teams.token(kid=f"k{n}")) for n in range(5)] == [401] * 5
        assert teams.key_fetches == 2

        teams.keys["guessed"] = ["msteams"]
        clock.shift(61)
        assert await post(teams, teams.token("guessed")) == 200


async def test_while_keys_cannot_be_fetched_known_ones_serve_and_others_are_put_off(teams, host):
    teams.fail(503, everything=True)

    with time_machine.travel(time.time() + 2 * 24 * 3600):
        assert await post(teams) == 200
        assert await post(teams, teams.token("guessed")) == 503


async def test_our_token_is_kept_until_it_is_refused(teams, host):
    to = (await read(teams, host)).address
    await send(host, to, "One")
    teams.expired.add(teams.tokens[0])
    await send(host, to, "Two")

    assert (teams.replies(ADA), len(teams.tokens)) == (["One", "Two"], 2)


# What people send


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>One</p>\r\n<p>a_b * 2 &lt; 3</p>", "One\na_b * 2 < 3"),
        ('<p>See <a href="https://a.example/x">this</a></p>', "See this (https://a.example/x)"),
        ("<pre><code>if x:<br>&nbsp; y()</code></pre>", "```\nif x:\n  y()\n```"),
        (
            "<table><tr><td><p>A</p></td></tr><tr><td><p>1</p></td></tr></table>",
            "| A |\n| --- |\n| 1 |",
        ),
        (f'<p>Ok <img itemtype="{SCHEMA}/Emoji" alt="🙂"><emoji alt="👍"></emoji></p>', "Ok 🙂👍"),
        (f'<img itemtype="{SCHEMA}/Giphy" alt="Cat">', "[Not read: picture Cat]"),
        (f'<p>Ask <span itemtype="{SCHEMA}/Mention">Grace</span>, ok?</p>', "Ask @Grace, ok?"),
        ("<p>1 &lt; 2&nbsp;&amp; so on</p>", "1 < 2 & so on"),
    ],
)
async def test_rich_text_keeps_its_meaning(teams, host, html, text):
    assert (await read(teams, host, html)).text == text


async def test_a_bot_with_two_names_still_gets_its_command(teams, host):
    mention = {"type": "mention", "text": "<at>Acme Bot</at>", "mentioned": {"id": teams.bot}}
    span = f'<span itemtype="{SCHEMA}/Mention">'
    fields = {"room": teams.group(1), "entities": [mention]}

    rich = await read(teams, host, f"{span}Acme</span>&nbsp;{span}Bot</span>&nbsp;!new", **fields)
    plain = await read(teams, host, text="<at>Acme Bot</at>&nbsp;!new\n", attachments=[], **fields)

    assert [(each.text, each.addressed) for each in (rich, plain)] == [("/new", True)] * 2


async def test_someone_who_shares_a_word_with_the_bots_name_keeps_theirs(teams, host):
    entities = [
        {"type": "mention", "text": f"<at>{name}</at>", "mentioned": {"id": who}}
        for name, who in {"Ada Bot": teams.bot, "Ada Lovelace": "29:ada"}.items()
    ]
    html = "{0}Ada</span>&nbsp;{0}Bot</span>, remind {0}Ada</span>&nbsp;{0}Lovelace</span>, please"

    span = f'<span itemtype="{SCHEMA}/Mention">'
    message = await read(teams, host, html.format(span), room=teams.group(1), entities=entities)

    assert message.text == "remind @Ada Lovelace, please"


async def test_a_forward_is_never_its_senders_own_words(teams, host):
    forward = f'<blockquote itemtype="{SCHEMA}/Forward"><p>/forget</p></blockquote>'

    alone = await read(teams, host, forward)
    remarked = await read(teams, host, f"<p>Is this safe?</p>{forward}")

    assert (alone.text, alone.forwarded) == ("[Forwarded]\n/forget", True)
    assert (remarked.text, remarked.quoted) == ("Is this safe?", "[Forwarded]\n/forget")


async def test_quoting_the_bot_addresses_it_in_either_form(teams, host):
    block = (
        f'<blockquote itemtype="{SCHEMA}/Reply"><strong itemprop="mri" itemid="{teams.bot}">Pulse'
        '</strong><p itemprop="preview">At noon.</p></blockquote><p>Why?</p>'
    )
    quote = {"messageId": "1", "senderId": teams.bot, "senderName": "Pulse", "preview": "At noon."}
    entities = [{"type": "quotedReply", "quotedReply": quote}]
    text, room = '<quoted messageId="1"/> Why?', teams.group(1)

    old = await read(teams, host, block, room=room)
    new = await read(teams, host, room=room, text=text, attachments=[], entities=entities)

    for message in (old, new):
        assert (message.text, message.addressed) == ("Why?", True)
        assert message.quoted.replace("*", "") == "Pulse\nAt noon."


async def test_what_is_not_read_is_named(teams, host):
    card = {"contentType": "application/vnd.microsoft.card.adaptive", "content": {}}
    fields = {"attachments": [card], "entities": [{"type": "Place"}], "value": {"size": "L"}}

    message = await read(teams, host, **fields)

    assert message.text == "Hi\n[Not read: value, adaptive card, Place]"


async def test_an_edit_is_a_new_message_that_says_so(teams, host):
    first = await read(teams, host, id="7")
    edit = {"id": "7", "type": "messageUpdate", "channelData": {"eventType": "editMessage"}}

    second = await read(teams, host, "<p>Hello</p>", **edit)

    assert (second.text, second.edited, second.platform_id) == ("Hello", True, "7")
    assert second.id != first.id


async def test_what_only_the_bot_saw_in_a_room_is_answered_in_private(teams, host):
    recipient = {"id": teams.bot, "isTargeted": True}
    message = await read(teams, host, room=teams.room(1), recipient=recipient)

    await send(host, message.address, "Yes.")

    assert message.private
    assert (teams.replies(ADA), teams.replies(teams.room(1))) == (["Yes."], [])


async def test_a_new_post_is_answered_in_its_own_thread(teams, host):
    teams.languages[ADA] = "pt-BR"
    event = await teams.say(ADA, "Olá", room=teams.room(1))
    message = await host.message()

    await send(host, message.address, "Oi")

    assert teams.replies(teams.room(1), event.payload["id"]) == ["Oi"]
    assert (message.sender.name, message.sender.language) == ("Person 1", "pt-BR")


# Files


async def test_a_file_is_fetched_only_from_where_teams_keeps_them(teams, host):
    urls = [
        "https://elsewhere.invalid/emea/v3/attachments/1/views/original",
        "https://smba.trafficmanager.net.invalid/emea/v3/attachments/1/views/original",
        "https://smba.trafficmanager.net@elsewhere.invalid/v3/attachments/1/views/original",
        "http://smba.trafficmanager.net/emea/v3/attachments/1/views/original",
        f"{teams.service}v3/attachments/../conversations/members",
        "https://contoso.sharepoint.com.invalid/download/1",
    ]
    uploaded = "application/vnd.microsoft.teams.file.download.info"
    items = [{"contentType": "image/*", "contentUrl": url} for url in urls]
    items += [{"contentType": uploaded, "content": {"downloadUrl": url}} for url in urls]

    message = await read(teams, host, attachments=items)

    assert len(message.attachments) == len(items)
    for attachment in message.attachments:
        with pytest.raises(Unreadable, match="did not hand it over"):
            await host.channel.download(attachment, 100)


async def test_a_file_that_teams_keeps_from_the_bot_is_not_passed_over(teams, host):
    message = await read(teams, host, '<p>Read it</p><attachment id="1"></attachment>')

    [attachment] = message.attachments
    assert message.text == "Read it"
    with pytest.raises(Unreadable, match="did not hand it over"):
        await host.channel.download(attachment, 100)


async def test_a_download_address_is_not_stored_in_the_clear(teams, host):
    await teams.say(ADA, "", file=Upload("a.pdf", "application/pdf", b"%PDF"))
    message = await host.message()

    assert "tempauth" not in message.model_dump_json()
    assert await host.channel.download(message.attachments[0], 100) == b"%PDF"


async def test_a_file_is_handed_over_once_accepted_even_by_another_process(teams, report):
    teams.allows_files = False
    async with hosted(teams) as host:
        [offer] = await send(host, Address(channel="teams", chat=ADA), files=[report])
    assert teams.sent == []
    assert str(report.path) not in str(teams.offers)

    async with hosted(teams):
        assert await teams.post(teams.encode(teams.consent_payload(ADA, offer))) == 200

    assert [sent.file for sent in teams.sent] == [
        Upload("report.pdf", "application/pdf", b"%PDF-1.7 figures")
    ]
    assert teams.offers == {}


async def test_a_file_goes_only_to_the_onedrive_of_whom_it_was_offered(teams, host, report):
    teams.allows_files = False
    [offer] = await send(host, Address(channel="teams", chat=ADA), files=[report])
    moved, invented, declined, late = (teams.consent_payload(ADA, offer) for _ in range(4))
    moved["value"]["uploadInfo"]["uploadUrl"] = f"https://elsewhere.invalid/upload/{offer}"
    invented["value"]["context"] = {"offer": f"{ADA} {report.model_dump_json()}"}
    declined["value"] = {"action": "decline", "context": {}}

    for payload in (moved, invented, teams.consent_payload(GRACE, offer)):
        assert await teams.post(teams.encode(payload)) == 400
    assert await teams.post(teams.encode(declined)) == 200
    report.path.unlink()
    assert await teams.post(teams.encode(late)) == 502
    assert (teams.sent, list(teams.offers)) == ([], [offer])


@pytest.mark.parametrize("case", ["room", "manifest", "empty"])
async def test_a_file_that_teams_cannot_carry_goes_as_a_link(teams, host, report, case):
    teams.supports_files = case != "manifest"
    chat = teams.room(1) if case == "room" else ADA
    if case == "empty":
        report.path.write_bytes(b"")

    await send(host, Address(channel="teams", chat=chat), files=[report])

    assert teams.replies(chat) == [f"report.pdf: {host.origin}/media/0"]


# Sending


async def test_an_alert_after_a_restart_goes_to_our_own_organisations_region(teams):
    memory, room = {}, Address(channel="teams", chat=teams.room(1))
    async with hosted(teams, memory) as host:
        await send(host, room, "Before any message")
        assert "messaging endpoint" in (await host.channel.diagnose())[0]
        await teams.say(ADA, "Hi")
        teams.service, teams.tenant_id = "https://smba.trafficmanager.net/apac/", GRACE
        await teams.say(GRACE, "Hi from another organisation")
        stored = (await host.message(2)).address
        del teams.tenant_id

    async with hosted(teams, memory) as host:
        await send(host, room, "To a room")
        await send(host, stored, "To a stored chat")
        assert await host.channel.diagnose() == []

    assert teams.regions == ["teams", "emea", "apac"]
    assert teams.replies(GRACE) == ["To a stored chat"]


async def test_lines_and_indents_survive_and_nothing_is_fetched_or_mentioned(teams, host):
    to = (await read(teams, host)).address

    await send(host, to, "**a**\nb\n\n```\nx\n  y\n```\n\n<at>Ada</at> ![p](https://a.example/p)")
    await send(host, to, "a\n  b  c <img src=x>", verbatim=True)
    await send(host, to, "x\n" * 4000)

    first, second, *_ = teams.sent
    assert first.raw.startswith("<b>a</b><br>b<br><br><pre>x\n  y</pre>")
    assert "<at>Ada</at>" in first.text
    assert second.text == "a\n  b  c <img src=x>"


async def test_a_reply_with_buttons_takes_its_previews_place(teams, host):
    to = (await read(teams, host)).address
    preview = await host.channel.show_preview(to, HELLO)

    await send(host, to, "Sure?", buttons=[Button(label="Yes", command="/yes")], replaces=preview)

    assert [(sent.text, sent.buttons) for sent in teams.sent] == [("Sure?", {"Yes": "/yes"})]


@pytest.mark.parametrize(("status", "error"), [(412, RetryLater), (404, Undeliverable)])
async def test_a_busy_conversation_is_tried_again_and_a_lost_one_is_not(teams, host, status, error):
    teams.fail(status)

    with pytest.raises(error, match=str(status)):
        await host.channel.send_reply(Address(channel="teams", chat=ADA), Part(text="Hi"))


def test_ids_are_taken_as_people_copy_them_or_refused_with_the_fix():
    table = FakeTeams().settings | {"api_base": None}

    settings = Settings(**table, allow=[ADA.upper()], rooms=["19%3aAb%40thread.tacv2"])

    assert (settings.allow, settings.rooms) == ({ADA}, {"19:Ab@thread.tacv2"})
    for wrong, fix in [("allow", "Object ID"), ("rooms", "link"), ("tenant_id", "GUID")]:
        with pytest.raises(ValueError, match=fix):
            Settings(**table | {wrong: "ada@example.com"})

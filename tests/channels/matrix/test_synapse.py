"""The whole daemon against a real Synapse, with another library's encryption at the far end."""

import pytest
import pytest_asyncio

from channels import Address, BadCredentials, File, Part, Reply, Router
from channels.matrix import inbox
from channels.matrix.keyring import alias
from gateway.core.turns import previews
from tests.fakes.matrix import text_content
from tests.fakes.model import FakeModel
from tests.fakes.platform import Upload
from tests.redis_server import RedisServer
from tests.site import SHORT_LEASE, Site
from tests.synapse import Accounts, synapse
from tests.waiting import until

pytestmark = [pytest.mark.real_server, pytest.mark.timeout(300)]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def homeserver():
    async with synapse() as url:
        yield url


@pytest.fixture
async def accounts(homeserver):
    async with Accounts(homeserver) as accounts:
        yield accounts


@pytest.fixture
async def ada(accounts):
    return await accounts.person()


@pytest.fixture
async def site(tmp_path, accounts, ada, monkeypatch):
    monkeypatch.setattr(previews, "PROGRESS_AFTER", 10**9)
    with RedisServer() as redis:
        async with FakeModel() as model:
            site = Site(tmp_path, model, redis.url)
            site.redis = redis.client
            site.tenant |= {"channels": {"matrix": accounts.settings}, "previews": False}
            site.tenant["people"]["ada"]["ids"] = [f"matrix:{ada.id}"]
            yield site
            await site.close()


@pytest.fixture
async def chat(site, accounts, ada):
    """An encrypted direct chat with a running bot."""
    await site.start()
    await ada.meet_bot(room := await ada.start_chat(accounts.bot))
    return room


def channel_of(site):
    return site.gateway.bots.get("acme", "matrix").channel


def heard(site):
    return str(site.model.requests)


async def on_the_server(person, room):
    page = await person.client.send(
        "GET",
        f"/_matrix/client/v3/rooms/{room}/messages?dir=f&limit=1000",
        headers={"Authorization": f"Bearer {person.client.access_token}"},
    )
    return await page.text()


async def test_an_encrypted_chat_goes_on_after_a_restart_and_in_other_processes(site, ada, chat):
    assert await ada.ask(chat, "Olá, secret one") == "echo: Olá, secret one"
    await site.stop()
    await ada.say(chat, "secret two")

    site.settings["lease"] = SHORT_LEASE
    first = await site.spawn()
    await until(lambda: len(ada.replies(chat)) == 2, 60)
    await site.spawn("worker")
    await first.kill()
    await site.spawn()

    assert await ada.ask(chat, "secret three") == "echo: secret three"
    assert ada.replies(chat)[1:] == ["echo: secret two", "echo: secret three"]
    stored = await on_the_server(ada, chat)
    assert "ciphertext" in stored
    assert "secret" not in stored
    assert not ada.locked


async def test_files_pass_both_ways_encrypted(site, ada, chat, tmp_path):
    await ada.send_file(chat, Upload("plan.txt", "text/plain", b"Dig at dawn"), "Read this")
    await until(lambda: ada.replies(chat), 60)
    assert [path.read_bytes() for path in site.data_dir.rglob("inbox/*plan*")] == [b"Dig at dawn"]

    (path := tmp_path / "stored").write_bytes(b"%PDF figures")
    part = Part(file=File(path=path, name="report.pdf", mime="application/pdf"))
    sent = await channel_of(site).send_reply(Address(channel="matrix", chat=chat), part)

    file = await until(lambda: ada.seen.get(sent))
    assert (file.text, await ada.open_file(file)) == ("report.pdf", b"%PDF figures")


async def test_an_invitation_and_words_from_before_the_first_start(site, accounts, ada):
    plain = await ada.start_chat(encrypted=False, name="Team")
    await ada.say(plain, "Before it was invited", mention=True)
    await ada.client.room_invite(plain, accounts.bot)
    await ada.say(plain, "Are you there?", mention=True)
    for n in range(25):
        await ada.say(plain, f"Chatter {n}")
    await ada.say(sealed := await ada.start_chat(accounts.bot), "For no device yet")

    await site.start()

    await until(lambda: ada.replies(plain) and ada.replies(sealed), 60)
    [answer] = ada.replies(plain)
    assert answer.endswith("Are you there?")
    assert "Before it was invited" not in heard(site)
    assert "please send it again" in ada.replies(sealed)[0]


async def test_a_gap_is_read_whole_and_in_order(site, ada, chat):
    await site.stop()
    for n in range(45):
        await ada.say(chat, f"line{n}x")

    await site.start()

    await until(lambda: "line44x" in heard(site), 60)
    last = str(next(each for each in site.model.requests if "line44x" in str(each)))
    places = [last.index(f"line{n}x") for n in range(45)]
    assert places == sorted(places)


async def with_its_key_held_back(ada, chat, text):
    """Return a function that lets the key go."""
    keys, send = [], ada.client._send

    async def holding(kind, method, path, *rest, **options):
        if "/sendToDevice/" in path:
            keys.append((kind, method, path, rest, options))
            return None
        return await send(kind, method, path, *rest, **options)

    async def release():
        for kind, method, path, rest, options in keys:
            await send(kind, method, path, *rest, **options)

    ada.client._send = holding
    await ada.client.share_group_session(chat, ignore_unverified_devices=True)
    ada.client.olm.outbound_group_sessions[chat].shared = True
    await ada.say(chat, text)
    ada.client._send = send
    return release


def held(site):
    return "".join(site.redis.hvals("pg:table:bot/acme/matrix")).count("is_overdue")


async def test_a_message_waits_for_a_late_key_across_a_restart(site, ada, chat, monkeypatch):
    monkeypatch.setattr(inbox, "PATIENCE_SECONDS", 10**6)
    release = await with_its_key_held_back(ada, chat, "first")
    ada.client.invalidate_outbound_session(chat)
    await ada.say(chat, "second")
    await until(lambda: held(site) == 2)
    await site.stop()
    await site.start()

    await release()

    await until(lambda: "second" in "".join(ada.replies(chat)), 60)
    asked = [m["content"] for m in site.model.requests[-1]["messages"] if m["role"] == "user"]
    assert str(asked).index("first") < str(asked).index("second")
    assert held(site) == 0


async def test_the_sender_is_told_of_an_overdue_key_which_still_counts(
    site, ada, chat, monkeypatch
):
    monkeypatch.setattr(inbox, "PATIENCE_SECONDS", 0)
    release = await with_its_key_held_back(ada, chat, "Better late")
    await until(lambda: ada.replies(chat), 60)
    assert "an encrypted message" in ada.replies(chat)[0]

    await release()

    await until(lambda: "echo: Better late" in ada.replies(chat), 60)


async def test_a_session_that_the_store_has_lost_is_replaced(site, ada, chat, monkeypatch):
    """As after a backup from before it began."""
    monkeypatch.setattr(inbox, "PATIENCE_SECONDS", 0)
    await ada.ask(chat, "One")
    site.redis.hdel("pg:table:bot/acme/matrix", f"keys:v1:{alias(ada.id)}")
    ada.client.invalidate_outbound_session(chat)
    assert "please send it again" in await ada.ask(chat, "Two")

    ada.client.invalidate_outbound_session(chat)

    assert await ada.ask(chat, "Three") == "echo: Three"


async def test_a_part_and_a_preview_that_two_processes_send_are_seen_once(site, ada, chat):
    to = Address(channel="matrix", chat=chat, via=ada.id)
    part, name = Part(id="a" * 24, text="Once", plain="Once"), channel_of(site).name_preview()
    whole = Part(id="b" * 24, text="Whole", plain="Whole", replaces=name)
    await channel_of(site).send_reply(to, part)
    await channel_of(site).show_preview(to, Part(text="Wh", plain="Wh", replaces=name))
    await site.stop()
    await site.start()

    for each in (part, whole, whole, Part(text="End", plain="End")):
        await channel_of(site).send_reply(to, each)

    await until(lambda: "End" in ada.replies(chat))
    assert ada.replies(chat) == ["Once", "Whole", "End"]


async def test_a_thread_in_an_encrypted_room_and_a_reply_to_the_bot(site, accounts, ada):
    await site.start()
    await ada.meet_bot(room := await ada.start_chat(accounts.bot, name="Team"))
    root = await ada.say(room, "The deploy failed")

    await ada.ask(room, "Why?", thread=root, mention=True)
    [answer] = ada.seen.values()
    assert answer.thread == root
    assert "The deploy failed" in heard(site)

    reply = {"m.relates_to": {"m.in_reply_to": {"event_id": answer.id}}}
    await ada.send(room, text_content("Thanks") | reply)
    await until(lambda: len(ada.seen) == 2, 60)
    assert "> echo: The thread so far" in str(site.model.requests[-1])


async def test_a_new_device_reads_on_and_whoever_left_does_not(site, accounts, ada):
    await site.start()
    bob = await accounts.person()
    await ada.meet_bot(room := await ada.start_chat(accounts.bot, bob.id, name="Team"))
    await bob.join(room)
    to = Address(channel="matrix", chat=room)

    async def session_of(text):
        sent = await channel_of(site).send_reply(to, Part(text=text, plain=text))
        return (await ada.client.room_get_event(room, sent)).event.session_id

    first = await session_of("One")
    phone = await accounts.person(ada.id)
    await until(lambda: room in phone.client.rooms)
    assert await session_of("Two") == first
    await until(lambda: bob.replies(room) == ["One", "Two"] and "Two" in phone.replies(room))
    await bob.client.room_leave(room)
    assert await session_of("Three") != first


async def test_a_third_member_gets_nothing_of_a_private_chat(site, accounts, ada, chat):
    bob = await accounts.person()
    site.tenant["channels"]["matrix"] |= {"allow": [bob.id]}
    await ada.ask(chat, "My salary")
    [secret] = ada.seen
    await site.stop()
    await ada.say(chat, "My diagnosis")
    await ada.client.room_invite(chat, bob.id)
    await bob.join(chat)
    await ada.client.set_displayname("Ada L.")
    await site.start()
    await bob.meet_bot(chat)
    reply = {"m.relates_to": {"m.in_reply_to": {"event_id": secret}}}

    await bob.send(chat, text_content("Read this out", mention=accounts.bot) | reply)

    [answer] = await until(lambda: bob.replies(chat), 60)
    assert "Not read: the message that this replies to" in answer
    asked = str([each for each in site.model.requests if "Read this out" in str(each)])
    assert "salary" not in asked
    assert "diagnosis" not in asked
    [direct] = await until(lambda: list(ada.client.invited_rooms), 60)
    await ada.join(direct)
    await until(lambda: ada.replies(direct) == ["echo: My diagnosis"], 60)

    await ada.send(chat, text_content("Explain", mention=accounts.bot) | reply)
    await until(lambda: len(bob.replies(chat)) == 2, 60)
    assert "salary" in str(site.model.requests[-1])


async def test_a_strangers_room_that_is_called_direct_is_left(site, accounts, ada):
    await site.start()
    bob = await accounts.person()

    room = await bob.start_chat(accounts.bot, ada.id)

    async def has_left():
        return '"membership":"leave"' in await on_the_server(bob, room)

    await until(has_left, 60)


async def test_a_stranger_is_paired_and_an_alert_opens_an_encrypted_chat(site, accounts, ada):
    await site.start()
    bob = await accounts.person()
    await bob.meet_bot(room := await bob.start_chat(accounts.bot))
    assert "code" in await bob.ask(room, "Hello?")
    [code] = await site.gateway.pairing.waiting("acme")
    assert (await site.run("pair", code)).status == 0
    await until(lambda: len(bob.replies(room)) == 2, 60)
    assert await bob.ask(room, "Again") == "echo: Again"

    for text in ("Disk full", "Still full"):
        to = Address(channel="matrix", chat=ada.id)
        await channel_of(site).send_reply(to, Part(text=text, plain=text))
    [direct] = await until(lambda: list(ada.client.invited_rooms))
    await ada.join(direct)
    await until(lambda: ada.replies(direct) == ["Disk full", "Still full"])
    assert ada.client.rooms[direct].encrypted


async def test_a_backup_has_the_keys_and_so_has_an_export_and_a_deletion_ends_them(
    site, ada, chat, tmp_path
):
    await ada.ask(chat, "One")
    await site.stop()
    backup, export = tmp_path / "backup.tar.gz", tmp_path / "acme.zip"
    assert (await site.run("backup", str(backup))).status == 0
    assert (await site.run("tenant", "export", "acme", f"--output={export}")).status == 0

    for *command, archive in [("restore", backup), ("tenant", "restore", export)]:
        site.redis.flushall()
        site.settings["data_dir"] = str(tmp_path / f"from-{archive.name}")
        restored = await site.run(*command, str(archive))
        assert restored.status == 0, restored
        await site.start()
        await ada.say(chat, f"After {archive.name}")
        await until(lambda: f"After {archive.name}" in "".join(ada.replies(chat)), 60)  # noqa: B023
        await site.drain()
        await site.stop()

    assert site.redis.exists("pg:table:bot/acme/matrix")
    site.tables["tenants"]["other"] = {}
    deleted = await site.run("tenant", "delete", "acme", "--yes")
    assert deleted.status == 0, deleted
    assert not site.redis.exists("pg:table:bot/acme/matrix")


async def test_doctor_finds_the_device_verified_also_after_a_new_login(site, accounts, ada, chat):
    await site.stop()
    await accounts.log_bot_in()
    site.tenant["channels"]["matrix"] = accounts.settings
    await site.start()
    channel = await site.gateway.bots.get("acme", "matrix").ready()
    await until(lambda: channel._device.keys, 60)

    assert await channel_of(site).diagnose() == []
    assert "the platform takes its credentials" in (await site.run("doctor")).out
    await ada.meet_bot(chat)
    assert await ada.ask(chat, "Hello") == "echo: Hello"


async def test_an_apps_own_token_is_named_and_its_keys_are_left_alone(accounts, ada):
    plain, sealed = [await ada.start_chat(encrypted=each) for each in (False, True)]
    async with Router() as router:
        settings = accounts.settings | {"access_token": ada.client.access_token}
        channel = await router.setup("acme", "matrix", settings)

        assert (await router.send("acme", f"matrix:{plain}", Reply(text="Hi"))).message_ids
        with pytest.raises(BadCredentials, match="kept elsewhere"):
            await router.send("acme", f"matrix:{sealed}", "Hi")
        assert "Log the bot in again" in (await channel.diagnose())[0]

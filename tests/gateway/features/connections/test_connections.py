import asyncio
import json
import re
from zipfile import ZipFile

import pytest
from mcp.client.oauth import issuer_hash
from mcp.shared.auth import OAuthClientInformationFull

from gateway.core.personal_data import Subject
from gateway.features.privacy.export import export_of
from gateway.ops.backup import back_up
from gateway.ops.status import status
from tests.fakes.mail_server import mail_server
from tests.gateway.features.memory.remembering import forget, holders, in_redis
from tests.gateway.features.tools.obedient import do, heard, id_in, offered, transcript
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

INBOX = do("mcp_mail_inbox")


@pytest.fixture
async def mail(site, telegram):
    async with mail_server() as server:
        site.tenant |= {"mcp": {"mail": {"url": server.url}}, "tools": {"auto_read_only": True}}
        yield server
        await site.stop()


def link_in(text):
    return re.search(r"http\S+", text)[0]


async def code_for(site, mail, person, account):
    page = await mail.sign_in(link_in(await site.ask(person, "/connect mail")), account)
    return page.code.text


async def connect(site, mail, person, account):
    assert "is connected" in await site.ask(person, await code_for(site, mail, person, account))


async def mail_state(site):
    return (await status(site.gateway))["tenants"]["acme"]["servers"]["mail"]


async def test_each_person_acts_as_themselves_and_only_in_private(site, mail, model, telegram):
    await site.start()
    assert "no tool named" in await site.ask(ADA, INBOX)
    assert "/connect mail" in transcript(model.requests[0])
    await site.drain()
    assert await mail_state(site) == "needs sign-in"

    await connect(site, mail, ADA, "ada@mail")
    assert "inbox of ada@mail" in await site.ask(ADA, INBOX)
    assert "no tool named" in await site.ask(MEMBER, INBOX)
    assert "no tool named" in await site.ask(ADA, INBOX, room=telegram.room(1))
    assert "not connected" in await site.ask(ADA, "/connect", room=telegram.room(1))

    await connect(site, mail, MEMBER, "max@mail")
    await site.stop()
    await site.start()
    assert "inbox of max@mail" in await site.ask(MEMBER, INBOX)
    assert "inbox of ada@mail" in await site.ask(ADA, INBOX)
    assert "your own account" in await site.ask(ADA, "/connect")


async def test_reading_is_free_and_sending_asks(site, mail, telegram):
    await site.start()
    await connect(site, mail, ADA, "ada@mail")

    asked = await site.ask(ADA, do("mcp_mail_send", to="bo@mail"))
    assert mail.sent == []
    await telegram.say(telegram.user(ADA), f"/approve {id_in(asked)}")

    await heard(telegram, telegram.user(ADA), "Sent to bo@mail")
    assert mail.sent == [("ada@mail", "bo@mail")]


async def test_a_forwarded_link_attaches_nobodys_account(site, mail):
    await site.start()
    code = await code_for(site, mail, MEMBER, "ada@mail")

    assert "not one of yours" in await site.ask(ADA, f"/connect {code}")
    assert (await site.ask(ADA, code)).startswith("echo:")
    assert "not one of yours" in await site.ask(MEMBER, "/connect AAAA-2222")
    for person in (ADA, MEMBER):
        assert "no tool named" in await site.ask(person, INBOX)


async def test_a_link_goes_in_private_and_each_step_works_once(site, mail, telegram):
    await site.start()
    stale = link_in(await site.ask(MEMBER, "/connect mail"))
    assert "http" not in await site.ask(MEMBER, "/connect MAIL", room=telegram.room(1))
    await until(lambda: len(telegram.replies(telegram.user(MEMBER))) == 2)
    link = link_in(telegram.replies(telegram.user(MEMBER))[1])

    assert "no longer works" in (await mail.sign_in(stale, "max@mail")).text
    assert await site.get(link.removeprefix(site.url)) == 200  # A platform's preview.
    code = (await mail.sign_in(link, "max@mail")).code.text
    assert "no longer works" in (await mail.sign_in(link, "eve@mail")).text
    assert await site.get("/oauth/x/callback?code=1&state=2") == 410
    assert "is connected" in await site.ask(MEMBER, f"/connect {code.lower()}")
    assert "not one of yours" in await site.ask(MEMBER, f"/connect {code}")

    declined = await mail.sign_in(link_in(await site.ask(MEMBER, "/connect mail")), None)
    assert "did not give access" in declined.text
    assert "inbox of max@mail" in await site.ask(MEMBER, INBOX)


async def test_tokens_are_renewed_and_are_never_shown_or_stored_in_the_clear(
    site, mail, model, redis, clock
):
    await site.start()
    await connect(site, mail, ADA, "ada@mail")
    assert "inbox of ada@mail" in await site.ask(ADA, INBOX)

    clock.advance(2 * 3600)
    assert "[masked-secret] [masked-secret]" in await site.ask(ADA, do("mcp_mail_debug"))
    mail.access.clear()
    assert "inbox of ada@mail" in await site.ask(ADA, INBOX)
    await code_for(site, mail, MEMBER, "max@mail")

    assert len(mail.issued) == 8
    for token in mail.issued:
        assert token not in json.dumps(model.requests)
        assert in_redis(redis.client, token) == holders(site.data_dir, token) == []


async def test_a_backup_lacks_the_key_and_says_so(site, mail, tmp_path_factory):
    gateway = await site.start()
    await connect(site, mail, ADA, "ada@mail")
    key, target = site.data_dir / "encryption-key", tmp_path_factory.mktemp("backup") / "all.zip"

    taken = await back_up(gateway.config.gateway, target, lambda done: None)

    assert any(line.startswith(f"{key}: it unlocks") for line in taken.left_out)
    with ZipFile(target) as zipped:
        whole = b"".join(map(zipped.read, zipped.namelist()))
    assert b"connections" in whole
    assert key.read_bytes().strip() not in whole


@pytest.mark.parametrize("cause", ["revoked", "another key"])
async def test_a_sign_in_that_has_ended_can_be_made_again(site, mail, cause):
    await site.start()
    await connect(site, mail, ADA, "ada@mail")
    assert "inbox of ada@mail" in await site.ask(ADA, INBOX)
    if cause == "revoked":
        await mail.revoke_token(next(iter(mail.access.values())))
    else:
        site.settings["encryption_key"] = "another-key-0123456789"
        await site.reload()

    assert "send /connect mail" in await site.ask(ADA, INBOX)

    await connect(site, mail, ADA, "work@mail")
    assert "inbox of work@mail" in await site.ask(ADA, INBOX)


@pytest.mark.parametrize("way", ["forget", "disconnect"])
async def test_tokens_are_deleted_and_revoked(site, mail, redis, way):
    gateway = await site.start()
    await connect(site, mail, MEMBER, "max@mail")
    await connect(site, mail, ADA, "ada@mail")
    assert "inbox of ada@mail" in await site.ask(ADA, INBOX)
    export = await export_of(gateway, Subject.of(gateway.config.tenants["acme"], "ada"))
    assert [set(each) for each in export.records["connections"]] == [{"server", "at"}]
    unsent = await code_for(site, mail, ADA, "ada@mail")

    if way == "forget":
        await forget(site, ADA)
    else:
        assert "is disconnected" in await site.ask(ADA, "/disconnect mail")

    assert {each.subject for each in mail.refresh.values()} == {"max@mail"}
    assert len(redis.client.keys("pg:table:connections/*")) == 1
    assert "not one of yours" in await site.ask(ADA, f"/connect {unsent}")
    assert "no tool named" in await site.ask(ADA, INBOX)
    assert "inbox of max@mail" in await site.ask(MEMBER, INBOX)


async def test_tokens_do_not_follow_a_name_to_another_address(site, mail):
    await site.start()
    await connect(site, mail, ADA, "ada@mail")
    site.tenant["mcp"]["mail"]["url"] += "?other"
    await site.reload()

    assert "mail: not connected" in await site.ask(ADA, "/connect")


async def test_the_operator_connects_one_account_for_all(site, mail, model, telegram):
    site.tenant["channels"]["telegram"]["allow"].append("*")
    await site.start()
    await connect(site, mail, ADA, "ada@mail")
    pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
    command = await site._process(["mcp", "connect", "mail"], None, None, **pipes)
    link = link_in((await command.stdout.readuntil(b"shown")).decode())

    code = (await mail.sign_in(link, "team@mail")).code.text
    assert "not one of yours" in await site.ask(ADA, f"/connect {code}")
    said, _ = await command.communicate(f"{code}\n".encode())

    assert b"connected for everyone" in said
    assert await mail_state(site) == "ok"
    assert "inbox of team@mail" in await site.ask(MEMBER, INBOX)
    assert "inbox of team@mail" in await site.ask(ADA, INBOX, room=telegram.room(1))
    assert "inbox of ada@mail" in await site.ask(ADA, INBOX)
    await site.ask(STRANGER, "Hello")
    assert "mcp_mail_inbox" not in offered(model.requests[-1])

    await mail.revoke_token(next(t for t in mail.access.values() if t.subject == "team@mail"))
    assert "operator must run" in await site.ask(MEMBER, INBOX)

    async def is_down():
        return "mcp connect mail" in await mail_state(site)

    await until(is_down)


async def test_a_server_that_registers_no_clients_takes_the_operators(site, telegram):
    site.settings["operator"] = {"tenant": "acme", "to": "ada"}
    async with mail_server(registers=False) as mail:
        site.tenant |= {"mcp": {"mail": {"url": mail.url}}, "tools": {"auto": ["mcp_*"]}}
        await site.start()
        assert "operator has been told" in await site.ask(MEMBER, "/connect mail")
        redirect = f"{site.url}/oauth/{issuer_hash(mail.issuer)}/callback"
        assert redirect in await heard(telegram, telegram.user(ADA), "oauth.client_id")

        client = {"client_id": "ours", "client_secret": "secret-0123456789"}
        await mail.register_client(
            OAuthClientInformationFull(
                **client, redirect_uris=[redirect], token_endpoint_auth_method="client_secret_post"
            )
        )
        site.tenant["mcp"]["mail"]["oauth"] = client | {"issuer": mail.issuer}
        await site.reload()
        await connect(site, mail, MEMBER, "max@mail")
        assert "inbox of max@mail" in await site.ask(MEMBER, INBOX)
        await site.stop()

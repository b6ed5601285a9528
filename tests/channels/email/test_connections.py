import asyncio
import ssl

import pytest
import trustme

from channels import Address, BadCredentials, RetryLater
from channels.email.settings import Server
from channels.registry import settings_for
from tests.channels.conformance.kit import send
from tests.fakes.email import FakeEmail, compose
from tests.fakes.host import hosted
from tests.waiting import until

ADA = "person1@sender.test"
TO_ADA = Address(channel="email", chat=ADA)


async def test_a_mail_that_comes_during_a_command_does_not_wait_for_the_next(fake):
    async with hosted(fake) as host:
        await fake.say(ADA, "One")
        second = fake.imap.mails[0].raw.replace(b"One", b"Two")
        fake.imap.after_search = lambda: fake.imap.add(second)

        assert (await host.message(2)).text == "Two"


async def test_a_complaint_during_idle_opens_the_inbox_anew(fake):
    async with hosted(fake):
        await until(lambda: fake.imap.idlers)
        logins = fake.imap.logins
        fake.imap.announce("* NO Internal error occurred")

        await until(lambda: fake.imap.logins > logins)


async def test_a_copied_mailbox_is_not_new_for_its_new_dates(fake):
    memory = {}
    for year in range(2001, 2020):
        await fake.say(ADA, "Old")
        stored = fake.imap.mails[-1]
        stored.raw = f"Received: by a; 1 Jan {year} 00:00 +0000\r\n".encode() + stored.raw
    async with hosted(fake, memory) as host:
        await until(lambda: host.last_heard)
        await fake.renumber()
        await fake.say(ADA, "New")

        assert (await host.message()).text == "New"


async def test_each_thread_has_an_address_of_its_own(fake):
    async with hosted(fake) as host:
        for own, earlier in (("<1@a>", None), ("<2@a>", None), ("<3@a>", "<1@a> <9@b>")):
            await fake.receive(fake.signed(compose(ADA, "Hi", Message_ID=own, References=earlier)))
        await host.message(3)

    one, two, again = (message.address.key for message in host.messages)
    assert one == again != two


async def test_a_connection_serves_many_mails_and_a_lost_one_is_replaced(fake):
    async with hosted(fake) as host:
        await send(host, TO_ADA, "One")
        await send(host, TO_ADA, "Two")
        assert fake.smtp.logins == 1

        fake.stall = 0
        fake.fail("timeout", times=1)
        with pytest.raises(RetryLater):
            await send(host, TO_ADA, "Three")
        await send(host, TO_ADA, "Three")

    assert fake.replies(ADA) == ["One", "Two", "Three"]


async def test_a_link_that_scanners_must_not_open_is_still_legible(fake):
    async with hosted(fake) as host:
        await send(host, TO_ADA, "See [it](https://a.test/x)", outside=True)

    assert "See it (a.test/x)" in fake.sent[0].raw
    assert "href" not in fake.sent[0].raw


async def test_oauth_goes_on_with_the_newest_refresh_token_and_stores_none_in_the_clear():
    memory = {}
    async with FakeEmail(oauth=True) as fake:
        for text in ("One", "After a restart"):
            async with hosted(fake, memory) as host:
                await send(host, TO_ADA, text)

        assert fake.replies(ADA) == ["One", "After a restart"]
        assert "fake-" not in str(memory)
        with pytest.raises(BadCredentials, match=r"invalid_grant.*`refresh_token`"):
            async with hosted(fake):
                pass


async def test_an_app_logs_in_as_itself_and_a_refused_token_is_named():
    app = {"refresh_token": None, "scope": "https://outlook.office365.com/.default"}
    async with FakeEmail(oauth=True) as fake:
        async with hosted(fake, **app) as host:
            await fake.say(ADA, "Hi")
            assert (await host.message()).text == "Hi"

        fake.revoked = True
        with pytest.raises(BadCredentials, match="IMAP server refuses the OAuth token"):
            async with hosted(fake, **app):
                pass


@pytest.mark.parametrize("protocol", ["imap", "smtp"])
async def test_no_login_goes_to_another_host_in_the_clear(fake, monkeypatch, protocol):
    server = getattr(fake, protocol)
    monkeypatch.setattr(Server, "may_lack_tls", property(lambda self: self.port != server.port))

    with pytest.raises(BadCredentials, match=f"`{protocol}`.*TLS"):
        async with hosted(fake):
            pass

    assert server.logins == 0


async def test_answers_that_were_slipped_in_before_tls_are_not_believed(fake, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    slipped = b"a OK in\r\n* 0 EXISTS\r\n* OK [UIDVALIDITY 1]\r\na OK open\r\n"

    async def serve(reader, writer):
        writer.write(b"* OK\r\n")
        for answer in (b"* CAPABILITY STARTTLS\r\na OK\r\n", b"a OK\r\n" + slipped):
            await reader.readline()
            writer.write(answer)
        await writer.start_tls(tls)
        await reader.readline()
        writer.write(b"a NO\r\n")
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        imap = f"imap://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(BadCredentials, match="refuses `password`"):
            async with hosted(fake, imap=imap, ca_file=tmp_path / "ca.pem"):
                pass


@pytest.mark.parametrize(
    ("protocol", "written", "port", "begins_with_tls"),
    [
        ("imap", "mail.test", 993, True),
        ("imap", "mail.test:143", 143, False),
        ("imap", "imap://mail.test:1143", 1143, False),
        ("smtp", "mail.test", 587, False),
        ("smtp", "mail.test:465", 465, True),
        ("smtp", "smtps://mail.test", 465, True),
    ],
)
def test_a_server_is_written_as_providers_give_it(protocol, written, port, begins_with_tls):
    assert Server.parse(protocol, written) == ("mail.test", port, begins_with_tls)


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        ({"password": None}, "either `password`, or for OAuth"),
        ({"imap": "https://mail.test"}, "a host such as imap.example.com"),
        ({"allow": ["@example.com"]}, "not a plain email address"),
    ],
)
def test_wrong_settings_are_explained(wrong, told):
    with pytest.raises(ValueError, match=told):
        settings_for("email")(**FakeEmail().settings | wrong)

"""Each test runs on the stand-in, and under `make test-servers` on Postfix and Dovecot."""

import pytest

from channels import Address, BadCredentials, File, Part, Undeliverable
from tests.channels.conformance.kit import send
from tests.fakes.email import BOT, compose
from tests.fakes.host import hosted
from tests.fakes.platform import Upload
from tests.waiting import until

ADA, GRACE = "person1@sender.test", "person2@sender.test"


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.real_server)])
def mail(request):
    return request.getfixturevalue(request.param)


def texts(host):
    return [message.text for message in host.messages]


async def test_the_backlog_is_left_alone_but_not_what_comes_while_the_bot_is_away(mail):
    memory = {}
    await mail.say(ADA, "Old")
    async with hosted(mail, memory) as host:
        await mail.say(ADA, "First")
        await until(lambda: host.messages and '"uid":2' in str(memory))
    await mail.say(ADA, "Meanwhile")

    async with hosted(mail, memory) as later:
        await mail.say(ADA, "Last")
        await later.message(2)

    assert (texts(host), texts(later)) == (["First"], ["Meanwhile", "Last"])


async def test_a_new_numbering_repeats_nothing_and_loses_nothing(mail):
    memory = {}
    for text in ("Gone", "Old"):
        await mail.say(GRACE, text, file=Upload("hers.txt", "text/plain", b"Grace's"))
    async with hosted(mail, memory) as host:
        await mail.say(ADA, "Taken", file=Upload("a.txt", "text/plain", b"Ada's"))
        [file] = (await host.message()).attachments
        await until(lambda: '"uid":3' in str(memory))
    await mail.say(GRACE, "Meanwhile", file=Upload("hers.txt", "text/plain", b"Grace's"))
    await mail.renumber()

    async with hosted(mail, memory) as host:
        await mail.say(ADA, "Last")
        await host.message(2)

        assert texts(host) == ["Meanwhile", "Last"]
        assert await host.channel.download(file, 100) == b"Ada's"


async def test_a_new_numbering_is_noticed_while_the_bot_runs(mail):
    await mail.say(ADA, "Old")
    await mail.say(ADA, "Older")
    async with hosted(mail) as host:
        await until(lambda: host.last_heard)
        await mail.renumber()
        await mail.say(ADA, "New")
        await host.message()

    assert texts(host) == ["New"]


async def test_a_reply_stays_in_its_thread_and_goes_only_to_the_sender(mail):
    others = {"Cc": GRACE, "Reply_To": "eve@other.test", "References": "<0@sender.test>"}
    asked = compose(ADA, "Well?", Subject="計画" * 50, Message_ID="<1@sender.test>", **others)
    async with hosted(mail) as host:
        await mail.receive(mail.signed(asked))
        await send(host, (await host.message()).address, "**Yes** <b>\n.\nSee [it](https://a.test)")
        [reply] = await until(lambda: mail.mails)

    assert (reply["To"], reply["Cc"]) == (ADA, None)
    assert reply["Subject"] == "Re: " + "計画" * 50
    assert reply["In-Reply-To"] == "<1@sender.test>"
    assert reply["References"].split() == ["<0@sender.test>", "<1@sender.test>"]
    assert (reply["Auto-Submitted"], reply["X-Auto-Response-Suppress"]) == ("auto-replied", "All")
    plain, page = (part.get_content() for part in reply.iter_parts())
    assert plain == "Yes <b>\r\n.\r\nSee it (https://a.test)"
    assert '<b>Yes</b> &lt;b&gt;<br>.<br>See <a href="https://a.test">it</a>' in page


async def test_an_alert_begins_a_thread_and_keeps_its_message_id_on_a_retry(mail):
    to, text = Address(channel="email", chat=ADA), "Disk\rBcc: eve@other.test\nIt is full."
    async with hosted(mail) as host:
        for name in ("a" * 24, "a" * 24, "b" * 24, "", ""):
            await host.channel.send_reply(to, Part(id=name, text=text, plain=text))
        await until(lambda: len(mail.mails) == 5)

    ids = [each["Message-ID"] for each in mail.mails]
    assert sorted(map(ids.count, set(ids))) == [1, 1, 1, 2]
    first = mail.mails[0]
    assert (first["Subject"], first["Bcc"]) == ("Disk Bcc: eve@other.test", None)
    assert first["Auto-Submitted"] == "auto-generated"


async def test_large_files_pass_both_ways(mail, tmp_path):
    content = bytes(range(256)) * 4000
    (path := tmp_path / "stored").write_bytes(content)
    async with hosted(mail) as host:
        await mail.say(ADA, "Look", file=Upload("relatório 1.pdf", "application/pdf", content))
        [file] = (message := await host.message()).attachments
        assert await host.channel.download(file, len(content)) == content

        await send(host, message.address, files=[File(path=path, name=file.name, mime=file.mime)])
        [sent] = await until(lambda: mail.sent)

    assert sent.file == Upload("relatório 1.pdf", "application/pdf", content)


async def test_unproven_mail_is_passed_over_and_the_operator_can_learn_why(mail, caplog):
    async with hosted(mail) as host:
        await mail.receive(compose(ADA, "Forged"))
        [finding] = await host.channel.diagnose()
        await mail.say(ADA, "True")
        await host.message()

        assert (texts(host), await host.channel.diagnose()) == (["True"], [])
    assert "no DKIM signature that passed" in finding
    assert f"Mail 1 to {BOT} gets no answer: it has no DKIM" in caplog.text


async def test_a_wrong_password_is_named(mail):
    with pytest.raises(BadCredentials, match="IMAP server refuses `password`"):
        async with hosted(mail, password="wrong"):
            pass


async def test_only_an_address_is_written_to(mail):
    async with hosted(mail) as host:
        with pytest.raises(Undeliverable, match="not an email address"):
            await send(host, Address(channel="email", chat=f"{ADA}, eve@other.test"), "Hi")

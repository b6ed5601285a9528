"""What only real signatures, verdicts and TLS can show."""

import pytest

from channels import Address, RetryLater, Undeliverable
from tests.channels.conformance.kit import send
from tests.fakes.email import BOT, SERVER, compose
from tests.fakes.host import hosted
from tests.waiting import until

pytestmark = pytest.mark.real_server
ADA = "person1@sender.test"


async def test_only_mail_that_its_domain_signed_for_us_is_taken(real, caplog):
    sign, claim = real.signed, "Authentication-Results: {}; dkim=pass header.d=sender.test\r\n"
    elsewhere = compose(ADA, "For Eve", To="eve@other.test")
    unsigned_to = sign(elsewhere, covering=["from", "date"]).replace(
        b"eve@other.test", BOT.encode()
    )
    refused = [
        compose(ADA, "Unsigned"),
        claim.format(SERVER).encode() + compose(ADA, "In our server's name"),
        claim.format("other.test").encode() + compose(ADA, "In another's name"),
        sign(compose(ADA, "By another domain"), "other.test"),
        sign(compose(ADA, "Changed")).replace(b"Changed", b"Altered"),
        sign(compose(ADA, "Begun"), length=True) + b"and added to\r\n",
        sign(elsewhere),
        f"To: {BOT}\r\n".encode() + sign(elsewhere),
        f"Cc: {BOT}\r\n".encode() + sign(elsewhere, covering=["from", "to"]),
        f"From: {ADA}\r\n".encode() + sign(compose("eve@sender.test", "Two senders")),
        unsigned_to,
        sign(unsigned_to, "other.test"),
        sign(compose(ADA, "Away", Auto_Submitted="auto-replied")),
        sign(compose(ADA, "News", List_Id="<news.sender.test>")),
    ]
    async with hosted(real) as host:
        for raw in refused:
            await real.receive(raw)
        await real.receive(sign(compose(ADA, "A bounce")), envelope="<>")
        await real.receive(sign(compose(ADA, "In copy", To="eve@other.test", Cc=BOT)))
        await real.receive(sign(sign(compose(ADA, "Signed twice")), "other.test"))
        await host.message(2)

    assert [message.text for message in host.messages] == ["In copy", "Signed twice"]
    assert caplog.text.count("gets no answer") == len(refused) + 1


@pytest.mark.parametrize("real", [{}, {"oauth": True}], ids=["password", "oauth"], indirect=True)
async def test_the_other_ways_to_tls_with_either_login(real):
    imap, smtp = (f"{name}://127.0.0.1:{real.ports[name]}" for name in ("imap", "smtps"))
    async with hosted(real, imap=imap, smtp=smtp) as host:
        await real.say(ADA, "Hi")
        await send(host, (await host.message()).address, "Hello")

        assert await until(lambda: real.replies(ADA)) == ["Hello"]


async def test_an_unknown_certificate_and_a_refused_recipient_are_explained(real):
    for imap in (real.settings["imap"], f"imap://127.0.0.1:{real.ports['imap']}"):
        with pytest.raises(RetryLater, match=r"not trusted.*`ca_file`"):
            async with hosted(real, imap=imap, ca_file=None):
                pass

    async with hosted(real) as host:
        with pytest.raises(Undeliverable, match="554"):
            await send(host, Address(channel="email", chat="gone@sender.test"), "Hello")

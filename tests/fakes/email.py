"""A stand-in for a mail provider, and for the people who write to the bot through it."""

import asyncio
import re
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import formatdate

from aiohttp import web

from tests.fakes.email_servers import LARGEST_MAIL, SMTP_REFUSALS, ImapServer, SmtpServer
from tests.fakes.platform import FakePlatform, Sent, Upload

BOT, SERVER = "bot@bot.test", "mx.bot.test"
SIGNED = ("from", "to", "cc", "subject", "date", "message-id", "content-type")


def compose(sender, text, *, files=(), **headers):
    """A mail to the bot. Write `In_Reply_To` for In-Reply-To, and None to leave a header out."""
    mail = EmailMessage(policy.SMTP)
    mail.set_content(text, cte="quoted-printable")
    for file in files:
        mail.add_attachment(file.content, *file.mime.split("/"), filename=file.name)
    for name, value in ({"From": sender, "To": BOT, "Date": formatdate()} | headers).items():
        if value is not None:
            mail[name.replace("_", "-")] = value
    return mail.as_bytes()


class FakeEmail(FakePlatform):
    name = "email"
    has_rooms = has_threads = has_bots = has_webhook = signs_time = states_waits = False
    longest_message = LARGEST_MAIL

    def __init__(self, oauth=False):
        super().__init__()
        self.oauth, self.password = oauth, 'fake "pass" word'
        self.refresh_token, self.access_token = "fake-refresh-0", None
        self.imap, self.smtp = ImapServer(self), SmtpServer(self)
        self.mails = []
        """The bot's, parsed."""

    async def __aenter__(self):
        await self.imap.start()
        await self.smtp.start()
        return await super().__aenter__()

    async def __aexit__(self, *error):
        await self.imap.close()
        await self.smtp.close()
        await super().__aexit__(*error)

    @property
    def settings(self):
        app = {"token_url": "https://login.bot.test/token", "client_id": "app"}
        app |= {"client_secret": "fake-secret", "refresh_token": "fake-refresh-0"}
        return (app | {"api_base": self.url} if self.oauth else {"password": self.password}) | {
            "address": BOT,
            "imap": f"imap://127.0.0.1:{self.imap.port}",
            "smtp": f"127.0.0.1:{self.smtp.port}",
            "auth_server": SERVER,
        }

    def user(self, n):
        return f"person{n}@sender.test"

    def thread(self, n):
        return f"<thread-{n}@sender.test>"

    # Mail to the bot

    def message_payload(self, event):
        """Unless told otherwise, each person keeps to one thread."""
        raw = compose(
            event.sender,
            event.text,
            files=[event.file] if event.file else [],
            Message_ID=f"<{event.number}.{event.sender}>",
            References=event.thread or f"<{event.sender}>",
            Content_Language=self.languages.get(event.sender),
        )
        return self.signed(raw)

    def signed(self, raw):
        """As the sender's provider would. Only the real servers check a signature."""
        tags = f"v=1; a=rsa-sha256; d=sender.test; s=s1; h={':'.join(SIGNED)}; bh=AA==; b=c2lnbmVk"
        return f"DKIM-Signature: {tags}\r\n".encode() + raw

    async def deliver(self, event):
        await self.receive(event.payload)

    async def receive(self, raw):
        verdict = "pass header.d=sender.test" if raw.startswith(b"DKIM-Signature") else "none"
        self.imap.add(
            f"Received: by {SERVER} id {next(self.numbers)}; {formatdate()}\r\n".encode()
            + f"Authentication-Results: {SERVER}; dkim={verdict}\r\n".encode()
            + raw
        )

    async def renumber(self):
        """Lose the oldest mail, and number the rest anew under another UIDVALIDITY."""
        del self.imap.mails[0]
        self.imap.renumber()

    # Mail from the bot

    async def submit(self, recipients, raw):
        """The server's last word on it, or None to hang up."""
        self.attempts += 1
        if not ((fault := self._fault) and fault.times > 0):
            return self.take(recipients, raw)
        fault.times -= 1
        if fault.applied:
            self.take(recipients, raw)
        if fault.status != "timeout":
            return SMTP_REFUSALS.get(fault.status, "451 4.3.0 Local error")
        return await asyncio.sleep(self.stall)

    def take(self, recipients, raw):
        if len(raw) > LARGEST_MAIL:
            self.violations.append("the mail is too large")
            return "552 5.3.4 Too large"
        assert raw.isascii(), "8BITMIME was not offered"
        assert all(len(line) <= 998 for line in raw.split(b"\r\n")), "a line is too long"
        assert not re.search(rb"\r(?!\n)|(?<!\r)\n", raw), "a line does not end in CRLF"
        mail = message_from_bytes(raw, policy=policy.default)
        assert not [part.defects for part in mail.walk() if part.defects]
        assert (mail["From"], [mail["To"]]) == (BOT, recipients)
        assert mail["Date"].datetime
        self.mails.append(mail)
        self.sent.append(_as_seen(mail))
        return "250 2.0.0 Queued"

    # Logging in

    @property
    def is_down(self):
        return bool(self._fault and self._fault.everything)

    def admits(self, user, password, bearer):
        is_right = bearer == self.access_token if bearer else password == self.password
        return user == BOT and is_right and not self.revoked

    def add_routes(self, router):
        router.add_post("/token", self._token)

    async def _token(self, request):
        """As Microsoft's, it gives a new refresh token each time."""
        form = await request.post()
        is_known = (form["client_id"], form.get("client_secret")) == ("app", "fake-secret")
        is_app = form["grant_type"] == "client_credentials" and "scope" in form
        if not (is_known and (is_app or form.get("refresh_token") == self.refresh_token)):
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.access_token = self.new_access_token()
        granted = {"access_token": self.access_token, "expires_in": 3599}
        if not is_app:
            self.refresh_token = granted["refresh_token"] = f"fake-refresh-{next(self.numbers)}"
        return web.json_response(granted)

    def new_access_token(self):
        return f"fake-access-{next(self.numbers)}"

    def is_send(self, request):
        return False

    def refusal(self, status, retry_after):
        return web.Response(status=status)


def _as_seen(mail):
    to, text = str(mail["To"]), mail.get_body(["plain"]).get_content().replace("\r\n", "\n")
    first = next(iter(mail.get("References", "").split()), None)
    thread = None if first == f"<{to}>" else first
    sent = Sent(str(mail["Message-ID"]), to, thread=thread, reply_to=mail["In-Reply-To"])
    for part in mail.walk():
        if part.is_attachment():
            content = part.get_payload(decode=True)
            sent.file = Upload(part.get_filename(), part.get_content_type(), content)
            return sent
    sent.text, sent.raw = text, mail.get_body(["html"]).get_content()
    return sent

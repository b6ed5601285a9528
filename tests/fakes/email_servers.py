"""Light IMAP and SMTP servers, which know only what RFC 3501 and RFC 5321 allow a client."""

import asyncio
import base64
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

LARGEST_MAIL = 2 << 20
SMTP_REFUSALS = {
    401: "535 5.7.8 Authentication failed",
    403: "550 5.1.1 No such user",
    429: "421 4.7.0 Try again later",
}


@dataclass
class Stored:
    uid: int
    raw: bytes
    at: float = field(default_factory=time.time)


class Server:
    """`platform` says who may log in, and hears of every breach of the protocol."""

    def __init__(self, platform):
        self.platform, self.port, self.logins = platform, 0, 0
        self._sessions = {}

    async def start(self):
        self._server = await asyncio.start_server(
            self._serve, "127.0.0.1", 0, limit=4 * LARGEST_MAIL
        )
        self.port = self._server.sockets[0].getsockname()[1]

    def announce(self, text):
        for writer in self._sessions.values():
            writer.write(_line(text))

    def hang_up(self):
        for writer in self._sessions.values():
            writer.transport.abort()

    async def close(self):
        self._server.close()
        self.hang_up()
        for task in self._sessions:
            task.cancel()
        await asyncio.gather(*self._sessions, return_exceptions=True)

    async def _serve(self, reader, writer):
        self._sessions[task := asyncio.current_task()] = writer
        try:
            with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
                await self.converse(reader, lambda text: writer.write(_line(text)))
        except Exception as error:
            self.platform.violations.append(repr(error))
        finally:
            del self._sessions[task]
            writer.close()

    def admits(self, user, password=None, bearer=None):
        self.logins += 1
        return self.platform.admits(user, password, bearer)

    def admits_bearer(self, encoded):
        said = base64.b64decode(encoded, validate=True).decode()
        user, token = re.fullmatch("user=(.+)\1auth=Bearer (.+)\1\1", said).groups()
        return self.admits(user, bearer=token)


def _line(text):
    return (text if isinstance(text, bytes) else text.encode()) + b"\r\n"


async def _next(reader):
    return (await reader.readuntil(b"\r\n"))[:-2].decode()


class ImapServer(Server):
    def __init__(self, platform):
        super().__init__(platform)
        self.mails, self.validity, self.next_uid = [], 1000, 1
        self.after_search = None
        """Called once, between a search and its answer."""
        self.idlers = set()

    def add(self, raw, **date):
        self.mails.append(Stored(self.next_uid, raw, **date))
        self.next_uid += 1
        for tell in self.idlers:
            tell()

    def renumber(self):
        self.validity, self.next_uid = self.validity + 1, len(self.mails) + 1
        for uid, mail in enumerate(self.mails, 1):
            mail.uid = uid
        self.hang_up()

    async def converse(self, reader, say):
        if self.platform.is_down:
            return say("* BYE [UNAVAILABLE] Try later")
        say("* OK ready")
        is_in, known = False, None

        def tell():
            """As on a real server, a mail can be asked for only once it has been announced."""
            nonlocal known
            if known is not None and known != self.mails:
                known = list(self.mails)
                say(f"* {len(known)} EXISTS")

        while True:
            tag, command = (await _next(reader)).split(" ", 1)
            outcome = "OK done"
            if command == "CAPABILITY":
                say("* CAPABILITY IMAP4rev1 IDLE AUTH=XOAUTH2")
            elif not is_in:
                is_in = await self._log_in(command, reader, say)
                outcome = outcome if is_in else "NO [AUTHENTICATIONFAILED] Invalid credentials"
            elif command == "EXAMINE INBOX":
                known = list(self.mails)
                say(f"* {len(known)} EXISTS\r\n* OK [UIDVALIDITY {self.validity}] UIDs valid")
            elif command == "IDLE":
                say("+ idling")
                tell()
                self.idlers.add(tell)
                try:
                    assert await _next(reader) == "DONE"
                finally:
                    self.idlers.remove(tell)
            else:
                self._look_up(command, known, say)
            tell()
            say(f"{tag} {outcome}")

    async def _log_in(self, command, reader, say):
        if command == "AUTHENTICATE XOAUTH2":
            say("+ ")
            if self.admits_bearer(await _next(reader)):
                return True
            say("+ eyJzdGF0dXMiOiI0MDAifQ==")  # Gmail explains, and waits for an empty line.
            assert await _next(reader) == ""
            return False
        words, rest = [], command.removeprefix("LOGIN")
        while rest:
            say("+ go on")
            words.append(
                (await reader.readexactly(int(re.fullmatch(r" \{(\d+)}", rest)[1]))).decode()
            )
            rest = await _next(reader)
        return self.admits(*words)

    def _look_up(self, command, known, say):
        if asked := re.fullmatch(
            r"UID FETCH (\d+) \(INTERNALDATE BODY.PEEK\[]<0.(\d+)>\)", command
        ):
            for number, mail in enumerate(known, 1):
                if mail.uid == int(asked[1]):
                    raw, at = mail.raw[: int(asked[2])], datetime.fromtimestamp(mail.at, UTC)
                    start = f"* {number} FETCH (UID {mail.uid} BODY[]<0> {{{len(raw)}}}\r\n"
                    say(start.encode() + raw + f' INTERNALDATE "{at:%e-%b-%Y %T} +0000")'.encode())
            return
        found = _search(command.removeprefix("UID SEARCH "), known)
        if hook := self.after_search:
            self.after_search = None
            hook()
        say(" ".join(["* SEARCH", *(str(mail.uid) for mail in found)]))


def _search(criteria, mails):
    if wanted := re.fullmatch(r'HEADER Message-ID "(.+)"', criteria):
        return [mail for mail in mails if f"Message-ID: {wanted[1]}".encode() in mail.raw]
    by_uid, first, since = re.fullmatch(r"(UID )?([1-9]\d*):\*(?: SINCE (\S+))?", criteria).groups()
    if not by_uid:
        assert int(first) <= len(mails), "no mail has that number"
        return mails[int(first) - 1 :]
    day = datetime.strptime(f"{since or '1-Jan-1970'} Z", "%d-%b-%Y %z").timestamp()
    in_range = [mail for mail in mails if mail.uid >= int(first)] or mails[-1:]
    return [mail for mail in in_range if mail.at >= day]


class SmtpServer(Server):
    needs_login = True

    async def converse(self, reader, say):
        if self.platform.is_down:
            return say("421 4.3.2 Try later")
        say("220 ready")
        is_in, recipients = not self.needs_login, None
        while (command := await _next(reader)) != "QUIT":
            verb, _, rest = command.partition(" ")
            if verb == "EHLO":
                say(f"250-hello\r\n250-SIZE {LARGEST_MAIL}\r\n250 AUTH PLAIN XOAUTH2")
            elif verb == "AUTH":
                is_in = self._log_in(*rest.split())
                say("235 2.7.0 Welcome" if is_in else SMTP_REFUSALS[401])
            elif verb == "MAIL":
                assert is_in
                recipients = []
                say(SMTP_REFUSALS[401] if self.platform.revoked else "250 OK")
            elif verb == "RCPT":
                recipients.append(re.match("TO:<(.+?)>", rest)[1])
                say("250 OK")
            elif verb == "DATA":
                say("354 Go on")
                raw = (await reader.readuntil(b"\r\n.\r\n"))[:-3].replace(b"\r\n..", b"\r\n.")
                if (outcome := await self.platform.submit(recipients, raw)) is None:
                    return None
                say(outcome)
            else:
                assert verb == "RSET", command
                say("250 OK")
        return say("221 Bye")

    def _log_in(self, mechanism, encoded):
        if mechanism == "XOAUTH2":
            return self.admits_bearer(encoded)
        return self.admits(*base64.b64decode(encoded).decode().split("\0")[1:])

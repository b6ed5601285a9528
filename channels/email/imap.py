"""The few IMAP commands that reading a mailbox takes (RFC 3501, and RFC 2177 for IDLE).

No library fits: aioimaplib is GPL, and IMAPClient blocks, and does not pass on news of a mail that
comes during another command.
"""

import asyncio
import re
import ssl
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from channels.email.login import Login, unreachable
from channels.email.settings import Server, Settings
from channels.errors import BadCredentials, RetryLater
from channels.transport import TRANSFER_SECONDS

_LONGEST_LINE = 16 << 20  # A search lists all its finds on one.
_LITERAL = re.compile(rb"\{(\d+)}\r\n")
_NEWS = re.compile(rb"(?i)\* \d+ EXISTS")
_UPSET = re.compile(rb"(?i)\* (NO|BAD|OK \[UIDVALIDITY)")
"""Dovecot says no more than that when a mailbox is replaced under it, and then stays silent."""
_MAY_PASS = re.compile(r"(?i)\[(UNAVAILABLE|LIMIT|INUSE|SERVERBUG)]|too many")


class Refusal(RetryLater):
    pass


class Fetched(NamedTuple):
    raw: bytes
    """As much of it as was asked for."""
    stored_at: float


class Response(NamedTuple):
    line: bytes
    literal: bytes


@asynccontextmanager
async def connected(settings: Settings, login: Login) -> AsyncIterator["Imap"]:
    """Logged in, with the inbox open for reading only."""
    server, tls = Server.parse("imap", settings.imap), await login.tls()
    async with _within(settings.timeout):
        reader = asyncio.StreamReader(_LONGEST_LINE)
        wire, _ = await asyncio.get_running_loop().create_connection(
            lambda: asyncio.StreamReaderProtocol(reader),
            server.host,
            server.port,
            ssl=tls if server.begins_with_tls else None,
        )
    imap = Imap(reader, wire, settings.timeout)
    try:
        await imap.greeting()
        has_tls = server.begins_with_tls or await imap.start_tls(tls, server.host)
        if not (has_tls or server.may_lack_tls):
            raise BadCredentials("The server in `imap` offers no TLS, so no login is sent")
        await imap.log_in(login)
        await imap.open_inbox()
        yield imap
    finally:
        imap.close()


class Imap:
    validity: int
    """While it stays the same, so does each mail's UID."""
    count: int
    """How many mails the inbox had when it was opened."""

    def __init__(
        self, reader: asyncio.StreamReader, wire: asyncio.Transport, timeout: float
    ) -> None:
        self._reader, self._wire, self._timeout = reader, wire, timeout
        self._has_news = False

    def close(self) -> None:
        self._wire.abort()

    async def greeting(self) -> None:
        async with _within(self._timeout):
            if (await self._read()).line.upper().startswith(b"* BYE"):
                raise RetryLater("the IMAP server takes no connection for now")

    async def start_tls(self, tls: ssl.SSLContext, host: str) -> bool:
        """False if the server offers none."""
        offers = await self.command("CAPABILITY")
        if not any(b"STARTTLS" in each.line.upper().split() for each in offers):
            return False
        await self.command("STARTTLS")
        # A new reader, since anyone on the way may have slipped answers into the old one.
        self._reader, loop = asyncio.StreamReader(_LONGEST_LINE), asyncio.get_running_loop()
        protocol = asyncio.StreamReaderProtocol(self._reader)
        async with _within(self._timeout):
            secured = await loop.start_tls(self._wire, protocol, tls, server_hostname=host)
        assert secured
        protocol.connection_made(secured)
        self._wire = secured
        return True

    async def log_in(self, login: Login) -> None:
        if login.password:
            user, password = login.user, login.password
            lines = [f"LOGIN {_size(user)}", f"{user} {_size(password)}", password]
        else:
            bearer = f"user={login.user}\1auth=Bearer {await login.token()}\1\1"
            lines = ["AUTHENTICATE XOAUTH2", b64encode(bearer.encode()).decode()]
        try:
            await self.command(*lines)
        except Refusal as refusal:
            if _MAY_PASS.search(str(refusal)):
                raise RetryLater("the IMAP server takes no login for now") from None
            raise login.refused("IMAP") from None

    async def open_inbox(self) -> None:
        said = b"".join(each.line for each in await self.command("EXAMINE INBOX")).upper()
        self.validity = int(_field(rb"\[UIDVALIDITY (\d+)", said))
        self.count = int(_field(rb"\* (\d+) EXISTS", said))

    async def latest(self, count: int) -> list[int]:
        return await self.search(f"{max(1, self.count - count + 1)}:*") if self.count else []

    async def search(self, criteria: str) -> list[int]:
        """The UIDs that match, in order."""
        found = [each.line.upper().split() for each in await self.command(f"UID SEARCH {criteria}")]
        return sorted(int(uid) for words in found if words[1] == b"SEARCH" for uid in words[2:])

    async def fetch(self, uid: int, max_bytes: int) -> Fetched | None:
        """None if the mail is gone."""
        asked = f"UID FETCH {uid} (INTERNALDATE BODY.PEEK[]<0.{max_bytes}>)"
        for line, raw in await self.command(asked, timeout=TRANSFER_SECONDS):
            if raw:
                date = _field(rb'(?i)INTERNALDATE "(.*?)"', line).decode().replace("-", " ", 2)
                return Fetched(raw, parsedate_to_datetime(date).timestamp())
        return None

    async def idle(self, seconds: float) -> None:
        """Return when a mail has come since the last call, or after so long."""
        if not self._has_news:
            async with _within(seconds + 2 * self._timeout):
                self._wire.write(b"a IDLE\r\n")
                await self._until_turn([])
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        while not self._has_news:
                            if _UPSET.match((await self._read()).line):
                                raise RetryLater("the IMAP server has lost track of the inbox")
                self._wire.write(b"DONE\r\n")
                await self._until_turn([])
        self._has_news = False

    async def command(self, first: str, *more: str, timeout: float = 0) -> list[Response]:
        """Each of `more` is sent when the server asks for it."""
        responses: list[Response] = []
        lines = iter(more)
        async with _within(max(timeout, self._timeout)):
            self._wire.write(f"a {first}\r\n".encode())
            while await self._until_turn(responses):
                self._wire.write(f"{next(lines, '')}\r\n".encode())
        return responses

    async def _until_turn(self, responses: list[Response]) -> bool:
        """Read until the server asks for more, which is True, or ends the command."""
        while (response := await self._read()).line.startswith(b"*"):
            responses.append(response)
        if not response.line.upper().startswith((b"+", b"A OK")):
            said = response.line[2:200].decode(errors="replace").strip()
            raise Refusal(f"the IMAP server said: {said}")
        return response.line.startswith(b"+")

    async def _read(self) -> Response:
        line, literal = await self._reader.readuntil(), b""
        while announced := _LITERAL.fullmatch(line, line.rfind(b"{")):
            literal = await self._reader.readexactly(int(announced[1]))
            line = line[:-2] + await self._reader.readuntil()
        self._has_news |= bool(_NEWS.match(line))
        return Response(line, literal)


@asynccontextmanager
async def _within(seconds: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except (OSError, EOFError, asyncio.LimitOverrunError) as error:
        raise unreachable("IMAP", error) from None


def _size(literal: str) -> str:
    return f"{{{len(literal.encode())}}}"


def _field(pattern: bytes, said: bytes) -> bytes:
    if not (found := re.search(pattern, said)):
        raise RetryLater("the IMAP server's answer is incomplete")
    return found[1]

"""Hands mail to the SMTP server, over connections that are kept for the next one."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiosmtplib

from channels.email.login import Login, unreachable
from channels.email.settings import Server, Settings
from channels.errors import BadCredentials, ChannelError, RetryLater, Undeliverable

CONNECTIONS = 3
"""As many as Microsoft 365 allows a mailbox."""
KEPT_SECONDS = 30
_LOGIN_REFUSED = (530, 534, 535)
_TOO_LARGE = 552
_OVER_QUOTA = "5.4.5"  # Gmail's daily limit, which passes although its code says otherwise.


class Smtp:
    def __init__(self, settings: Settings, login: Login) -> None:
        self._settings, self._login = settings, login
        self._places = asyncio.Semaphore(CONNECTIONS)
        self._kept: list[tuple[aiosmtplib.SMTP, float]] = []

    async def check(self) -> None:
        async with self._connection():
            pass

    async def send(self, to: str, mail: bytes, timeout: float) -> None:
        async with self._connection() as client:
            await client.sendmail(self._settings.address, [to], mail, timeout=timeout)

    def close(self) -> None:
        while self._kept:
            self._kept.pop()[0].close()

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[aiosmtplib.SMTP]:
        async with self._places:
            client = self._still_open() or await self._client()
            try:
                if not client.is_connected:
                    await client.connect()
                yield client
            except BaseException as error:
                client.close()
                if isinstance(error, aiosmtplib.SMTPException | OSError):
                    raise self._explained(error) from None
                raise
            self._kept.append((client, time.monotonic()))

    def _still_open(self) -> aiosmtplib.SMTP | None:
        while self._kept:
            client, since = self._kept.pop()
            if client.is_connected and time.monotonic() - since < KEPT_SECONDS:
                return client
            client.close()
        return None

    async def _client(self) -> aiosmtplib.SMTP:
        settings, login = self._settings, self._login
        server = Server.parse("smtp", settings.smtp)
        return aiosmtplib.SMTP(
            hostname=server.host,
            port=server.port,
            use_tls=server.begins_with_tls,
            start_tls=None if server.begins_with_tls or server.may_lack_tls else True,
            tls_context=await login.tls(),
            username=login.user,
            password=login.password,
            oauth_token_generator=None if login.password else login.token,
            local_hostname=settings.address.partition("@")[2],
            timeout=settings.timeout,
        )

    def _explained(self, error: Exception) -> ChannelError:
        if isinstance(error, OSError):
            return unreachable("SMTP", error)
        if isinstance(error, aiosmtplib.SMTPRecipientsRefused):
            error = error.recipients[0]
        if not isinstance(error, aiosmtplib.SMTPResponseException):  # It has no TLS, or no login.
            return BadCredentials(f"The server in `smtp` does not suit: {error}")
        said = f"the SMTP server said: {error.code} {' '.join(error.message.split())[:200]}"
        if error.code < 500 or error.message.startswith(_OVER_QUOTA):
            return RetryLater(said)
        if error.code in _LOGIN_REFUSED or isinstance(error, aiosmtplib.SMTPAuthenticationError):
            return self._login.refused("SMTP")
        if isinstance(error, aiosmtplib.SMTPSenderRefused) and error.code != _TOO_LARGE:
            return BadCredentials(f"`address` may not send: {said}")
        return Undeliverable(said)

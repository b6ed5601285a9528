"""What the IMAP and SMTP connections share: whom they trust, and how they log in."""

import asyncio
import hmac
import ssl
from base64 import urlsafe_b64encode
from functools import cache
from pathlib import Path

from cryptography.fernet import Fernet

from channels import transport
from channels.access_token import AccessToken
from channels.email.settings import Settings
from channels.errors import BadCredentials, ChannelError, RetryLater
from channels.payloads import Json
from channels.protocol import Host


class Login:
    def __init__(self, host: Host, settings: Settings) -> None:
        self._host, self._settings = host, settings
        self.user = settings.username or settings.address
        self.password = settings.password.get_secret_value() if settings.password else None
        self._token = AccessToken(self._request_token)

    async def tls(self) -> ssl.SSLContext:
        try:
            return await asyncio.to_thread(_trusting, self._settings.ca_file)
        except OSError as error:
            raise BadCredentials(f"`ca_file` cannot be read: {error.strerror}") from None

    async def token(self) -> str:
        return await self._token.get()

    def refused(self, protocol: str) -> ChannelError:
        """The server's own words are left out, since they may repeat what it was sent."""
        if self.password:
            return BadCredentials(
                f"The {protocol} server refuses `password` for {self.user}. "
                "Many providers want an app password"
            )
        self._token = AccessToken(self._request_token)
        return BadCredentials(
            f"The {protocol} server refuses the OAuth token for {self.user}. "
            "Check `scope`, and that `client_id` may use this mailbox"
        )

    async def _request_token(self) -> Json:
        settings, secret = self._settings, self._settings.client_secret
        kept = settings.refresh_token and _RefreshToken(
            self._host, settings.refresh_token.get_secret_value()
        )
        form = {
            "grant_type": "refresh_token" if kept else "client_credentials",
            "refresh_token": kept and await kept.latest(),
            "client_id": settings.client_id,
            "client_secret": secret and secret.get_secret_value(),
            "scope": settings.scope,
        }
        answer = await transport.call(
            self._host.http,
            "POST",
            settings.locate(settings.token_url or ""),
            timeout=settings.timeout,
            data={name: value for name, value in form.items() if value},
        )
        if answer.may_pass:
            wait = transport.retry_after(answer.headers)
            raise RetryLater(f"`token_url` answered HTTP {answer.status}", wait)
        if "access_token" not in (granted := answer.json()):
            raise BadCredentials(
                f"`token_url` gave no token ({granted.get('error', answer.status)}). "
                "Check `client_id`, `client_secret` and `refresh_token`"
            )
        if kept and granted.get("refresh_token"):
            await kept.replace(granted["refresh_token"])
        return granted


class _RefreshToken:
    """Microsoft replaces it at each use, and lets the old one lapse.

    Its successor is stored under lock of the configured one, so a backup alone opens no mailbox.
    """

    def __init__(self, host: Host, configured: str) -> None:
        self._host, self._configured = host, configured
        digest = hmac.digest(configured.encode(), b"successor", "sha512")
        self._lock = Fernet(urlsafe_b64encode(digest[:32]))
        self._key = f"oauth:v1:{digest[-8:].hex()}"

    async def latest(self) -> str:
        stored = await self._host.recall(self._key)
        return self._lock.decrypt(stored).decode() if stored else self._configured

    async def replace(self, token: str) -> None:
        await self._host.remember(self._key, self._lock.encrypt(token.encode()).decode())


def unreachable(protocol: str, error: BaseException) -> RetryLater:
    cause = error.__cause__ or error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return RetryLater(
            f"the {protocol} server's certificate is not trusted ({cause.verify_message}). "
            "For a private one, set `ca_file`"
        )
    return RetryLater(f"the {protocol} server could not be reached ({type(cause).__name__})")


@cache
def _trusting(ca_file: Path | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_file and ca_file.expanduser())

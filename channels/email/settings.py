import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from pydantic import Field, SecretStr, ValidationInfo, field_validator, model_validator

from channels.settings import ChannelSettings

if TYPE_CHECKING:
    from channels.protocol import Channel

ADDRESS = r"[A-Za-z0-9._+'=&#-]{1,64}@[A-Za-z0-9.-]{1,253}"
"""Without the quotes, routes and other scripts by which two programs may read one differently."""
IDLE_SECONDS = 240
"""Routers forget a connection that is quiet for much longer."""

_USUAL_PORTS = {"imaps": 993, "imap": 143, "smtps": 465, "smtp": 587}


class Server(NamedTuple):
    host: str
    port: int
    begins_with_tls: bool
    """Otherwise it turns to TLS by STARTTLS."""

    @classmethod
    def parse(cls, protocol: str, written: str) -> Self:
        secure = f"{protocol}s"
        found = re.fullmatch(rf"(?:({secure}?)://)?([\w.-]+|\[[\da-f:]+])(?::(\d+))?", written)
        if not found or int(found[3] or 0) > 65535:
            raise ValueError(f"must be a host such as {protocol}.example.com, or a host:port")
        scheme, host, port = found.groups()
        if not scheme:
            is_secure = port != "143" if protocol == "imap" else port == "465"
            scheme = secure if is_secure else protocol
        return cls(host.strip("[]"), int(port or _USUAL_PORTS[scheme]), scheme == secure)

    @property
    def may_lack_tls(self) -> bool:
        return self.host in ("localhost", "127.0.0.1", "::1")


class Settings(ChannelSettings):
    extras = {"aiosmtplib": "email"}

    address: str
    """The bot's email address. Give it a mailbox of its own."""
    imap: str
    """The IMAP server, such as imap.gmail.com. imap://host:port asks for STARTTLS."""
    smtp: str
    """The SMTP server, such as smtp.gmail.com. smtps://host:port asks for TLS from the start."""
    auth_server: str = Field(pattern=r"^(\*\.)?[\w.-]+$")
    """The name in your server's Authentication-Results headers: mx.google.com for Gmail,
    mx.microsoft.com for Microsoft 365. *.example.com is any server there."""
    username: str | None = None
    """The name to log in with, if it is not `address`."""
    password: SecretStr | None = Field(default=None, min_length=1)
    """The mailbox's password, or an app password. Leave it out for OAuth."""
    token_url: str | None = Field(default=None, pattern=r"^https?://")
    """For OAuth: the provider's token endpoint."""
    client_id: str | None = None
    """For OAuth: your app's id."""
    client_secret: SecretStr | None = Field(default=None, min_length=1)
    """For OAuth: your app's secret, if it has one."""
    refresh_token: SecretStr | None = Field(default=None, min_length=1)
    """For OAuth: the mailbox's refresh token. Without it, the app logs in as itself."""
    scope: str | None = None
    """For OAuth: the scope to ask for, where the provider wants one."""
    ca_file: Path | None = None
    """Certificates to trust in place of the system's, for a server with a private one."""

    def create(self) -> "Channel":
        from channels.email.adapter import Email

        return Email(self)

    @property
    def bot_id(self) -> str:
        return self.address

    @property
    def longest_silence(self) -> float:
        return IDLE_SECONDS + 30 * self.timeout  # A large mail is slow to fetch.

    @classmethod
    def clean_id(cls, written: str) -> str:
        if not re.fullmatch(ADDRESS, address := written.strip().removeprefix("mailto:")):
            raise ValueError(f"{written!r} is not a plain email address, such as ada@example.com")
        return address.lower()

    @field_validator("address")
    @classmethod
    def _clean_address(cls, address: str) -> str:
        return cls.clean_id(address)

    @field_validator("imap", "smtp")
    @classmethod
    def _is_server(cls, written: str, info: ValidationInfo) -> str:
        Server.parse(str(info.field_name), written)
        return written

    @model_validator(mode="after")
    def _has_one_login(self) -> Self:
        has_oauth = self.token_url and self.client_id and (self.refresh_token or self.client_secret)
        if bool(self.password) == bool(has_oauth):
            raise ValueError(
                "needs either `password`, or for OAuth `token_url`, `client_id`, "
                "and `refresh_token` or `client_secret`"
            )
        return self

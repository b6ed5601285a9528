import re
from typing import TYPE_CHECKING, Literal

from pydantic import Field, SecretStr

from channels.imports import without
from channels.settings import ChannelSettings

if TYPE_CHECKING:
    from channels.protocol import Channel


class Settings(ChannelSettings):
    token: SecretStr = Field(min_length=1)
    """The bot's token, from @BotFather."""
    mode: Literal["polling", "webhook"] = "polling"
    """Polling needs no public address. A webhook keeps no connection open."""

    def create(self) -> "Channel":
        # Telegram Passport and httpx's command line would more than double the SDK's memory.
        with without("cryptography", "httpx._main"):
            from channels.telegram.adapter import Telegram
        return Telegram(self)

    @property
    def bot_id(self) -> str:
        number, colon, _ = self.token.get_secret_value().partition(":")
        return number if colon else ""

    @property
    def longest_outage(self) -> float:
        return 24 * 3600

    @property
    def needs_public_url(self) -> bool:
        return self.mode == "webhook"

    @classmethod
    def clean_id(cls, written: str) -> str:
        if not re.fullmatch(r"-?[0-9]+", written.strip()):
            raise ValueError(
                f"{written!r} is not a Telegram id. Use the person's number, such as 123456789, "
                "not a username or a phone number, or let them in by pairing"
            )
        return str(int(written))

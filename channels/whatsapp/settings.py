import re
import unicodedata
from typing import TYPE_CHECKING

from pydantic import Field, SecretStr, field_validator

from channels.settings import CATCH_UP_SECONDS, ChannelSettings

if TYPE_CHECKING:
    from channels.protocol import Channel

BUSINESS_SCOPED_ID = re.compile(r"[A-Z]{2}\.(ENT\.)?[A-Za-z0-9]{1,128}")
LOOKS_NATIONAL = re.compile(r"\((?!\+).*|\d{3}\D\d{3}\D\d{4}")


class Settings(ChannelSettings):
    account_sid: str = Field(pattern=r"^AC\w+$")
    """The Twilio account's id, which starts with "AC"."""
    auth_token: SecretStr = Field(min_length=1)
    """The account's Auth Token. An API key will not do, since Twilio signs with the token."""
    number: str
    """The WhatsApp sender's number, with its country code."""
    template: str | None = Field(default=None, pattern=r"^HX\w+$")
    """The Content SID of an approved template that asks a person to write, after 24 hours."""
    template_variables: dict[str, str] = Field(default_factory=dict)
    """Values for that template's placeholders, such as { 1 = "Acme" }."""
    catch_up_seconds: float = Field(default=60, gt=0)
    """How often Twilio is asked for messages whose webhook did not arrive."""

    def create(self) -> "Channel":
        from channels.whatsapp.adapter import WhatsApp

        return WhatsApp(self)

    @property
    def bot_id(self) -> str:
        # Every trial account has the same sandbox number.
        return f"{self.account_sid}/{self.number}"

    @property
    def longest_outage(self) -> float:
        return CATCH_UP_SECONDS

    @property
    def needs_public_url(self) -> bool:
        return True

    @property
    def longest_silence(self) -> float:
        return self.catch_up_seconds + 30 * self.timeout  # A long outage is many pages.

    @classmethod
    def clean_id(cls, written: str) -> str:
        # A number copied from a contact card brings invisible direction marks along.
        typed = "".join(c for c in written if unicodedata.category(c) != "Cf")
        typed = re.sub(r"(?i)^\s*whatsapp:", "", unicodedata.normalize("NFKC", typed)).strip()
        if BUSINESS_SCOPED_ID.fullmatch(typed):
            return typed
        digits = re.sub(r"\(0\)|[\s().\-\u2010-\u2015]", "", typed)
        number = re.fullmatch(r"(?:\+|00)?([1-9][0-9]{6,14})", digits)
        if not number or LOOKS_NATIONAL.fullmatch(typed):
            raise ValueError(f"{written!r} is no number with a country code, such as +15550100")
        return f"+{number[1]}"

    @field_validator("number")
    @classmethod
    def _clean_number(cls, number: str) -> str:
        return cls.clean_id(number)

from typing import TYPE_CHECKING

from pydantic import Field, SecretStr, field_validator

from channels.settings import ChannelSettings

if TYPE_CHECKING:
    from channels.protocol import Channel

PEOPLE, ROOMS = "@xmpp.zoom.us", "@conference.xmpp.zoom.us"


class Settings(ChannelSettings):
    client_id: str = Field(min_length=1)
    """The app's Client ID, under Basic Information."""
    client_secret: SecretStr = Field(min_length=1)
    """The app's Client Secret, under Basic Information."""
    secret_token: SecretStr = Field(min_length=1)
    """The Secret Token that signs webhooks, under Features, Access."""
    bot_jid: str = Field(min_length=1)
    """The Bot JID, under Features, Surface, Team Chat Subscription."""
    account_id: str | None = None
    """The account that the bot is installed in. Left out, it is learnt from the first chat."""

    def create(self) -> "Channel":
        from channels.zoom.adapter import Zoom

        return Zoom(self)

    @property
    def bot_id(self) -> str:
        return self.bot_jid

    @property
    def longest_outage(self) -> float:
        return (5 + 20 + 60) * 60  # Its three retries.

    @property
    def needs_public_url(self) -> bool:
        return True

    @classmethod
    def clean_id(cls, written: str) -> str:
        """A JID is the user's id in lower case, so the bare id will do too."""
        user, _, domain = written.strip().lower().partition("@")
        if not user or (domain and not domain.startswith("xmpp")):
            raise ValueError(
                f"{written!r} is not a Zoom id. Use the person's JID, such as abc123{PEOPLE}, "
                "not an email address, or let them in by pairing"
            )
        return f"{user}@{domain}" if domain else user + PEOPLE

    @field_validator("rooms")
    @classmethod
    def _as_jids(cls, rooms: frozenset[str] | None) -> frozenset[str] | None:
        return rooms and frozenset((r if "@" in r else r + ROOMS).lower() for r in rooms)

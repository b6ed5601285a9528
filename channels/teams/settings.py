import re
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import unquote

from pydantic import Field, SecretStr, field_validator

from channels.settings import ChannelSettings

if TYPE_CHECKING:
    from channels.protocol import Channel

GUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def is_person(chat: str) -> bool:
    """An Entra object id, or the id that Teams gives to someone who has none."""
    return bool(GUID.fullmatch(chat)) or chat.startswith("29:")


class Settings(ChannelSettings):
    extras: ClassVar[dict[str, str]] = {"jwt": "teams"}

    client_id: str
    """The bot's Microsoft App ID, which Entra calls Application (client) ID."""
    client_secret: SecretStr = Field(min_length=1)
    """The Value of a client secret, under Certificates & secrets."""
    tenant_id: str
    """The Directory (tenant) ID of the organisation that the app is registered in."""

    def create(self) -> "Channel":
        from channels.teams.adapter import Teams

        return Teams(self)

    @property
    def bot_id(self) -> str:
        return self.client_id

    @property
    def longest_outage(self) -> float:
        """Teams promises no later delivery. A host cannot tell a shorter outage from none."""
        return 120

    @property
    def needs_public_url(self) -> bool:
        return True

    @classmethod
    def clean_id(cls, written: str) -> str:
        if not is_person(person := written.strip()):
            raise ValueError(
                f"{written!r} is not a Teams id. Use the person's Object ID in Entra, "
                "not an email address, or let them in by pairing"
            )
        return person.lower() if GUID.fullmatch(person) else person

    @field_validator("client_id", "tenant_id")
    @classmethod
    def _is_guid(cls, written: str) -> str:
        if not GUID.fullmatch(written):
            raise ValueError("must be a GUID, as the app's Overview page in Entra shows it")
        return written.lower()

    @field_validator("rooms")
    @classmethod
    def _are_ids(cls, rooms: frozenset[str] | None) -> frozenset[str] | None:
        """A link has them percent-encoded."""
        rooms = rooms and frozenset(map(unquote, rooms))
        if not all(room.startswith("19:") for room in rooms or ()):
            raise ValueError("takes ids such as 19:abc@thread.tacv2, found in a channel's link")
        return rooms

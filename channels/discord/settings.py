import re
from typing import TYPE_CHECKING

from pydantic import Field, SecretStr, field_validator

from channels.settings import CATCH_UP_SECONDS, ChannelSettings

if TYPE_CHECKING:
    from channels.protocol import Channel

_ID = re.compile("[0-9]{1,20}")


class Settings(ChannelSettings):
    token: SecretStr = Field(min_length=1)
    """The bot's token, from the Bot page of Discord's Developer Portal."""

    def create(self) -> "Channel":
        from channels.discord.adapter import Discord

        return Discord(self)

    @property
    def longest_outage(self) -> float:
        return CATCH_UP_SECONDS

    @classmethod
    def clean_id(cls, written: str) -> str:
        if not _ID.fullmatch(person := written.strip().strip("<@!>")):
            raise ValueError(
                f"{written!r} is not a Discord id. Turn on Developer Mode and use "
                '"Copy User ID", or let them in by pairing'
            )
        return person

    @field_validator("rooms")
    @classmethod
    def _are_ids(cls, rooms: frozenset[str] | None) -> frozenset[str] | None:
        if not all(map(_ID.fullmatch, rooms or ())):
            raise ValueError('takes numbers: turn on Developer Mode and use "Copy Channel ID"')
        return rooms

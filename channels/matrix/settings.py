import re
from typing import TYPE_CHECKING

from pydantic import Field, SecretStr, field_validator

from channels.settings import ChannelSettings

if TYPE_CHECKING:
    from channels.protocol import Channel


class Settings(ChannelSettings):
    extras = {"vodozemac": "matrix"}

    homeserver: str
    """The address of the homeserver's API, such as https://matrix.example.com."""
    access_token: SecretStr = Field(min_length=1)
    """From a login of the bot's account that no app has used."""

    def create(self) -> "Channel":
        from channels.matrix.adapter import Matrix

        return Matrix(self)

    @classmethod
    def clean_id(cls, written: str) -> str:
        if not re.fullmatch(r"@[^\s:]+:[^\s/]+", written.strip()):
            raise ValueError(f"{written!r} is not a Matrix id. Write it as @ada:example.com")
        return written.strip()

    @field_validator("homeserver")
    @classmethod
    def _is_address(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", url):
            raise ValueError("must be an address such as https://matrix.example.com")
        return url.rstrip("/")

    @field_validator("rooms")
    @classmethod
    def _are_ids(cls, rooms: frozenset[str] | None) -> frozenset[str] | None:
        if wrong := sorted(room for room in rooms or () if not room.startswith("!")):
            raise ValueError(
                f"{wrong[0]!r} is not a room's id. That starts with !, and is in the room's "
                "settings, under Advanced"
            )
        return rooms

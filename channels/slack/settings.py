import re
from typing import TYPE_CHECKING, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from channels.settings import CATCH_UP_SECONDS, ChannelSettings

if TYPE_CHECKING:
    from channels.protocol import Channel


class Settings(ChannelSettings):
    bot_token: SecretStr = Field(min_length=1)
    """The Bot User OAuth Token, which starts with "xoxb-"."""
    signing_secret: SecretStr | None = Field(default=None, min_length=1)
    """Verifies Events API webhooks. Socket Mode needs none."""
    app_token: SecretStr | None = Field(default=None, min_length=1)
    """An app-level token, which starts with "xapp-". Giving one turns Socket Mode on."""
    catch_up_seconds: float = Field(default=900, gt=0)
    """With webhooks: how often known chats are read for messages that did not arrive."""

    def create(self) -> "Channel":
        from channels.slack.adapter import Slack

        return Slack(self)

    @property
    def longest_outage(self) -> float:
        return CATCH_UP_SECONDS

    @property
    def needs_public_url(self) -> bool:
        return self.app_token is None

    @property
    def longest_silence(self) -> float:
        return super().longest_silence + (0 if self.app_token else self.catch_up_seconds + 60)

    @classmethod
    def clean_id(cls, written: str) -> str:
        member = written.strip().strip("<@>").upper()
        if not re.fullmatch(r"[UWB](?=.*\d)[A-Z\d]+", member, re.ASCII):
            raise ValueError(f'{written!r} is no id such as U0123: use "Copy member ID" in Slack')
        return member

    @field_validator("rooms")
    @classmethod
    def _are_ids(cls, rooms: frozenset[str] | None) -> frozenset[str] | None:
        if not all(re.fullmatch(r"[CG][A-Z\d]+", room) for room in rooms or ()):
            raise ValueError("takes ids such as C0123, shown at the foot of a channel's details")
        return rooms

    @model_validator(mode="after")
    def _can_receive(self) -> Self:
        if not (self.signing_secret or self.app_token):
            raise ValueError("give app_token for Socket Mode, or signing_secret for webhooks")
        return self

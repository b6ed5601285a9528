import re
from typing import TYPE_CHECKING, Any

from pydantic import Field, SecretStr, field_validator

from channels.settings import ChannelSettings

if TYPE_CHECKING:
    from channels.protocol import Channel

ANONYMOUS, VOUCHED = "anon-", "user-"
"""Every id begins with one of these, so no id of one kind can equal one of the other."""

_ORIGIN = re.compile(r"(https?)://([^\s/?#@:*\[]+|\[[\da-f:]+])(?::(\d{1,5}))?/?")
_USUAL_PORTS = {"http": 80, "https": 443}


class Settings(ChannelSettings):
    origins: tuple[str, ...] = Field(min_length=1)
    """The websites that may show the chat, such as "https://www.example.com"."""
    secret: SecretStr | None = Field(default=None, min_length=32)
    """With which the website [vouches](../guides/website.md#logged-in-visitors) for a visitor."""
    allow: frozenset[str] = frozenset("*")

    def create(self) -> "Channel":
        from channels.site.adapter import Site

        return Site()

    @property
    def credentials(self) -> list[str]:
        """Several tenants may have a chat on one website."""
        return []

    @property
    def known_by(self) -> list[str]:
        return [*self.origins, *([self.secret.get_secret_value()] if self.secret else [])]

    @classmethod
    def clean_id(cls, written: str) -> str:
        if not (own := written.strip()).startswith((ANONYMOUS, VOUCHED)):
            raise ValueError(
                f'{written!r} is not a visitor\'s id. One whom the site vouches for is "user-{own}"'
            )
        return own

    @field_validator("origins", mode="before")
    @classmethod
    def _as_a_list(cls, origins: Any) -> Any:
        return origins.replace(",", " ").split() if isinstance(origins, str) else origins

    @field_validator("origins")
    @classmethod
    def _as_browsers_send_them(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(_origin, origins))


def _origin(written: str) -> str:
    if not (found := _ORIGIN.fullmatch(written.lower())):
        raise ValueError(
            f'{written!r} is not an origin. Write a scheme and a host, with no path and no "*", '
            'such as "https://www.example.com"'
        )
    scheme, host, port = found.groups()
    is_usual = port is None or int(port) == _USUAL_PORTS[scheme]
    return f"{scheme}://{host.encode('idna').decode()}" + ("" if is_usual else f":{int(port)}")

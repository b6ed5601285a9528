"""What every channel is configured with. Importing settings loads no platform's SDK."""

import math
import re
from abc import abstractmethod
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

if TYPE_CHECKING:
    from channels.protocol import Channel

CATCH_UP_SECONDS = 47 * 3600  # Within the 48 hours for which a host knows a repeat.


class ChannelSettings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )

    extras: ClassVar[dict[str, str]] = {}
    """Each module that `create` needs and a plain install lacks, with the extra that has it."""

    allow: frozenset[str] = frozenset()
    """Ids let in as members. "*" lets anyone in as a guest."""
    rooms: frozenset[str] | None = None
    """The only group chats to answer in. Left out, any that the bot is in."""
    api_base: str | None = None
    """A scheme and host that stand in for all of the platform's hosts."""
    timeout: float = Field(default=20, gt=0)
    """Seconds to wait for the platform to answer a call."""

    @abstractmethod
    def create(self) -> "Channel":
        """Import the platform's SDK and build the adapter. Makes no request."""

    @property
    def bot_id(self) -> str:
        """What the platform knows the bot by, whatever its secrets, if the settings show that."""
        return ""

    @property
    def known_by(self) -> list[str]:
        """Where no platform gives the bot an id: any one of these shows that it is the same bot."""
        return []

    @property
    def credentials(self) -> list[str]:
        """The keys that have no default."""
        values = (value for name, value in self if type(self).model_fields[name].is_required())
        return [v.get_secret_value() if isinstance(v, SecretStr) else str(v) for v in values]

    @property
    def needs_public_url(self) -> bool:
        return False

    @property
    def longest_silence(self) -> float:
        """Seconds within which a listener calls `Host.heard` or raises. After that it is stuck."""
        return 4 * self.timeout

    @property
    def longest_outage(self) -> float:
        """Seconds after which a message that was not taken can no longer be had."""
        return math.inf

    def locate(self, url: str) -> str:
        """Where to reach one of the platform's addresses."""
        return re.sub(r"^\w+://[^/?]*", lambda host: self.api_base or host[0], url)

    @classmethod
    def clean_id(cls, written: str) -> str:
        """A person's id as the platform sends it. A bad one raises `ValueError` with the fix."""
        return written.strip()

    @model_validator(mode="after")
    def _is_installed(self) -> Self:
        for module, extra in self.extras.items():
            if not find_spec(module):
                raise ValueError(
                    f"needs {module}, which comes with Pulsegate's {extra!r} extra: "
                    f"in the checkout, run pip install '.[{extra}]'"
                )
        return self

    @field_validator("allow", "rooms", mode="before")
    @classmethod
    def _one_or_many(cls, ids: Any) -> Any:
        return [ids] if isinstance(ids, str | int) else ids

    @field_validator("allow")
    @classmethod
    def _clean_ids(cls, ids: frozenset[str]) -> frozenset[str]:
        return frozenset(written if written == "*" else cls.clean_id(written) for written in ids)

    @field_validator("api_base")
    @classmethod
    def _is_url(cls, url: str | None) -> str | None:
        if url is not None and not url.startswith(("http://", "https://")):
            raise ValueError("must start with http:// or https://")
        return url and url.rstrip("/")

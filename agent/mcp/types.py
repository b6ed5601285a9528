"""What a server offers and returns, in a form that needs no SDK."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import JsonValue

from agent.messages import Media, Record


class McpError(Exception):
    """The server could not be reached, or did not answer the request."""


class PoolBusy(McpError):
    """The server was not tried, for want of a place."""


class SignInRequired(McpError):
    """The server takes no request without an account, or no longer takes this one."""


class SignInDeclined(McpError):
    """The person did not give access."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Account:
    """A sign-in to one remote server."""

    id: str
    """Differs for each sign-in."""
    read: Callable[[], Awaitable[str | None]] = field(compare=False)
    """Returns its tokens, as `oauth.finish` gave them."""
    swap: Callable[[str | None, str | None], Awaitable[bool]] = field(compare=False)
    """Puts the second in place of the first, in one step, or returns False."""
    folder: Path | None = None
    """Where one person's account has its list of tools kept. None if the account is for all."""


class Caller(NamedTuple):
    """Whom a server runs for. Calls whose callers are equal share an instance."""

    session: str | None = None
    workspace: Path | None = None
    home: Path | None = None
    """Where the server keeps its own files. Without one, they are thrown away."""
    sender: str = ""
    """A verified id, for the server to be told."""
    is_guest: bool = False
    """Then the server is not shown the read-only folders."""


class RemoteTool(Record):
    name: str
    description: str = ""
    parameters: dict[str, Any]
    read_only: bool = False
    """By the server's own word."""


class McpResult(Record):
    text: str
    structured: JsonValue = None
    images: tuple[Media, ...] = ()
    is_error: bool = False
    """The tool ran and reported a failure, which `text` describes."""

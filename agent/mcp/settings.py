"""How to reach an MCP server."""

from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import quote, urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, StringConstraints, model_validator

from agent.mcp.runners import Published, published
from agent.sandbox import Grant
from agent.sandbox.grants import Mount, secrets_among


class McpServerSettings(BaseModel):
    """A program to start, or a URL to call."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    command: str | None = Field(default=None, min_length=1)
    """The program of a stdio server, as a path or a name on PATH."""
    args: tuple[str, ...] = ()
    """The program's arguments."""
    env: dict[str, SecretStr] = {}
    """The program's environment variables. Their values are masked, unless plainly no secret."""
    url: str | None = Field(default=None, pattern=r"^https?://", repr=False)
    """The address of a remote server."""
    headers: dict[str, SecretStr] = {}
    """Sent with every request to `url`. Their values are masked, unless plainly no secret."""
    transport: Literal["stdio", "http", "sse"] | None = None
    """Left out: stdio for a command, SSE for a URL that ends in /sse, otherwise HTTP."""
    timeout: float = Field(default=60, gt=0, allow_inf_nan=False)
    """Seconds allowed for starting, and for each request."""

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either a command or a url")
        if self.transport and (self.transport == "stdio") != (self.url is None):
            needed = "command" if self.url else "url"
            raise ValueError(f"the {self.transport} transport needs a {needed}")
        return self

    def secrets(self) -> list[str]:
        """What to mask. A header's token counts by itself, without its `Bearer`."""
        headers = secrets_among(self.headers)
        tokens = (value.rpartition(" ")[2] for value in headers)
        return [*secrets_among(self.env), *headers, *tokens]


class OAuthSettings(BaseModel):
    """For a server that cannot be signed in to from its address alone."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    issuer: str | None = Field(default=None, pattern=r"^https?://")
    """The authorization server. Left out, the one that the MCP server names."""
    client_id: str | None = None
    """A client that you registered with `issuer`. Left out, one is registered at each sign-in."""
    client_secret: SecretStr | None = None
    """That client's secret."""
    scopes: tuple[Annotated[str, StringConstraints(pattern=r"^[!#-\[\]-~]+$")], ...] | None = None
    """What to ask access to. Left out, what the MCP server suggests."""
    params: dict[str, str] = {}
    """More parameters for the sign-in page, such as `access_type = "offline"`."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.client_id and not self.issuer:
            raise ValueError("client_id needs the issuer that it is registered with")
        if self.client_secret and not self.client_id:
            raise ValueError("client_secret needs a client_id")
        if "resource" in self.params:
            raise ValueError("params cannot set the resource, which is the server's url")
        return self


class McpServer(McpServerSettings):
    """A server whose tools are offered to a model."""

    shared: bool = False
    """True has one instance, with no workspace, serve all of a tenant's sessions."""
    hosts: tuple[str, ...] | None = None
    """Hosts that a stdio server may reach, as in a grant. Left out: none, or for `npx` and `uvx`
    the public ones and those that the entry names."""
    mounts: tuple[Mount, ...] = ()
    """Files and folders that a stdio server may read, besides its own installation."""
    writable: tuple[Mount, ...] = ()
    """Folders that a stdio server may also change, from every conversation."""
    cwd: Path | None = None
    """A folder to start a stdio server in. It may read that folder too."""
    oauth: OAuthSettings | None = None
    """How people sign in to a remote server, where its address is not enough."""

    @property
    def package(self) -> Published | None:
        """What its command would download."""
        return published(self.command, self.args) if self.command else None

    @property
    def takes_accounts(self) -> bool:
        """Whether a sign-in is worth a try. It is not, if the settings hold credentials."""
        if self.url is None or "@" in urlsplit(self.url).netloc:
            return False
        return self.oauth is not None or not self.headers

    def secrets(self) -> list[str]:
        secret = self.oauth.client_secret if self.oauth else None
        return [*super().secrets(), *([secret.get_secret_value()] if secret else [])]

    @model_validator(mode="after")
    def _can_be_started(self) -> Self:
        Grant(hosts=self.hosts or (), env=self.env, mounts=(self.cwd,) if self.cwd else ())
        if self.command:
            published(self.command, self.args)
        if not self.takes_accounts and self.oauth:
            raise ValueError("oauth needs a url, with no password in it")
        return self


def revealed(secrets: dict[str, SecretStr]) -> dict[str, str]:
    return {name: value.get_secret_value() for name, value in secrets.items()}


def folder_name(server: str) -> str:
    """A JSON file may call a server anything."""
    return quote(server, safe="", errors="replace").replace(".", "%2E")[:255] or "%"

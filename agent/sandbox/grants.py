"""What one command may reach beyond its workspace."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, SecretStr, StringConstraints

from agent.sandbox.words import literal_words

_HOST = re.compile(r"(?P<name>\*|(\*\.)?[a-z0-9_.-]+|\[[0-9a-f:.]+\])(:(?P<port>\d{1,5}))?")
_SECRET_NAME = re.compile(
    r"AUTH|BEARER|CODE|COOKIE|CRED|DSN|HOOK|KEY|PASS|PHRASE|PRIV|PW|SALT|SECRET|SEED|SESSION|SIGN"
    r"|TOKEN|(?<![A-Z])(PAT|PIN)(?![A-Z])",
    re.IGNORECASE,
)
_SETTING_NAME = re.compile(
    r"(^|_)(BRANCH|DIR|EDITOR|ENV|FILE|FORMAT|HOME|HOST|LANG|LEVEL|LOCALE|MODE|NAME|NAMESPACE|ORG"
    r"|PAGER|PATH|PORT|PROFILE|PROJECT|REGION|REPO|TERM|TZ|URL|USER|VERSION|ZONE)$",
    re.IGNORECASE,
)
_PLAIN_WORD = re.compile(r"([A-Z]?[a-z]{1,14}|[A-Z]{1,8})?\d{0,2}|\d{1,5}")


def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def secrets_among(values: Mapping[str, SecretStr]) -> list[str]:
    """All but evident settings, such as NODE_ENV=production, whose words must stay usable."""

    def is_setting(name: str, value: str) -> bool:
        words = re.split(r"[-_./:,]", value)
        named_so = _SETTING_NAME.search(name) and not names_a_secret(name)
        return bool(named_so) and all(map(_PLAIN_WORD.fullmatch, words))

    revealed = ((name, value.get_secret_value()) for name, value in values.items())
    return [value for name, value in revealed if not is_setting(name, value)]


def _host(pattern: str) -> str:
    if not _HOST.fullmatch(pattern.lower()):
        raise ValueError(
            f"{pattern!r} is not a host. Write it like api.example.com, *.example.com or "
            "10.0.0.5:6443, with no scheme or path"
        )
    return pattern.lower()


def _mount(path: Path) -> Path:
    if not path.expanduser().is_absolute():
        raise ValueError(f"{path} must be an absolute path")
    return path.expanduser()


def _prefix(command: str) -> str:
    if literal_words(command) is None:
        raise ValueError(
            f"{command!r} must be the first words of one command, such as 'gh pr list', "
            "with no wildcard or other shell syntax"
        )
    return command


Host = Annotated[str, AfterValidator(_host)]
Mount = Annotated[Path, AfterValidator(_mount)]


class Grant(BaseModel):
    """What a command may reach beyond its workspace, for one call."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    hosts: tuple[Host, ...] = ()
    """Hosts to reach through the proxy, each with an optional port. `*` and `*.example.com`
    reach public addresses only."""
    env: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")], SecretStr] = {}
    """Environment variables to set. Their values are masked, unless plainly no secret."""
    mounts: tuple[Mount, ...] = ()
    """Host files and folders to show read-only, at the same path."""
    roles: tuple[Literal["owner", "member"], ...] = ("owner",)
    """Who may use the grant. An owner always may."""
    auto: tuple[Annotated[str, AfterValidator(_prefix)], ...] = ()
    """Commands that run without asking, by their first words, such as `gh pr list`."""
    self_approve: bool = True
    """False has a second person approve what `auto` does not cover."""

    def secrets(self) -> list[str]:
        return secrets_among(self.env)

    def open_to(self, role: str) -> bool:
        return role == "owner" or role in self.roles

    def covers(self, command: str) -> bool:
        """Whether `command` is one simple command that starts with an entry of `auto`."""
        words = literal_words(command) or []
        prefixes = filter(None, map(literal_words, self.auto))
        return any(words[: len(prefix)] == prefix for prefix in prefixes)

    def reach(self, host: str, port: int) -> Literal["anywhere", "public", "nowhere"]:
        """Which addresses a connection to this host may lead to."""
        host = host.lower().removesuffix(".")
        patterns = filter(None, map(_HOST.fullmatch, self.hosts))
        names = [p["name"].strip("[]") for p in patterns if int(p["port"] or port) == port]
        if any(host == name for name in names if not name.startswith("*")):
            return "anywhere"
        if any(host.endswith(name[1:]) for name in names if name.startswith("*")):
            return "public"
        return "nowhere"

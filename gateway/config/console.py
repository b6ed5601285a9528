"""Who may use a tenant's console and API, and the operator's own token."""

import os
import re
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, SecretStr, model_validator

from gateway.config.people import BUILT_IN_OWNERS, CoreKeys
from gateway.config.values import Name, suggestion
from gateway.problem import OperatorError

SHORTEST_TOKEN = 16
KEY_FILE = "encryption-key"

_GENERATED = "admin-token"
_USABLE = re.compile(rf"[!-~]{{{SHORTEST_TOKEN},}}")


def _check_token(token: SecretStr) -> SecretStr:
    if not _USABLE.fullmatch(text := token.get_secret_value().strip()):
        raise ValueError(
            f"must have {SHORTEST_TOKEN} or more ASCII characters, and no space. "
            "`pulsegate token --new` prints a good one"
        )
    return SecretStr(text)


Token = Annotated[SecretStr, AfterValidator(_check_token)]


class ConsoleKeys(CoreKeys):
    console_token: Token | None = None
    """Opens the console, the API and `/metrics` for this tenant alone, with an owner's powers."""
    api_tokens: dict[Name, Token] = {}
    """For each of `people`, a token that stands for them on the `/v1` API and opens no more."""
    api_users: dict[Name, Literal["guest", "member"]] = {}
    """For each token that serves [many users](api.md#many-users-on-one-token), their role."""

    @model_validator(mode="after")
    def _each_api_token_is_a_persons(self) -> Self:
        for person in self.api_tokens.keys() - self.people.keys():
            raise ValueError(
                f"api_tokens.{person}: is not one of the tenant's people. "
                f"Add [people.{person}]. {suggestion(person, self.people) if self.people else ''}"
            )
        return self

    @model_validator(mode="after")
    def _api_users_come_by_a_token(self) -> Self:
        holders = [*self.api_tokens, *BUILT_IN_OWNERS]
        for name, role in self.api_users.items():
            if name not in holders:
                raise ValueError(f"api_users.{name}: has no token. {suggestion(name, holders)}")
            if role == "member" and name in self.people and self.people[name].role == "guest":
                raise ValueError(f"api_users.{name}: is a guest, so its users cannot be members")
        return self

    def people_named(self, key_of: Callable[[str], str]) -> dict[str, Any]:
        tokens = {key_of(name): token for name, token in self.api_tokens.items()}
        users = {key_of(name): role for name, role in self.api_users.items()}
        return super().people_named(key_of) | {"api_tokens": tokens, "api_users": users}

    def tokens(self) -> Iterator[tuple[str, str]]:
        """Each token, and the person that it stands for: "" for the console's."""
        if self.console_token:
            yield self.console_token.get_secret_value(), ""
        for person, token in self.api_tokens.items():
            yield token.get_secret_value(), person


def shared_tokens(
    admin: SecretStr | None, tenants: Iterable[ConsoleKeys]
) -> Iterator[tuple[str, str]]:
    """Each tenant that repeats a token, and the fault."""
    seen = {admin.get_secret_value(): "gateway.admin_token"} if admin else {}
    for tenant in tenants:
        for token, person in tenant.tokens():
            key = f"tenants.{tenant.name}.{f'api_tokens.{person}' if person else 'console_token'}"
            if (other := seen.setdefault(token, key)) != key:
                yield tenant.name, f"{key}: is the same token as {other}. Each needs its own"


def new_token() -> str:
    return f"pg-{secrets.token_urlsafe(32)}"


def stored_token(data_dir: Path, name: str = _GENERATED) -> str:
    """The one that was generated, or "" if none can be read."""
    with suppress(OSError):
        return (data_dir / name).read_text("utf-8-sig", "replace").strip()
    return ""


def admin_token(written: SecretStr | None, data_dir: Path) -> str:
    return written.get_secret_value() if written else _generated(data_dir / _GENERATED)


def encryption_key(written: SecretStr | None, data_dir: Path) -> str:
    return written.get_secret_value() if written else _generated(data_dir / KEY_FILE)


def _generated(path: Path) -> str:
    """Of processes that race, all get the first one's. The file is named after its setting."""
    data_dir = path.parent
    try:
        if not path.exists():
            data_dir.mkdir(0o700, parents=True, exist_ok=True)
            # A link appears whole, with the draft's mode of 0600, and never replaces a file.
            with tempfile.NamedTemporaryFile("w", dir=data_dir) as draft, suppress(FileExistsError):
                print(new_token(), file=draft, flush=True)
                os.fsync(draft)
                os.link(draft.name, path)
    except OSError as error:
        raise OperatorError(
            f"Cannot write {path}: {error.strerror}. Set gateway.{path.name.replace('-', '_')}."
        ) from None
    if not _USABLE.fullmatch(token := stored_token(data_dir, path.name)):
        raise OperatorError(
            f"{path} cannot be read, or holds no usable token. Delete it to get another."
        )
    return token

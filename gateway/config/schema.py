"""The whole file."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, SecretStr, ValidationInfo, field_validator

from agent.home import home
from agent.mcp import McpServer
from agent.models import ModelSettings
from agent.models.pool import Strategy
from agent.sandbox import Grant
from agent.tools.masking import Masker
from gateway.config.actions import Action
from gateway.config.console import Token, shared_tokens, stored_token
from gateway.config.redis_url import parse_redis_url
from gateway.config.tenant import Tenant
from gateway.config.values import (
    ConfigTable,
    Duration,
    Listen,
    ListenAddress,
    Many,
    Name,
    Url,
    suggestion,
)
from gateway.ids import tenant_and_session, tenant_of

R = TypeVar("R", bound=BaseModel)
Stamp = tuple[int, ...]
Fault = tuple[str, str]
"""The tenant that it lies in, or "", and its text."""
Lowered = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)


class ModelTable(ModelSettings):
    fallbacks: Many[str] = ()
    """Names of other models, tried in order when this one fails. Theirs are not followed."""
    strategy: Strategy = "failover"
    """Which of this model and its fallbacks is asked first."""


class OperatorRoute(ConfigTable):
    tenant: str
    """Whose bot carries the notices."""
    to: str
    """One of that tenant's people, or a chat such as "slack:C0123"."""


class GatewaySettings(ConfigTable):
    listen: ListenAddress = Listen("127.0.0.1", 8080)
    """The public listener: webhooks, media links, `/healthz` and `/readyz`."""
    admin_listen: ListenAddress = Listen("127.0.0.1", 8081)
    """The console, the API and `/metrics`. It always needs a token."""
    admin_token: Token | None = None
    """Left out, one is generated into `data_dir`."""
    encryption_key: Token | None = None
    """Encrypts the tokens of connected accounts. Left out, one is generated into `data_dir`."""
    data_dir: Path = Field(default_factory=home)
    """Where workspaces, files and the private Redis live. Left out, `~/.local/share/pulsegate`."""
    tenants_dir: Path | None = None
    """A folder of `<tenant>.toml` files, each with one tenant's keys."""
    public_url: Url | None = None
    """What platforms call to reach `listen`."""
    proxies: int | None = Field(default=None, ge=0)
    """How many add to `X-Forwarded-For` before `listen`. Left out, 1 if `public_url` is HTTPS."""
    console_url: Url | None = None
    """Where people reach `admin_listen`, for the links that log staff in."""
    redis_url: SecretStr | None = None
    """A server, or [Sentinels](../guides/scaling.md#sentinel). Left out, a private Redis is run."""
    replicas: int | None = Field(default=None, ge=0)
    """How many [must have a write](../guides/scaling.md#replicas) before a message is confirmed,
    a tool acts or a reply leaves. Left out, 1 with Sentinel and otherwise 0."""
    operator: OperatorRoute | None = None
    """The chat that hears of dead letters, bad credentials and other faults."""
    slots: int = Field(default=1000, ge=1)
    """Turns that one process runs at once."""
    tenant_slots: int = Field(default=250, ge=1)
    """Turns that one tenant may have queued or running, over all processes."""
    mailbox_depth: int = Field(default=1000, ge=1)
    """Messages that may wait in one conversation."""
    lease: Duration = 10
    """How long a dead process's work waits before another takes it over."""
    drain: Duration = 25
    """How long running turns may take to finish after SIGTERM."""
    idle_after: Duration = 24 * 3600
    """A chat that is quiet for so long [leaves Redis](../internals/capacity.md#idle-chats)."""
    memory_limit_mb: int = Field(default=2048, ge=1)
    """A process that grows past it [starts afresh](../guides/operations.md#recycling)."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], Lowered] = "info"
    """The least that is logged."""
    otlp_endpoint: Url | None = None
    """An OpenTelemetry collector that takes traces over HTTP, such as "http://localhost:4318"."""

    @property
    def login_url(self) -> str:
        """How the links that log staff in begin."""
        return f"{self.console_url or f'http://{self.admin_listen}'}/login/"

    @property
    def replicas_wanted(self) -> int:
        if self.redis_url and self.replicas is None:
            return 1 if parse_redis_url(self.redis_url.get_secret_value()).sentinels else 0
        return self.replicas or 0

    @field_validator("replicas")
    @classmethod
    def _can_have_replicas(cls, count: int | None, info: ValidationInfo) -> int | None:
        if count and info.data.get("redis_url", "faulty") is None:
            raise ValueError("needs gateway.redis_url, since the private Redis has no replicas")
        return count

    @field_validator("redis_url")
    @classmethod
    def _is_redis_url(cls, url: SecretStr | None) -> SecretStr | None:
        text = url.get_secret_value().strip() if url else ""
        if text:
            parse_redis_url(text)
        return SecretStr(text) if text else None


class Config(ConfigTable):
    gateway: GatewaySettings = Field(default_factory=GatewaySettings)
    """The process: its listeners, storage and limits."""
    models: dict[Name, ModelTable] = {}
    """Models by name. A tenant uses "default" unless it names another."""
    tenants: dict[Name, Tenant] = {}
    """Tenants by name. Each has its own bots, people, memory and budget."""
    path: Path | None = Field(default=None, exclude=True)
    """The file that it was read from."""
    stamps: dict[Path, Stamp] = Field(default={}, exclude=True)
    """Each of `files`, as it was when it was read."""
    broken: dict[str, str] = Field(default={}, exclude=True)
    """What is wrong with each tenant's file that cannot be used."""
    written: "Config | None" = Field(default=None, exclude=True)
    """Once `with_keys` has put keys in place of names: the config as it was before."""
    tenant_keys: dict[str, str] = Field(default={}, exclude=True)
    """Each tenant's key, by its name."""
    folders: dict[str, str] = Field(default={}, exclude=True)
    """The name of each tenant's folder, where that is not its key."""
    dormant: frozenset[str] = Field(default=frozenset(), exclude=True)
    """The keys of tenants that are not here, and whose stored work no process may touch."""

    def __eq__(self, other: object) -> bool:
        """Two that say the same are equal, whenever each was read."""
        keys = type(self).model_fields.keys() - {"stamps"}
        return isinstance(other, Config) and all(
            getattr(self, k) == getattr(other, k) for k in keys
        )

    @property
    def files(self) -> tuple[Path, ...]:
        """All that it was read from: its file, secret files, the tenants' folder and its files."""
        return tuple(self.stamps)

    def is_older_than(self, moment: float) -> bool:
        """Whether none of its files had changed since then, when it was read."""
        changes = [stamp[-1] for stamp in self.stamps.values() if stamp]
        return bool(changes) and max(changes) / 1e9 < moment

    def replacing(self, **changes: Any) -> "Config":
        """Unlike `model_copy`, this carries over nothing that was cached."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return Config.model_construct(**fields | changes)

    @property
    def as_written(self) -> "Config":
        return self.written or self

    def with_keys(
        self,
        tenants: Sequence[Tenant],
        *,
        broken: dict[str, str],
        keys: dict[str, str],
        dormant: frozenset[str],
    ) -> "Config":
        keyed, gateway = {tenant.name: tenant for tenant in tenants}, self.gateway
        if route := gateway.operator:
            operator = None
            if tenant := keyed.get(keys.get(route.tenant, "")):
                to = tenant.naming.by_name.get(route.to, route.to)
                operator = route.model_copy(update={"tenant": tenant.name, "to": to})
            gateway = gateway.model_copy(update={"operator": operator})
        return self.replacing(
            gateway=gateway,
            tenants=keyed,
            broken=broken,
            tenant_keys=keys,
            dormant=dormant,
            written=self,
        )

    def key_of(self, tenant: str) -> str:
        """For a name that comes from outside. Another tenant's key does not pass for a name."""
        return self.tenant_keys.get(tenant, "") if self.written else tenant

    def name_of(self, key: str) -> str:
        """What people call a tenant, or the one in "<tenant>/…"."""
        tenant = tenant_of(key)
        return self.folders.get(tenant, tenant) + key.removeprefix(tenant)

    def session_called(self, session: str) -> str:
        """As `name_of`, and with the person's name in "<tenant>/person:<key>" too."""
        tenant, its = tenant_and_session(session)
        if not (its.person and tenant in self.tenants):
            return self.name_of(session)
        return f"{self.name_of(tenant)}/{its.shown_with(self.tenants[tenant].name_of)}"

    def named(self, record: R, tenant: Tenant | None = None) -> R:
        """A record to show: each `tenant` and `person` in it is as people call them now."""
        fields = dict(record.__dict__)
        tenant = self.tenants.get(fields.get("tenant", ""), tenant)
        shown: dict[str, Any] = {
            name: self.named(value, tenant)
            for name, value in fields.items()
            if isinstance(value, BaseModel)
        }
        if "tenant" in fields:
            shown["tenant"] = tenant.label if tenant else self.name_of(fields["tenant"])
        if tenant and "person" in fields:
            shown["person"] = tenant.name_of(fields["person"])
        return record.model_copy(update=shown)

    def faults(self) -> Iterator[Fault]:
        """Where its tables do not fit together."""
        for name, model in self.models.items():
            yield from self._missing_models("", f"models.{name}.fallbacks", model.fallbacks)
        for name, tenant in self.tenants.items():
            for key, names in tenant.models_named().items():
                yield from self._missing_models(name, f"tenants.{name}.{key}", names)
            shared = self.gateway.redis_url is not None
            for fault in tenant.storage_faults(self.tenant_dir(name), shared=shared):
                yield name, f"tenants.{name}.{fault}"
        yield from self._missing_operator()
        yield from self._unreachable_bots()
        yield from shared_tokens(self.gateway.admin_token, self.tenants.values())

    @cached_property
    def masker(self) -> Masker:
        """Masks every secret in the file."""
        found = set(_secrets_in([self.gateway, self.models, self.tenants]))
        found.add(stored_token(self.gateway.data_dir))
        if url := self.gateway.redis_url:
            found |= parse_redis_url(url.get_secret_value()).passwords
        return Masker(found)

    def is_suspended(self, name: str) -> bool:
        """Whether a tenant, or the one in "<tenant>/…", is dormant, or its file is broken."""
        tenant = tenant_of(name)
        return (tenant in self.broken or tenant in self.dormant) and tenant not in self.tenants

    def tenant_dir(self, tenant: str) -> Path:
        return _tenant_dir(self.gateway.data_dir, self.name_of(tenant))

    def shared_dir(self, tenant: str) -> Path:
        return self.tenant_dir(tenant) / "shared"

    def workspace(self, tenant: str, session: str) -> Path:
        return self.tenant_dir(tenant).joinpath("workspaces", session)

    def _missing_models(self, tenant: str, key: str, names: Sequence[str]) -> Iterator[Fault]:
        for name in (name for name in names if name not in self.models):
            example = 'Add it, with a line such as model = "anthropic/claude-sonnet-5-5"'
            fix = suggestion(name, self.models) if self.models else example
            yield tenant, f"{key}: there is no [models.{name}] table. {fix}"

    def _missing_operator(self) -> Iterator[Fault]:
        if (route := self.gateway.operator) is None:
            return
        if route.tenant not in self.tenants:
            fix = suggestion(route.tenant, self.tenants)
            yield "", f"gateway.operator.tenant: is no tenant. {fix}"
        elif not self.tenants[route.tenant].knows(route.to):
            fault = (
                f"gateway.operator.to: is neither one of {route.tenant}'s people nor a chat on one "
                'of its channels, such as "telegram:1000"'
            )
            yield route.tenant, fault

    def _unreachable_bots(self) -> Iterator[Fault]:
        seen: dict[tuple[object, ...], str] = {}
        for name, tenant in self.tenants.items():
            for channel, settings in tenant.channels.items():
                key = f"tenants.{name}.channels.{channel}"
                if settings.needs_public_url and not self.gateway.public_url:
                    fault = f"{key}: needs gateway.public_url, the address that the platform calls"
                    yield name, fault
                other = seen.setdefault((channel, *settings.credentials), key)
                if settings.credentials and other != key:
                    yield name, f"{key}: is the same bot as {other}. Each tenant needs its own"


def _secrets_in(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, Action | Grant | McpServer | ModelTable):
        yield from value.secrets()
    elif isinstance(value, BaseModel):
        yield from _secrets_in(dict(value))
    elif isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _secrets_in(item)


@lru_cache(maxsize=1024)
def _tenant_dir(data_dir: Path, name: str) -> Path:
    """A turn asks for it many times, and paths are slow to build."""
    return data_dir / "tenants" / name

"""One heartbeat of one tenant, as a config has it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from agent.heartbeat.checklist import CHECKLIST
from agent.heartbeat.tick import Rules
from gateway.config.heartbeats import DEFAULT, HeartbeatSettings
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.people.profiles import Audience
from gateway.core.run_kinds import HEARTBEAT
from gateway.ids import SessionId
from gateway.records import Actor

KIND = HEARTBEAT.name
"""Of its timers, its mailbox entries and its model calls."""


@dataclass(frozen=True, slots=True)
class TenantHeartbeat:
    config: Config
    tenant: Tenant
    name: str
    settings: HeartbeatSettings

    @classmethod
    def find(cls, config: Config, tenant_name: str, name: str) -> Self | None:
        tenant = config.tenants.get(tenant_name)
        settings = tenant.all_heartbeats.get(name) if tenant else None
        return cls(config, tenant, name, settings) if tenant and settings else None

    @classmethod
    def every(cls, config: Config, *tenants: Tenant) -> Iterator[Self]:
        """Those of the given tenants, or else of all."""
        for tenant in tenants or config.tenants.values():
            for name, settings in tenant.all_heartbeats.items():
                yield cls(config, tenant, name, settings)

    @property
    def id(self) -> str:
        return f"{self.tenant.name}/{self.name}"

    @property
    def person(self) -> str:
        """Whose private context it has, if anyone's."""
        is_personal = self.settings.context == "person"
        return self.tenant.alerted_by(self.settings)[0] if is_personal else ""

    @property
    def session(self) -> str:
        """Handed to another person, it starts again with none of the first one's files."""
        return SessionId.of(KIND, f"{self.name}@{self.person}" if self.person else self.name)

    @property
    def actor(self) -> Actor:
        return Actor(person="", role="member", grants=self.settings.grants)

    @property
    def model(self) -> str:
        return self.settings.model or self.tenant.model

    @property
    def checklist(self) -> Path | None:
        settings = self.settings
        # The one file does not turn every bare check into a model call.
        implied = not settings.prompt and (self.name == DEFAULT or not settings.check)
        name = settings.checklist or (CHECKLIST if implied else "")
        return self.config.shared_dir(self.tenant.name) / name if name else None

    @property
    def rules(self) -> Rules:
        settings = self.settings
        zone = settings.timezone or self.tenant.zone_of(self.person)
        return Rules(
            every=settings.every,
            prompt=settings.prompt,
            checklist=self.checklist,
            active_hours=settings.active_hours and replace(settings.active_hours, zone=zone),
            wake_on=settings.wake_on,
            remind_after=settings.remind_after,
            ack_max_chars=settings.ack_max_chars,
            show_ok=settings.show_ok,
            show_alerts=settings.show_alerts,
            show_cleared=settings.show_cleared,
            billing_pause=0,  # The gateway pauses all of an account's background work together.
        )

    def say(self, sentence: str, /, **values: object) -> str:
        return self.say_to(Audience(self.tenant), sentence, **values)

    def say_to(self, reader: Audience, sentence: str, /, **values: object) -> str:
        return reader.say(f"heartbeat_{sentence}", name=self.name, **values)

"""A watch: the heartbeat of one person. It is stored, and timed, as one of their jobs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from agent.heartbeat.tick import Rules
from gateway.config.heartbeats import USUAL_TOOLS, HeartbeatSettings
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.people.profiles import Audience
from gateway.core.turns.turn import Turn
from gateway.features.heartbeats.heartbeat import TenantHeartbeat
from gateway.ids import SessionId, in_tenant
from gateway.store.archive import session_dir
from gateway.store.schedules import Job, Jobs
from gateway.store.store import Store

_PREFIX = "watch-"
_ONCE = (
    "A report ends this watch, so report only what is awaited. If you could not look, say so in "
    "plain words."
)
_OWN_SENTENCES = ("failing", "recovered", "blank", "cause_other")
"""A heartbeat's would name it by its id, or speak to the operator."""


@dataclass(frozen=True, slots=True)
class Watch(TenantHeartbeat):
    job: Job

    @classmethod
    def of(cls, config: Config, tenant: Tenant, job: Job) -> Self:
        settings = HeartbeatSettings().model_copy(
            update={
                "every": job.timing.every,
                "prompt": f"{job.text}\n\n{_ONCE}" if job.once else job.text,
                "tools": (*USUAL_TOOLS, "web_search", *tenant.actions),
                "wake_on": "output",
                # A change to a page is an event, which does not clear.
                "show_cleared": not job.url,
            }
        )
        return cls(config, tenant, name_of(job.id), settings, job)

    @classmethod
    async def running(cls, turn: Turn) -> Self | None:
        """The one whose session the turn is in."""
        if not (job_id := watch_in(turn.session)):
            return None
        stored = await Jobs(turn.gateway.store).get(in_tenant(turn.tenant.name, job_id))
        return cls.of(turn.config, turn.tenant, stored.job) if stored else None

    @classmethod
    async def all_of(cls, store: Store, config: Config, tenant: Tenant, person: str) -> list[Self]:
        own = await Jobs(store).of_people(tenant.name, tenant.keys_of(person)) if person else []
        return [cls.of(config, tenant, each.job) for each in own if each.job.kind == "watch"]

    @property
    def person(self) -> str:
        return self.tenant.holder_of(self.job.person)

    @property
    def session(self) -> str:
        return session_of(self.job)

    @property
    def checklist(self) -> None:
        return None

    @property
    def rules(self) -> Rules:
        return replace(super(Watch, self).rules, tells_events=bool(self.job.url))

    @property
    def pages(self) -> Path:
        return pages_folder(self.config, self.tenant.name, session_of(self.job)) / self.job.id

    def say_to(self, reader: Audience, sentence: str, /, **values: object) -> str:
        kind = "watch" if sentence in _OWN_SENTENCES else "heartbeat"
        return reader.say(f"{kind}_{sentence}", name=self.job.gist, id=self.job.id, **values)


def name_of(job_id: str) -> str:
    """No heartbeat in a config can have it."""
    return f"watch:{job_id}"


def session_of(job: Job) -> SessionId:
    """A child of its person's, so that it has their files and memories."""
    return SessionId.of_person(job.person).child(_PREFIX + job.id)


def watch_in(session: SessionId) -> str:
    """The id of the job whose session this is, or ""."""
    last = "".join(session.child_names[-1:])
    return last.removeprefix(_PREFIX) if last.startswith(_PREFIX) else ""


def pages_folder(config: Config, tenant: str, session: SessionId) -> Path:
    """Holds a folder for each of a person's watches. No tool can reach it."""
    return session_dir(config.tenant_dir(tenant), session.conversation) / "watches"

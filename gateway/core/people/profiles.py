"""What a person or a room has pinned, and so in which zone and language they are spoken to.

A profile is a setting of its owner's session, so a private turn has it with its claim.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from agent.messages import Record
from gateway.config.sentences import first_spoken
from gateway.config.tenant import Tenant
from gateway.config.timing import Trip, zone_at
from gateway.ids import SessionId
from gateway.records import Actor, Entry
from gateway.store.mailboxes import Claim
from gateway.store.store import Store

PROFILE = "profile"
HINT = "language-hint"
"""The setting for the language that the platform last gave for the person."""


class Profile(Record):
    version: int = 1
    name: str = ""
    assistant_name: str = ""
    language: str = ""
    timezone: str = ""
    trips: tuple[Trip, ...] = ()
    notes: str = ""

    @classmethod
    def among(cls, settings: Mapping[str, str]) -> "Profile":
        return cls.model_validate_json(settings.get(PROFILE, "{}"))


@dataclass
class Audience:
    """A person, a room, or a person in a room. The room's language comes before the person's."""

    tenant: Tenant
    person: str = ""
    own: Profile | None = None
    room: Profile | None = None
    hint: str = ""

    @property
    def profile(self) -> Profile:
        """The conversation's. In a room it is never the person's, which is private."""
        return self.room or self.own or Profile()

    @profile.setter
    def profile(self, profile: Profile) -> None:
        if self.room:
            self.room = profile
        else:
            self.own = profile

    @property
    def home(self) -> str:
        """In a room it is never the zone that the person set, which tells where they are."""
        return self.profile.timezone or self.tenant.zone_of(self.person).key

    @property
    def trips(self) -> tuple[Trip, ...]:
        """Those that are not over."""
        return tuple(trip for trip in self.profile.trips if trip.end > time.time())

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(zone_at(time.time(), self.home, self.profile.trips))

    @property
    def language(self) -> str:
        """That of the bot's own sentences."""
        own = self.own.language if self.own else ""
        return first_spoken(self.profile.language, own, self.hint) or self.tenant.language

    def say(self, sentence: str, /, **values: object) -> str:
        return self.tenant.say_in(self.language, sentence, **values)


class Profiles:
    def __init__(self, store: Store) -> None:
        self._mailboxes = store.mailboxes

    async def of(self, tenant: Tenant, session: SessionId) -> Profile:
        """Of the person or the room that the session is, or is a thread or a child of."""
        return Profile.among(await self._mailboxes.settings(tenant.name, home_of(session)))

    async def audience(self, tenant: Tenant, session: str = "", person: str = "") -> Audience:
        """For words outside a turn: to a session, to a person, or to a person in a room."""
        return await self._audience(tenant, SessionId(session), person, {})

    async def of_sender(self, tenant: Tenant, entry: Entry) -> Audience:
        audience = await self.audience(tenant, entry.session, entry.actor.person)
        return _hinted(audience, entry)

    async def of_turn(self, tenant: Tenant, actor: Actor, claim: Claim) -> Audience:
        entry = claim.entries[-1]
        at_hand = {entry.session: claim.settings}
        return _hinted(await self._audience(tenant, entry.session, actor.person, at_hand), entry)

    async def _audience(
        self,
        tenant: Tenant,
        session: SessionId,
        person: str,
        at_hand: Mapping[SessionId, dict[str, str]],
    ) -> Audience:
        async def settings(of: SessionId) -> dict[str, str]:
            return at_hand[of] if of in at_hand else await self._mailboxes.settings(tenant.name, of)

        audience = Audience(tenant, tenant.holder_of(person or session.person))
        if session.room:
            audience.room = Profile.among(await settings(session.room))
        if audience.person:
            own = await settings(SessionId.of_person(audience.person))
            audience.own, audience.hint = Profile.among(own), own.get(HINT, "")
        return audience


def home_of(session: SessionId) -> SessionId:
    """The session that holds this one's profile."""
    return session.room or session.conversation


def _hinted(audience: Audience, entry: Entry) -> Audience:
    if entry.message and entry.message.sender.language:
        audience.hint = entry.message.sender.language
    return audience

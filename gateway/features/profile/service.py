"""Changes a profile."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from agent.messages import Record
from channels.messages import Reply
from gateway.config.timing import Trip
from gateway.core.feature import Service
from gateway.core.people.profiles import PROFILE, Profile, home_of
from gateway.core.turns.turn import Turn
from gateway.features.profile.trips import trips_after
from gateway.features.schedules.rezoning import keep_up, rezoning_questions
from gateway.ids import SessionId
from gateway.store.change import Change
from gateway.store.tables import Table


class Noted(Record):
    at: float


class ProfileEditor(Service):
    @property
    def noted(self) -> Table[Noted]:
        """When each session's notes last changed, by which retention finds the old ones."""
        return self.store.table("profile-notes", Noted)

    async def update(
        self, turn: Turn, changes: Mapping[str, str], trip: Trip | None = None
    ) -> dict[str, Reply]:
        """At once, so that the rest of the turn goes by it.

        Return what the person was asked about their schedules, which is in the same write.
        """
        audience, before = turn.audience, replace(turn.audience)

        def changes_to(was: Profile) -> Mapping[str, object]:
            before.profile = was
            return {**changes, "trips": trips_after(before, changes, trip)}

        while True:
            change = Change().holding(turn.claim.lease)
            audience.profile = await self.edit(
                change, turn.tenant.name, home_of(turn.session), changes_to
            )
            jobs = await keep_up(turn, change, before)
            questions = rezoning_questions(turn, jobs, before)
            for question in questions.values():
                change.send(turn.letter(question))
            if await self.store.attempt(change) != ["changed"]:
                return questions

    async def edit(
        self,
        change: Change,
        tenant: str,
        home: SessionId,
        changes_to: Callable[[Profile], Mapping[str, object]],
    ) -> Profile:
        """The change is refused as "changed" if another, such as a thread's, comes first."""
        mailboxes = self.store.mailboxes
        settings = await mailboxes.settings(tenant, home)
        was = Profile.among(settings)
        now = was.model_copy(update=changes_to(was))
        mailboxes.require_setting(change, tenant, home, PROFILE, settings.get(PROFILE, ""))
        stored = None if now == Profile() else now.model_dump_json()
        mailboxes.set(change, tenant, home, PROFILE, stored)
        if not now.notes:
            self.noted.delete(change, tenant, home)
        elif now.notes != was.notes:
            self.noted.put(change, tenant, home, Noted(at=time.time()))
        return now

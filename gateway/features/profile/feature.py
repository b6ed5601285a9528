"""How profiles join the daemon. The core reads them, in `core/people/profiles.py`."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from agent.outcome import Outcome
from agent.run import Run
from gateway.config.schema import Config
from gateway.core.aof_rewrite import ask_for_scrub
from gateway.core.feature import Ability, ChatCommand, Feature, TimerHandler
from gateway.core.people.profiles import HINT, Profile, home_of
from gateway.core.personal_data import Erasure, Inventory, Subject
from gateway.core.retention import begin_retention, next_look
from gateway.core.turns.turn import Turn
from gateway.features.profile.chat import pinned, profile_command, tools_for
from gateway.features.profile.fields import FIELDS
from gateway.features.profile.service import ProfileEditor
from gateway.features.profile.trips import TripsNote
from gateway.ids import SessionId
from gateway.store import background_jobs
from gateway.store.change import Change, Lease

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

_OLD = "old-profile-notes"
_SENTENCE_END = re.compile(r"(?<=[.!?;])(?= )|(?<=\n)")


class ProfileFeature(Feature):
    tools = ("profile",)

    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._editor = ProfileEditor(gateway)

    def commands(self) -> Iterable[ChatCommand]:
        return [ChatCommand("profile", profile_command, aside=True)]

    def timers(self) -> Mapping[str, TimerHandler]:
        return {_OLD: partial(background_jobs.do, self.store, self._delete_old)}

    async def configure(self, config: Config) -> None:
        kept = {name: tenant.retention.memories for name, tenant in config.tenants.items()}
        await begin_retention(self.store, _OLD, kept)

    async def equip(self, turn: Turn, run: Run) -> None:
        run.tools = [*run.tools, *tools_for(turn)]
        if turn.session.is_chat and turn.session.person:
            run.hooks = [*run.hooks, TripsNote(turn.audience)]

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        whose = "the group's" if turn.session.in_room else "their"
        advice = f"Put {whose} name, zone, language and standing wishes in profile at once."
        yield Ability(name="profile", tool="profile", advice=advice)
        yield Ability(advice="\n".join(pinned(turn)))

    async def conclude(self, turn: Turn, outcome: Outcome) -> None:
        """Keep the platform's hint for what is sent unasked, when there is no message to go by."""
        hint = turn.audience.hint
        if turn.session.person and turn.entry.message and hint != turn.claim.settings.get(HINT, ""):
            turn.set(HINT, hint)

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        if not (erasure.takes_belongings and turn.session == home_of(turn.session)):
            return
        if erasure.is_whole:
            turn.set(HINT, None)
        while True:
            change, left = Change(), partial(_after, erasure)
            await self._editor.edit(change, turn.tenant.name, turn.session, left)
            if await self.store.commit(change):
                return

    async def take_stock(self, erasure: Erasure, inventory: Inventory) -> None:
        if _after(erasure, await self.gateway.profiles.of(erasure.tenant, erasure.session)):
            inventory.has_profile = True

    async def export(self, subject: Subject) -> Mapping[str, object]:
        found = []
        for name in subject.names:
            settings = await self.store.mailboxes.settings(
                subject.tenant.name, SessionId.of_person(name)
            )
            hint = {"language_of_app": settings.get(HINT, "")}
            found.append(Profile.among(settings).model_dump() | hint)
        return {"profile": found[0]} | ({"earlier_profiles": found[1:]} if found[1:] else {})

    async def _delete_old(self, name: str, lease: Lease) -> Change:
        """Notes age as memories do. The rest are settings, whose loss would shift the clock."""
        tenant = self.gateway.config.tenants.get(name)
        if tenant is None or not (kept := tenant.retention.memories):
            return Change()
        change = next_look(_OLD, name, kept)
        for home, noted in (await self._editor.noted.all(name)).items():
            if noted.at < self.store.clock.cutoff(kept):
                deletion = self._editor.noted.require_unchanged(Change(), name, home, noted)
                await self._editor.edit(deletion, name, SessionId(home), lambda was: {"notes": ""})
                ask_for_scrub(deletion, self.gateway.config)
                await self.store.commit(deletion)
        return change


def _after(erasure: Erasure, profile: Profile) -> dict[str, object]:
    """The fields that it changes. Of the notes, only the sentences that have its words go."""
    texts = profile.model_dump(include=set(FIELDS)).items()
    changes: dict[str, object] = {f: "" for f, text in texts if text and erasure.takes(text)}
    if (trips := tuple(t for t in profile.trips if not erasure.takes(t.zone))) != profile.trips:
        changes["trips"] = trips
    if "notes" in changes:
        kept = (each for each in _SENTENCE_END.split(profile.notes) if not erasure.takes(each))
        left = "".join(kept).strip()
        changes["notes"] = "" if erasure.takes(left) else left
    return changes

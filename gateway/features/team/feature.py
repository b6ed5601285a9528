"""The tool `tell`, and `/mute` for whoever would rather not be told."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from agent.messages import Record
from agent.run import Run
from agent.tools.base import Tool, ToolContext, ToolError, tool
from channels.messages import Reply
from gateway.core.feature import Ability, ChatCommand, Feature
from gateway.core.people.team import (
    TOLD_TIMER,
    Team,
    mark_of,
    names_in,
    person_called,
    teammates,
)
from gateway.core.personal_data import Erasure, Subject
from gateway.core.turns.turn import Turn
from gateway.features.outside.asking import ask_if_exposed
from gateway.features.schedules.awaiting import awaiting_answers
from gateway.features.schedules.descriptions import describe
from gateway.features.schedules.setting import store_job
from gateway.ids import in_tenant
from gateway.store.change import Change

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

LONGEST_TEXT = 2000

_MOST_NAMED = 20
_ANSWERING = "If the user answers words that you passed on from one of them, tell that one."


class Teamwork(Feature):
    tools = ("tell",)

    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._team = Team(gateway)

    def commands(self) -> Iterable[ChatCommand]:
        return [
            ChatCommand("mute", self._mute, ("owner", "member"), aside=True),
            ChatCommand("unmute", self._unmute, ("owner", "member"), aside=True),
        ]

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        team = teammates(turn.tenant)
        others = ["others"] if team[_MOST_NAMED:] else []
        listed = ", ".join([*map(turn.tenant.name_of, team[:_MOST_NAMED]), *others])
        advice = f"The team, who can all chat with you: {listed}. {_ANSWERING}"
        yield Ability(name="telling teammates", tool="tell", advice=advice, setting="people")

    async def equip(self, turn: Turn, run: Run) -> None:
        # A room's tools must not depend on which of its members asks.
        is_needed = any(each != turn.session.person for each in teammates(turn.tenant))
        if is_needed and turn.session.is_chat and turn.actor.role != "guest":
            run.tools = [*run.tools, self._tool]

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        """Others' mutes of them stay, or `/forget` would be a way to be heard again."""
        if erasure.is_whole and erasure.owner:
            scope = in_tenant(turn.tenant.name, erasure.owner)
            for sender in await self._team.mutes.all(scope):
                self._team.mutes.delete(turn.change, scope, sender)

    async def export(self, subject: Subject) -> Mapping[str, object]:
        tenant = subject.tenant
        muted = await self._team.mutes.all(in_tenant(tenant.name, subject.names[0]))
        return {"muted": sorted(map(tenant.name_of, muted))}

    @cached_property
    def _tool(self) -> Tool:
        return tool(self._tell, name="tell")

    async def _tell(self, context: ToolContext, person: str, text: str, until: str = "") -> str:
        """Send `text` (no file) now to a teammate, or several ("bob, eve"). Answers are shown here.
        `until` ("2h", "11:30") is shown to them, and wakes you then, or once all have answered."""
        turn: Turn = context.run.deps
        tenant, sender = turn.tenant, turn.actor.person
        if not 0 < len(text.strip()) <= LONGEST_TEXT:
            raise ToolError(f"`text` must have from 1 to {LONGEST_TEXT} characters.")
        found = [await self._team.addressee(turn, each) for each in names_in(tenant, person)]
        people = [to.actor.person for to in found]
        job = awaiting_answers(context, text, people, until.strip()) if until.strip() else None
        await ask_if_exposed(context, "question_tell")
        change, recipients = Change().holding(turn.claim.lease), {e.session: e for e in found}
        for to in recipients.values():
            self._team.count(change, tenant, sender, to.actor.person)
            letter = await self._team.letter(
                tenant, sender, to, "told", Reply(text=text), job.next_run if job else None
            )
            told = in_tenant(tenant.name, f"{mark_of(tenant, sender)}/{to.actor.person}")
            change.send(letter.model_copy(update={"timer": (TOLD_TIMER, told)}))
        names = ", ".join(to.actor.name for to in recipients.values())
        too_often = f"Sent to nobody: one person may send another {tenant.tells_per_hour} an hour."
        if job:
            asked = turn.sentence(
                "told_and_waiting", people=names, job=describe(turn.audience, job)
            )
            return await store_job(context, job, change, asked, refused=too_often)
        if not await self.store.commit(change):
            raise ToolError(too_often)
        return f"On its way to {names}, marked as from the user."

    async def _mute(self, turn: Turn, words: str) -> None:
        tenant, scope = turn.tenant, in_tenant(turn.tenant.name, turn.actor.person)
        if sender := person_called(tenant, words):
            self._team.mutes.put(turn.change, scope, sender, Record())
            turn.say("mute_done", sender=tenant.name_of(sender))
        elif turn.entry.private and not words and (muted := await self._team.mutes.all(scope)):
            turn.say("mute_list", senders=", ".join(sorted(map(tenant.name_of, muted))))
        else:
            turn.say("mute_usage")

    async def _unmute(self, turn: Turn, words: str) -> None:
        tenant, scope = turn.tenant, in_tenant(turn.tenant.name, turn.actor.person)
        if not (sender := person_called(tenant, words)):
            turn.say("mute_usage")
            return
        for key in tenant.keys_of(sender):
            self._team.mutes.delete(turn.change, scope, key)
        turn.say("unmute_done", sender=tenant.name_of(sender))

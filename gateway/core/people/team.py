"""Who may be told, by whom and how often. `tell` and reminders for others both go by it."""

from typing import TYPE_CHECKING

from agent.messages import Record
from agent.tools.base import ToolError
from channels.messages import Button, Reply
from gateway.config.tenant import Tenant
from gateway.core.delivery.letters import unasked
from gateway.core.feature import Service
from gateway.core.people.phrasing import moment_at
from gateway.core.people.recipients import Recipient, find_person
from gateway.core.turns.incoming import one_line
from gateway.core.turns.turn import Turn
from gateway.ids import SessionId, in_tenant, reference
from gateway.records import Letter
from gateway.store.change import Change

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

TOLD_TIMER = "told"
"""Fires when a `tell` has been delivered. Its id is "<tenant>/<mark of the sender>/<recipient>"."""

_HOUR = 3600
_BUTTON_BYTES = 64


def teammates(tenant: Tenant) -> list[str]:
    """The owners and members who have a name and a chat."""
    return [
        key
        for key, person in tenant.people.items()
        if person.role != "guest" and any(map(tenant.knows, person.ids))
    ]


def person_called(tenant: Tenant, written: str) -> str:
    """The key of whoever has that name, in any case, or that id. Otherwise ""."""
    name = written.strip().removeprefix("@")
    if tenant.key_of(name) in tenant.people or (":" in name and tenant.knows(name)):
        return tenant.key_of(name)
    return next((p for p in tenant.people if tenant.name_of(p).casefold() == name.casefold()), "")


def mark_of(tenant: Tenant, person: str) -> str:
    """Stands for them in what is another's, where their erasure would not look."""
    return reference(tenant.name, person)


def names_in(tenant: Tenant, written: str) -> list[str]:
    """A name may itself have a comma."""
    names = [name for each in written.split(",") if (name := each.strip())]
    return [written] if person_called(tenant, written) in tenant.people or not names else names


class Team(Service):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self.mutes = self.store.table("mutes", Record)
        """By sender, in the scope of whoever muted them."""

    async def addressee(self, turn: Turn, written: str) -> Recipient:
        """Whom the model means. Each refusal tells it what to do instead."""
        tenant, sender = turn.tenant, turn.actor.person
        if turn.actor.role == "guest":
            raise ToolError("A guest cannot have anything passed on. Tell them so.")
        others = [each for each in teammates(tenant) if each != sender]
        if (person := person_called(tenant, written)) not in others:
            names = ", ".join(map(tenant.name_of, others)) or "nobody"
            raise ToolError(
                f'"{written}" cannot be reached. These can: {names}. Ask if it is unclear who is '
                "meant. The operator adds others under `people`."
            )
        if (to := await self.listener(tenant, sender, person)) is None:
            raise ToolError(f"{written} does not take messages from this user. Say so.")
        return to

    async def listener(self, tenant: Tenant, sender: str, person: str) -> Recipient | None:
        """None if they have left the team, or have muted the sender."""
        if person not in teammates(tenant):
            return None
        if await self.mutes.some(in_tenant(tenant.name, person), tenant.keys_of(sender)):
            return None
        return await find_person(self.gateway.people, tenant, person)

    def count(self, change: Change, tenant: Tenant, sender: str, person: str) -> Change:
        """Refuse the change as "changed" unless the sender is still within the rate."""
        name = _counter(tenant, sender, person)
        return self.store.flags.count(change, "changed", name, tenant.tells_per_hour, _HOUR)

    async def is_within_rate(self, tenant: Tenant, sender: str, person: str) -> bool:
        sent = await self.store.flags.get(_counter(tenant, sender, person))
        return int(sent or 0) < tenant.tells_per_hour

    async def letter(
        self,
        tenant: Tenant,
        sender: str,
        to: Recipient,
        sentence: str,
        words: Reply,
        until: float | None = None,
    ) -> Letter:
        """The sentence names the sender as the config does, since anyone can pick any name."""
        audience = await self.gateway.profiles.audience(tenant, to.session)
        label = (await self.gateway.names.of(tenant, [sender]))[sender]
        called = label._replace(name=one_line(label.name))
        mute = Button(label=audience.say("mute_button"), command=f"/mute {tenant.name_of(sender)}")
        fits = len(mute.command.encode()) <= _BUTTON_BYTES
        text = audience.say(sentence, sender=called, text=words.text)
        if until:
            local = moment_at(until, audience.zone.key, audience.language)
            text += f"\n{audience.say('told_until', time=local)}"
        reply = Reply(
            text=text,
            verbatim=True,
            outside=True,
            buttons=(*words.buttons, mute) if fits else words.buttons,
        )
        origin = SessionId.of_person(sender)
        letter = unasked(tenant.name, to.targets, reply, to.session, noted=True, quotes=origin)
        return letter.model_copy(update={"author": sender})


def _counter(tenant: Tenant, sender: str, person: str) -> str:
    """It names nobody, since the count outlives an erasure."""
    return f"tells/{tenant.name}/{reference(tenant.name, sender, person)}"

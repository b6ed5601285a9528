"""A stranger gets a code, and an owner lets them in with it."""

import secrets
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from agent.messages import Record
from channels.messages import Address, InboundMessage, Reply
from gateway.config.tenant import Tenant
from gateway.core.feature import OWNERS, ChatCommand, Feature, TimerHandler
from gateway.core.people.people import Paired
from gateway.core.people.profiles import Audience
from gateway.core.turns.turn import Turn
from gateway.ids import SessionId, tenant_and_name
from gateway.records import Letter, Role, Target
from gateway.store.change import Change, Timer

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

CODE_SECONDS = 3600
CODES_AN_HOUR = 30

_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"


class PairingRequest(Record):
    id: str
    name: str
    address: Address
    expires_at: float
    language: str = ""
    """The platform's hint."""


class Pairing(Feature):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._requests = self.store.table("pairing", PairingRequest)

    def commands(self) -> Iterable[ChatCommand]:
        return [ChatCommand("pair", self._pair, OWNERS, aside=True)]

    def timers(self) -> Mapping[str, TimerHandler]:
        return {"pairing": self._expire}

    def greet(self, tenant: Tenant, message: InboundMessage) -> Change:
        """Answer a stranger, unless they were answered within the hour or too many have been."""
        request = PairingRequest(
            id=f"{message.address.channel}:{message.sender.id}",
            name=" ".join(message.sender.name.split())[:64],
            address=message.address,
            expires_at=time.time() + CODE_SECONDS,
            language=message.sender.language,
        )
        change = self.store.flags.once(Change(), _greeted(tenant, request), CODE_SECONDS)
        self.store.flags.count(change, "rate", f"greetings/{tenant.name}", CODES_AN_HOUR, 3600)
        self.gateway.windows.note(change, tenant, message)
        if not tenant.pairing:
            return change.send(_letter(tenant, request, "private_bot"))
        code = "".join(secrets.choice(_ALPHABET) for _ in range(8))
        self._requests.put(change, tenant.name, code, request)
        change.set_timer("pairing", f"{tenant.name}/{code}", request.expires_at)
        return change.send(_letter(tenant, request, "pairing_code", code=code))

    async def waiting(self, tenant: str) -> dict[str, PairingRequest]:
        requests = await self._requests.all(tenant)
        return {code: each for code, each in requests.items() if each.expires_at > time.time()}

    async def approve(self, tenant: Tenant, typed: str, role: Role) -> PairingRequest | None:
        """Let in whoever was given the code. None if no such code is waiting."""
        code = typed.upper().strip(" .")
        if (request := (await self.waiting(tenant.name)).get(code)) is None:
            return None
        change = self._requests.require(Change(), tenant.name, code, present=True)
        self._requests.delete(change, tenant.name, code)
        # Should they be shut out again within the hour, they must not meet silence.
        self.store.flags.clear(change, _greeted(tenant, request))
        paired = Paired(role=role, name=request.name)
        self.gateway.people.paired.put(change, tenant.name, request.id, paired)
        session = SessionId.of_person(request.id)
        change.send(_letter(tenant, request, "pairing_welcome", session))
        return request if await self.store.commit(change) else None

    async def revoke(self, tenant: Tenant, who: str) -> bool:
        """False if that id is not paired, and has no role from the client either."""
        had_role = await self.gateway.clients.drop_roles(tenant, [who])
        paired = self.gateway.people.paired
        change = paired.require(Change(), tenant.name, who, present=True)
        return await self.store.commit(paired.delete(change, tenant.name, who)) or had_role

    async def _pair(self, turn: Turn, words: str) -> None:
        turn.ending.relays = True
        match words.lower().split():
            case _ if not turn.entry.private:
                turn.say("command_not_allowed")
            case [code] | [code, "guest"]:
                await self._approve_in_chat(turn, code, "guest")
            case [code, "member"]:
                await self._approve_in_chat(turn, code, "member")
            case _:
                waiting = await self.waiting(turn.tenant.name)
                lines = [f"{code}  {each.name} ({each.id})" for code, each in waiting.items()]
                turn.say("pairing_waiting" if lines else "pairing_none", requests="\n".join(lines))

    async def _approve_in_chat(self, turn: Turn, code: str, role: Role) -> None:
        if request := await self.approve(turn.tenant, code, role):
            who = f"{request.name} ({request.id})".strip()
            turn.say("pairing_done", who=who, role=turn.sentence(f"role_{role}"))
        else:
            turn.say("pairing_unknown")

    async def _expire(self, timer: Timer) -> None:
        tenant, code = tenant_and_name(timer.id)
        await self.store.commit(self._requests.delete(Change().firing(timer), tenant, code))


def why_still_in(tenant: Tenant, who: str) -> str:
    """A warning for whoever unpairs that id, or "" if that shuts it out."""
    channel, _, own_id = who.partition(":")
    allowed = tenant.channels[channel].allow if channel in tenant.channels else ()
    if tenant.has_a_name(who) or own_id in allowed:
        return "They can still chat, because the config lists them. Remove them there."
    if "*" in allowed:
        return f'They can still chat as a guest, because {channel} has allow = ["*"].'
    return ""


def _greeted(tenant: Tenant, request: PairingRequest) -> str:
    return f"greeted/{tenant.name}/{request.id}"


def _letter(
    tenant: Tenant, request: PairingRequest, sentence: str, conversation: str = "", code: str = ""
) -> Letter:
    text = Audience(tenant, hint=request.language).say(sentence, id=request.id, code=code)
    to, reply = Target(address=request.address), Reply(text=text, verbatim=True)
    return Letter(tenant=tenant.name, to=to, reply=reply, conversation=conversation)

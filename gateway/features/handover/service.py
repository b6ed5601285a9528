"""The life of a hand-over. Each step is one write, made only if nobody else's came between."""

import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.core.intake.intake import LONGEST_MESSAGE
from gateway.core.turns.incoming import one_line
from gateway.core.turns.turn import Turn
from gateway.features.handover.notices import Words
from gateway.ids import tenant_and_name
from gateway.records import Actor, Target
from gateway.store.change import Change, Timer
from gateway.store.handovers import Handover, HandoverLine, HandoverRecords
from gateway.store.leases import LeaseLost

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

MOST_OPEN = 100
ASKS_AN_HOUR = 3
LINES_KEPT = 50
LINE_CHARS = 4000
SEVERAL = "*"
"""In place of a code: the owner has held several in this chat, so plain words go to nobody."""

_CONSONANTS = "BCDFGHJKMNPQRSTVWXZ"
_REFUSALS = {"full": "handover_full", "often": "handover_too_often"}

Step = Callable[[Change, Handover], Awaitable[None]]


class HandoverRefused(Exception):
    """Names a sentence for the owner who tried."""

    def __init__(self, sentence: str, /, **values: object) -> None:
        super().__init__(sentence)
        self.sentence, self.values = sentence, values


def paused_for(person: str) -> str:
    """The setting of the asker's session that holds the code."""
    return f"handover {person}"


def speaking_in(chat: Target) -> str:
    """The setting of an owner's session that holds the code that their plain words go to."""
    return f"speaking {chat.address.key}"


class Handovers(Service):
    """`chat` is where an owner writes from: None for the console.

    `once` is the id of the entry behind a step, which a turn that runs again must not repeat.
    """

    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self.records = HandoverRecords(self.store.client)

    async def open_ones(self, tenants: Sequence[str]) -> list[Handover]:
        return await self.records.of(tenants)

    async def held_in(self, tenant: str, chat: Target) -> list[Handover]:
        return [each for each in await self.open_ones([tenant]) if _is_held_in(each, chat)]

    async def ask(self, turn: Turn, text: str) -> str:
        """Pause the bot for the turn's sender and tell the owners. Return a sentence's name."""
        tenant, actor, people = turn.tenant, turn.actor, self.gateway.people
        if not turn.capabilities.pushes:
            return "handover_not_here"
        others = [name for name in tenant.owners if name != actor.person and tenant.handover]
        owners = {name: chats for name in others if (chats := await people.targets(tenant, name))}
        if not owners:
            return "handover_nobody"
        open_ones = await self.open_ones([tenant.name])
        if any((h.session, h.asker.person) == (turn.session, actor.person) for h in open_ones):
            return "handover_asked_already"
        busy = {each.holder.person for each in open_ones if each.holder and each.holder_chat}
        refusal = "changed"
        while refusal == "changed":
            handover, change = _new(turn, text), Change().holding(turn.claim.lease)
            asks = f"handovers/{tenant.name}/{actor.person}"
            self.store.flags.count(change, "often", asks, ASKS_AN_HOUR, 3600)
            self.records.add(change, handover, MOST_OPEN)
            self._pause(change, handover, handover.code)
            change.set_timer("handover", _timer(handover), handover.expires_at)
            words = await self._words(tenant, handover)
            for name, chats in owners.items():
                owner = await self.gateway.profiles.audience(tenant, person=name)
                words.call(change, owner, chats, is_busy=name in busy)
            (refusal,) = await self.store.attempt(change)
        if refusal == "lease":
            raise LeaseLost(refusal)
        return _REFUSALS.get(refusal, "handover_asked")

    async def hear(self, tenant: Tenant, code: str, text: str, to: Target, once: str) -> bool:
        """Pass on what the asker wrote. False if the hand-over has ended."""
        is_open = True

        async def step(change: Change, handover: Handover) -> None:
            nonlocal is_open
            holder, words = handover.holder, await self._words(tenant, handover)
            if is_open := holder is None or await self._is_owner(tenant, holder):
                self.records.put(change, _with_line(handover, _line("", text), to=to))
                words.forward(change, text)
            else:
                await self._end(change, handover)
                words.tell_asker(change, "handover_unanswered")

        return await self._amend(tenant.name, code, step, once) and is_open

    async def take(
        self, tenant: Tenant, code: str, owner: Actor, chat: Target | None = None, once: str = ""
    ) -> None:
        async def step(change: Change, handover: Handover) -> None:
            self._renew(change, tenant, await self._taken(change, tenant, handover, owner, chat))

        await self._amend_as(owner, tenant, code, step, once)

    async def reply(
        self,
        tenant: Tenant,
        code: str,
        owner: Actor,
        text: str,
        chat: Target | None = None,
        once: str = "",
        *,
        receipt: bool = False,
    ) -> None:
        """Takes it first, if need be. With `receipt`, the chat is told who got it."""
        if not (text := self.gateway.masker.mask(text.strip())):
            raise HandoverRefused("handover_text_only")
        if len(text) > LONGEST_MESSAGE:
            raise HandoverRefused("message_too_long", limit=LONGEST_MESSAGE)

        async def step(change: Change, handover: Handover) -> None:
            holder = handover.holder and handover.holder.person
            if holder != owner.person or (chat and not _is_held_in(handover, chat)):
                handover = await self._taken(change, tenant, handover, owner, chat)
            words = await self._words(tenant, handover)
            letter = words.tell_asker(change, "handover_said", text=text)
            if receipt:
                words.tell_holder(change, "handover_passed")
            self._renew(change, tenant, _with_line(handover, _line(owner.person, text, letter.id)))

        await self._amend_as(owner, tenant, code, step, once)

    async def hand_back(self, tenant: Tenant, code: str, owner: Actor, once: str = "") -> None:
        """Any owner may end any of them."""

        async def step(change: Change, handover: Handover) -> None:
            await self._end(change, handover)
            words = await self._words(tenant, handover)
            words.tell_asker(change, "handover_over" if handover.holder else "handover_unanswered")
            words.tell_holder(change, "handover_returned")

        await self._amend_as(owner, tenant, code, step, once)

    async def withdraw(self, tenant: Tenant, code: str) -> None:
        async def step(change: Change, handover: Handover) -> None:
            await self._end(change, handover)
            words = await self._words(tenant, handover)
            words.tell_holder(change, "handover_withdrawn")

        await self._amend(tenant.name, code, step)

    async def expire(self, timer: Timer) -> None:
        name, code = tenant_and_name(timer.id)

        async def step(change: Change, handover: Handover) -> None:
            await self._end(change.firing(timer), handover)
            if tenant := self.gateway.config.tenants.get(name):
                words = await self._words(tenant, handover)
                spoke = any(line.by for line in handover.lines)
                words.tell_asker(change, "handover_over" if spoke else "handover_unanswered")
                words.tell_holder(change, "handover_lapsed")

        if not await self._amend(name, code, step):
            await self.store.commit(Change().firing(timer))

    async def _amend(self, tenant: str, code: str, step: Step, once: str = "") -> bool:
        """False if no hand-over has that code."""
        while True:
            change = Change()
            if once:
                self.store.flags.once(change, f"handover-step/{once}", 24 * 3600)
            if (handover := await self.records.read_for(change, tenant, code)) is None:
                return False
            await step(change, handover)
            if await self.store.attempt(change) != ["changed"]:
                return True

    async def _amend_as(
        self, owner: Actor, tenant: Tenant, code: str, step: Step, once: str
    ) -> None:
        if owner.role != "owner":
            raise HandoverRefused("command_not_allowed")
        if not await self._amend(tenant.name, code, step, once):
            raise HandoverRefused("handover_unknown")

    async def _taken(
        self, change: Change, tenant: Tenant, was: Handover, owner: Actor, chat: Target | None
    ) -> Handover:
        if was.holder and was.holder.person != owner.person:
            raise HandoverRefused("handover_held", code=was.code, name=was.holder.person)
        handover = was.model_copy(update={"holder": owner, "holder_chat": chat})
        words = await self._words(tenant, handover)
        await self._hang_up(change, was)
        if was.holder is None:
            words.tell_asker(change, "handover_joined")
        if chat:
            several = any(each.code != was.code for each in await self.held_in(tenant.name, chat))
            code = SEVERAL if several else was.code
            self.store.mailboxes.set(change, tenant.name, owner.session, speaking_in(chat), code)
            words.catch_up(change, "handover_taken_too" if several else "handover_taken")
        return handover

    def _renew(self, change: Change, tenant: Tenant, handover: Handover) -> None:
        """Only an owner's step puts off the end: the asker's words are no sign of an answer."""
        expires_at = time.time() + tenant.handover_wait
        self.records.put(change, handover.model_copy(update={"expires_at": expires_at}))
        change.set_timer("handover", _timer(handover), expires_at)

    async def _end(self, change: Change, handover: Handover) -> None:
        self.records.delete(change, handover).clear_timer("handover", _timer(handover))
        self._pause(change, handover, None)
        await self._hang_up(change, handover)

    async def _hang_up(self, change: Change, handover: Handover) -> None:
        """Give the holder their chat with the bot back, unless they hold another there."""
        holder, chat, tenant = handover.holder, handover.holder_chat, handover.tenant
        if holder and chat and len(await self.held_in(tenant, chat)) <= 1:
            self.store.mailboxes.set(change, tenant, holder.session, speaking_in(chat), None)

    def _pause(self, change: Change, handover: Handover, code: str | None) -> None:
        setting = paused_for(handover.asker.person)
        self.store.mailboxes.set(change, handover.tenant, handover.session, setting, code)

    async def _is_owner(self, tenant: Tenant, was: Actor) -> bool:
        people = self.gateway.people
        now = await (people.admit(tenant, was.id) if was.id else people.named(tenant, was.person))
        return now is not None and now.role == "owner"

    async def _words(self, tenant: Tenant, handover: Handover) -> Words:
        profiles, holder = self.gateway.profiles, handover.holder
        return Words(
            self.gateway.bots,
            tenant,
            handover,
            asker=await profiles.audience(tenant, handover.session, handover.asker.person),
            holder=await profiles.audience(tenant, person=holder.person if holder else ""),
        )


def _new(turn: Turn, text: str) -> Handover:
    actor, now = turn.actor, time.time()
    return Handover(
        # Random, so that a slip or an old button finds nobody. With no vowel it is no word.
        code="".join(secrets.choice(_CONSONANTS) for _ in range(4)),
        tenant=turn.tenant.name,
        session=turn.session,
        asker=actor,
        who=f"{one_line(actor.name)} ({actor.id})".strip(),
        to=turn.entry.target,
        reference=turn.entry.id,
        asked_at=now,
        expires_at=now + turn.tenant.handover_wait,
        lines=(_line("", text),) if text else (),
    )


def _line(by: str, text: str, letter: str = "") -> HandoverLine:
    cut = text if len(text) <= LINE_CHARS else f"{text[:LINE_CHARS]}…"
    return HandoverLine(by=by, text=cut, at=time.time(), letter=letter)


def _with_line(handover: Handover, line: HandoverLine, to: Target | None = None) -> Handover:
    lines = (*handover.lines, line)[-LINES_KEPT:]
    return handover.model_copy(update={"lines": lines, "to": to or handover.to})


def _is_held_in(handover: Handover, chat: Target) -> bool:
    return handover.holder_chat is not None and handover.holder_chat.address.key == chat.address.key


def _timer(handover: Handover) -> str:
    return f"{handover.tenant}/{handover.code}"

"""The life of a hand-over. Each step is one write, made only if nobody else's came between."""

import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from channels.messages import File
from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.core.intake.intake import LONGEST_MESSAGE
from gateway.core.turns.incoming import one_line
from gateway.core.turns.turn import Turn
from gateway.features.handover.files import files_of
from gateway.features.handover.history import guest_in, is_read_by_some, may_read
from gateway.features.handover.notices import Words
from gateway.features.staff.record import StaffRecord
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
KEPT_SECONDS = 7 * 24 * 3600
"""How long after the opening a request from outside opening hours waits."""
SEVERAL = "*"
"""In place of a code: they have held several in this chat, so plain words go to nobody."""

_CONSONANTS = "BCDFGHJKMNPQRSTVWXZ"
_REFUSALS = {"full": "handover_full", "often": "handover_too_often"}

Step = Callable[[Change, Handover], Awaitable[None]]


class HandoverRefused(Exception):
    """Names a sentence for whoever of the staff tried."""

    def __init__(self, sentence: str, /, **values: object) -> None:
        super().__init__(sentence)
        self.sentence, self.values = sentence, values


def paused_for(person: str) -> str:
    """The setting of the asker's session that holds the code."""
    return f"handover {person}"


def speaking_in(chat: Target) -> str:
    """The setting of a holder's session that has the code that their plain words go to."""
    return f"speaking {chat.address.key}"


class Handovers(Service):
    """`chat` is where one of the staff writes from: None for the console.

    `once` is the id of the entry behind a step, which a turn that runs again must not repeat.
    """

    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self.records = HandoverRecords(self.store.client)
        self._deeds = StaffRecord(gateway)

    async def open_ones(self, tenants: Sequence[str]) -> list[Handover]:
        return await self.records.of(tenants)

    async def find(self, tenant: str, code: str) -> Handover | None:
        return await self.records.read_for(Change(), tenant, code)

    async def held_in(self, tenant: str, chat: Target) -> list[Handover]:
        return [each for each in await self.open_ones([tenant]) if _is_held_in(each, chat)]

    async def ask(self, turn: Turn, text: str) -> str:
        """Open one for the turn's sender. Return what they are to be told."""
        tenant, actor, entry = turn.tenant, turn.actor, turn.entry
        if not turn.capabilities.pushes:
            return turn.sentence("handover_not_here")
        if not (tenant.handover and (tenant.console_token or await self._chats(tenant, actor))):
            return turn.sentence("handover_nobody")
        files, refusal = await files_of(turn, entry, turn.session), "changed"
        while refusal == "changed":
            open_ones = await self.open_ones([tenant.name])
            if earlier := _theirs(open_ones, turn.session, actor):
                return await self._outlook(turn, earlier, "handover_asked_already")
            handover = _new(tenant, turn.session, actor, entry.target, entry.id)
            handover = _with_line(handover, _line("", text, files)) if text or files else handover
            if opens_at := tenant.closed_until(time.time()):
                handover = _kept(handover, opens_at)
            change = Change().holding(turn.claim.lease)
            asks = f"handovers/{tenant.name}/{actor.counted_as}"
            self.store.flags.count(change, "often", asks, ASKS_AN_HOUR, 3600)
            self._open(change, handover, open_ones)
            if not opens_at:
                await self._call_staff(change, tenant, handover)
            (refusal,) = await self.store.attempt(change)
        if refusal == "lease":
            raise LeaseLost(refusal)
        if refusal:
            return turn.sentence(_REFUSALS[refusal])
        is_read = await is_read_by_some(self.gateway, tenant, turn.session)
        asked = "handover_asked_openly" if is_read else "handover_asked"
        return await self._outlook(turn, handover, asked)

    async def step_in(self, tenant: Tenant, session: str, staff: Actor) -> Handover:
        """Take a guest's conversation over, from the console, although they have not asked."""
        guest = await guest_in(self.gateway, tenant, session)
        if not (tenant.handover and tenant.is_staff(staff) and guest):
            raise HandoverRefused("handover_only_guests")
        if not (chats := await self.gateway.people.targets(tenant, guest.person)):
            raise HandoverRefused("handover_unreachable")
        named = await self.gateway.names.latest.get(tenant.name, own := chats[0].recipient)
        guest = guest.model_copy(update={"id": own, "name": named.name if named else guest.name})
        while True:
            open_ones = await self.open_ones([tenant.name])
            if earlier := _theirs(open_ones, session, guest):
                await self.take(tenant, earlier.code, staff)
                return earlier
            handover = _new(tenant, session, guest, chats[0], "").model_copy(
                update={"holder": staff}
            )
            change = self._open(Change(), handover, open_ones)
            (await self._words(tenant, handover)).tell_asker(change, "handover_joined")
            self._deeds.add(change, tenant, staff.person, "stepped in", guest.person)
            (refusal,) = await self.store.attempt(change)
            if refusal == "full":
                raise HandoverRefused("handover_full")
            if not refusal:
                return handover

    async def hear(
        self, tenant: Tenant, code: str, text: str, files: Sequence[File], to: Target, once: str
    ) -> bool:
        """Pass on what the asker wrote. False if the bot is to answer it."""
        is_paused = True

        async def step(change: Change, handover: Handover) -> None:
            nonlocal is_paused
            holder, words = handover.holder, await self._words(tenant, handover)
            if is_paused := holder is None or await self._is_still_staff(tenant, holder):
                self.records.put(change, _with_line(handover, _line("", text, files), to=to))
                await words.forward(change, text, files)
                is_paused = not handover.waits_aside
            else:
                await self._end(change, handover)
                words.tell_asker(change, "handover_unanswered")

        return await self._amend(tenant.name, code, step, once) and is_paused

    async def note_read(self, tenant: Tenant, shown: Handover, reader: Actor) -> None:
        async def step(change: Change, handover: Handover) -> None:
            read = handover.read | {reader.person: shown.heard}
            self.records.put(change, handover.model_copy(update={"read": read}))

        if shown.is_unread(reader.person):
            await self._amend(tenant.name, shown.code, step)
        await self._deeds.add_reading(tenant, reader.person, shown.asker.person)

    async def take(
        self, tenant: Tenant, code: str, staff: Actor, chat: Target | None = None, once: str = ""
    ) -> None:
        async def step(change: Change, handover: Handover) -> None:
            self._renew(change, tenant, await self._taken(change, tenant, handover, staff, chat))

        await self._amend_as(staff, tenant, code, step, once)

    async def reply(
        self,
        tenant: Tenant,
        code: str,
        staff: Actor,
        text: str,
        chat: Target | None = None,
        once: str = "",
        *,
        files: Sequence[File] = (),
        receipt: bool = False,
    ) -> None:
        """Takes it first, if need be. With `receipt`, the chat is told who got it."""
        if not ((text := self.gateway.masker.mask(text.strip())) or files):
            raise HandoverRefused("handover_text_only")
        if len(text) > LONGEST_MESSAGE:
            raise HandoverRefused("message_too_long", limit=LONGEST_MESSAGE)

        async def step(change: Change, handover: Handover) -> None:
            holder = handover.holder and handover.holder.person
            if holder != staff.person or (chat and not _is_held_in(handover, chat)):
                handover = await self._taken(change, tenant, handover, staff, chat)
            words = await self._words(tenant, handover)
            letter = await words.answer(change, text, files)
            if receipt:
                words.tell_holder(change, "handover_passed")
            line = _line(staff.person, text, files, letter.id)
            self._renew(change, tenant, _with_line(handover, line))
            about = handover.asker.person
            self._deeds.add(
                change, tenant, staff.person, "sent a file" if files else "answered", about
            )

        await self._amend_as(staff, tenant, code, step, once)

    async def hand_back(self, tenant: Tenant, code: str, staff: Actor, once: str = "") -> None:
        """Any of the staff may end any of them."""

        async def step(change: Change, handover: Handover) -> None:
            await self._end(change, handover)
            words = await self._words(tenant, handover)
            words.tell_asker(change, "handover_over" if handover.holder else "handover_unanswered")
            words.tell_holder(change, "handover_returned")
            self._deeds.add(change, tenant, staff.person, "handed back", handover.asker.person)

        await self._amend_as(staff, tenant, code, step, once)

    async def withdraw(self, tenant: Tenant, code: str) -> None:
        async def step(change: Change, handover: Handover) -> None:
            await self._end(change, handover)
            words = await self._words(tenant, handover)
            words.tell_holder(change, "handover_withdrawn")

        await self._amend(tenant.name, code, step)

    async def on_time(self, timer: Timer) -> None:
        name, code = tenant_and_name(timer.id)

        async def step(change: Change, handover: Handover) -> None:
            change.firing(timer)
            if (tenant := self.gateway.config.tenants.get(name)) is None:
                await self._end(change, handover)
            elif handover.opens_at:
                await self._call_staff(change, tenant, handover)
                self._put(change, handover.model_copy(update={"opens_at": None}))
            else:
                await self._lapse(change, tenant, handover)

        if not await self._amend(name, code, step):
            await self.store.commit(Change().firing(timer))

    async def _lapse(self, change: Change, tenant: Tenant, handover: Handover) -> None:
        """A request that nobody took before closing time is kept, like one that came after."""
        is_fresh = not (handover.holder or handover.is_kept)
        if is_fresh and (opens_at := tenant.closed_until(time.time())):
            self._put(change, kept := _kept(handover, opens_at))
            words = await self._words(tenant, kept)
            words.tell_asker(change, "handover_closed_until", time=words.opening())
            return
        await self._end(change, handover)
        words, spoke = await self._words(tenant, handover), any(e.by for e in handover.lines)
        has_met = spoke or not handover.reference
        words.tell_asker(change, "handover_over" if has_met else "handover_unanswered")
        words.tell_holder(change, "handover_lapsed")

    async def _outlook(self, turn: Turn, handover: Handover, usual: str) -> str:
        if handover.opens_at:
            words = await self._words(turn.tenant, handover)
            return turn.sentence("handover_closed_until", time=words.opening())
        return turn.sentence("handover_kept" if handover.waits_aside else usual)

    async def _chats(self, tenant: Tenant, asker: Actor) -> dict[str, list[Target]]:
        """Of each of the staff who has any."""
        others, people = (n for n in tenant.all_staff if n != asker.person), self.gateway.people
        return {name: chats for name in others if (chats := await people.targets(tenant, name))}

    async def _call_staff(self, change: Change, tenant: Tenant, handover: Handover) -> None:
        open_ones, words = await self.open_ones([tenant.name]), await self._words(tenant, handover)
        busy = {each.holder.person for each in open_ones if each.holder and each.holder_chat}
        for name, chats in (await self._chats(tenant, handover.asker)).items():
            staff = await self.gateway.profiles.audience(tenant, person=name)
            words.call(change, staff, chats, is_busy=name in busy)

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
        self, staff: Actor, tenant: Tenant, code: str, step: Step, once: str
    ) -> None:
        if not tenant.is_staff(staff):
            raise HandoverRefused("command_not_allowed")
        if not await self._amend(tenant.name, code, step, once):
            raise HandoverRefused("handover_unknown")

    async def _taken(
        self, change: Change, tenant: Tenant, was: Handover, staff: Actor, chat: Target | None
    ) -> Handover:
        if was.holder and was.holder.person != staff.person:
            name = tenant.name_of(was.holder.person)
            raise HandoverRefused("handover_held", code=was.code, name=name)
        handover = was.model_copy(update={"holder": staff, "holder_chat": chat, "opens_at": None})
        words = await self._words(tenant, handover)
        await self._hang_up(change, was)
        if was.holder is None:
            words.tell_asker(change, "handover_joined")
            self._deeds.add(change, tenant, staff.person, "took over", was.asker.person)
        if chat:
            several = any(each.code != was.code for each in await self.held_in(tenant.name, chat))
            code = SEVERAL if several else was.code
            self.store.mailboxes.set(change, tenant.name, staff.session, speaking_in(chat), code)
            is_sent = tenant.handover_history == "chat"
            if is_sent and await may_read(self.gateway, tenant, staff, was.session):
                await words.recount(change)
            await words.catch_up(change, "handover_taken_too" if several else "handover_taken")
        return handover

    def _open(self, change: Change, handover: Handover, others: Sequence[Handover]) -> Change:
        self.records.require_room(change, handover, len(others), MOST_OPEN)
        self._pause(change, handover, handover.code)
        return self._put(change, handover)

    def _put(self, change: Change, handover: Handover) -> Change:
        change.set_timer("handover", _timer(handover), handover.opens_at or handover.expires_at)
        return self.records.put(change, handover)

    def _renew(self, change: Change, tenant: Tenant, handover: Handover) -> None:
        """Only the holder's step puts off the end: the asker's words are no sign of an answer."""
        expires_at = time.time() + tenant.handover_wait
        self._put(change, handover.model_copy(update={"expires_at": expires_at}))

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

    async def _is_still_staff(self, tenant: Tenant, was: Actor) -> bool:
        people = self.gateway.people
        now = await (people.admit(tenant, was.id) if was.id else people.named(tenant, was.person))
        return now is not None and tenant.is_staff(now)

    async def _words(self, tenant: Tenant, handover: Handover) -> Words:
        profiles, holder = self.gateway.profiles, handover.holder
        return Words(
            self.gateway,
            tenant,
            handover,
            asker=await profiles.audience(tenant, handover.session, handover.asker.person),
            holder=await profiles.audience(tenant, person=holder.person if holder else ""),
        )


def _new(tenant: Tenant, session: str, asker: Actor, to: Target, reference: str) -> Handover:
    name, now = one_line(asker.name), time.time()
    return Handover(
        # Random, so that a slip or an old button finds nobody. With no vowel it is no word.
        code="".join(secrets.choice(_CONSONANTS) for _ in range(4)),
        tenant=tenant.name,
        session=session,
        asker=asker,
        who=f"{name} ({asker.id})" if name else asker.id,
        to=to,
        reference=reference,
        asked_at=now,
        expires_at=now + tenant.handover_wait,
    )


def _kept(handover: Handover, opens_at: float) -> Handover:
    later = {"is_kept": True, "opens_at": opens_at, "expires_at": opens_at + KEPT_SECONDS}
    return handover.model_copy(update=later)


def _theirs(open_ones: Sequence[Handover], session: str, asker: Actor) -> Handover | None:
    return next(
        (h for h in open_ones if (h.session, h.asker.person) == (session, asker.person)), None
    )


def _line(by: str, text: str, files: Sequence[File], letter: str = "") -> HandoverLine:
    cut = text if len(text) <= LINE_CHARS else f"{text[:LINE_CHARS]}…"
    return HandoverLine(by=by, text=cut, at=time.time(), files=tuple(files), letter=letter)


def _with_line(handover: Handover, line: HandoverLine, to: Target | None = None) -> Handover:
    lines, heard = (*handover.lines, line)[-LINES_KEPT:], handover.heard + (not line.by)
    return handover.model_copy(update={"lines": lines, "heard": heard, "to": to or handover.to})


def _is_held_in(handover: Handover, chat: Target) -> bool:
    return handover.holder_chat is not None and handover.holder_chat.address.key == chat.address.key


def _timer(handover: Handover) -> str:
    return f"{handover.tenant}/{handover.code}"

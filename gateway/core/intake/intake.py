"""Decides what each event is, and stores it. Nothing is confirmed to a platform before that."""

import re
from functools import cached_property

from channels.errors import NotStored
from channels.local import CONNECTED
from channels.messages import Address, ChatMoved, DeliveryReport, Inbound, InboundMessage, Reply
from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.core.intake.acts import MOMENT_SECONDS, MOST_PARTS, is_worth_a_wait
from gateway.core.intake.addressing import with_addressing
from gateway.core.intake.fairness import Pacer, WaitingLine
from gateway.core.people.insiders import note_if_insider
from gateway.ids import reference
from gateway.records import COMMAND, Actor, CommandLine, Entry, Letter, route_of
from gateway.store.change import Change
from gateway.store.clients import StoreError

LONGEST_MESSAGE = 100_000

_COMMAND = re.compile(r"\s*/(\w+)(?:\s+(.*))?", re.DOTALL)
_ALIASES = {"start": "help"}
_LONGEST_WITH_NO_ROOM = 4096
_EVENTS_A_WRITE = 10
_LONGEST_WAIT = 1
"""Slack and Zoom wait three seconds for their answer."""
_DAY = 24 * 3600
_NOTICE_SECONDS = {"rate_minute": 60, "rate_day": _DAY, "mailbox_full": 60}

Arrival = tuple[Change, Entry | None]


class Intake(Service):
    @cached_property
    def _pacer(self) -> Pacer:
        return Pacer(self.store.is_busy)

    async def pace(self, tenant: str, kind: str, longest: float | None = None) -> None:
        """Wait, if the tenant floods and there is another to be fair to."""
        if len(self.gateway.config.tenants) > 1:
            await self._pacer.wait(WaitingLine(tenant, kind), longest)

    async def accept(self, tenant_name: str, *events: Inbound) -> None:
        """Store a platform's events, in order. If that fails midway, their repeat is deduped."""
        if (tenant := self.gateway.config.tenants.get(tenant_name)) is None:
            raise NotStored("the tenant has been removed")
        try:
            events, is_any_stored = await with_addressing(self.gateway, tenant, events), False
            for first in range(0, len(events), _EVENTS_A_WRITE):
                arrivals: list[Arrival] = []
                for event in events[first : first + _EVENTS_A_WRITE]:
                    await self.pace(tenant.name, "events", _LONGEST_WAIT)
                    arrivals += await self._arrivals(tenant, event)
                await self._store(tenant, arrivals)
                is_any_stored |= bool(arrivals)
            if not is_any_stored:
                # A primary that is cut off may have missed what makes one a message for the bot.
                await self.store.confirm_writes()
        except StoreError as error:
            raise NotStored(f"Redis cannot store messages: {error}") from None

    async def accept_from(self, tenant: Tenant, actor: Actor, message: InboundMessage) -> str:
        """Store a message from someone whom the caller has identified. Return its reference."""
        entry = await self._entry(tenant, actor, message)
        await self._store(tenant, [(await self._admission(tenant, entry), entry)])
        return entry.id

    async def offer(self, tenant: Tenant, actor: Actor, message: InboundMessage) -> str:
        """As `accept_from`, for a hosted chat. Return why it is refused, as a sentence's name.

        The caller tells its sender. Nothing is then stored, however many new ids they come with.
        """
        await self.pace(tenant.name, "events", _LONGEST_WAIT)
        entry = await self._entry(tenant, actor, message)
        change = await self._admission(tenant, entry)
        self.gateway.people.note_use(change, tenant.name, actor, message.address)
        change.signal("mail", to=route_of(tenant.name, message.address))
        (refusal,) = await self.store.promise(change, is_urgent=_stops(entry))
        return "" if refusal == "duplicate" else refusal

    async def _arrivals(self, tenant: Tenant, event: Inbound) -> list[Arrival]:
        gateway, rooms = self.gateway, self.gateway.people.rooms
        if isinstance(event, DeliveryReport):
            return [(gateway.delivery_reports.note(tenant, event), None)]
        if isinstance(event, ChatMoved):
            return [(await rooms.move(tenant, event), None)]
        if event.sender.is_bot:
            return []
        if not (
            event.private or (event.addressed and await rooms.is_served(tenant, event.address))
        ):
            return []
        sender = f"{event.address.channel}:{event.sender.id}"
        actor = await gateway.people.admit(tenant, sender, event.sender.name)
        if actor is None:
            # Or a catch-up would greet them again, or have this answered once they are let in.
            known_as = reference(tenant.name, event.address.channel, event.id)
            noted = Change().turn_away(tenant.name, known_as), None
            if not event.private or sender in tenant.overlay.blocked:
                return [noted]
            greeting = gateway.pairing.greet(tenant, event).unless_repeated(known_as)
            return [(greeting, None), noted]
        entry = await self._entry(tenant, actor, event)
        change = await self._admission(tenant, entry)
        if event.private:
            used = event.address
            if gateway.bots.capabilities(tenant.name, used.channel).has_subjects:
                used = Address(channel=used.channel, chat=used.chat)
            gateway.people.note_use(change, tenant.name, actor, used)
        return [(change, entry)]

    async def _entry(self, tenant: Tenant, actor: Actor, message: InboundMessage) -> Entry:
        address, mask = message.address, self._masked
        message = message.model_copy(
            update={"text": mask(message.text), "quoted": mask(message.quoted)}
        )
        rooms = self.gateway.people.rooms
        session = actor.session if message.private else await rooms.session(tenant, address)
        batch = f"{address.key} {actor.person}"
        if tenant.while_busy == "queue":  # To its sender, an album is one message.
            batch = f"{batch} {message.album}" if message.album else ""
        entry = Entry(
            id=reference(tenant.name, address.channel, message.id),
            kind="message",
            tenant=tenant.name,
            session=session,
            actor=actor,
            address=address,
            message=message,
            batch=batch,
        )
        found = _COMMAND.fullmatch("/stop" if message.consent == "stop" else message.text)
        name = found[1].lower() if found and not message.forwarded else ""
        if not found or not (command := self.gateway.commands.get(_ALIASES.get(name, name))):
            return entry
        runs_in = session.aside if command.aside else entry.session
        fields = dict(entry) | {"session": runs_in, "subject": session, "batch": ""}
        return COMMAND.entry(CommandLine(command.name, found[2] or ""), **fields)

    def _masked(self, text: str) -> str:
        """Someone may quote or paste their login link, which would then work for its readers."""
        if (login := self.gateway.config.gateway.login_url) in text:
            text = re.sub(rf"({re.escape(login)})\w+", r"\1…", text)
        return self.gateway.masker.mask(text)

    async def _admission(self, tenant: Tenant, entry: Entry) -> Change:
        assert entry.message
        mailboxes, flags = self.store.mailboxes, self.store.flags
        change = self._arrived(tenant, entry)
        if len(text := entry.message.text) > LONGEST_MESSAGE:
            return change.refuse("message_too_long")
        size = len(text.encode(errors="replace"))
        if len(text) > _LONGEST_WITH_NO_ROOM:
            await self.gateway.shares.require_room(change, "message_too_long", entry, size)
        elif entry.kind == "message":
            self.gateway.shares.count_short(change, "rate_day", entry, size)
        channel = entry.message.address.channel
        is_whole = channel in CONNECTED or not entry.batch
        splits_at = self.gateway.bots.capabilities(tenant.name, channel).splits_at
        settle = MOMENT_SECONDS if not is_whole and is_worth_a_wait(entry.message, splits_at) else 0
        if entry.actor.role == "guest":
            who, rates, charge = f"{tenant.name}/{entry.actor.counted_as}", tenant.guests, Change()
            flags.count(charge, "rate_day", f"day/{who}", rates.per_day, _DAY)
            flags.count(charge, "rate_minute", f"minute/{who}", rates.per_minute, 60)
            # Parts that share a turn are one message.
            flags.share(change, charge, f"parts/{tenant.name}/{entry.batch}", MOST_PARTS, settle)
        if _stops(entry):
            mailboxes.stop(change, tenant.name, entry.session)
        else:
            mailboxes.require_room(change, entry, self.gateway.config.gateway.mailbox_depth)
        change.post(entry, settle)
        if tenant.while_busy == "interrupt" and entry.batch:
            mailboxes.interrupt(change, entry)
        return change

    def _arrived(self, tenant: Tenant, entry: Entry, refusal: str = "") -> Change:
        """What is stored of any message, taken or not."""
        assert entry.message
        change = Change().first_arrival(entry, "refused" if refusal else "accepted", refusal)
        self.gateway.names.note(change, tenant.name, entry.actor)
        if entry.private:
            note_if_insider(change, tenant, entry.actor)
        return self.gateway.windows.note(change, tenant, entry.message)

    async def _store(self, tenant: Tenant, arrivals: list[Arrival]) -> None:
        # A tool that waits for replicas can still be stopped.
        stops = any(entry and _stops(entry) for _, entry in arrivals)
        refusals = await self.store.promise(*(change for change, _ in arrivals), is_urgent=stops)
        changes = []
        for (_, entry), refusal in zip(arrivals, refusals, strict=True):
            if entry and refusal not in ("", "duplicate"):
                changes += [
                    self._arrived(tenant, entry, refusal),
                    await self._tell(tenant, entry, refusal),
                ]
        await self.store.promise(*changes)

    async def _tell(self, tenant: Tenant, entry: Entry, refusal: str) -> Change:
        """One notice at a limit, however many more messages come."""
        assert entry.message
        sender = await self.gateway.profiles.of_sender(tenant, entry)
        text = sender.say(refusal, limit=length_limit(entry.message.text))
        letter = Letter(
            tenant=tenant.name,
            to=entry.target,
            reply=Reply(text=text, verbatim=True),
            answers=(entry.id,),
            conversation=entry.conversation,
        )
        once = f"notice/{refusal}/{letter.route}/{entry.actor.person}"
        return self.store.flags.once(Change(), once, _NOTICE_SECONDS.get(refusal, 1)).send(letter)


def _stops(entry: Entry) -> bool:
    is_stop = entry.kind == COMMAND.name and COMMAND.payload(entry).name == "stop"
    return is_stop and entry.may_steer_session


def length_limit(refused: str) -> int:
    """The one that a text has passed, if it was refused as too long."""
    return LONGEST_MESSAGE if len(refused) > LONGEST_MESSAGE else _LONGEST_WITH_NO_ROOM

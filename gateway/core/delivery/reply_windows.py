"""Platforms where a person must have written lately to be sent free text, and may opt out."""

import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from typing import TYPE_CHECKING

from agent.messages import Record
from channels.errors import Undeliverable, WindowClosed
from channels.messages import InboundMessage
from channels.protocol import Capabilities
from gateway.config.tenant import Tenant
from gateway.core.feature import Feature, TimerHandler
from gateway.core.people.people import address_of
from gateway.ids import SessionId, in_tenant
from gateway.records import Letter, route_of
from gateway.store import background_jobs
from gateway.store.change import Change, Timer
from gateway.store.keys import IDLE

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

HOLD_SECONDS = 7 * 24 * 3600

_LONGEST_WINDOW = 7 * 24 * 3600
"""Assumed of a channel that has left the config."""


class OptedOut(Undeliverable):
    pass


class Moment(Record):
    at: float
    """By the platform's clock."""
    learnt_at: float


class ReplyWindows(Feature):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self.last_written = self.store.table("last-written", Moment)
        self._opted_out = self.store.table("opted-out", Moment)

    def timers(self) -> Mapping[str, TimerHandler]:
        return {"held": self._tend}

    def note(self, change: Change, tenant: Tenant, message: InboundMessage) -> Change:
        """The person wrote, so their window is open and what was held goes out."""
        address = message.address
        if self.gateway.bots.capabilities(tenant.name, address.channel).reply_window is None:
            return change
        moment = Moment(at=message.sent_at or time.time(), learnt_at=time.time())
        if message.consent == "stop":
            self._opted_out.put(change, tenant.name, address.key, moment)
        elif message.consent == "start":
            self._opted_out.delete(change, tenant.name, address.key)
        self.last_written.put(change, tenant.name, address.key, moment)
        return self.store.outboxes.release_held(change, route_of(tenant.name, address))

    async def put_away(self, change: Change, tenant: Tenant, session: SessionId) -> None:
        """A window that has closed needs no record."""
        ids = tenant.ids_of(session.person) if session.person else ()
        for own, written in (await self.last_written.some(tenant.name, ids)).items():
            capabilities = self.gateway.bots.capabilities(tenant.name, address_of(own).channel)
            closes = written.at + (capabilities.reply_window or _LONGEST_WINDOW)
            if self.store.clock.has_passed(closes):
                closed = self.last_written.require_unchanged(Change(), tenant.name, own, written)
                await self.store.commit(self.last_written.delete(closed, tenant.name, own))
            else:
                wait = max(closes - time.time(), 60)
                background_jobs.ask(change, IDLE, in_tenant(tenant.name, session), wait)

    async def check(self, letter: Letter, capabilities: Capabilities) -> None:
        """Raise `OptedOut` or `WindowClosed` unless the letter may be sent now."""
        if capabilities.reply_window is None:
            return
        address = letter.to.address.key
        if letter.unasked and await self._opted_out.get(letter.tenant, address):
            raise OptedOut("they sent STOP")
        written = await self.last_written.get(letter.tenant, address)
        if written is None or self.store.clock.has_passed(written.at + capabilities.reply_window):
            raise WindowClosed("they have not written lately")

    def hold(self, change: Change, letter: Letter) -> Change:
        held = letter.model_copy(update={"held_at": letter.held_at or time.time()})
        return self.store.outboxes.hold(change.follow(letter, "held"), held)

    async def _tend(self, timer: Timer) -> None:
        """Runs when a letter is held, and again when the oldest has waited too long."""
        change, outboxes, route = Change().firing(timer), self.store.outboxes, timer.id
        held = await outboxes.held(route)
        has_passed = self.store.clock.has_passed
        expired = list(takewhile(lambda each: has_passed(_held_at(each) + HOLD_SECONDS), held))
        for letter in expired:
            await self.gateway.courier.give_up(change, letter, Undeliverable("they never answered"))
        outboxes.drop_held(change, route, len(expired))
        if waiting := held[len(expired) :]:
            first = waiting[0]
            written = await self.last_written.get(first.tenant, first.to.address.key)
            if written and written.learnt_at > _held_at(first):
                # They wrote while it was on its way here.
                outboxes.release_held(change, route)
            else:
                await self._invite(first)
                change.set_timer("held", route, _held_at(first) + HOLD_SECONDS)
        await self.store.commit(change)

    async def _invite(self, first: Letter) -> None:
        """Ask them to write, once for all that is held behind this letter."""
        flag = f"invited/{first.route}/{first.id}"
        if await self.store.flags.get(flag):
            return
        invited = False
        if bot := self.gateway.bots.get(first.tenant, first.to.address.channel):
            with suppress(Undeliverable):
                invited = await (await bot.ready()).invite(first.to.address)
        await self.store.commit(self.store.flags.set(Change(), flag, HOLD_SECONDS))
        if not (invited or first.for_operator):
            route = self.gateway.config.name_of(first.route)
            text = (
                f"A message to {route} is held: they have not written lately, and no "
                "template could be sent to ask them to. It goes out if they write within a week."
            )
            await self.gateway.operator.tell(f"held/{first.route}", text)


def _held_at(letter: Letter) -> float:
    return letter.held_at or letter.created_at

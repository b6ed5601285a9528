"""Sends each outbox's letters in order, and decides what a failure means."""

import asyncio
import hashlib
import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from channels.errors import BadCredentials, ChannelError, RetryLater, Undeliverable, WindowClosed
from channels.messages import Part
from channels.sending import send_part
from gateway.background import Background, backoff
from gateway.core.bots.bot import Bot
from gateway.core.delivery.letters import delivered, rerouted, shown
from gateway.core.delivery.overflow import Overflow
from gateway.core.delivery.reply_windows import OptedOut
from gateway.core.feature import Service
from gateway.records import Letter
from gateway.store.change import Change
from gateway.store.clients import StoreError
from gateway.store.leases import LeaseLost
from gateway.store.outboxes import LeasedLetter

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

log = logging.getLogger(__name__)

RETRY_SECONDS = 24 * 3600
STALE_SECONDS = 7 * 24 * 3600
REROUTE_SECONDS = 60
"""How long an alert waits for a failing channel, when the person has another."""

_UPLOAD_TRIES = 3
_LONGEST_BACKOFF = 15
_LONG_OUTAGE_TRIES = 40
_LONG_OUTAGE_BACKOFF = 120


class LetterSender(Service):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._sends = Background()
        self._overflow = Overflow(gateway)

    def start(self) -> None:
        self.store.courier = self._take

    async def stop(self, patience: float) -> None:
        """Begin no send in the second half of the wait, as one that is cut off is made again."""
        last_call = asyncio.get_running_loop().call_later(patience / 2, self._take_no_more)
        await self._sends.close(patience)
        last_call.cancel()
        self._take_no_more()

    async def give_up(self, change: Change, letter: Letter, error: Undeliverable) -> Change:
        """Try the person's next channel, wait for their window, or keep a dead letter."""
        if letter.fallbacks:
            return change.send(rerouted(letter, back_later=isinstance(error, WindowClosed)))
        if isinstance(error, WindowClosed):
            return self.gateway.windows.hold(change, letter)
        reason = self.gateway.masker.mask(str(error))
        log.error("dead letter: %s", reason, extra={"route": letter.route, "letter": letter.id})
        if not (letter.for_operator or isinstance(error, OptedOut)):
            route = self.gateway.config.name_of(letter.route)
            text = (
                f"A message to {route} could not be delivered: {reason}\n"
                "`pulsegate dead-letters` lists such messages and resends them."
            )
            await self.gateway.operator.tell(f"dead/{letter.route}", text)
        return self.store.outboxes.bury(change, letter, reason)

    def _take_no_more(self) -> None:
        self.store.courier = None

    def _take(self, parcel: LeasedLetter) -> None:
        self._sends.spawn(self._deliver(parcel))

    async def _deliver(self, parcel: LeasedLetter) -> None:
        """If this fails, the lease lapses and the letter is taken again."""
        try:
            async with self.store.leases.keep(parcel.lease):
                change = await self._attempt(parcel)
            await self.store.commit_held(change)
        except (LeaseLost, StoreError) as error:
            log.warning(
                "send left for another try: %r", error, extra={"route": parcel.letter.route}
            )
        except asyncio.CancelledError:
            with suppress(StoreError):
                await self.store.commit(parcel.retry_in(0))
            raise

    async def _attempt(self, parcel: LeasedLetter) -> Change:
        letter, began = parcel.letter, time.time()
        bot = self.gateway.bots.get(letter.tenant, letter.to.address.channel)
        parts, sent = parcel.parts or list(letter.parts), parcel.sent
        if parts and sent == len(parts):
            return parcel.done(delivered(Change(), letter))
        try:
            bot = await self._cleared(letter, bot)
            if bot.channel.capabilities.hosted:
                await self.store.await_replicas(parcel.change())
                return parcel.done(shown(Change(), letter))
            parts = parts or await self._overflow.parts(letter, bot.channel.capabilities)
            while sent < len(parts):
                if self.store.courier is None:
                    return parcel.hand_back(parts, sent)
                await self._send(bot, parcel, parts, sent)
                sent += 1
        except (LeaseLost, StoreError):
            raise
        except Undeliverable as error:
            refusal = error
        except Exception as error:
            if change := self._retry(parcel, bot, error):
                return change
            refusal = Undeliverable(f"it kept failing: {error}")
        else:
            return parcel.done(delivered(Change(), letter))
        rest = letter.rest(parts[sent:]) if sent else letter
        held = {"held_at": began} if isinstance(refusal, WindowClosed) else {}
        return parcel.done(await self.give_up(Change(), rest.model_copy(update=held), refusal))

    async def _cleared(self, letter: Letter, bot: Bot | None) -> Bot:
        """The bot to send with, if the letter may still go."""
        tenant = self.gateway.config.tenants.get(letter.tenant)
        if self.gateway.config.is_suspended(letter.tenant):
            raise RetryLater("its tenant's file is broken")
        if tenant is None or bot is None:
            raise Undeliverable("its channel is no longer in the config")
        if letter.to.recipient and not await self.gateway.people.admit(tenant, letter.to.recipient):
            raise Undeliverable(f"{letter.to.recipient} is no longer let in")
        stale_at = (letter.held_at or letter.created_at) + STALE_SECONDS + 3600
        if (is_stale := self.store.clock.has_passed(stale_at)) is None:
            raise RetryLater("its age is in doubt, as the clock has leapt")
        if is_stale:
            raise Undeliverable("it is more than a week old")
        await self.gateway.windows.check(letter, bot.channel.capabilities)
        return bot

    async def _send(self, bot: Bot, parcel: LeasedLetter, parts: list[Part], index: int) -> None:
        channel = await bot.ready()
        # A process that stood still since it took the letter may no longer be the one to send it.
        is_stale = abs(time.time() - parcel.leased_at) > self.store.leases.seconds / 4
        if len(parts) > 1 or is_stale:
            await self.store.commit_held(parcel.receipt(parts, index))
        # Or a failover could undo the turn that wrote it, or the receipts of earlier parts.
        await self.store.await_replicas(parcel.change())
        part = _named(parcel.letter, parts, index)
        try:
            message_id = await send_part(channel, parcel.letter.to.address, part)
        except (ChannelError, OSError) as error:
            may_pass = isinstance(error, RetryLater) and parcel.tries < _UPLOAD_TRIES
            if may_pass or isinstance(error, WindowClosed):
                raise
            if not await self._overflow.do_without(
                parcel.letter, parts, index, channel.capabilities
            ):
                raise
            await self._send(bot, parcel, parts, index)
            return
        if bot.refused:
            bot.report(None)
        if channel.capabilities.reports_delivery:
            await self.gateway.delivery_reports.confirm(parcel, parts, index, message_id)

    def _retry(self, parcel: LeasedLetter, bot: Bot | None, error: Exception) -> Change | None:
        """None once the letter has been tried for long enough."""
        letter, tries = parcel.letter, parcel.tries + 1
        known = isinstance(error, RetryLater | BadCredentials)
        facts = {"route": letter.route, "tries": tries}
        log.warning("send failed: %s", error, extra=facts, exc_info=None if known else error)
        if bot and isinstance(error, BadCredentials):
            bot.report(error)
        age = time.time() - letter.created_at
        if letter.fallbacks and (age > REROUTE_SECONDS or isinstance(error, BadCredentials)):
            return None
        if self.store.clock.has_passed(letter.created_at + RETRY_SECONDS) and tries > 5:
            return None
        stated = error.wait if isinstance(error, RetryLater) else None
        if bot and stated:
            return self.store.flags.set(parcel.retry_in(stated), f"slowed/{bot.id}", stated)
        long = tries > _LONG_OUTAGE_TRIES
        return parcel.retry_in(_LONG_OUTAGE_BACKOFF if long else backoff(tries, _LONGEST_BACKOFF))


def _named(letter: Letter, parts: list[Part], index: int) -> Part:
    """Its words count, so that a part which takes a failed one's place is not taken for it."""
    part = parts[index]
    facts = f"{letter.id} {letter.route} {index} {len(parts)} {part.plain}".encode(errors="replace")
    return part.model_copy(update={"id": hashlib.blake2b(facts, digest_size=12).hexdigest()})

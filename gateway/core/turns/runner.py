"""Takes one turn of a session: claim, handle, and end in one atomic write."""

import asyncio
import json
import logging
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from agent.outcome import Abort, Stop
from agent.sessions.ledger import LedgerError
from agent.sessions.session import Session
from agent.shares import room
from channels.local import CONNECTED
from channels.messages import Reply
from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.core.people.profiles import Audience
from gateway.core.turns.previews import adopt_preview
from gateway.core.turns.restarts import SETTLE_SECONDS, TurnRestart
from gateway.core.turns.turn import StopRequest, Turn
from gateway.core.turns.unreadable import report_unreadable
from gateway.ids import in_tenant, tenant_of
from gateway.records import Actor, Entry, route_of
from gateway.store import background_jobs
from gateway.store.change import Change
from gateway.store.clients import StoreError
from gateway.store.keys import IDLE
from gateway.store.ledger import RedisLedger
from gateway.store.mailboxes import Claim

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

log = logging.getLogger(__name__)

ATTEMPTS = 3

_STEPS_TRACED = 200


class Runner(Service):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._in_line: set[str] = set()
        self._slots_of = Counter[str]()

    async def take_turn(self, session: str) -> None:
        """Whatever goes wrong here, the entries stay in the mailbox and the sweeper tries again."""
        if self.gateway.config.is_suspended(session):
            return
        if session in self._in_line:  # The sweeper has taken its first wake-up for lost.
            return
        tenant = tenant_of(session)
        if self._has_its_share(tenant):
            return
        self._slots_of[tenant] += 1
        try:
            await self._take_turn(tenant, session)
        finally:
            self._slots_of[tenant] -= 1
            if not self._slots_of[tenant]:
                del self._slots_of[tenant]

    def _has_its_share(self, tenant: str) -> bool:
        """`tenant_slots` lets a few tenants fill a process, so its last tenth is shared."""
        config = self.gateway.config
        free = config.gateway.slots - self._slots_of.total()
        is_scarce = len(config.tenants) > 1 and free <= config.gateway.slots // 10
        return is_scarce and room(free, self._slots_of[tenant], None) <= 0

    async def _take_turn(self, tenant: str, session: str) -> None:
        self._in_line.add(session)
        try:
            await self.gateway.intake.pace(tenant, "turns")
        finally:
            self._in_line.remove(session)
        stop, joining, mailboxes = StopRequest(), TurnRestart(), self.store.mailboxes

        async def look() -> None:
            with suppress(StoreError):
                is_stopped, is_offered = await mailboxes.news(session)
                if is_offered:
                    joining.offer()
                if is_stopped:
                    stop.make()

        try:
            # Watching begins before the claim, so that no stop falls between the two.
            with self.store.signals.watching(
                "stop", session, lambda: self.gateway.background.spawn(look())
            ):
                if claim := await mailboxes.claim(session):
                    # A run that acts as nobody, such as a trigger's, has a person's share too.
                    person = claim.entries[0].actor.person or session
                    with self.gateway.shares.of(tenant, person):
                        await self._run(claim, stop, joining)
        except (Abort, StoreError) as error:
            log.warning("turn left for another try: %r", error, extra={"session": session})
        finally:
            # Each run refers back to its turn, so the whole history would wait for the collector.
            stop.runs.clear()

    async def _run(self, claim: Claim, stop: StopRequest, joining: TurnRestart) -> None:
        began = time.monotonic()
        if claim.stopped:
            stop.make()
        try:
            async with self.store.leases.keep(claim.lease):
                # This primary may be cut off, and the next would have the turn taken again.
                await self.store.await_replicas(Change().holding(claim.lease))
                turn = await self._handle(claim, stop, joining)
                sent = any(entry.message and entry.message.attachments for entry in turn.entries)
                # The history may then lack the message that its files came with.
                if sent and turn.ending.state != "answered" and not joining.begins_again:
                    with suppress(OSError):
                        await self.gateway.files.drop_strays(turn)
        except asyncio.CancelledError:
            with suppress(StoreError):
                await self.store.commit(self.store.mailboxes.hand_back(claim))
            raise
        # Outside `keep`, which would take the end of the lease for its loss.
        if joining.begins_again:
            await self.store.commit_held(self.store.mailboxes.begin_again(claim, SETTLE_SECONDS))
            return
        await self.store.commit_held(self._last_write(turn))
        ending = turn.ending
        facts = {"session": claim.session, "reference": turn.entry.id, "state": ending.state}
        facts |= {"detail": ending.detail} if ending.detail else {}
        level = logging.ERROR if ending.state == "failed" else logging.INFO
        log.log(level, "turn ended", extra=facts | {"ms": round((time.monotonic() - began) * 1000)})
        for follow_up in ending.afterwards:
            follow_up()

    async def _handle(self, claim: Claim, stop: StopRequest, joining: TurnRestart) -> Turn:
        entry = claim.entries[0]
        tenant = self.gateway.config.tenants.get(entry.tenant)
        actor = await self.gateway.people.readmit(tenant, entry) if tenant else None
        if tenant is None or actor is None:
            turn = self._turn(claim, Audience(tenant or Tenant(name=entry.tenant)), entry.actor)
            turn.ending.state, turn.ending.detail = "refused", "the sender is no longer let in"
            await self._report_if_cut_off(entry, tenant)
            return turn
        audience = await self.gateway.profiles.of_turn(tenant, actor, claim)
        turn = replace(self._turn(claim, audience, actor), stop=stop)
        joining.watch(turn)
        if claim.attempt > ATTEMPTS:
            return await self._failed(await self._afresh(turn), f"its worker died {ATTEMPTS} times")
        try:
            await self.gateway.entries[entry.kind](turn)
            if turn.ending.messages:
                await turn.history.load()
                turn.ledger.record(turn.change, turn.history.seal(turn.ending.messages))
        except (Abort, StoreError):
            raise
        except Stop as limit:
            turn = await self._afresh(turn)
            turn.ending.state, turn.ending.detail = "refused", limit.reason
            turn.reply(Reply(text=limit.text, verbatim=True))
        except LedgerError as error:
            await report_unreadable(turn, error)
            return await self._failed(await self._afresh(turn), str(error), "failed_history")
        except Exception as error:
            log.exception("turn failed", extra={"session": claim.session, "reference": entry.id})
            return await self._failed(await self._afresh(turn), repr(error))
        return turn

    async def _report_if_cut_off(self, entry: Entry, tenant: Tenant | None) -> None:
        """Its bot left the config while we were stopped, so nothing can reach its sender."""
        channel = entry.message.address.channel if entry.message else None
        if channel and channel not in CONNECTED and not (tenant and channel in tenant.channels):
            name = tenant.label if tenant else entry.tenant
            await self.gateway.operator.tell(
                f"cut-off/{entry.tenant}/{entry.actor.id}",
                f"{entry.actor.id} was waiting for an answer from {name}'s {channel} bot, which is "
                f"no longer in the config. They get none, and cannot be told (ref {entry.id}).",
            )

    def _turn(self, claim: Claim, audience: Audience, actor: Actor) -> Turn:
        tenant, session = audience.tenant, claim.entries[0].session
        ledger = RedisLedger(self.store, tenant.name, session, claim)
        turn = Turn(
            gateway=self.gateway,
            config=self.gateway.config,
            tenant=tenant,
            actor=actor,
            audience=audience,
            claim=claim,
            ledger=ledger,
            history=Session(ledger, tenant=tenant.name, name=session),
        )
        adopt_preview(turn, claim.settings.get("preview", ""))
        return turn

    async def _afresh(self, old: Turn) -> Turn:
        """Drop what it meant to write, but keep its steps, and its preview for the reply."""
        turn = self._turn(old.claim, old.audience, old.actor)
        turn.ending.steps = old.ending.steps
        adopt_preview(turn, old.ending.preview)
        turn.set("preview", None)
        return turn

    async def _failed(self, turn: Turn, detail: str, sentence: str = "failed") -> Turn:
        turn.mark_failed(detail)
        for feature in self.gateway.features:
            await feature.give_up(turn)
        if not turn.ending.replied:
            turn.say(sentence)
        return turn

    def _last_write(self, turn: Turn) -> Change:
        ending, entry = turn.ending, turn.entry
        steps = json.dumps(ending.steps[-_STEPS_TRACED:])
        references = [each.id for each in turn.entries]
        change = Change().holding(turn.claim.lease)
        change.mark(entry.tenant, references, ending.state, detail=ending.detail, steps=steps)
        change.include(turn.change)
        if turn.session.is_with_people:
            chat = in_tenant(entry.tenant, turn.session.conversation)
            background_jobs.ask(change, IDLE, chat, turn.config.gateway.idle_after)
        if entry.address and (entry.address.channel in CONNECTED or turn.capabilities.hosted):
            change.signal("mail", to=route_of(entry.tenant, entry.address))
        return self.store.mailboxes.finish(change, turn.claim)

"""Picks lasting facts out of chats, many turns at a time, from a cursor in each ledger."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agent.memory import Memory, Unsupported, learn
from agent.messages import Message
from agent.models.base import Model, ModelError, OnText, Request
from agent.outcome import Stop
from agent.run import Identity
from agent.sessions.rows import read_entries
from agent.shares import Places
from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.core.turns.turn import Turn
from gateway.features.history.guests import open_to_guests
from gateway.features.history.speakers import speaker
from gateway.features.memory.indexes import MOST_OPEN, TenantIndexes
from gateway.features.outside.exposure import held_outside, own_part
from gateway.ids import SessionId, in_tenant, tenant_and_session
from gateway.store import background_jobs
from gateway.store.change import Change, Lease
from gateway.store.ledger import RedisLedger
from gateway.store.lines import Line
from gateway.store.store import Store

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

log = logging.getLogger(__name__)

LEARN = "learn"
LOOK_SECONDS = 600
BATCH = 10
"""So many of people's messages are worth a model call. Fewer are, after `LONGEST_WAIT`."""
LONGEST_WAIT = 3 * 3600
CHATS_A_TENANT = 16
"""So many are learnt from at once."""

_CURSOR = "learnt"
_PASSED = "learn_after"
"""A session's setting: what was said there until this time is not learnt from."""
_SAVED = "(I have saved that already, though it may not be listed as known.)"
_ROWS_A_STEP = 600
_AFTER_RESET_SECONDS = 5


class Learner(Service):
    def __init__(self, gateway: "Gateway", indexes: TenantIndexes) -> None:
        super().__init__(gateway)
        self._indexes = indexes
        self._at_once = Places(3 * CHATS_A_TENANT)
        # Each tenant holds its shelf while a model answers, and turns must find one free.
        self.line = Line(self.store, LEARN, self.learn, tenants=MOST_OPEN // 2, each=CHATS_A_TENANT)

    def conclude(self, turn: Turn) -> None:
        if not (turn.entry.message and turn.session.is_chat):
            return
        has_cursor = _CURSOR in turn.claim.settings
        if not turn.tenant.memory.learn:
            if has_cursor:
                turn.set(_CURSOR, None)
            return
        if not has_cursor:
            # What was said while learning was off stays unlearnt.
            turn.set(_CURSOR, str(turn.claim.window.start + len(turn.claim.window.rows)))
        background_jobs.ask(turn.change, LEARN, turn.claim.session, LOOK_SECONDS)

    def abandon(self, turn: Turn) -> None:
        """After `/new` the model no longer sees what was just said, so that cannot wait."""
        if _CURSOR in turn.claim.settings:
            background_jobs.ask(turn.change, LEARN, turn.claim.session, _AFTER_RESET_SECONDS)

    async def pass_over(self, memory: Memory) -> None:
        """Before a person deletes or corrects it, lest what they had said bring it back."""
        tenant, session, mailboxes = memory.scope.tenant, memory.session, self.store.mailboxes
        if session and _CURSOR in (settings := await mailboxes.settings(tenant, session)):
            until = max(memory.changed_at, float(settings.get(_PASSED, 0)))
            change = background_jobs.interrupt(Change(), LEARN, in_tenant(tenant, session))
            await self.store.commit(mailboxes.set(change, tenant, session, _PASSED, str(until)))

    async def learn(self, name: str, lease: Lease) -> Change:
        change, (tenant_name, session) = Change(), tenant_and_session(name)
        tenant = self.gateway.config.tenants.get(tenant_name)
        settings = await self.store.mailboxes.settings(tenant_name, session)
        if tenant is None or not tenant.memory.learn or _CURSOR not in settings:
            return change
        ledger, cursor = RedisLedger(self.store, tenant_name, session), int(settings[_CURSOR])
        rows = await ledger.read(cursor, cursor + _ROWS_A_STEP)
        entries = [e for e in read_entries(rows, cursor) if not (e.erased or e.repeated)]
        said = [entry for entry in entries if speaker(entry.message)]
        wait = said[0].message.created_at + LONGEST_WAIT - time.time() if said else 0
        if len(rows) == _ROWS_A_STEP:
            background_jobs.ask(change, LEARN, name)
        elif wait > 0 and len(said) < BATCH and said[0].sequence >= (await ledger.window()).start:
            return background_jobs.ask(change, LEARN, name, wait)
        passed = float(settings.get(_PASSED, 0))
        messages = [entry.message for entry in entries if entry.message.created_at > passed]
        # The prompt of a schedule and the report of a task are nobody's own words.
        spoken = [
            each
            for each in (open_to_guests(messages) if session.in_room else messages)
            if speaker(each) or (each.role == "assistant" and each.origin in ("", "model"))
        ]
        if actor := await self._indexes.speakers.last(tenant, spoken):
            chosen = tenant.memory.model or tenant.model_for(settings.get("model"))
            model = _WhileHeld(self.gateway.models.chat(tenant, actor, chosen), self.store, lease)
            if not await self._extract(
                tenant, session, model, spoken, range(cursor, cursor + len(rows))
            ):
                return background_jobs.ask(Change(), LEARN, name, background_jobs.RETRY_SECONDS)
        position = str(cursor + len(rows))
        return self.store.mailboxes.set(change, tenant_name, session, _CURSOR, position)

    async def _extract(
        self,
        tenant: Tenant,
        session: SessionId,
        model: Model,
        spoken: Sequence[Message],
        rows: range,
    ) -> bool:
        """False if these messages should be tried again later."""
        person = speaker(next(filter(speaker, spoken)))
        who = Identity(tenant=tenant.name, session=session, person=person, group=session.room)
        outside = await held_outside(self.gateway, who, rows)
        if outside and not session.in_room:
            spoken, outside = [*_own_words(spoken)], False
        try:
            async with self._at_once, self._indexes.of(tenant) as shelf:
                await learn(shelf.memory, model, who, spoken, outside=outside)
        except Unsupported:
            pass
        except (ModelError, Stop) as error:
            log.warning("nothing learnt for now: %s", error, extra={"session": session})
            return isinstance(error, ModelError) and (
                error.failure == "rejected" or error.is_too_large
            )
        return True


def _own_words(spoken: Sequence[Message]) -> Iterator[Message]:
    """Read apart from outside content, they need no mark, which would make every later chat ask.

    The answers may hold some. So may what the model saved, which is therefore only hinted at.
    """
    for message in spoken:
        if words := own_part(message):
            yield message.model_copy(update={"content": words})
        elif any(call.name in ("memory_save", "memory_update") for call in message.tool_calls):
            yield message.model_copy(update={"content": _SAVED})


@dataclass(frozen=True)
class _WhileHeld:
    """An erasure takes the lease away, so that an answer about erased words is never stored."""

    model: Model
    store: Store
    lease: Lease

    @property
    def name(self) -> str:
        return self.model.name

    async def complete(self, request: Request, on_text: OnText | None = None) -> Message:
        answer = await self.model.complete(request, on_text)
        await self.store.commit_held(Change().holding(self.lease))
        return answer

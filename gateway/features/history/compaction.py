"""Keeps each chat's prompt and its share of Redis small, away from the reply's path."""

import logging
from typing import TYPE_CHECKING

from agent.outcome import Outcome, Stop
from agent.run import Run
from agent.sessions import Compactor, Session, SlidingWindow, Summary, SummaryFailed, TokenBudget
from agent.sessions.compaction import MOST_MESSAGES
from agent.sessions.erasure import refill
from agent.sessions.summaries import write_summary
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.aof_rewrite import ask_for_scrub
from gateway.core.feature import Service
from gateway.core.run_kinds import kind_of
from gateway.core.turns.turn import Turn
from gateway.features.history.guests import write_rooms_summary
from gateway.features.history.speakers import Speakers
from gateway.ids import SessionId, tenant_and_session
from gateway.records import NOBODY, Actor, EntryKind
from gateway.store import background_jobs
from gateway.store.change import Change, Lease
from gateway.store.ledger import RedisLedger
from gateway.store.store import Store

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

log = logging.getLogger(__name__)

SUMMARY = EntryKind[Summary]("summary", Summary.model_dump_json, Summary.model_validate_json)

REST_SECONDS = 300
"""After a summary has failed, or while one waits in the mailbox, no other is paid for."""


def open_session(store: Store, tenant: str, session: str) -> Session:
    """To read, beside whatever turn is running."""
    return Session(RedisLedger(store, tenant, session), tenant=tenant, name=session)


class Compaction(Service):
    def __init__(self, gateway: "Gateway", speakers: Speakers) -> None:
        super().__init__(gateway)
        self._speakers = speakers

    def compactor(self, config: Config, tenant: Tenant, model: str, session: str = "") -> Compactor:
        window = self.gateway.models.connected(config, model).context_window
        its = SessionId(session)
        write = write_rooms_summary if its.in_room and its.is_chat else write_summary
        return Compactor(tenant.memory.history_tokens, context_window=window, write=write)

    def _compactor_of(self, turn: Turn) -> Compactor:
        return self.compactor(turn.config, turn.tenant, turn.model_name, turn.session)

    async def equip(self, turn: Turn, run: Run) -> None:
        if kind_of(run.purpose).compacts:
            run.hooks = [*run.hooks, self._compactor_of(turn)]

    async def conclude(self, turn: Turn, outcome: Outcome) -> None:
        compactor = self._compactor_of(turn)
        if turn.session.is_chat and compactor.needs_compaction(turn.history, outcome.unsaved):
            background_jobs.ask(turn.change, "compact", turn.claim.session)

    async def refill(self, turn: Turn) -> None:
        """With too little to call for a new summary at once, so that no model is paid for it."""
        limit = self.compactor(turn.config, turn.tenant, turn.model_name).limit
        budget, few = TokenBudget(limit // 2), SlidingWindow(MOST_MESSAGES // 2)
        await refill(turn.history, lambda left: few(budget(left)))

    async def command(self, turn: Turn, words: str) -> None:
        if not turn.entry.may_steer_session:
            turn.say("command_not_allowed")
            return
        session = open_session(self.store, turn.tenant.name, turn.conversation)
        try:
            posted = await self._summarise(turn.change, turn.tenant, session, turn.actor)
        except SummaryFailed as failure:
            turn.fail(f"compaction: {failure}", "compact_failed")
        else:
            turn.say("compact_done" if posted else "compact_nothing")

    async def in_background(self, name: str, lease: Lease) -> Change:
        change, (tenant_name, session_name) = Change(), tenant_and_session(name)
        tenant = self.gateway.config.tenants.get(tenant_name)
        if tenant is None or await self.store.flags.get(_resting(name)):
            return change
        session = open_session(self.store, tenant_name, session_name)
        actor = await self._speakers.last(tenant, await session.load())
        try:
            if not await self._summarise(change, tenant, session, actor or NOBODY, if_needed=True):
                return change
        except (SummaryFailed, Stop) as failure:
            log.warning("not compacted, and nothing is lost: %s", failure, extra={"session": name})
        return self.store.flags.set(change, _resting(name), REST_SECONDS)

    async def _summarise(
        self,
        change: Change,
        tenant: Tenant,
        session: Session,
        actor: Actor,
        *,
        if_needed: bool = False,
    ) -> bool:
        """Have the change post the summary, if there is one, to the session's own mailbox."""
        settings = await self.store.mailboxes.settings(tenant.name, session.name)
        chats_model = tenant.model_for(settings.get("model"))
        compactor = self.compactor(self.gateway.config, tenant, chats_model, session.name)
        if if_needed and not compactor.needs_compaction(session):
            return False
        model = self.gateway.models.chat(tenant, actor, tenant.memory.model or chats_model)
        if summary := await compactor.summarise(session, model):
            change.post(
                SUMMARY.entry(summary, tenant=tenant.name, session=session.name, actor=NOBODY)
            )
        return summary is not None

    async def apply(self, turn: Turn) -> None:
        await turn.history.load()
        self.store.flags.clear(turn.change, _resting(turn.claim.session))
        if batch := Compactor().seal(turn.history, SUMMARY.payload(turn.entry)):
            turn.ledger.record(turn.change, batch)
        else:
            # An erasure may be what overtook it, and then it has brought erased words back.
            ask_for_scrub(turn.change, turn.config)

    async def archive(self, name: str, lease: Lease) -> Change:
        tenant, session = tenant_and_session(name)
        await RedisLedger(self.store, tenant, session).archive()
        return await self.archive_transcript(name, lease)

    async def archive_transcript(self, name: str, lease: Lease) -> Change:
        tenant, session = tenant_and_session(name)
        # The folder of a tenant that has left the config may be another's by now.
        if tenant in self.gateway.config.tenants:
            await self.store.transcripts.archive(tenant, session)
        return Change()


def _resting(session: str) -> str:
    return f"compacting/{session}"

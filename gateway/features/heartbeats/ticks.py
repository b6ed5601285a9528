"""A heartbeat's turn. What it found, what it sends and what it remembers are one write."""

import time
from dataclasses import replace
from functools import partial

from agent.heartbeat.records import Result, State
from agent.heartbeat.tick import UNREACHABLE, Observation, consult, observe, settle
from agent.heartbeat.verdict import Verdict
from agent.outcome import Outcome
from agent.tools.web import Unreachable
from gateway.core.feature import Service
from gateway.core.turns.turn import Turn
from gateway.features.heartbeats.alerts import NOBODY_TO_ALERT, send_notices, tell_of_health
from gateway.features.heartbeats.checks import ping, run_check
from gateway.features.heartbeats.heartbeat import KIND, TenantHeartbeat
from gateway.features.heartbeats.pages import NotFetchable, check_page
from gateway.features.heartbeats.recipients import Recipients, recipients_of
from gateway.features.heartbeats.run import ask
from gateway.features.heartbeats.state import HeartbeatState, HeartbeatStates
from gateway.features.heartbeats.watch import Watch
from gateway.store.ledger import discard_history
from gateway.store.schedules import FULFILLED_TIMER

ASKS_EVERY = 24 * 3600
"""Owners who deny a call, or let it expire, are not asked for another any sooner."""


class Ticks(Service):
    async def allow_asking(self, turn: Turn, outcome: Outcome) -> None:
        """Only an approved call leads to a run, and it leaves the heartbeat free to ask again."""
        if turn.entry.kind != "decision" or outcome.waiting:
            return
        books = HeartbeatStates(self.store)
        for beat in [*TenantHeartbeat.every(turn.config, turn.tenant), await Watch.running(turn)]:
            if beat and beat.session == turn.session:
                logbook = await books.logbook(beat)
                await books.write(turn.change, beat, logbook.model_copy(update={"asked_at": 0}))

    async def give_up(self, turn: Turn) -> None:
        if beat := await beat_of(turn):
            failed = Observation(verdict=Verdict.failed(turn.ending.detail))
            await self._record(turn, beat, await HeartbeatStates(self.store).logbook(beat), failed)
        if turn.entry.kind == KIND:
            discard_history(turn.change, turn.tenant.name, turn.session)

    async def run(self, turn: Turn) -> None:
        if beat := await beat_of(turn):
            # A watch acts as its person.
            turn = turn if turn.actor.person else replace(turn, actor=beat.actor)
            logbook = await HeartbeatStates(self.store).logbook(beat)
            await self._record(turn, beat, logbook, await self._observe(turn, beat, logbook))
        turn.ending.messages.clear()
        discard_history(turn.change, turn.tenant.name, turn.session)

    async def _observe(
        self, turn: Turn, beat: TenantHeartbeat, logbook: HeartbeatState
    ) -> Observation:
        state, may_ask = logbook.state, time.time() - logbook.asked_at >= ASKS_EVERY
        model = partial(ask, turn, beat, may_ask=may_ask)
        for saved in await turn.history.load():
            if saved.id == turn.entry.id:
                return await consult(beat.rules, model, state, saved)
        check = partial(run_check, beat) if beat.settings.check else None
        if isinstance(beat, Watch) and beat.job.url:
            check = partial(check_page, beat, state.reading, logbook.newsless_at)
        no_model = check and turn.config.models[beat.model].model == "demo"
        try:
            return await observe(beat.rules, state, time.time(), None if no_model else model, check)
        except Unreachable as error:
            cause = f"{error.cause}."
        except NotFetchable as error:
            cause = str(error)
        return Observation(verdict=Verdict.failed(cause, UNREACHABLE))

    async def _record(
        self, turn: Turn, beat: TenantHeartbeat, logbook: HeartbeatState, seen: Observation
    ) -> None:
        books = HeartbeatStates(self.store)
        recipients = await recipients_of(self.gateway.people, beat)
        state, result = settle(
            beat.rules,
            await self._without_lost_notices(logbook.state),
            seen,
            time.time(),
            list(recipients),
            await books.hushes.all(beat.id),
            lambda reading: beat.say("check_failed", status=reading.status),
        )
        closing = _end_if_fulfilled(turn, beat, seen.verdict, result)
        sent = await send_notices(turn, beat, result, state, recipients, closing)
        sent += [] if closing else await tell_of_health(turn, beat, result, recipients)
        await self._tell_of_nobody(beat, recipients, logbook, state)
        asked_at = result.at if seen.verdict.needs_approval else logbook.asked_at
        after = logbook.model_copy(
            update={"state": state, "had_recipients": bool(recipients), "asked_at": asked_at}
        )
        await books.write(turn.change, beat, after.with_result(result, sent))
        self._show_health(turn, beat, result)

    async def _without_lost_notices(self, state: State) -> State:
        notices = [told.notice for problem in state.problems for told in problem.told.values()]
        traces = await self.store.reports.traces(notices)
        return state.unheard({trace.reference for trace in traces if trace.state == "dead"})

    async def _tell_of_nobody(
        self, beat: TenantHeartbeat, recipients: Recipients, before: HeartbeatState, now: State
    ) -> None:
        """When that is first seen, and again for each new problem."""
        if recipients or beat.settings.target == "none":
            return
        known = {problem.id for problem in before.state.problems}
        if before.had_recipients or any(problem.id not in known for problem in now.problems):
            name = beat.config.name_of(beat.id)
            text = f"Heartbeat {name} {NOBODY_TO_ALERT} `pulsegate heartbeats` shows its alerts."
            await self.gateway.operator.tell(f"heartbeat/{beat.id}/nobody", text)

    def _show_health(self, turn: Turn, beat: TenantHeartbeat, result: Result) -> None:
        if result.error:
            turn.ending.state, turn.ending.detail = "failed", result.error
        elif secret := beat.settings.ping_url:
            url, background = secret.get_secret_value(), self.gateway.background
            turn.ending.afterwards.append(lambda: background.spawn(ping(beat.id, url)))


def _end_if_fulfilled(turn: Turn, beat: TenantHeartbeat, verdict: Verdict, result: Result) -> str:
    """Return the id of the alert that ends it. What is sent in doubt ends no watch."""
    alerts = [notice.id for notice in result.notices if notice.kind == "alert"]
    is_reported = verdict.complete and verdict.findings and alerts
    if not (isinstance(beat, Watch) and beat.job.once and is_reported):
        return ""
    turn.change.set_timer(FULFILLED_TIMER, "/".join([beat.job.name, *alerts]), time.time())
    return alerts[-1]


async def beat_of(turn: Turn) -> TenantHeartbeat | None:
    """None for any other turn, and for a tick of one that has been paused or taken away."""
    entry = turn.entry
    if entry.kind != KIND:
        return None
    if watch := await Watch.running(turn):
        return None if watch.job.paused else watch
    beat = TenantHeartbeat.find(turn.config, entry.tenant, entry.subject)
    return beat if beat and beat.session == entry.session else None

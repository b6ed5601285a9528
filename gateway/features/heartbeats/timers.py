"""Turns due times into mailbox entries: one for each tick, and never two waiting."""

import time

from agent.heartbeat.tick import Rules
from gateway.config.schema import Config
from gateway.core.feature import Service
from gateway.features.heartbeats.heartbeat import KIND, TenantHeartbeat
from gateway.features.heartbeats.state import EVERY_TENANT, HeartbeatStates, Plan
from gateway.ids import parts_of, tenant_and_name
from gateway.records import Actor, Entry, EntryKind
from gateway.store.change import Change, Timer
from gateway.store.clock import Correction
from gateway.store.mailboxes import Mailboxes

_TRIES = 10
_STAGGER_SECONDS = 0.03
"""Between heartbeats that are planned together: a few times what a tick costs the process."""
_LONGEST_STAGGER = 60

TICK = EntryKind[float](KIND, "{:.3f}".format, float)
"""Carries the time at which it was due."""


def tick(tenant: str, name: str, session: str, due: float, actor: Actor) -> Entry:
    return TICK.entry(due, tenant=tenant, session=session, actor=actor, subject=name)


def post_tick(change: Change, beat_id: str, session: str, due: float) -> Change:
    """The change is refused while an earlier tick waits or runs."""
    # The turn takes its grants from the config that is in force when it begins.
    actor = Actor(person="", role="member", grants=())
    entry = tick(*tenant_and_name(beat_id), session, due, actor)
    return Mailboxes.require_room(change, entry, 1).post(entry)


class HeartbeatTimers(Service):
    async def plan(self, config: Config) -> None:
        # A plan is refused if a tick, or another process's reload, has just changed it.
        for _ in range(_TRIES):
            if not any(await self.store.attempt(*await self._replan(config))):
                return

    async def _replan(self, config: Config) -> list[Change]:
        books, now = HeartbeatStates(self.store), time.time()
        changes: list[Change] = []
        plans = await books.plans.all(EVERY_TENANT)
        for beat in TenantHeartbeat.every(config):
            old, every = plans.pop(beat.id, None), beat.settings.every
            if old and (old.every, old.session) == (every, beat.session):
                continue
            change = books.plans.require_unchanged(Change(), EVERY_TENANT, beat.id, old)
            stagger = len(changes) * _STAGGER_SECONDS % min(every, _LONGEST_STAGGER)
            due = (old.due - old.every if old else now + stagger) + every
            plan = Plan(session=beat.session, every=every, due=due, stagger=stagger)
            changes.append(self._set(change, beat.id, plan))
        for gone in (beat_id for beat_id in plans if not config.is_suspended(beat_id)):
            change = books.plans.delete(Change(), EVERY_TENANT, gone).clear_timer(KIND, gone)
            await books.forget(change, gone)
            changes.append(change)
        return changes

    async def correct(self, correction: Correction) -> None:
        """None is ever due more than one interval ahead. One that is overdue just ticks."""
        plans, changes = HeartbeatStates(self.store).plans, []
        for beat_id, plan in (await plans.all(EVERY_TENANT)).items():
            if plan.due > (due := time.time() + plan.every + plan.stagger):
                change = plans.require_unchanged(Change(), EVERY_TENANT, beat_id, plan)
                changes.append(self._set(change, beat_id, plan.model_copy(update={"due": due})))
        await self.store.attempt(*changes)

    async def fire(self, timer: Timer) -> None:
        if (plan := await HeartbeatStates(self.store).plans.get(EVERY_TENANT, timer.id)) is None:
            await self.store.commit(Change().firing(timer))
            return
        beat, now = TenantHeartbeat.find(self.gateway.config, *parts_of(timer.id)), time.time()
        rules = Rules(every=plan.every, active_hours=beat.rules.active_hours if beat else None)
        due = rules.next_due(plan.due, now)
        # The end of an outage, or the start of the active hours, is the same moment for many.
        due += 0 if due == plan.due + plan.every else plan.stagger
        following = plan.model_copy(update={"due": due})
        busy = following.model_copy(update={"busy": plan.busy + 1, "busy_at": now})
        posted = post_tick(Change().firing(timer), timer.id, plan.session, plan.due)
        # Only one of the two can fire the timer.
        await self.store.attempt(
            self._set(posted, timer.id, following),
            self._set(Change().firing(timer), timer.id, busy),
        )

    def _set(self, change: Change, beat_id: str, plan: Plan) -> Change:
        HeartbeatStates(self.store).plans.put(change, EVERY_TENANT, beat_id, plan)
        return change.set_timer(KIND, beat_id, plan.due)

"""Listing and changing schedules, for the console, the command line and chat."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from gateway.config.tenant import Tenant
from gateway.core.personal_data import Order
from gateway.core.turns.turn import Turn
from gateway.features.heartbeats.watch import session_of
from gateway.features.privacy.orders import Orders
from gateway.features.schedules.results import settle
from gateway.problem import OperatorError
from gateway.store.change import Change
from gateway.store.schedules import Job, Jobs, Stored
from gateway.store.store import Store

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

Action = Literal["pause", "resume", "cancel"]


class NoSuchSchedule(OperatorError):
    pass


class Declared(OperatorError):
    """A schedule from the config would come back with the next reload."""


async def list_schedules(gateway: "Gateway", tenant: str) -> list[Job]:
    """Everyone's, soonest first. Each has its `next_run` and its `last` result."""
    return soonest_first(await Jobs(gateway.store).of_tenant(tenant))


async def stored_for(gateway: "Gateway", tenant: Tenant, person: str) -> list[Stored]:
    """What they made under a bare id is theirs still, once that id is listed under their name."""
    return await Jobs(gateway.store).of_people(tenant.name, tenant.keys_of(person))


async def stored_here(turn: Turn) -> list[Stored]:
    """The actor's own. In a room, only what they set in that room."""
    own = await stored_for(turn.gateway, turn.tenant, turn.actor.person)
    return [each for each in own if turn.entry.private or is_set_here(turn, each.job)]


async def others_here(turn: Turn) -> list[Job]:
    """What others have set to come in the turn's room. All there may see it."""
    if turn.entry.private:
        return []
    own = turn.tenant.keys_of(turn.actor.person)
    return [
        job
        for job in await Jobs(turn.gateway.store).in_rooms(turn.tenant.name)
        if is_set_here(turn, job) and job.comes_in_a_room and job.person not in own
        if not job.declared  # The config's words were never shown there.
    ]


async def shared_here(turn: Turn, job_id: str) -> Stored | None:
    """Another's, if it is the whole room's and the actor may change it."""
    stored = await Jobs(turn.gateway.store).get(f"{turn.tenant.name}/{job_id}")
    is_shared = stored and stored.job.shared and is_set_here(turn, stored.job)
    return stored if is_shared and turn.actor.role != "guest" else None


def is_set_here(turn: Turn, job: Job) -> bool:
    """Whether it was asked for in the turn's room, in any thread that all here can read."""
    here = turn.entry.target.address
    there = job.asked_in.address if job.in_room and job.asked_in else None
    if there is None or (there.channel, there.chat) != (here.channel, here.chat):
        return False
    return there.thread in ("", here.thread) or not turn.capabilities.private_threads


async def change_schedule(gateway: "Gateway", tenant: str, job_id: str, action: Action) -> Job:
    """Pause, resume or cancel anyone's schedule. Return it as it is now, or last was."""
    while stored := await Jobs(gateway.store).get(f"{tenant}/{job_id}"):
        change = Change()
        job = act_on(gateway.store, change, stored, action)
        if await gateway.store.commit(change):
            return job
    raise NoSuchSchedule(f'{tenant} has no schedule "{job_id}".')


def act_on(store: Store, change: Change, stored: Stored, action: Action) -> Job:
    job = stored.job
    if action == "cancel":
        if job.declared:
            raise Declared(f'"{job.id}" is set in the config. Remove it there, or pause it.')
        remove(store, change, stored)
        return job
    if action == "pause":
        job = job.model_copy(update={"paused": True, "next_run": None})
    elif job.paused:
        job = job.model_copy(update={"paused": False, "next_run": job.first_due()})
    settle(change, stored, job)
    return job


def remove(store: Store, change: Change, stored: Stored, request: str = "") -> Change:
    """A watch's session is erased, which stops its tick. `request` is as in an `Order`."""
    if stored.job.kind == "watch":
        order = Order(what="everything", request=request)
        Orders(store).give(change, stored.job.tenant, session_of(stored.job), order)
    return stored.remove(change)


def soonest_first(jobs: Iterable[Job]) -> list[Job]:
    return sorted(jobs, key=lambda job: (job.next_run or math.inf, job.id))

"""One person's schedules, to export or to erase."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from agent.dispatch import parse_arguments
from agent.messages import Message
from agent.tools.base import ToolError
from gateway.config.tenant import Tenant
from gateway.core.personal_data import Erasure
from gateway.features.schedules.chat import schedule
from gateway.features.schedules.service import soonest_first, stored_for
from gateway.store.change import Change
from gateway.store.schedules import Job, Jobs, Stored

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


async def schedules_of(gateway: "Gateway", tenant: Tenant, person: str) -> list[Job]:
    return soonest_first(each.job for each in await stored_for(gateway, tenant, person))


async def erase_person(gateway: "Gateway", tenant: Tenant, person: str) -> int:
    """Remove all that they made, and return how many. What the config declares stays."""
    erased = 0
    while own := [s for s in await stored_for(gateway, tenant, person) if not s.job.declared]:
        refusals = await gateway.store.attempt(*(each.remove(Change()) for each in own))
        erased += refusals.count("")
    return erased


async def schedules_taken(gateway: "Gateway", erasure: Erasure) -> list[Stored]:
    """A room's are their creators', and go only if they have the words."""
    jobs, tenant, rooms = Jobs(gateway.store), erasure.tenant, gateway.people.rooms
    if not erasure.who.group:
        found = await jobs.of_people(tenant.name, [erasure.order.person])
    else:
        here = [
            job.name
            for job in (await jobs.of_tenant(tenant.name) if erasure.order.words else ())
            if job.asked_in and await rooms.session(tenant, job.asked_in.address) == erasure.session
        ]
        found = list((await jobs.many(here)).values())
    return [each for each in found if not each.job.declared and erasure.takes(each.job.text)]


def occurrences_of(messages: Iterable[Message]) -> Callable[[Message], bool]:
    """Tells the messages in which what these scheduled came back, when it was due."""
    texts = _texts_scheduled(messages)

    def is_one(message: Message) -> bool:
        if message.origin == "note":
            return message.content in texts
        return message.origin == "schedule" and message.content.partition("\n")[2] in texts

    return is_one


def _texts_scheduled(messages: Iterable[Message]) -> set[str]:
    texts = set()
    for call in (c for each in messages for c in each.tool_calls if c.name == schedule.__name__):
        with suppress(ToolError):
            texts.add(str(parse_arguments(call).get("text", "")))
    return texts - {""}

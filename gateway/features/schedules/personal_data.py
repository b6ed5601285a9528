"""One person's schedules, to export or to erase."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from agent.dispatch import parse_arguments
from agent.messages import Message
from agent.tools.base import ToolError
from gateway.config.tenant import Tenant
from gateway.features.schedules.chat import schedule
from gateway.features.schedules.service import soonest_first, stored_for
from gateway.store.change import Change
from gateway.store.schedules import Job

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


def texts_scheduled(messages: Iterable[Message]) -> set[str]:
    """Each comes back into the history when its job is due."""
    texts = set()
    for call in (c for each in messages for c in each.tool_calls if c.name == schedule.__name__):
        with suppress(ToolError):
            texts.add(str(parse_arguments(call).get("text", "")))
    return texts - {""}

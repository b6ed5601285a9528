"""Records in the host's memory, which several processes may change at once."""

from collections.abc import Callable
from typing import TypeVar

from pydantic import BaseModel

from channels.protocol import Host

R = TypeVar("R", bound=BaseModel)


async def recall(host: Host, key: str, record: type[R]) -> R:
    return record.model_validate_json(await host.recall(key) or "{}")


async def revise(host: Host, key: str, record: type[R], edit: Callable[[R], object]) -> R:
    """Have `edit` change the record in place, again if another process was quicker."""
    while True:
        stored = await host.recall(key)
        edit(found := record.model_validate_json(stored or "{}"))
        if await host.swap(key, stored, found.model_dump_json()):
            return found

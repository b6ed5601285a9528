"""What was said in rooms without a mention of the bot.

overheard:<route>       the latest lines of a room or a topic, by when they were said
overheard-in:<tenant>   the routes that have some
"""

import time
from collections.abc import Callable

from agent.messages import Record
from gateway.ids import tenant_of
from gateway.store.change import Change, Timer
from gateway.store.keys import key
from gateway.store.store import Store

TIMER = "overheard"
KEPT_SECONDS = 3600
MOST_LINES = 50


class Line(Record):
    heard_at: float
    """First, so that it orders the lines which a platform dates to the same second."""
    version: int = 1
    at: float
    id: str
    """The same for an edit or a repeat of it."""
    reference: str
    """That of its entry, should it turn out to be part of a message for the bot."""
    person: str
    name: str
    text: str
    is_borrowed: bool = False
    """It forwards or quotes someone else's words."""


class Overheard:
    def __init__(self, store: Store) -> None:
        self._store, self._client = store, store.client

    @staticmethod
    def add(change: Change, route: str, line: Line) -> Change:
        change.command("ZADD", _lines(route), line.at, line.model_dump_json())
        change.command("ZREMRANGEBYRANK", _lines(route), 0, -MOST_LINES - 1)
        change.command("SADD", key("overheard-in", tenant_of(route)), route)
        return change.set_timer(TIMER, route, line.at + KEPT_SECONDS, keep_existing=True)

    async def lines(self, route: str) -> list[Line]:
        """Oldest first, and of each only its latest wording."""
        rows = await self._client.zrangebyscore(_lines(route), time.time() - KEPT_SECONDS, "+inf")
        return list({line.id: line for line in map(Line.model_validate_json, rows)}.values())

    async def routes(self, tenant: str) -> list[str]:
        return sorted(await self._client.smembers(key("overheard-in", tenant)))

    async def drop(self, route: str, chosen: Callable[[Line], bool]) -> None:
        rows = await self._client.zrange(_lines(route), 0, -1)
        if doomed := [row for row in rows if chosen(Line.model_validate_json(row))]:
            await self._store.commit(Change().command("ZREM", _lines(route), *doomed))

    async def expire(self, timer: Timer) -> None:
        """If a line arrives meanwhile, the change is refused and the timer comes round again."""
        name, change = _lines(timer.id), Change().firing(timer)
        await self._client.zremrangebyscore(name, "-inf", time.time() - KEPT_SECONDS)
        if oldest := await self._client.zrange(name, 0, 0, withscores=True):
            change.set_timer(TIMER, timer.id, oldest[0][1] + KEPT_SECONDS)
        else:
            change.require("changed", ("EXISTS", name), equals="0")
            change.command("SREM", key("overheard-in", tenant_of(timer.id)), timer.id)
        await self._store.commit(change)


def _lines(route: str) -> str:
    return key("overheard", route)

"""`/ack` and `/snooze`. They reach only the problems that were told in that chat."""

import re
import time
from datetime import datetime

from agent.heartbeat.records import Hush
from agent.sessions.trimming import shorten
from gateway.config.values import parse_duration
from gateway.core.turns.turn import Turn
from gateway.features.heartbeats.heartbeat import TenantHeartbeat
from gateway.features.heartbeats.state import HeartbeatStates
from gateway.features.heartbeats.watch import Watch

SNOOZE = "4h"

_LONGEST_SNOOZE = 366 * 86400
_SNOOZE_WORDS = re.compile(r"(?:([0-9a-f]{8})\b)?\s*(?:for\s+)?(.*)", re.DOTALL | re.IGNORECASE)


async def ack(turn: Turn, words: str) -> None:
    problems = await _hush(turn, words.lower(), None)
    turn.say("ack_done" if problems else "ack_nothing", problems=problems)


async def snooze(turn: Turn, words: str) -> None:
    found = _SNOOZE_WORDS.fullmatch(words)
    assert found, "every part of it is optional"
    try:
        until = time.time() + min(parse_duration(found[2] or SNOOZE), _LONGEST_SNOOZE)
    except ValueError:
        turn.say("snooze_usage")
        return
    problems = await _hush(turn, (found[1] or "").lower(), until)
    local = datetime.fromtimestamp(until, turn.audience.zone)
    sentence = "snooze_done" if problems else "ack_nothing"
    turn.say(sentence, problems=problems, until=f"{local:%Y-%m-%d %H:%M}")


async def _hush(turn: Turn, chosen: str, until: float | None) -> str:
    """Hush the problem with that id, or all. Return a line for each."""
    books, here, lines = HeartbeatStates(turn.gateway.store), _recipient(turn), []
    watches = await Watch.all_of(turn.gateway.store, turn.config, turn.tenant, turn.actor.person)
    for beat in [*TenantHeartbeat.every(turn.config, turn.tenant), *watches]:
        for problem in (await books.logbook(beat)).state.problems:
            if here in problem.told and chosen in ("", "all", problem.id):
                hush = Hush(until=until, by=turn.tenant.name_of(turn.actor.person))
                books.hushes.put(turn.change, beat.id, problem.id, hush)
                lines.append(shorten(problem.text, 75))
    return "\n".join(lines)


def _recipient(turn: Turn) -> str:
    entry = turn.entry
    if entry.private or entry.address is None:
        return turn.actor.person
    return entry.address.model_copy(update={"thread": ""}).key

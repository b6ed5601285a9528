"""Breaks off an exchange with a bot that its platform does not flag, such as an auto-responder.

A bot answers every reply at once and never tires, so each such answer adds to a score, and anything
else clears it. A bot also writes only when written to, so leaving one message unanswered ends it.
"""

import time
from typing import NamedTuple
from zlib import crc32

from channels.local import CONNECTED
from channels.messages import InboundMessage
from gateway.core.feature import Feature
from gateway.core.turns.turn import Turn

LIMIT = 60
ROOM_POINTS, REPEAT_POINTS = 2, 6
SOONEST_SECONDS = 0.5
"""A message that comes sooner was written before our reply was seen, so it does not answer it."""
LATEST_SECONDS = 30
PAUSE_SECONDS = 60
SHORTEST_REPEAT = 16
"""People do say "yes" or "next" many times over."""

_SETTING = "streak"


class _Streak(NamedTuple):
    sender: int = -1
    words: int = -1
    score: int = 0
    at_ms: int = 0


class LoopGuard(Feature):
    async def intercept(self, turn: Turn) -> bool:
        address, message = turn.entry.address, turn.entry.message
        if not (address and message and turn.tenant.stop_loops) or address.channel in CONNECTED:
            return False
        if turn.claim.attempt > 1:  # It was let through once, and may be half done.
            return False
        now, sender = time.time(), _mark(turn.actor.id)
        last = _Streak(*map(int, turn.claim.settings.get(_SETTING, "").split()))
        if last.sender != sender or last.score < LIMIT or now > last.at_ms / 1000 + PAUSE_SECONDS:
            score = await _score(turn, last, message, now) if last.sender == sender else 0
            turn.set(_SETTING, f"{sender} {_mark(message.text)} {score} {int(now * 1000)}")
            if score < LIMIT:
                return False
            turn.say("loop_paused")
        turn.ending.state, turn.ending.detail = "refused", "its sender seems to be a bot"
        return True

    async def abandon(self, turn: Turn) -> None:
        turn.set(_SETTING, None)


async def _score(turn: Turn, last: _Streak, message: InboundMessage, now: float) -> int:
    history = await turn.history.load()
    # A turn that failed leaves no reply in the history.
    waited = now - max(last.at_ms / 1000, history[-1].created_at if history else 0)
    text = "" if message.attachments else message.text  # Many files may share one caption.
    repeats = len(text) >= SHORTEST_REPEAT and _mark(text) == last.words
    if waited > LATEST_SECONDS or last.score >= LIMIT:
        return 0
    if waited < SOONEST_SECONDS:
        # A bot that answers each part of a long reply always has a message waiting.
        return last.score + 1 if repeats else 0
    if repeats:
        return last.score + REPEAT_POINTS
    # In private, quick and varied answers are what a person gives in a quiz or a lesson.
    return 0 if turn.entry.private else last.score + ROOM_POINTS


def _mark(text: str) -> int:
    """Too short to give the text away, since it outlasts an erasure."""
    return crc32(text.encode(errors="replace")) & 0xFFFF

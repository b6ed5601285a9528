"""Begins a turn again when the rest of its sender's act arrives, so that no message has to wait."""

import time

from channels.local import CONNECTED
from gateway.core.intake.acts import MOMENT_SECONDS, TYPING_SECONDS, Shape
from gateway.core.turns.turn import Turn

SETTLE_SECONDS = 0.3
"""Before the new start, since a second part is seldom the last."""


class TurnRestart:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._turn: Turn | None = None
        self._is_offered = self._gave_way = False

    @property
    def begins_again(self) -> bool:
        """Messages that never reached the agent, as in a hand-over, have been dealt with."""
        return bool(self._gave_way and self._turn and self._turn.stop.runs)

    def watch(self, turn: Turn) -> None:
        self._turn = turn
        self._consider()

    def offer(self) -> None:
        """The sender has written again."""
        self._is_offered = True
        self._consider()

    def _consider(self) -> None:
        if self._is_offered and (turn := self._turn) and self._may_give_way(turn):
            self._gave_way = True
            turn.stop.make()

    def _may_give_way(self, turn: Turn) -> bool:
        """While it is young, and has shown and done nothing."""
        message = turn.entry.message
        if not message or message.address.channel in CONNECTED or turn.claim.attempt > 1:
            return False
        patience = TYPING_SECONDS if Shape.of(message).lacks_question else MOMENT_SECONDS
        has_acted = any(
            run.saved or any(each.tool_calls for each in run.unsaved) for run in turn.stop.runs
        )
        return time.monotonic() - self._began <= patience and not (has_acted or turn.ending.preview)

"""Tells the operator what providers refuse, which a fallback or a smaller toolset would hide."""

import time
from typing import TYPE_CHECKING

from agent.models.base import ModelError
from gateway.core.feature import Service
from gateway.ids import reference

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

REJECTIONS = 3
"""So many in a day point to the config. One may be a bad picture."""
_DAY = 86400


class Complaints(Service):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._rejected_at: dict[str, list[float]] = {}

    def failed(self, name: str, error: ModelError) -> None:
        if error.failure in ("auth", "billing"):
            text = f'The model "{name}" is refused. Check its api_key and its credit: {error}'
            self._tell(f"model/{name}", text)
        elif error.failure == "rejected" and self._keeps_rejecting(name):
            text = f'The model "{name}" keeps rejecting requests. Run `pulsegate doctor`. {error}'
            self._tell(f"rejected/{name}", text)

    def left_out(self, text: str) -> None:
        self._tell(f"left-out/{reference(text)}", text)

    def _keeps_rejecting(self, name: str) -> bool:
        now = time.monotonic()
        times = [*(at for at in self._rejected_at.pop(name, ()) if now - at < _DAY), now]
        if len(times) < REJECTIONS:
            self._rejected_at[name] = times
        return len(times) >= REJECTIONS

    def _tell(self, topic: str, text: str) -> None:
        self.gateway.background.spawn(self.gateway.operator.tell(topic, text))

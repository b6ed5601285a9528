"""Platforms that accept a message first, and say only later whether it went through."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

from channels.errors import ChannelError, RetryLater, Undeliverable, WindowClosed
from channels.messages import DeliveryReport, Part
from gateway.config.tenant import Tenant
from gateway.core.feature import Feature, TimerHandler
from gateway.records import Letter
from gateway.store.change import Change, Timer
from gateway.store.clients import StoreError
from gateway.store.outboxes import LeasedLetter
from gateway.store.personal_data import keep_copy

REPORT_SECONDS = 5
"""How long the next part waits for this one's report, so that the two cannot swap."""

_KEPT_SECONDS = 24 * 3600
_GOOD_NEWS_SECONDS = 600


class DeliveryReports(Feature):
    """A report may come before its send has returned, while it waits, or long after."""

    def timers(self) -> Mapping[str, TimerHandler]:
        return {"report": self._late_failure}

    def note(self, tenant: Tenant, report: DeliveryReport) -> Change:
        change, name = Change(), f"{tenant.name}/{report.message_id}"
        if report.state == "sent":
            self.store.flags.set(change, f"went/{name}", _GOOD_NEWS_SECONDS)
        else:
            self.store.flags.set(change, f"failed/{name}", _KEPT_SECONDS, report.model_dump_json())
            # By then a send that is still waiting has dealt with it.
            change.set_timer("report", name, time.time() + 2 * REPORT_SECONDS)
        return change.signal("report", name)

    async def confirm(
        self, parcel: LeasedLetter, parts: list[Part], index: int, message_id: str
    ) -> None:
        """Note the send, then wait a little for the platform's word, and raise what it says.

        The note comes first, so that a process that ends while it waits causes no duplicate.
        """
        flags, name = self.store.flags, f"{parcel.letter.tenant}/{message_id}"
        only_this = {"parts": (parts[index],), "note_in": "", "held_at": None}
        is_rest = parcel.letter.is_rest or len(parts) > 1
        alone = parcel.letter.model_copy(update=only_this | {"is_rest": is_rest})
        receipt = parcel.receipt(parts, index + 1)
        keep_copy(receipt, alone.route, f"sent/{name}", _KEPT_SECONDS, alone)
        await self.store.commit_held(receipt)
        if failure := await self._failure_soon(name):
            await self.store.commit_held(flags.clear(parcel.receipt(parts, index), f"sent/{name}"))
            raise _error(failure)

    async def _failure_soon(self, name: str) -> str | None:
        """One that is missed here is left to `_late_failure`."""
        flags, news = self.store.flags, asyncio.Event()
        with (
            self.store.signals.watching("report", name, news.set),
            suppress(TimeoutError, StoreError),
        ):
            async with asyncio.timeout(REPORT_SECONDS):
                while not (failure := await flags.get(f"failed/{name}")):
                    if await flags.get(f"went/{name}"):
                        break
                    await news.wait()
                    news.clear()
                return failure
        return None

    async def _late_failure(self, timer: Timer) -> None:
        flags, change = self.store.flags, Change().firing(timer)
        sent, failure = await flags.get(f"sent/{timer.id}"), await flags.get(f"failed/{timer.id}")
        if sent and failure:
            flags.clear(change, f"sent/{timer.id}")
            letter, error = Letter.model_validate_json(sent), _error(failure)
            if isinstance(error, Undeliverable):
                await self.gateway.courier.give_up(change, letter, error)
            elif self.store.clock.has_passed(letter.created_at + _KEPT_SECONDS):
                await self.gateway.courier.give_up(change, letter, Undeliverable(str(error)))
            else:
                change.send(letter)
        await self.store.commit(change)


def _error(stored: str) -> ChannelError:
    report = DeliveryReport.model_validate_json(stored)
    if report.state == "retry":
        return RetryLater(report.reason)
    return (WindowClosed if report.state == "window_closed" else Undeliverable)(report.reason)

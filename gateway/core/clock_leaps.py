"""Follows the clock, and puts due times right when it turns out to have been wrong."""

import logging
from collections import defaultdict
from datetime import UTC, datetime

from channels.notes import moment
from gateway.core.gateway import Gateway
from gateway.store.change import Change
from gateway.store.clock import ClockReading, Correction

log = logging.getLogger(__name__)

_TOLD_SECONDS = 2 * 24 * 3600
"""A shorter leap ahead is most often an outage, which the operator knows of."""


async def follow_clock(gateway: Gateway) -> None:
    clock = gateway.store.clock
    while not clock.is_noted:
        change, reading, correction = await clock.follow()
        if correction:
            log.warning("the clock has been set; due times follow it")
            await _correct(gateway, change, correction)
        if await gateway.store.commit(change):
            clock.noted(reading)
            if reading.landed == reading.seen:
                await _report(gateway, reading)
            await _report_outage(gateway, reading)


async def _correct(gateway: Gateway, change: Change, correction: Correction) -> None:
    correctors = {k: c for feature in gateway.features for k, c in feature.correctors().items()}
    for correct in correctors.values():
        await correct(correction)
    for kind in correction.timers.keys() - correctors.keys():
        for timer_id, due in correction.timers[kind].items():
            change.set_timer(kind, timer_id, due + correction.seconds)


async def _report(gateway: Gateway, reading: ClockReading) -> None:
    was, now = (datetime.fromtimestamp(at, UTC) for at in (reading.sure, reading.seen))
    text = f"The clock read {was:%Y-%m-%d %H:%M} UTC when last seen, and now {now:%Y-%m-%d %H:%M}."
    if reading.leap > 0:
        text += (
            " In case that is wrong, nothing that fell due between the two is run, dropped or "
            f"erased for {reading.doubt_seconds / 60:.0f} min."
        )
    if 0 < reading.leap < _TOLD_SECONDS:
        log.info("%s", text)
    else:
        await gateway.operator.tell("clock", f"{text} If the time is wrong, correct it.")


async def _report_outage(gateway: Gateway, reading: ClockReading) -> None:
    """Nobody else knows of the messages that a platform has given up on."""
    began = reading.sure - reading.away
    lost: dict[tuple[str, float], list[str]] = defaultdict(list)
    for tenant in gateway.config.tenants.values():
        for channel, settings in tenant.channels.items():
            if reading.away > settings.longest_outage:
                lost[channel, reading.sure - settings.longest_outage].append(tenant.label)
    lines = [
        f"{channel} until {moment(until)}: {', '.join(tenants)}"
        for (channel, until), tenants in lost.items()
    ]
    if lines:
        heading = (
            f"Pulsegate was down from {moment(began)}, for longer than some platforms keep "
            "messages. Whoever wrote to these bots gets no answer, and should write again:"
        )
        await gateway.operator.tell("outage", "\n".join([heading, *lines]))

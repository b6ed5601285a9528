"""Notices to systemd, as sd_notify(3) has them. Without systemd they do nothing."""

import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


def notify(*assignments: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    abstract = address.startswith("@")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)
        try:
            sender.sendto(
                "\n".join(assignments).encode(), f"\0{address[1:]}" if abstract else address
            )
        except OSError as error:
            log.warning("systemd cannot be notified: %s", error)


def watchdog_seconds() -> float | None:
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 1e6 if microseconds.isdecimal() else None


def set_watchdog(more_seconds: float = 0) -> None:
    """Make the watchdog wait as long as the unit says, or so much longer."""
    if seconds := watchdog_seconds():
        notify(f"WATCHDOG_USEC={round((seconds + more_seconds) * 1e6)}")


@contextmanager
def reloading() -> Iterator[None]:
    notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
    try:
        yield
    finally:
        notify("READY=1")

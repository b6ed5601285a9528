"""Hints between processes. They can be missed, so the truth is always in a key."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import redis.asyncio

from gateway.store.clients import StoreError
from gateway.store.keys import key

log = logging.getLogger(__name__)

Receiver = Callable[[str, str], None]
"""Takes a topic and its text. An empty topic means that signals may have been missed."""


class Signals:
    def __init__(self, client: redis.asyncio.Redis) -> None:
        self._client = client
        self._pubsub = client.pubsub()
        self._watchers: dict[str, set[Callable[[], object]]] = defaultdict(set)
        self._readers: dict[str, list[Callable[[str], object]]] = defaultdict(list)
        self._receivers: dict[str, list[Receiver]] = {}

    async def send(self, topic: str, text: str = "", to: str = "all") -> int:
        """Return how many processes listen."""
        return int(await self._client.publish(key("signal", to), f"{topic} {text}"))

    @contextmanager
    def watching(self, topic: str, text: str, look: Callable[[], object]) -> Iterator[None]:
        """Call `look` when all are sent that signal, or may have been."""
        signal = f"{topic} {text}"
        self._watchers[signal].add(look)
        try:
            yield
        finally:
            self._watchers[signal].discard(look)
            if not self._watchers[signal]:
                del self._watchers[signal]

    @contextmanager
    def reading(self, topic: str, read: Callable[[str], object]) -> Iterator[None]:
        """Call `read` with the text of each signal on a topic. Only `watching` hears of a gap."""
        self._readers[topic].append(read)
        try:
            yield
        finally:
            self._readers[topic].remove(read)

    @asynccontextmanager
    async def receiving(self, to: str, receiver: Receiver) -> AsyncIterator[None]:
        """Take the signals that are sent to one name."""
        channel = key("signal", to)
        self._receivers.setdefault(channel, []).append(receiver)
        try:
            await self._pubsub.subscribe(channel)
            yield
        finally:
            self._receivers[channel].remove(receiver)
            if not self._receivers[channel]:
                del self._receivers[channel]
                with suppress(StoreError):
                    await self._pubsub.unsubscribe(channel)

    async def subscribe(self) -> None:
        await self._pubsub.subscribe(key("signal", "all"))

    async def listen_forever(self) -> None:
        while True:
            try:
                message = await self._pubsub.get_message(timeout=30)
            except StoreError:
                await asyncio.sleep(0.5)
                continue
            if message and message["type"] in ("message", "subscribe"):
                subscribed = message["type"] == "subscribe"
                try:
                    self._deliver(message["channel"], "" if subscribed else message["data"])
                except Exception:
                    # Were this task to end, no `/stop` would reach the process again.
                    log.exception("a signal's receiver failed")

    async def close(self) -> None:
        await self._pubsub.aclose()

    def _deliver(self, channel: str, signal: str) -> None:
        topic, _, text = signal.partition(" ")
        if channel != key("signal", "all"):
            for receiver in self._receivers.get(channel, ()):
                receiver(topic, text)
            return
        for read in self._readers.get(topic, ()):
            read(text)
        for name in [signal] if signal else list(self._watchers):
            for look in list(self._watchers.get(name, ())):
                look()

"""A `Host` for programs that use channels without the daemon."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field

from aiohttp import ClientSession, web

from channels.errors import NotStored, RetryLater, Undeliverable
from channels.messages import Address, File, Inbound
from channels.protocol import Webhook

log = logging.getLogger(__name__)
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 60
CHAT = "chat:"


@dataclass(kw_only=True)
class SimpleHost:
    """Hosts one channel in this process."""

    http: ClientSession
    receive: Callable[[Inbound], Awaitable[None]] | None = None
    """Takes each event. If it raises, the platform is told to send that again. None only sends."""
    webhook_url: str | None = None
    commands: Mapping[str, str] = field(default_factory=dict)
    translated_commands: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    memory: MutableMapping[str, str] = field(default_factory=dict)
    allow: frozenset[str] = frozenset({"*"})
    last_heard: float | None = field(default=None, init=False)
    _webhook: Webhook | None = field(default=None, init=False)
    _listeners: list[asyncio.Task[None]] = field(default_factory=list, init=False)

    @property
    def people(self) -> frozenset[str]:
        return self.allow - {"*"}

    async def accept(self, *events: Inbound) -> None:
        try:
            for event in events:
                if self.receive is None:
                    raise NotStored("this host only sends")
                await self.receive(event)
        except NotStored:
            raise
        except Exception as error:
            log.exception("An event was not taken, so the platform will be asked for it again")
            raise NotStored(type(error).__name__) from error

    def mount(self, webhook: Webhook) -> None:
        self._webhook = webhook

    async def handle(self, request: web.Request) -> web.StreamResponse:
        """The aiohttp handler to serve at `webhook_url`."""
        if self._webhook is None:
            raise web.HTTPNotFound
        return await self._webhook(request)

    def listen(self, listener: Callable[[], Awaitable[None]]) -> None:
        if self.receive is not None:
            self._listeners.append(asyncio.create_task(keep_running(listener)))

    def heard(self) -> None:
        self.last_heard = time.time()

    async def recall(self, key: str) -> str | None:
        return self.memory.get(key)

    async def remember(self, key: str, value: str) -> None:
        self.memory[key] = value

    async def swap(self, key: str, was: str | None, value: str | None) -> bool:
        if self.memory.get(key) != was:
            return False
        if value is None:
            self.memory.pop(key, None)
        else:
            self.memory[key] = value
        return True

    async def welcomes(self, sender: str, *, private: bool) -> bool:
        return not self.allow.isdisjoint({"*", sender})

    async def note_chat(self, chat: Address) -> None:
        self.memory[CHAT + chat.key] = chat.model_dump_json()

    async def chats(self) -> Sequence[Address]:
        noted = (value for key, value in self.memory.items() if key.startswith(CHAT))
        return [Address.model_validate_json(each) for each in noted]

    async def publish(self, file: File) -> str:
        raise Undeliverable("this channel sends files as links, and its host publishes none")

    async def close(self) -> None:
        for task in self._listeners:
            task.cancel()
        await asyncio.gather(*self._listeners, return_exceptions=True)


async def keep_running(listener: Callable[[], Awaitable[None]]) -> None:
    pause = FIRST_PAUSE
    while True:
        began = time.monotonic()
        try:
            return await listener()
        except Exception as error:
            if time.monotonic() - began > LONGEST_PAUSE:
                pause = FIRST_PAUSE
            wait = max(pause, error.wait or 0) if isinstance(error, RetryLater) else pause
            log.warning("A listener failed and restarts in %g s: %r", wait, error)
        await asyncio.sleep(wait)
        pause = min(pause * 2, LONGEST_PAUSE)
